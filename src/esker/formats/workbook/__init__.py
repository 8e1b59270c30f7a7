"""Spreadsheet workbooks: xlsx, xls and ods. They share a reader, which goes by a file's content."""

import re
from dataclasses import replace

from esker.formats.html import has_page_markup
from esker.formats.options import TABLE_OPTIONS
from esker.formats.spec import FileStart, FormatSpec, Lazy

_ZIP = b"PK\x03\x04"
_ODS_MARK = b"mimetypeapplication/vnd.oasis.opendocument.spreadsheet"
_DELIMITED_LINES = re.compile(r"(?![<{\[])(?:[^\r\n]*[\r\n]+){0,100}?(?:[^\r\n\t;,]*[\t;,][^\r\n]*(?:[\r\n]+|\Z)){2}")


def text_format(start: FileStart) -> str | None:
    """Many an "export to Excel" is a web page or delimited text under a workbook's name."""
    if "\0" in start.text:
        return None
    return "html" if has_page_markup(start) else "csv" if _DELIMITED_LINES.match(start.text) else None


XLSX = FormatSpec(
    name="xlsx",
    extensions=("xlsx", "xlsm"),
    content_type=r"spreadsheetml",
    signature=lambda start: start.data.startswith(_ZIP),
    relabel=text_format,
    sniff_zip=lambda names: (
        "[Content_Types].xml" in names
        and any(name.startswith("xl/") or re.search(r"workbook\w*\.xml$", name, re.IGNORECASE) for name in names)
    ),
    options=TABLE_OPTIONS | {"sheet", "sheet_number"},
    record="text row",
    native_numbers=True,
    serial_dates=True,
    read=Lazy("esker.formats.workbook.reader:read"),
    grids=Lazy("esker.formats.workbook.reader:Sheets"),
    survey=Lazy("esker.formats.workbook.reader:survey"),
)
# It has no extension or content type, since files that claim them are as often anything else.
XLS = replace(
    XLSX,
    name="xls",
    extensions=(),
    content_type=None,
    signature=lambda start: start.data.startswith(b"\xd0\xcf\x11\xe0"),
    sniff_zip=None,
)
ODS = replace(
    XLSX,
    name="ods",
    extensions=("ods",),
    content_type=r"opendocument\.spreadsheet",
    signature=lambda start: start.data.startswith(_ZIP) and start.data.startswith(_ODS_MARK, 30),
    sniff_zip=lambda names: {"mimetype", "content.xml", "META-INF/manifest.xml"} <= set(names),
)
