"""Reads a workbook: its cells as text, the choice of sheet, merged cells, and formulas with no result."""

import re
import struct
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import zip_longest
from typing import Any

from lxml import etree
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum
from xlrd import XLRDError
from xlrd.compdoc import CompDocError

from esker.formats.file import ChoiceNeeded, SourceFile
from esker.formats.names import fold, listed
from esker.formats.parts import Part
from esker.formats.spec import FileStart
from esker.formats.tabular.figures import kind_of
from esker.formats.tabular.grid import Grids, filled_rows, read_grids
from esker.formats.tabular.header import Layout
from esker.formats.tabular.rows import Row
from esker.formats.tabular.survey import first_rows, has_table
from esker.formats.workbook import XLS, text_format
from esker.formats.workbook.details import Markup, SheetCells, SheetDetails
from esker.formats.workbook.ods_markup import OdsMarkup
from esker.formats.workbook.xls_markup import XlsMarkup
from esker.formats.workbook.xlsx_markup import XlsxMarkup

_FRONT_MATTER = re.compile(
    r"(cover|title)([ _]?(sheet|page))?|(table[ _]of[ _])?contents?|index|(foot|explanatory[ _])?notes?"
    r"|meta[ _]?data\b.*|read[ _]?me|about|info(rmation)?|introduction|definitions|legend"
    r"|[ei]nquiries|inhalt|impressum|sommaire",
    re.IGNORECASE,
)
_SHORT_SHEET = 40

_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, etree.XMLSyntaxError)
# xlrd lets Python's own errors through.
_XLS_DAMAGE = (XLRDError, CompDocError, struct.error, AssertionError)
_DAMAGE = (CalamineError, LookupError, OverflowError, ValueError, *_ZIP_DAMAGE, *_XLS_DAMAGE)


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
    """One worksheet. Lines count from 1, and a cell's place counts from the first column in use."""

    def __init__(
        self, cells: SheetCells, details: SheetDetails, merged: list[tuple[tuple[int, int], tuple[int, int]]] | None
    ) -> None:
        self._cells, self._details, self._merged = cells, details, merged or details.merged
        starts = [min(texts) for texts in details.texts.values()] + ([cells.start[1]] if cells.start else [])
        self._left = min(starts, default=0)

    def rows(self) -> Iterator[list[str]]:
        """Every row from the sheet's first."""
        start, left, texts = self._cells.start, self._left, self._details.texts
        margin = [""] * (start[1] - left if start else 0)
        rows = self._cells.iter_rows() if start else ()
        for number, (values, _) in enumerate(zip_longest(rows, range(max(texts, default=-1) + 1))):
            cells = margin + [each if type(each) is str else cell_text(each) for each in values] if values else []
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
        for (top, column), (bottom, _) in self._merged:
            if bottom > top and column >= self._left:
                merged[top + 1][column - self._left] = bottom + 1
        return merged

    def uncalculated(self, line: int) -> list[int]:
        """The places of the formulas on this line whose result cannot be trusted."""
        return [column - self._left for column in self._details.uncalculated.in_row(line - 1)]


def _markup(file: SourceFile) -> Markup:
    if XLS.signature(FileStart(file.path)):
        return XlsMarkup(file)
    with zipfile.ZipFile(file.path) as archive:
        is_ods = "content.xml" in archive.namelist()
    return OdsMarkup(file) if is_ods else XlsxMarkup(file)


class Workbook:
    def __init__(self, file: SourceFile) -> None:
        self._file = file
        with self._explained(), file.path.open("rb") as stream:
            self._markup = _markup(file)
            self._book = CalamineWorkbook.from_filelike(stream)
        self.names = self._book.sheet_names
        self._loaded: dict[str, Sheet] = {}

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            if actual := text_format(FileStart(self._file.path)):
                raise self._file.error(f"it is {actual}, not a workbook", f"set format: {actual}", "format") from error
            remedy = "if it has a password, save it as a plain .xlsx; if it is cut short, get it again"
            raise self._file.error(f"cannot open it as an xlsx, xls or ods workbook: {error}", remedy) from error

    def worksheets(self, hidden: bool) -> list[str]:
        sheets = [sheet for sheet in self._book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        return [sheet.name for sheet in sheets if (sheet.visible != SheetVisibleEnum.Visible) == hidden]

    def sheet(self, name: str) -> Sheet:
        """Loads a sheet. Only the latest is kept in memory."""
        if name not in self._loaded:
            self._loaded.clear()
            with self._explained():
                details = self._markup.details(name)
                # calamine refuses to give the merged cells of an ods file, so its markup has them.
                has_merged = not isinstance(self._markup, OdsMarkup)
                cells = details.packed or self._book.get_sheet_by_name(name, load_merged_cells=has_merged)
                self._loaded[name] = Sheet(cells, details, cells.merged_cell_ranges if has_merged else None)
        return self._loaded[name]

    def rows(self, name: str) -> Iterator[list[str]]:
        with self._explained():
            yield from self.sheet(name).rows()


def read(file: SourceFile) -> Iterator[Part]:
    sheets = Sheets(file)
    for part in read_grids(file, sheets):
        sheets.doubt_uncalculated(part)
        yield part


def survey(file: SourceFile) -> dict[str, Any]:
    sheets = Sheets(file)
    named = file.options.sheet is not None or file.options.sheet_number
    names = sheets.candidates() if named else sheets.book.worksheets(hidden=False)
    samples = {name: first_rows(filled_rows(file, sheets, name)) for name in names}
    tables = [name for name, rows in samples.items() if has_table(rows)]
    choices = tables or [name for name, rows in samples.items() if rows]
    if not choices:
        raise file.error("it has no cells")
    main = [name for name in choices if not _FRONT_MATTER.fullmatch(name)]
    if len(main) == 1 < len(choices) and all(
        _introduces(samples[name], samples[main[0]]) for name in choices if name not in main
    ):
        others = listed([name for name in choices if name not in main])
        file.events.note(f"sheet {main[0]!r} is read, and not {others}; --sheet chooses another")
        choices = main
    if len(choices) > 1:
        raise ChoiceNeeded(file, "sheets with data", choices, "--sheet")
    return {} if file.options.sheet_number else {"sheet": choices[0]}


def _introduces(rows: list[Row], main: list[Row]) -> bool:
    """A sheet called Index or Notes may as well be the data. It is not if it has few numbers, and is the lesser."""
    own, other = ([kind_of(cell) for row in sheet for cell in row.cells[1:] if cell] for sheet in (rows, main))
    is_short = len(rows) <= _SHORT_SHEET and other.count("number") > own.count("number")
    return 5 * own.count("number") <= len(own) and (is_short or len(own) < len(other))


class Sheets(Grids):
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
        if not (self._formula_line and len(part.rows)):
            return
        # A transposed part's lines are columns of the sheet.
        if self._file.options.transpose or self._formula_line <= part.lines()[-1].as_py():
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
