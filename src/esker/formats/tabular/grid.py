"""Reads a table from grids of cells. A format implements `Grids`, and gets every table option."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from esker.formats.file import SourceFile
from esker.formats.parts import Part, part_sized
from esker.formats.tabular.cuts import SAMPLE_ROWS, doubt_dropped_start, table_parts
from esker.formats.tabular.header import (
    Header,
    Layout,
    choose_header,
    header_height,
    is_blank,
    joined_names,
    searched_lines,
)
from esker.formats.tabular.region import DataEnd, doubt_start, find_start
from esker.formats.tabular.rows import Row, rows_part
from esker.formats.tabular.transpose import transposed

# A lower `cell_bytes` is meant for cells alone.
_LONGEST_ROW = 64 * 2**20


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


class _TransposedGrids(Grids):
    """Other grids, less `skip_lines`, with their rows as columns. A line is then a column of the file."""

    def __init__(self, file: SourceFile, grids: Grids) -> None:
        self._file, self._grids = file, grids
        self._latest: dict[str, list[list[str]]] = {}

    def candidates(self) -> Sequence[str]:
        return self._grids.candidates()

    def rows(self, grid: str) -> Iterator[list[str]]:
        if grid not in self._latest:
            self._latest.clear()
            self._latest[grid] = transposed(self._file, filled_rows(self._file, self._grids, grid))
        return iter(self._latest[grid])

    def body(self, layout: Layout, rows: Iterator[Row]) -> Iterator[Row]:
        """The format makes its checks on the grid as the file has it, in which any cell may be one that is read."""
        grid = layout.header.within
        names = [f"#{place}" for place, _ in enumerate(self.rows(grid), 1)]
        whole = replace(self._file, whole=True)
        upright = Layout(whole, Header(names[: whole.limits.columns], 1, grid, 0))
        deque(self._grids.body(upright, filled_rows(self._file, self._grids, grid)), maxlen=0)
        return rows


def read_grids(file: SourceFile, grids: Grids) -> Iterator[Part]:
    if not file.options.transpose:
        return table_parts(file, partial(_parts, grids=grids))
    turned, options = _TransposedGrids(file, grids), file.options.model_copy(update={"skip_lines": 0})
    return table_parts(file, lambda each: _parts(replace(each, options=options), turned))


def filled_rows(file: SourceFile, grids: Grids, grid: str, after: int = 0) -> Iterator[Row]:
    rows = islice(enumerate(grids.rows(grid), 1), max(after, file.options.skip_lines), None)
    for row in (Row(number, cells, "") for number, cells in rows if cells):
        if _size(row) > max(file.limits.cell_bytes, _LONGEST_ROW):
            raise file.over_limit(f"the size of row {row.line:,}", "cell_bytes")
        if not is_blank(row.cells):
            yield row


def _size(row: Row) -> int:
    """Roughly what a row takes once decoded. The file may hold its texts only once, for any number of cells."""
    return sum(map(len, filter(None, row.cells))) + 8 * len(row.cells)


def _headers(file: SourceFile, grids: Grids) -> Iterator[Header]:
    height, searched = header_height(file), searched_lines(file)
    for grid in grids.candidates():
        rows = list(islice(filled_rows(file, grids, grid), searched + height))
        for place, row in enumerate(rows[: len(rows) - height + 1]):
            if place and row.line > file.options.skip_lines + searched:
                break
            window = rows[place : place + height]
            end = window[-1].line if window else row.line - 1
            yield Header(joined_names([row.cells for row in window]), row.line, grid, end)


def _parts(file: SourceFile, grids: Grids) -> Iterator[Part]:
    header = choose_header(file, _headers(file, grids))
    grid, count = header.within, 0
    rows = filled_rows(file, grids, grid, header.end)
    start = find_start(file, header, rows) if file.options.data_from else None
    if start:
        header, rows = start.header, chain([start.first], rows)
    layout, end = Layout(file, header), DataEnd(file, start.first.line if start else 0)
    rows = end.rows_before(rows)
    sample = list(islice(rows, SAMPLE_ROWS))
    if start:
        doubt_start(file, start, sample)
    elif file.options.column_names:
        above = (Row(header.end, cells, "") for cells in islice(grids.rows(grid), max(header.end - 1, 0), header.end))
        doubt_dropped_start(file, next(above, None), sample)
    rows = grids.body(layout, _records(file, header, sample, rows))
    for some in part_sized(rows, _size):
        yield rows_part(file, layout, some, count + 1, 0)
        count += len(some)
    if not count:
        yield rows_part(file, layout, [], 1, 0)
    end.doubt(layout, sample, count, partial(_parts, grids=grids))


def _records(file: SourceFile, header: Header, sample: list[Row], rows: Iterator[Row]) -> Iterator[Row]:
    """Pads the rows, and drops repeats of the header, unless they could be data or `skip_footer` may count them."""
    options, first_name = file.options, (header.written or header.names)[0]
    drops_repeats = not (options.skip_footer or options.column_names) and header.cannot_be_data(r.cells for r in sample)
    for row in (_padded(row, header) for row in chain(sample, rows)):
        if drops_repeats and row.cells[0].strip() == first_name and header.is_repeated_by(row.cells):
            file.events.note(f"{file.label} repeats its header, which is not read as a row")
        else:
            yield row


def _padded(row: Row, header: Header) -> Row:
    """A grid has no short rows, and only `column_names` can make one long."""
    cells = row.cells + [""] * (len(header.names) - len(row.cells))
    return Row(row.line, cells, "\t".join(cells) if len(cells) > len(header.names) else "")
