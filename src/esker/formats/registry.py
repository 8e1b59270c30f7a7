"""The table of formats, and which of them a file has."""

import re
from typing import TYPE_CHECKING

from esker.formats.csv import CSV
from esker.formats.database import QUERY_RESULT
from esker.formats.html import HTML, has_page_markup
from esker.formats.json import JSON
from esker.formats.jsonl import JSONL, PYTHON_RECORDS
from esker.formats.jsonstat import JSONSTAT, holds_datasets
from esker.formats.parquet import PARQUET
from esker.formats.spec import FileStart, FormatSpec
from esker.formats.workbook import ODS, XLS, XLSX
from esker.formats.xml import XML

if TYPE_CHECKING:
    from esker.formats.file import SourceFile

# The values of `format:`. Content types and first bytes are tried from the last row up, so the more general come first.
FORMATS = {spec.name: spec for spec in (CSV, JSON, JSONL, JSONSTAT, XML, HTML, XLSX, XLS, ODS, PARQUET)}
# With the forms in which the records of `python` and `database` sources are kept.
ALL_FORMATS = (*FORMATS.values(), PYTHON_RECORDS, QUERY_RESULT)
COMPRESSED = re.compile(r"\.(gz|gzip|bz2|xz|zst|zstd)$", re.IGNORECASE)
_PAGE_NAME = re.compile(r"\.(x?html?|xls)$", re.IGNORECASE)
_BY_EXTENSION = {extension: spec for spec in FORMATS.values() for extension in spec.extensions}


def format_by_extension(name: str) -> FormatSpec | None:
    _, dot, extension = COMPRESSED.sub("", name).rpartition(".")
    return _BY_EXTENSION.get(extension.lower()) if dot else None


def declared_format(file: "SourceFile", name: str) -> FormatSpec:
    """Content beats a workbook's format, as it does its extension. A page without a table is more likely a login."""
    declared, start = FORMATS[name], FileStart(file.path)
    actual = FORMATS[(declared.relabel and declared.relabel(start)) or name]
    return declared if actual is HTML and "<table" not in start.text.lower() else actual


def detect_format(file: "SourceFile") -> FormatSpec:
    """By a workbook's signature, else by extension, else by content type, else by the first bytes."""
    specs, start = list(reversed(FORMATS.values())), FileStart(file.path)
    if signed := next((spec for spec in specs if spec.signature(start)), None):
        return signed
    # Only for `esker new`, which writes it down: a pipeline may read such a file as plain JSON.
    if file.drafting and file.options.records is None and holds_datasets(file, start):
        return JSONSTAT
    served = (spec for spec in specs if spec.content_type and re.search(spec.content_type, file.content_type.lower()))
    if claimed := format_by_extension(file.name) or next(served, None):
        return FORMATS[(claimed.relabel and claimed.relabel(start)) or claimed.name]
    if _may_be_page(file) and has_page_markup(start):
        return HTML
    if re.match(r"<(!doctype html|html)", start.text, re.IGNORECASE):
        remedy = "use the address of the file itself, and check any login; to read a table on it, add format: html"
        raise file.error("it is a web page, not data", remedy)
    return next(spec for spec in specs if spec.sniff and spec.sniff(start))


def _may_be_page(file: "SourceFile") -> bool:
    """Whether something but the content says so. Where nothing does, a page is a login form or an error."""
    named = _PAGE_NAME.search(file.name) or "ms-excel" in file.content_type.lower()
    return bool(named or file.drafting or file.options.table is not None) and file.options.records is None
