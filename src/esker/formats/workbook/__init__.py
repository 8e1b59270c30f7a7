"""Spreadsheet workbooks."""

from esker.formats.options import TABLE_OPTIONS
from esker.formats.spec import FormatSpec, Lazy

XLSX = FormatSpec(
    name="xlsx",
    extensions=("xlsx", "xlsm"),
    content_type=r"spreadsheetml",
    # The second is an old or encrypted workbook, which the reader explains.
    sniff=lambda start: start.data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")),
    sniff_zip=lambda names: "[Content_Types].xml" in names and any(name.startswith("xl/") for name in names),
    options=TABLE_OPTIONS | {"sheet", "sheet_number"},
    record="text row",
    native_numbers=True,
    serial_dates=True,
    read=Lazy("esker.formats.workbook.reader:read"),
    survey=Lazy("esker.formats.workbook.reader:survey"),
)
