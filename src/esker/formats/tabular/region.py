"""`data_from` and `data_until`: finds the first and last rows of a table's data by their first cells."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from esker.formats.file import SourceFile
from esker.formats.names import listed
from esker.formats.parts import Reader
from esker.formats.tabular.cuts import SAMPLE_ROWS, TableSample, doubt_dropped
from esker.formats.tabular.header import Header, Layout, joined_names
from esker.formats.tabular.rows import Row
from esker.formats.tabular.totals import adds_up, read_again
from esker.support.events import SILENT


class DataStart(NamedTuple):
    """The data's header, its first row, and the last of the rows that are dropped between them."""

    header: Header
    first: Row
    above: Sequence[Row]


def find_start(file: SourceFile, header: Header, rows: Iterator[Row]) -> DataStart:
    """Reads the rows under a header up to the first that fits `data_from`. A nearer header replaces that one."""
    options, wanted = file.options, file.wanted
    fits, height = re.compile(options.data_from or "").search, options.header_rows
    above: deque[Row] = deque(maxlen=SAMPLE_ROWS)
    first_cells: list[str] = []
    for row in rows:
        if fits(row.cells[0].strip()):
            return DataStart(header, row, list(above))
        above.append(row)
        first_cells += [row.cells[0].strip()] * (len(first_cells) < 10)
        if wanted.required and not options.column_names and len(above) >= height:
            window = list(above)[-height:]
            names = joined_names([each.cells for each in window])
            nearer = replace(header, names=names, line=window[0].line, end=row.line).numbered(wanted)
            # Any row with a blank cell has a column by position, so one name at least must be spelled out.
            if nearer.has_all(wanted) and len(nearer.folded) > 1 and not wanted.named.isdisjoint(nearer.spelled):
                header = nearer
                above.clear()
    seen = f"the rows start with {listed(first_cells)}" if first_cells else "there are no rows under the header"
    what = f"no row's first cell fits data_from, {options.data_from!r}"
    raise file.error(what, f"{seen}; look at the file, then change data_from", "data_from")


def doubt_start(file: SourceFile, start: DataStart, kept: Sequence[Row]) -> None:
    """Raises `dropped_data` for a record above the data. The search goes upwards, and ends at a header."""
    sample = TableSample(kept)
    rows = sample.records_among(reversed(start.above))
    excuses = sample.names_columns, sample.is_remark, sample.lacks_label
    lost = (row for row in rows if not any(excuse(row.cells) for excuse in excuses))
    doubt_dropped(file, "data_from", lost, "if that row is data, make data_from fit its first cell")


class DataEnd:
    """Watches for the row that fits `data_until`. The data's `first_line`, which `data_from` chose, cannot end it."""

    def __init__(self, file: SourceFile, first_line: int = 0) -> None:
        self._file, self._first_line = file, first_line
        self._patterns = [re.compile(pattern) for pattern in file.options.data_until or ()]
        # Once the end is found: its row, and those after it.
        self.rest: Iterator[Row] | None = None

    def fits_any(self, first_cells: Iterable[str]) -> bool:
        cells = list(map(str.strip, first_cells)) if self._patterns else []
        return any(any(map(pattern.search, cells)) for pattern in self._patterns)

    def is_at(self, line: int, cells: Sequence[str]) -> bool:
        return line > self._first_line and self.fits_any(cells[:1])

    def rows_before(self, rows: Iterator[Row]) -> Iterator[Row]:
        for row in rows:
            if self._patterns and self.is_at(row.line, row.cells):
                self.rest = chain([row], rows)
                return
            yield row

    def doubt(self, layout: Layout, kept: Sequence[Row], count: int, read: Reader) -> None:
        """Raises `dropped_data` for a record past the end that is not the total of the `count` records before it."""
        file = self._file
        # A silent reading is the one that adds up such a total.
        if self.rest is None or file.events is SILENT:
            return
        sample = TableSample(kept)
        records = (row for row in sample.records_among(self.rest) if not sample.is_remark(row.cells))
        lost = (row for row in records if not adds_up(layout.record(row.cells), count + 1, read_again(file, read)))
        doubt_dropped(file, "data_until", lost, "if that row is data, make data_until fit only what follows the data")
