"""Reads a workbook: chooses the sheet, fills merged cells, and reports formulas with no result."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from esker.formats.file import ChoiceNeeded, SourceFile
from esker.formats.names import fold, listed
from esker.formats.parts import Part
from esker.formats.tabular.grid import Grids, filled_rows, read_grids
from esker.formats.tabular.header import Layout
from esker.formats.tabular.rows import Row
from esker.formats.tabular.survey import SURVEYED_ROWS, is_table, with_layout
from esker.formats.workbook.sheets import Sheet, Workbook


def read(file: SourceFile) -> Iterator[Part]:
    sheets = _Sheets(file)
    for part in read_grids(file, sheets):
        sheets.doubt_uncalculated(part)
        yield part


def survey(file: SourceFile) -> dict[str, Any]:
    sheets = _Sheets(file)
    named = file.options.sheet is not None or file.options.sheet_number
    names = sheets.candidates() if named else sheets.book.worksheets(hidden=False)
    samples = {name: list(islice(filled_rows(file, sheets, name), SURVEYED_ROWS)) for name in names}
    tables = [name for name, rows in samples.items() if is_table(rows)]
    choices = tables or [name for name, rows in samples.items() if rows]
    if not choices:
        raise file.error("it has no cells")
    if len(choices) > 1:
        raise ChoiceNeeded(file, "sheets with data", choices, "--sheet")
    found = {} if file.options.sheet_number else {"sheet": choices[0]}
    return with_layout(file, read, found, samples[choices[0]])


class _Sheets(Grids):
    """A workbook's sheets, with what only a workbook has: merged cells and formulas."""

    def __init__(self, file: SourceFile) -> None:
        self._file, self.book = file, Workbook(file)
        # The first formula with no result in a column that is read: its line until it is reported, and its place.
        self._formula_line, self._formula_place = 0, ""

    def candidates(self) -> list[str]:
        file, book = self._file, self.book
        name, number, names = file.options.sheet, file.options.sheet_number, book.names
        if name is not None:
            found = [name] if name in names else [other for other in names if fold(other) == fold(name)]
            if len(found) != 1:
                raise file.error(f"it has no sheet {name!r}", f"its sheets are {listed(names)}", "sheet")
            return found
        if number is None:
            return book.worksheets(hidden=False) + book.worksheets(hidden=True)
        if number > len(names):
            raise file.error(f"it has no sheet number {number}", f"its sheets are {listed(names)}", "sheet_number")
        return [names[number - 1]]

    def rows(self, grid: str) -> Iterator[list[str]]:
        return self.book.rows(grid)

    def body(self, layout: Layout, rows: Iterator[Row]) -> Iterator[Row]:
        header, options = layout.header, self._file.options
        if options.expect_text:
            self._file.require_texts(self._texts_missing(header.within))
        sheet = self.book.sheet(header.within)
        for line in () if options.column_names else range(header.line, header.end + 1):
            self._find_uncalculated(sheet, layout, line)
        for row in _unmerged(sheet, rows):
            self._find_uncalculated(sheet, layout, row.line)
            yield row

    def doubt_uncalculated(self, part: Part) -> None:
        """Raises the doubt once the formula's row is in a part, and so has proved to be no footer."""
        if self._formula_line and len(part.rows) and self._formula_line <= part.lines()[-1].as_py():
            self._formula_line = 0
            self._file.events.doubt(
                "uncalculated_formulas",
                f"{self._file.label} has formulas that were never calculated, the first in {self._formula_place}",
                "recalculate and save the workbook in a spreadsheet program, or compute the field with `expr`",
            )

    def _find_uncalculated(self, sheet: Sheet, layout: Layout, line: int) -> None:
        if not self._formula_place and (places := [at for at in sheet.uncalculated(line) if at in layout.read]):
            self._formula_line = line
            self._formula_place = f"row {line} of the sheet {layout.header.within!r}, under {layout.names[places[0]]!r}"

    def _texts_missing(self, first: str) -> list[str]:
        missing = list(self._file.options.expect_text)
        for sheet in dict.fromkeys([first, *self.book.worksheets(hidden=False)]):
            for cells in self.book.rows(sheet):
                line = " ".join(filter(None, cells))
                if not (missing := [text for text in missing if text not in line]):
                    return []
        return missing


def _unmerged(sheet: Sheet, rows: Iterable[Row]) -> Iterator[Row]:
    """Each row with the values that are merged down into it from one of these rows, so never from the header."""
    merged = sheet.merged_down()
    above: dict[int, tuple[str, int]] = {}
    for row in rows:
        for place, (text, last_line) in above.items():
            if row.line <= last_line and row.cells[place : place + 1] == [""]:
                row.cells[place] = text
        for place, last_line in merged.get(row.line, {}).items():
            if place < len(row.cells) and row.cells[place]:
                above[place] = row.cells[place], last_line
        yield row
