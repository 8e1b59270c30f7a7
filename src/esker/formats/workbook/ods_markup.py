"""Reads from an ods file's XML what calamine leaves out: merged cells, errors, formulas, durations and padding."""

import re
import zipfile
from collections import defaultdict
from itertools import product
from typing import Any

from lxml import etree

from esker.formats.file import CELL_BYTES, SourceFile
from esker.formats.workbook.details import (
    SAFE_XML,
    SheetDetails,
    check_expansion,
    check_sheet_size,
    check_zip_size,
    discard,
)

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
# Besides two copies of its texts, what each repeat of a cell may take, in calamine and among the details.
_COPY_BYTES = 64
# LibreOffice's own attribute, and the only one that marks an error.
_CALC_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
_DURATION = re.compile(r"(-?)PT([0-9]+)H([0-9]+)M([0-9]+)(?:[.,]([0-9]+))?S")
_PADDED = re.compile(r"0[0-9]+")


class OdsMarkup:
    """Reads every sheet at once, since calamine does, and must not meet one that is over the limit."""

    def __init__(self, file: SourceFile) -> None:
        self._file = file
        self._details: dict[str, SheetDetails] = defaultdict(SheetDetails)
        heights: dict[str, int] = defaultdict(int)
        self._widths: dict[str, int] = defaultdict(int)
        # The cells in each sheet's bounding box, and what calamine will take beyond the cells that are written out.
        self._areas: dict[str, int] = defaultdict(int)
        self._added = 0
        with zipfile.ZipFile(file.path) as archive:
            check_zip_size(file, archive)
            with archive.open("content.xml") as stream:
                for _, row in etree.iterparse(stream, tag=f"{_TABLE}table-row", **SAFE_XML):
                    sheet = next(row.iterancestors(f"{_TABLE}table"), row).get(f"{_TABLE}name", "")
                    rows = range(heights[sheet], heights[sheet] + _count(row, "rows-repeated"))
                    self._note_row(sheet, rows, row)
                    heights[sheet] = rows.stop
                    discard(row)

    def details(self, sheet: str) -> SheetDetails:
        return self._details[sheet]

    def _note_row(self, sheet: str, rows: range, row: Any) -> None:
        columns = range(0)
        for cell in row.iterchildren(f"{_TABLE}table-cell", f"{_TABLE}covered-table-cell"):
            columns = range(columns.stop, columns.stop + _count(cell, "columns-repeated"))
            if len(cell) or cell.get(f"{_OFFICE}value-type") or cell.get(f"{_TABLE}formula"):
                self._widths[sheet] = max(self._widths[sheet], columns.stop)
                check_sheet_size(self._file, sheet, rows.stop, self._widths[sheet])
                self._count_added(sheet, rows.stop * self._widths[sheet], len(rows) * len(columns), cell)
                _note_cells(self._details[sheet], rows, columns, cell)

    def _count_added(self, sheet: str, area: int, copies: int, cell: Any) -> None:
        self._added += (area - self._areas[sheet] - 1) * CELL_BYTES
        self._areas[sheet] = area
        # One element stands for any number of spaces.
        self._added += copies * sum(abs(int(run.get(f"{_TEXT}c", 1))) for run in cell.iter(f"{_TEXT}s"))
        if copies > 1:
            texts = sum(map(len, cell.itertext())) + sum(map(len, cell.values()))
            self._added += (copies - 1) * (2 * texts + _COPY_BYTES)
        check_expansion(self._file, self._added)


def _count(element: Any, name: str) -> int:
    return int(element.get(f"{_TABLE}number-{name}", 1))


def _note_cells(details: SheetDetails, rows: range, columns: range, cell: Any) -> None:
    """One element stands for all the equal cells in these rows and columns."""
    kind, formula = cell.get(f"{_OFFICE}value-type"), cell.get(f"{_TABLE}formula")
    shown = "\n".join("".join(paragraph.itertext()) for paragraph in cell.iterchildren("{*}p"))
    valued = kind == "string" or any(key.startswith(_OFFICE) and key.endswith("value") for key in cell.attrib)
    uncalculated = bool(formula) and not shown and not valued
    if uncalculated:
        text = "=" + formula.partition("=")[2]
    elif kind == "time":
        text = _clock(cell.get(f"{_OFFICE}time-value", ""))
    else:
        text = shown if cell.get(_CALC_TYPE) == "error" or not kind else ""
    padded = kind == "float" and _PADDED.fullmatch(re.sub("[- ]", "", shown))
    height = _count(cell, "rows-spanned")
    for row, column in product(rows, columns) if text or padded or height > 1 else ():
        if text:
            details.texts.setdefault(row, {})[column] = text
        if uncalculated:
            details.uncalculated.set(row, column, True)
        if padded:
            details.digits.set(row, column, len(padded[0]))
        if height > 1:
            details.merged.append(((row, column), (row + height - 1, column)))


def _clock(duration: str) -> str:
    """PT36H05M00S as 36:05:00. Empty for a rarer spelling, which is left to calamine."""
    if not (parts := _DURATION.fullmatch(duration)):
        return ""
    sign, hours, minutes, seconds, fraction = parts.groups("")
    clock = f"{sign}{int(hours):02}:{int(minutes):02}:{int(seconds):02}"
    return f"{clock}.{fraction}" if fraction.strip("0") else clock
