"""Which format a file has, and its reader."""

import re
from collections.abc import Iterator
from importlib import import_module

from esker.config.source_rules import format_by_extension
from esker.formats.names import listed
from esker.formats.parts import Input, Part
from esker.formats.text import texts_missing
from esker.support.encoding import marked_encoding

_READERS = {
    "csv": "csv",
    "json": "json",
    "jsonl": "jsonl",
    "python": "jsonl",
    "xml": "xml",
    "xlsx": "workbook",
    "parquet": "parquet",
    "database": "database",
}
_CONTENT_TYPES = {
    "jsonl": r"ndjson|jsonl|json-lines",
    "json": r"[/+]json",
    "xlsx": r"spreadsheetml",
    "xml": r"(?<!xhtml)[/+]xml",
    "csv": r"csv|(tab|comma)-separated",
    "parquet": r"parquet",
}
_HEAD_BYTES = 2**16
_OBJECT_LINES = re.compile(r"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")


def format_of(given: Input) -> str:
    file = given.file
    if named := file.format or given.source.format:
        return named
    served = (name for name, pattern in _CONTENT_TYPES.items() if re.search(pattern, file.content_type, re.IGNORECASE))
    claimed = format_by_extension(file.name) or next(served, None)
    if claimed and claimed not in ("json", "jsonl"):
        return claimed
    with file.path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    encoding, start = marked_encoding(head)
    text = head[start:].decode(encoding or "latin-1", "replace").lstrip()
    # No JSON document starts with a whole object and then another.
    if _OBJECT_LINES.match(text) and (line := text.splitlines()[0]).count("{") == line.count("}"):
        return "jsonl"
    if claimed == "jsonl" and re.match(r"\[\s*\{", text):
        return "json"
    return claimed or _by_content(given, head, text)


def _by_content(given: Input, head: bytes, text: str) -> str:
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "xlsx"
    if re.match(r"<(!doctype html|html)", text, re.IGNORECASE):
        raise given.error("it is a web page, not data", "use the address of the file itself, and check any login")
    if re.match(r'\{|\[\s*([\[\]{"0-9-]|$)', text):
        return "json"
    return "xml" if text.startswith("<") else "csv"


def parts_of(given: Input, format: str) -> Iterator[Part]:
    if not given.file.size and format not in ("jsonl", "python"):
        raise given.error("it is empty")
    if given.source.expect_text and format in ("csv", "json", "jsonl", "xml"):
        require_texts(given, texts_missing(given))
    parts: Iterator[Part] = import_module(f"esker.formats.{_READERS[format]}.reader").read(given)
    return parts


def require_texts(given: Input, missing: list[str]) -> None:
    if missing:
        remedy = "the publisher may have changed a unit or a definition; look at the file, then change expect_text"
        raise given.error(f"it does not hold the text {listed(missing)}", remedy, "expect_text")
