"""The table of formats, and which of them a file has."""

import re
from typing import TYPE_CHECKING

from esker.formats.csv import CSV
from esker.formats.database import QUERY_RESULT
from esker.formats.json import JSON
from esker.formats.jsonl import JSONL, PYTHON_RECORDS
from esker.formats.parquet import PARQUET
from esker.formats.spec import FileStart, FormatSpec
from esker.formats.workbook import XLSX
from esker.formats.xml import XML

if TYPE_CHECKING:
    from esker.formats.file import SourceFile

# The values of `format:`. Content types and first bytes are tried from the last row up, so the more general come first.
FORMATS = {spec.name: spec for spec in (CSV, JSON, JSONL, XML, XLSX, PARQUET)}
# With the forms in which the records of `python` and `database` sources are kept.
ALL_FORMATS = (*FORMATS.values(), PYTHON_RECORDS, QUERY_RESULT)
COMPRESSED = re.compile(r"\.(gz|gzip|bz2|xz|zst|zstd)$", re.IGNORECASE)
_BY_EXTENSION = {extension: spec for spec in FORMATS.values() for extension in spec.extensions}


def format_by_extension(name: str) -> FormatSpec | None:
    _, dot, extension = COMPRESSED.sub("", name).rpartition(".")
    return _BY_EXTENSION.get(extension.lower()) if dot else None


def detect_format(file: "SourceFile") -> FormatSpec:
    """By extension, else by content type, else by the first bytes."""
    specs, start = list(reversed(FORMATS.values())), FileStart(file.path)
    served = (spec for spec in specs if spec.content_type and re.search(spec.content_type, file.content_type.lower()))
    if claimed := format_by_extension(file.name) or next(served, None):
        return FORMATS[(claimed.relabel and claimed.relabel(start)) or claimed.name]
    if re.match(r"<(!doctype html|html)", start.text, re.IGNORECASE):
        raise file.error("it is a web page, not data", "use the address of the file itself, and check any login")
    return next(spec for spec in specs if spec.sniff and spec.sniff(start))
