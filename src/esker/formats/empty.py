"""The stand-in format of an empty file that `allow_empty` lets through."""

from pathlib import Path

from esker.formats.spec import FileStart, FormatSpec

EMPTY_FILE = FormatSpec(name="empty", record="text row", may_be_empty=True, read=lambda file: iter(()))


def is_blank(path: Path) -> bool:
    """Whether a file has nothing but a byte order mark and white space."""
    start = FileStart(path)
    return not start.text and len(start.data) == path.stat().st_size
