"""The sheets of a workbook as rows of text."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import zip_longest
from typing import Any

from lxml import etree
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from esker.formats.file import SourceFile
from esker.formats.workbook.xlsx_markup import SheetDetails, XlsxMarkup


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return _number_text(value)
    if isinstance(value, timedelta):
        seconds, milliseconds = divmod(round(abs(value).total_seconds() * 1000), 1000)
        clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        return "-" * (value < timedelta()) + clock + (f".{milliseconds:03}" if milliseconds else "")
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _number_text(value: float) -> str:
    text = repr(value + 0.0)
    # A sheet shows 15 digits, so the sum of 0.1 and 0.2 is 0.3 there.
    if len(text) > 16 and abs(value) < 1e12 and (shown := f"{value:.15g}") == f"{value:.12g}":
        text = shown
    return f"{Decimal(text):f}" if "e" in text else text.removesuffix(".0")


class Sheet:
    """Lines count from 1, and a cell's place counts from the first column that is in use."""

    def __init__(self, cells: CalamineSheet, details: SheetDetails) -> None:
        self._cells, self._details = cells, details
        starts = [min(texts) for texts in details.texts.values()] + ([cells.start[1]] if cells.start else [])
        self._left = min(starts, default=0)

    def rows(self) -> Iterator[list[str]]:
        """Every row from the sheet's first."""
        start, left, texts = self._cells.start, self._left, self._details.texts
        margin = [""] * (start[1] - left if start else 0)
        rows = self._cells.iter_rows() if start else ()
        for number, (values, _) in enumerate(zip_longest(rows, range(max(texts, default=-1) + 1))):
            cells = margin + [cell_text(value) for value in values or ()]
            for column, text in texts.get(number, {}).items():
                cells += [""] * (column - left + 1 - len(cells))
                cells[column - left] = text
            for column, digits in self._details.digits.in_row(number).items():
                if (whole := cells[column - left].removeprefix("-")).isdecimal():
                    cells[column - left] = cells[column - left].replace(whole, whole.zfill(digits))
            yield cells

    def merged_down(self) -> dict[int, dict[int, int]]:
        """By line and place, the cells that are merged with some below, each with its last line."""
        merged: dict[int, dict[int, int]] = defaultdict(dict)
        for (top, column), (bottom, _) in self._cells.merged_cell_ranges or ():
            if bottom > top and column >= self._left:
                merged[top + 1][column - self._left] = bottom + 1
        return merged

    def uncalculated(self, line: int) -> list[int]:
        """The places of the formulas on this line whose result cannot be trusted."""
        return [column - self._left for column in self._details.uncalculated.in_row(line - 1)]


class Workbook:
    def __init__(self, file: SourceFile) -> None:
        self._file = file
        with self._explained(), file.path.open("rb") as stream:
            self._markup = XlsxMarkup(file)
            self._book = CalamineWorkbook.from_filelike(stream)
        self._loaded: dict[str, Sheet] = {}

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (CalamineError, zipfile.BadZipFile, zlib.error, KeyError, etree.XMLSyntaxError, OverflowError) as error:
            remedy = "if it is an old .xls file or has a password, save it as a plain .xlsx"
            raise self._file.error(f"cannot open it as an xlsx workbook: {error}", remedy) from error

    @property
    def names(self) -> list[str]:
        return list(self._book.sheet_names)

    def worksheets(self, hidden: bool) -> list[str]:
        sheets = [sheet for sheet in self._book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        return [sheet.name for sheet in sheets if (sheet.visible != SheetVisibleEnum.Visible) == hidden]

    def sheet(self, name: str) -> Sheet:
        """Only the latest is kept in memory."""
        if name not in self._loaded:
            self._loaded.clear()
            with self._explained():
                details = self._markup.details(name)
                self._loaded[name] = Sheet(self._book.get_sheet_by_name(name), details)
        return self._loaded[name]

    def rows(self, name: str) -> Iterator[list[str]]:
        with self._explained():
            yield from self.sheet(name).rows()
