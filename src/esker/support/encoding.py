"""Which encoding a file's bytes are in, for sources and for the project's own files."""

import codecs
import math
import re

# Bytes that spell a character in UTF-8, and that Windows-1252 text all but never has in a row.
UTF8_SEQUENCE = r"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}"
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def marked_encoding(head: bytes) -> tuple[str | None, int]:
    """The encoding that a byte order mark states, and the mark's length."""
    return next(((name, len(mark)) for mark, name in _MARKS.items() if head.startswith(mark)), (None, 0))


def guess_encoding(sample: bytes) -> str:
    """UTF-8 or cp1252, for bytes that state no encoding. Bytes that are neither then fail to decode."""
    from charset_normalizer import from_bytes

    # Data is not prose, so how odd a reading looks must neither rule it out nor rank it.
    fitting = from_bytes(sample, cp_isolation=["utf_8", "cp1252"], preemptive_behaviour=False, threshold=math.inf)
    return "cp1252" if [match.encoding for match in fitting] == ["cp1252"] else "utf-8"


def decode(content: bytes) -> str:
    """The text of a small file. One that mixes encodings raises UnicodeDecodeError where it stops being UTF-8."""
    marked, start = marked_encoding(content)
    if marked or content.isascii() or re.search(UTF8_SEQUENCE.encode(), content):
        return content[start:].decode(marked or "utf-8")
    return content.decode(guess_encoding(content))
