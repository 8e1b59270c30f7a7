"""Reads from an xls file what calamine leaves out: errors and number formats."""

import io
from collections import defaultdict
from typing import Any

import xlrd

from esker.formats.file import CELL_BYTES, SourceFile
from esker.formats.workbook.details import (
    SheetDetails,
    check_expansion,
    check_sheet_size,
    is_unclear_day,
    padded_digits,
)


class XlsMarkup:
    """Reads every sheet at once, since calamine does, and must not meet one that is over the limit."""

    def __init__(self, file: SourceFile) -> None:
        if file.path.stat().st_size > file.limits.document_bytes:
            raise file.over_limit("its size", "document_bytes")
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
        self._details: dict[str, SheetDetails] = defaultdict(SheetDetails)
        added = -2 * file.path.stat().st_size
        for number, sheet in enumerate(book.sheet_names()):
            cells = book.sheet_by_index(number)
            check_sheet_size(file, sheet, cells.nrows, cells.ncols)
            added += _unwritten_bytes(cells)
            check_expansion(file, added)
            self._details[sheet] = self._read(cells)
            book.unload_sheet(number)

    def details(self, sheet: str) -> SheetDetails:
        return self._details[sheet]

    def _read(self, cells: Any) -> SheetDetails:
        details, book = SheetDetails(), self._book
        for row in range(cells.nrows):
            for column, (kind, value) in enumerate(zip(cells.row_types(row), cells.row_values(row), strict=True)):
                if kind == xlrd.XL_CELL_ERROR:
                    details.texts.setdefault(row, {})[column] = xlrd.error_text_from_code.get(value, "#ERROR")
                elif kind == xlrd.XL_CELL_DATE and is_unclear_day(value, book.datemode):
                    details.texts.setdefault(row, {})[column] = repr(value).removesuffix(".0")
                elif kind == xlrd.XL_CELL_NUMBER and (digits := self._digits.get(cells.cell_xf_index(row, column))):
                    details.digits.set(row, column, digits)
        return details


def _unwritten_bytes(cells: Any) -> int:
    """What calamine spends on a sheet's empty cells, and on two copies of its text for each cell."""
    height = width = count = texts = 0
    for row in range(cells.nrows):
        if filled := {column: value for column, value in enumerate(cells.row_values(row)) if value != ""}:
            height, width, count = row + 1, max(width, max(filled) + 1), count + len(filled)
            texts += sum(len(value) for value in filled.values() if isinstance(value, str))
    return (height * width - count) * CELL_BYTES + 2 * texts
