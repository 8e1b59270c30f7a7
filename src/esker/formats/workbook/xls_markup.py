"""Reads from an xls file what calamine leaves out: errors and number formats."""

import io

import xlrd

from esker.formats.file import SourceFile
from esker.formats.workbook.details import SheetDetails, check_sheet_size, is_unclear_day, padded_digits


class XlsMarkup:
    def __init__(self, file: SourceFile) -> None:
        if file.path.stat().st_size > file.limits.document_bytes:
            raise file.over_limit("its size", "document_bytes")
        self._file = file
        self._book = book = xlrd.open_workbook(
            file_contents=file.path.read_bytes(),
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
            # Many reporting tools write a container that only a strict reader objects to.
            ignore_workbook_corruption=True,
            logfile=io.StringIO(),
        )
        digits = {key: padded_digits(each.format_str or "") for key, each in book.format_map.items()}
        self._digits = {style.xf_index: digits.get(style.format_key, 0) for style in book.xf_list}

    def details(self, sheet: str) -> SheetDetails:
        details, book = SheetDetails(), self._book
        if sheet not in book.sheet_names():
            return details
        cells = book.sheet_by_name(sheet)
        check_sheet_size(self._file, sheet, cells.nrows, cells.ncols)
        for row in range(cells.nrows):
            for column, (kind, value) in enumerate(zip(cells.row_types(row), cells.row_values(row), strict=True)):
                if kind == xlrd.XL_CELL_ERROR:
                    details.texts.setdefault(row, {})[column] = xlrd.error_text_from_code.get(value, "#ERROR")
                elif kind == xlrd.XL_CELL_DATE and is_unclear_day(value, book.datemode):
                    details.texts.setdefault(row, {})[column] = repr(value).removesuffix(".0")
                elif kind == xlrd.XL_CELL_NUMBER and (digits := self._digits.get(cells.cell_xf_index(row, column))):
                    details.digits.set(row, column, digits)
        book.unload_sheet(sheet)
        return details
