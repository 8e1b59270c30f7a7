"""Reads text that is laid out in columns: split by runs of blanks, or cut at fixed positions."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice

from esker.formats.csv.misaligned import CutFigures, MovedCells
from esker.formats.file import SourceFile
from esker.formats.options import span_slice
from esker.formats.parts import Part
from esker.formats.tabular.grid import Grids, read_grids
from esker.formats.tabular.header import SEARCHED_LINES, Header, Layout
from esker.formats.tabular.rows import Row
from esker.formats.text import Lines

_BLOCK_BYTES = 2**20
# A no-break space is no blank: it may be a thousands mark.
_BLANKS = r" \t\f"


def read_aligned(file: SourceFile) -> Iterator[Part]:
    if spans := file.options.column_spans:
        file.options = file.options.model_copy(update={"column_names": tuple(spans)})
    return read_grids(file, AlignedText(file))


class AlignedText(Grids):
    """A file as one grid, with a row for each line. A comment is a blank row."""

    def __init__(self, file: SourceFile) -> None:
        self._file, options = file, file.options
        self._split = _cutter(options.column_spans) if options.column_spans else _splitter(options.quote)

    def candidates(self) -> list[str]:
        return [""]

    def rows(self, grid: str) -> Iterator[list[str]]:
        comment = self._file.options.comment_prefix
        rows = ([] if comment and line.startswith(comment) else self._split(line) for line in self._lines())
        head = list(islice(rows, self._file.options.skip_lines + SEARCHED_LINES))
        return chain(_without_sentences(self._file, head), rows)

    def body(self, layout: Layout, rows: Iterator[Row]) -> Iterator[Row]:
        """Raises `misaligned_row` for the first row whose place on its line belies its cells."""
        spans, lines = self._file.options.column_spans, enumerate(self._lines(), 1)
        check = CutFigures(spans) if spans else MovedCells()
        for row in rows:
            if fault := check.fault(next(text for number, text in lines if number == row.line)):
                self._file.events.doubt(
                    "misaligned_row", f"{self._file.label}: line {row.line:,} {fault}", check.remedy
                )
                yield row
                break
            yield row
        yield from rows

    def _lines(self) -> Iterator[str]:
        file, lines = self._file, Lines(self._file, _BLOCK_BYTES)
        while not lines.final:
            lines.grow()
            yield from map(bytes.decode, lines.data.splitlines())
            lines.drop(len(lines.data))
            if len(lines.partial) > file.limits.cell_bytes:
                raise file.over_limit(f"line {lines.line}", "cell_bytes")


def _without_sentences(file: SourceFile, head: list[list[str]]) -> list[list[str]]:
    """A title such as "Rain by year" has the columns' names too. The header is the line with most rows under it."""
    required, options = file.wanted.required, file.options
    if options.column_names or options.header_rows != 1 or not required:
        return head
    lines = range(options.skip_lines, len(head))
    naming = [line for line in lines if all(map(Header(head[line], line, "", 0).holds, required))]

    def rows_under(line: int) -> int:
        end = next((other for other in naming if other > line and head[other] != head[line]), len(head))
        return sum(0 < len(cells) <= len(head[line]) for cells in head[line + 1 : end])

    header = max(naming, key=rows_under, default=0)
    return [[] if line < header and line in naming else cells for line, cells in enumerate(head)]


def _cutter(spans: dict[str, str]) -> Callable[[str], list[str]]:
    slices = [span_slice(span) for span in spans.values()]
    return lambda line: [line[each] for each in slices]


def _splitter(quote: str | None) -> Callable[[str], list[str]]:
    """A cell may hold blanks if it is quoted. A quote that does not close a cell on its line is a character."""
    bare = re.compile(f"[^{_BLANKS}]+")
    quote = '"' if quote is None else quote
    if not quote:
        return bare.findall
    mark = re.escape(quote)
    cell = re.compile(f"{mark}((?:[^{mark}]|{mark}{mark})*+){mark}(?![^{_BLANKS}])|({bare.pattern})")

    def split(line: str) -> list[str]:
        if quote not in line:
            return bare.findall(line)
        return [plain or quoted.replace(quote * 2, quote) for quoted, plain in cell.findall(line)]

    return split
