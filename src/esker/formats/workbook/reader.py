"""An xlsx workbook: which sheet, its header, and its rows."""

from collections.abc import Iterable, Iterator
from itertools import islice

from esker.formats.csv.exact import Row, exact_part
from esker.formats.detection import require_texts
from esker.formats.names import fold, listed
from esker.formats.parts import PART_RECORDS, Input, Part
from esker.formats.tabular.cuts import SAMPLE_ROWS, doubt_dropped_start
from esker.formats.tabular.footer import table_parts
from esker.formats.tabular.header import SEARCHED_LINES, Header, Layout, Wanted, is_blank, joined_names, renamed
from esker.formats.workbook.sheets import Sheet, Workbook


def read(given: Input) -> Iterator[Part]:
    formulas = _UncalculatedFormulas(given)
    for part in table_parts(given, lambda file: _parts(file, formulas)):
        formulas.report(part)
        yield part


class _UncalculatedFormulas:
    """Finds the first in a column that is read, and raises the doubt once its row proves to be no footer."""

    def __init__(self, given: Input) -> None:
        self._given = given
        self._line, self._where = 0, ""

    def look(self, sheet: Sheet, layout: Layout, lines: Iterable[int]) -> None:
        if self._where:
            return
        found = ((line, place) for line in lines for place in sheet.uncalculated(line) if place in layout.read)
        if first := next(found, None):
            self._line, place = first
            self._where = f"row {self._line} of the sheet {layout.header.within!r}, under {layout.names[place]!r}"

    def report(self, part: Part) -> None:
        if self._line and len(part.rows) and self._line <= part.lines()[-1].as_py():
            self._line = 0
            self._given.events.doubt(
                "uncalculated_formulas",
                f"{self._given.file.label} has formulas that were never calculated, the first in {self._where}",
                "recalculate and save the workbook in a spreadsheet program, or compute the field with `expr`",
            )


def sheets_to_try(given: Input, book: Workbook) -> list[str]:
    name, number, names = given.source.sheet, given.source.sheet_number, book.names
    if name is not None:
        found = [name] if name in names else [other for other in names if fold(other) == fold(name)]
        if len(found) != 1:
            raise given.error(f"it has no sheet {name!r}", f"its sheets are {listed(names)}", "sheet")
        return found
    if number is None:
        return book.worksheets(hidden=False) + book.worksheets(hidden=True)
    if number > len(names):
        raise given.error(f"it has no sheet number {number}", f"its sheets are {listed(names)}", "sheet_number")
    return [names[number - 1]]


def filled_rows(given: Input, book: Workbook, sheet: str, after: int = 0) -> Iterator[Row]:
    rows = islice(enumerate(book.rows(sheet), 1), max(after, given.source.skip_lines), None)
    return (Row(number, cells, "") for number, cells in rows if not is_blank(cells))


def _candidates(given: Input, book: Workbook) -> Iterator[Header]:
    height = given.source.header_rows
    for sheet in sheets_to_try(given, book):
        rows = list(islice(filled_rows(given, book, sheet), SEARCHED_LINES + height))
        for place, row in enumerate(rows[: len(rows) - height + 1]):
            if place and row.line > given.source.skip_lines + SEARCHED_LINES:
                break
            window = rows[place : place + height]
            end = window[-1].line if window else row.line - 1
            yield Header(joined_names([row.cells for row in window]), row.line, sheet, end)


def _parts(given: Input, formulas: _UncalculatedFormulas) -> Iterator[Part]:
    book, wanted, source = Workbook(given), Wanted(given.reading), given.source
    candidates = _candidates(given, book)
    if source.column_names and (header := next(candidates, None)):
        header = renamed(given, header)
    else:
        header = wanted.choose(given, candidates)
    if source.expect_text:
        require_texts(given, _texts_missing(book, header.within, list(source.expect_text)))
    layout, first_row = Layout(given, header, wanted), 1
    sheet = book.sheet(header.within)
    if source.column_names:
        above = [Row(header.end, cells, "") for cells in islice(sheet.rows(), max(header.end - 1, 0), header.end)]
        kept = islice(filled_rows(given, book, header.within, header.end), SAMPLE_ROWS)
        doubt_dropped_start(given, above[0] if above else None, kept)
    formulas.look(sheet, layout, range(header.line, header.end + 1) if not source.column_names else ())
    rows = _unmerged(sheet, _records(given, header, filled_rows(given, book, header.within, header.end)))
    while (some := list(islice(rows, PART_RECORDS))) or first_row == 1:
        formulas.look(sheet, layout, (row.line for row in some))
        yield exact_part(given, layout, some, first_row, 0)
        first_row += len(some) or 1


def _records(given: Input, header: Header, rows: Iterable[Row]) -> Iterator[Row]:
    """A sheet that is laid out for print repeats its header. skip_footer may be counting that among its rows."""
    drops_repeats = not given.source.skip_footer and not given.source.column_names
    for row in (_fitted(row, header) for row in rows):
        if drops_repeats and row.cells[0].strip() == header.names[0] and header.is_repeated_by(row.cells):
            given.events.note(f"{given.file.label} repeats its header, which is not read as a row")
        else:
            yield row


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


def _fitted(row: Row, header: Header) -> Row:
    """A sheet has no short rows, and only `column_names` can make one long."""
    cells = row.cells + [""] * (len(header.names) - len(row.cells))
    return Row(row.line, cells, "\t".join(cells) if len(cells) > len(header.names) else "")


def _texts_missing(book: Workbook, first: str, missing: list[str]) -> list[str]:
    for sheet in dict.fromkeys([first, *book.worksheets(hidden=False)]):
        for cells in book.rows(sheet):
            line = " ".join(filter(None, cells))
            if not (missing := [text for text in missing if text not in line]):
                return []
    return missing
