"""The fast CSV reader: Arrow parses a block, once one regular expression has proved that it will read it right.

Arrow alone would merge rows after a stray quote. Rows of an odd width are handed to the exact reader one by one.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property, reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from esker.formats.csv.exact import BrokenQuote, Dialect, Splitter, is_record
from esker.formats.file import SourceFile
from esker.formats.json_values import text_array
from esker.formats.nodes import cleaned
from esker.formats.parts import Part, integers
from esker.formats.tabular.header import Header, Layout, is_blank
from esker.formats.tabular.region import DataEnd
from esker.formats.tabular.rows import Row, bad_row, is_whole, padded_if_allowed
from esker.formats.text import as_array, contains, count_lines, physical_lines

_CUTS_TRIED = 64
_TAIL_BYTES = 2**16
_SPACES = r"\x09-\x0d\x1c-\x20\x85\xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}"
# Compiling the tidy grammar costs more than trimming a smaller block.
_TIDY_BYTES = 2**20


@cache
def _grammar(dialect: Dialect, inner_quotes: bool) -> str:
    """Whole records. With `inner_quotes`, a cell such as `12" pipe` is allowed."""
    quote, delimiter = (rf"\x{ord(mark):02x}" for mark in (dialect.quote, dialect.delimiter))
    ends = rf"{delimiter}\r\n"
    pad = dialect.padding
    bare = f"[{pad}]*(?:[^{quote}{pad}{ends}][^{ends}]*)?" if inner_quotes else f"[^{quote}{ends}]*"
    cell = f"(?:{quote}(?:[^{quote}]|{quote}{quote})*{quote}|{bare})"
    return rf"\A{cell}(?:[{ends}]{cell})*\z"


@cache
def _tidy_grammar(dialect: Dialect) -> str:
    """Strictly quoted records with no white space at either end of any cell."""
    quote, delimiter = (rf"\x{ord(mark):02x}" for mark in (dialect.quote, dialect.delimiter))
    ends = rf"{delimiter}\r\n"
    edge, inner = f"(?:[^{quote}{_SPACES}]|{quote}{quote})", f"(?:[^{quote}]|{quote}{quote})"
    bare_edge = f"[^{quote}{ends}{_SPACES}]"
    cell = f"(?:{quote}(?:{edge}(?:{inner}*{edge})?)?{quote}|{bare_edge}(?:[^{quote}{ends}]*{bare_edge})?)?"
    return rf"\A{cell}(?:[{ends}]{cell})*\z"


def likely_end(data: bytes, quote: bytes) -> int:
    """The last line end that, by the number of quotes before it, is not inside a cell."""
    if not quote or quote not in data:
        return len(data)
    end, quotes = len(data), data.count(quote)
    for _ in range(_CUTS_TRIED):
        if quotes % 2 == 0:
            return end or len(data)
        opening = data.rfind(quote, 0, end)
        start = data.rfind(b"\n", 0, opening) + 1 or data.rfind(b"\r", 0, opening) + 1
        end, quotes = start, quotes - data.count(quote, start, end)
    return len(data)


class Block:
    """Whole lines of a file, from the start of a record."""

    def __init__(self, data: bytes, dialect: Dialect) -> None:
        self.data, self.dialect = data, dialect
        self.is_tidy = False

    def prove_tidy(self) -> bool:
        """Checks in one pass that a large block is strictly quoted and needs no trimming."""
        marks = self.dialect.quote + self.dialect.delimiter
        if len(self.data) >= _TIDY_BYTES and len(marks.encode()) == 2 and marks[0].encode() in self.data:
            text = as_array(self.data).view(pa.large_string())
            self.is_tidy = bool(pc.match_substring_regex(text, _tidy_grammar(self.dialect)).true_count)
        return self.is_tidy

    @cached_property
    def is_strict(self) -> bool:
        """Whether every quote opens or closes a cell, or is doubled inside one."""
        quote = self.dialect.quote.encode()
        return self.is_tidy or not quote or quote not in self.data or contains(self.data, _grammar(self.dialect, False))

    def is_plain(self) -> bool:
        """Whether Arrow reads it as the exact reader does."""
        data, dialect = self.data, self.dialect
        # Arrow drops a byte order mark at the start of any block.
        if not (dialect.delimiter + dialect.quote).isascii() or data.startswith(b"\xef\xbb\xbf") or 0 in data:
            return False
        if dialect.escape and dialect.escape.encode() in data:
            return False
        comment = (dialect.comment or "").encode()
        if comment and (data.startswith(comment) or b"\n" + comment in data or b"\r" + comment in data):
            return False
        return self.is_strict or contains(data, _grammar(dialect, True))

    def parse(self, width: int, positions: Iterable[int]) -> tuple[dict[int, pa.Array], dict[int, str]]:
        """These cells of the records that have `width` cells, and the text of the others by their place."""
        odd: dict[int, str] = {}

        def set_aside(row: csv.InvalidRow) -> str:
            odd[row.number - 1] = row.text
            return "skip"

        wanted = tuple(positions)
        names, conversion = _options(width, wanted)
        reading = csv.ReadOptions(use_threads=False, block_size=len(self.data) + 1, column_names=names)
        parsing = csv.ParseOptions(
            delimiter=self.dialect.delimiter,
            quote_char=self.dialect.quote or False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        )
        table = csv.read_csv(pa.BufferReader(self.data), reading, parsing, conversion)
        arrays = (column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns)
        return dict(zip(wanted, arrays, strict=True)), odd

    @cached_property
    def line_ends(self) -> int:
        return count_lines(self.data)

    def lines(self, records: int, first_line: int, kept: Iterable[pa.Array]) -> Callable[[], pa.Array]:
        """The line on which each record starts. It keeps the block alive only if the `kept` cells are as large."""
        if self.line_ends + (self.data[-1:] not in b"\r\n") == records:
            return lambda: pa.arange(first_line, first_line + records)
        if len(self.data) > 2 * sum(array.get_total_buffer_size() for array in kept):
            starts = pc.add(self._starts(), first_line)
            return lambda: starts
        return cache(lambda: pc.add(self._starts(), first_line))

    def last_cells(self, header: Header) -> list[str]:
        """The cells of the last line that is a whole record by itself."""
        for line in reversed(self.data[-_TAIL_BYTES:].splitlines()):
            with suppress(BrokenQuote):
                cells, _ = self.dialect.record(line.decode(errors="replace"), 0)
                if is_whole(cells, header) and not is_blank(cells):
                    return cells
        return []

    def quoted(self, records: int) -> pa.Array:
        """Which records have a quote in their first line."""
        first_lines = physical_lines(self.data).take(self.lines(records, 0, ())())
        return pc.match_substring(first_lines, self.dialect.quote)

    def _starts(self) -> pa.Array:
        if not self.is_strict:
            return integers([row.line for row in Splitter(self.data.decode(), self.dialect)])
        quotes = pc.count_substring(physical_lines(self.data), self.dialect.quote)
        before = pc.subtract(pc.cumulative_sum(quotes), quotes)
        return pc.indices_nonzero(pc.equal(pc.bit_wise_and(before, 1), 0)).cast(pa.int64())


@cache
def _options(width: int, positions: tuple[int, ...]) -> tuple[list[str], csv.ConvertOptions]:
    wanted = list(map(str, positions))
    return list(map(str, range(width))), csv.ConvertOptions(
        include_columns=wanted,
        column_types=dict.fromkeys(wanted, pa.string()),
        check_utf8=False,
        strings_can_be_null=True,
        null_values=[""],
    )


def _all_null(arrays: Sequence[pa.Array]) -> pa.Array | None:
    """Which rows have nothing in any of these arrays, if there are such rows."""
    if not all(array.null_count for array in arrays):
        return None
    empty = reduce(pc.and_, (array.is_null() for array in arrays))
    return empty if empty.true_count else None


class ParsedBlock(NamedTuple):
    """The wanted cells by position, the texts of the records of another width by place, and a mask of blank rows."""

    cells: dict[int, pa.Array]
    odd: dict[int, str]
    blank: pa.Array | None


class FastReader:
    """Parses blocks whose rows mostly have `width` cells.

    One that holds `header_line`, or the end of the data, is left to the exact reader.
    """

    def __init__(self, file: SourceFile, layout: Layout, width: int, header_line: str, end: DataEnd) -> None:
        self._file, self._layout, self._width, self._end = file, layout, width, end
        self._header_line = header_line.encode()

    def part(self, block: Block, first_row: int, first_line: int) -> Part | None:
        """None if the block needs the exact reader."""
        parsed = self.parse(block)
        return parsed and self.numbered(block, parsed, first_row, first_line)

    def parse(self, block: Block) -> ParsedBlock | None:
        """The work that does not depend on the blocks before, so any thread can do it."""
        if (self._header_line and self._header_line in block.data) or not block.is_plain():
            return None
        layout, trim = self._layout, self._file.options.trim
        positions, surplus = layout.positions or [0], range(len(layout.header.names), self._width)
        watched = [0] if self._file.options.data_until else []
        parsed, odd = block.parse(self._width, dict.fromkeys([*watched, *positions, *surplus]))
        if watched and self._may_end(block, parsed[0], odd.values()):
            return None
        size = len(parsed[positions[0]])
        if any(cleaned(parsed[place], True).null_count < size for place in surplus):
            return None
        cells = {place: parsed[place] if block.is_tidy else cleaned(parsed[place], trim) for place in positions}
        blank = _all_null([array if trim or block.is_tidy else cleaned(array, True) for array in cells.values()])
        if blank is not None and len(positions) + len(surplus) < self._width:
            columns, _ = block.parse(self._width, range(self._width))
            blank = _all_null([cleaned(array, True) for array in columns.values()])
        return ParsedBlock(cells, odd, blank)

    def numbered(self, block: Block, parsed: ParsedBlock, first_row: int, first_line: int) -> Part:
        layout, (cells, odd, blank) = self._layout, parsed
        if odd or blank is not None:
            return self._repaired(block, cells, odd, blank, (first_row, first_line))
        size = len(next(iter(cells.values())))
        rows = pa.arange(first_row, first_row + size)
        lines, last = block.lines(size, first_line, cells.values()), layout.record(block.last_cells(layout.header))
        return Part(layout.table(size, cells), rows, lines, complete=True, last_record=last)

    def _may_end(self, block: Block, first_cells: pa.Array, odd: Iterable[str]) -> bool:
        """Whether a row fits `data_until`. Each distinct cell is tried in Python, whose patterns are not Arrow's."""
        of_odd = [cell for text in odd for cell in block.dialect.record(text, 0)[0][:1]]
        return self._end.fits_any([*pc.unique(first_cells).fill_null("").to_pylist(), *of_odd])

    def _repaired(
        self,
        block: Block,
        cells: dict[int, pa.Array],
        odd: dict[int, str],
        blank: pa.Array | None,
        first: tuple[int, int],
    ) -> Part:
        """Drops the blank records, and puts each odd one back in its place or among the bad rows."""
        file, header = self._file, self._layout.header
        first_row, first_line = first
        total = len(next(iter(cells.values()))) + len(odd)
        everything = pa.arange(0, total)
        places = everything.filter(pc.invert(pc.is_in(everything, integers(list(odd)))))
        if blank is not None:
            filled = pc.invert(blank)
            if self._width == 1 and block.dialect.quote:
                filled = pc.or_(filled, block.quoted(total).take(places))
            places, cells = places.filter(filled), {place: array.filter(filled) for place, array in cells.items()}
        rows = {place: Row(0, block.dialect.record(text, 0)[0], text) for place, text in odd.items()}
        rows = {
            place: padded_if_allowed(file, header, row)
            for place, row in rows.items()
            if is_record(row, header, block.dialect)
        }
        counted = pc.is_in(everything, pa.concat_arrays([places, integers(list(rows))]))
        numbers = pc.add(pc.cumulative_sum(counted.cast(pa.int64())), first_row - 1)

        if whole := {place: row.cells for place, row in rows.items() if is_whole(row.cells, header)}:
            places = pa.concat_arrays([places, integers(list(whole))])
            order = pc.sort_indices(places)
            places = places.take(order)
            for place, array in cells.items():
                more = cleaned(text_array([row[place] for row in whole.values()]), file.options.trim)
                cells[place] = pa.concat_arrays([array, more]).take(order)

        lines = block.lines(total, first_line, cells.values())
        uneven = [place for place in rows if place not in whole]
        origins = (array.take(integers(uneven)).to_pylist() for array in (numbers, lines())) if uneven else ()
        bad = tuple(bad_row(file, header, rows[place], *at) for place, *at in zip(uneven, *origins, strict=True))
        table, last = self._layout.table(len(places), cells), self._layout.record(block.last_cells(header))
        return Part(table, numbers.take(places), lambda: lines().take(places), bad, complete=True, last_record=last)
