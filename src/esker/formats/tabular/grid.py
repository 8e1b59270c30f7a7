"""Reads a table from grids of cells. A format implements `Grids`, and gets every table option."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from esker.formats.file import SourceFile
from esker.formats.parts import PART_RECORDS, Part
from esker.formats.tabular.cuts import SAMPLE_ROWS, doubt_dropped_start, table_parts
from esker.formats.tabular.header import SEARCHED_LINES, Header, Layout, choose_header, is_blank, joined_names
from esker.formats.tabular.rows import Row, rows_part


class Grids(ABC):
    """A file as named grids of text cells, such as a workbook's sheets. One of them holds the table."""

    @abstractmethod
    def candidates(self) -> Sequence[str]:
        """The grids in which the header is looked for, in order."""

    @abstractmethod
    def rows(self, grid: str) -> Iterator[list[str]]:
        """Every row from the grid's first, blank ones too."""

    def body(self, layout: Layout, rows: Iterator[Row]) -> Iterator[Row]:
        """The rows under the chosen header, which a format may change or check."""
        return rows


def read_grids(file: SourceFile, grids: Grids) -> Iterator[Part]:
    return table_parts(file, lambda each: _parts(each, grids))


def filled_rows(file: SourceFile, grids: Grids, grid: str, after: int = 0) -> Iterator[Row]:
    rows = islice(enumerate(grids.rows(grid), 1), max(after, file.options.skip_lines), None)
    return (Row(number, cells, "") for number, cells in rows if not is_blank(cells))


def _headers(file: SourceFile, grids: Grids) -> Iterator[Header]:
    height = file.options.header_rows
    for grid in grids.candidates():
        rows = list(islice(filled_rows(file, grids, grid), SEARCHED_LINES + height))
        for place, row in enumerate(rows[: len(rows) - height + 1]):
            if place and row.line > file.options.skip_lines + SEARCHED_LINES:
                break
            window = rows[place : place + height]
            end = window[-1].line if window else row.line - 1
            yield Header(joined_names([row.cells for row in window]), row.line, grid, end)


def _parts(file: SourceFile, grids: Grids) -> Iterator[Part]:
    header = choose_header(file, _headers(file, grids))
    layout, grid, first_row = Layout(file, header), header.within, 1
    if file.options.column_names:
        above = (Row(header.end, cells, "") for cells in islice(grids.rows(grid), max(header.end - 1, 0), header.end))
        doubt_dropped_start(file, next(above, None), islice(filled_rows(file, grids, grid, header.end), SAMPLE_ROWS))
    rows = grids.body(layout, _records(file, header, filled_rows(file, grids, grid, header.end)))
    while (some := list(islice(rows, PART_RECORDS))) or first_row == 1:
        yield rows_part(file, layout, some, first_row, 0)
        first_row += len(some) or 1


def _records(file: SourceFile, header: Header, rows: Iterator[Row]) -> Iterator[Row]:
    """Pads the rows, and drops repeats of the header, unless they could be data or `skip_footer` may count them."""
    sample, options = list(islice(rows, SAMPLE_ROWS)), file.options
    drops_repeats = not (options.skip_footer or options.column_names) and header.cannot_be_data(r.cells for r in sample)
    for row in (_padded(row, header) for row in chain(sample, rows)):
        if drops_repeats and row.cells[0].strip() == header.names[0] and header.is_repeated_by(row.cells):
            file.events.note(f"{file.label} repeats its header, which is not read as a row")
        else:
            yield row


def _padded(row: Row, header: Header) -> Row:
    """A grid has no short rows, and only `column_names` can make one long."""
    cells = row.cells + [""] * (len(header.names) - len(row.cells))
    return Row(row.line, cells, "\t".join(cells) if len(cells) > len(header.names) else "")
