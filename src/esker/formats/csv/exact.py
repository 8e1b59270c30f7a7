"""The exact CSV reader: it defines what a file means, one record at a time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from esker.formats.json_values import text_array
from esker.formats.nodes import cleaned
from esker.formats.parts import Input, Part, integers
from esker.formats.tabular.header import Header, Layout, is_blank
from esker.sources.chunks import BadRow

LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")


class BrokenQuote(Exception):
    """`cell` is the text from the opening quote on if that is never closed; None if text follows the closing one."""

    def __init__(self, cell: str | None) -> None:
        self.cell = cell


class Row(NamedTuple):
    """`line` counts from 0 at the start of the text that was split."""

    line: int
    cells: list[str]
    text: str


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str
    comment: str | None

    @property
    def padding(self) -> str:
        """What may stand outside the quotes of a cell."""
        return " \t".replace(self.delimiter, "")

    @cached_property
    def _opened(self) -> re.Pattern[str]:
        quote = re.escape(self.quote)
        return re.compile(rf"[{self.padding}]*+{quote}((?:[^{quote}]++|{quote}{quote})*+)")

    @cached_property
    def _cell(self) -> re.Pattern[str]:
        quote, delimiter, pad = re.escape(self.quote), re.escape(self.delimiter), f"[{self.padding}]*+"
        bare = rf"(?!{pad}{quote})([^{delimiter}\r\n]*+)"
        return re.compile(rf"(?:{self._opened.pattern}{quote}{pad}|{bare})(?:({delimiter})|\r\n?|\n|\Z)")

    def record(self, text: str, start: int) -> tuple[list[str], int]:
        """The cells of the record at `start`, and where the next starts. A comment has none."""
        line = LINE.match(text, start)
        assert line
        if self.comment and line[1].startswith(self.comment):
            return [], line.end()
        if not self.quote or self.quote not in line[1]:
            return line[1].split(self.delimiter), line.end()
        cells = []
        while cell := self._cell.match(text, start):
            quoted, bare, more = cell.groups()
            cells.append(bare if quoted is None else quoted.replace(self.quote * 2, self.quote))
            start = cell.end()
            if not more:
                return cells, start
        opened = self._opened.match(text, start)
        raise BrokenQuote(opened[1] if opened and opened.end() == len(text) else None)


dialect_of = cache(Dialect)


class Splitter:
    """Iterates over a text's records, blank ones too. It stops before a broken one, and keeps it in `broken`."""

    def __init__(self, text: str, dialect: Dialect, start: int = 0) -> None:
        self.text, self.dialect = text, dialect
        self.position, self.line = start, 0
        self.broken: BrokenQuote | None = None

    def __iter__(self) -> Iterator[Row]:
        text, record = self.text, self.dialect.record
        while self.position < len(text):
            try:
                cells, end = record(text, self.position)
            except BrokenQuote as broken:
                self.broken = broken
                return
            row = Row(self.line, cells, text[self.position : end].rstrip("\r\n"))
            self.position, self.line = end, self.line + 1
            if "\n" in row.text or "\r" in row.text:
                self.line += row.text.count("\n") + row.text.count("\r") - row.text.count("\r\n")
            yield row

    def filled(self) -> Iterator[Row]:
        return (row for row in self if not is_blank(row.cells))


def is_record(row: Row, header: Header, dialect: Dialect) -> bool:
    """Whether a row is not blank. In a table of one column, `""` is how writers tell a null from a blank line."""
    quoted_null = header.width == len(row.cells) == 1 and bool(dialect.quote) and dialect.quote in row.text
    return quoted_null or not is_blank(row.cells)


def is_whole(cells: Sequence[str], header: Header) -> bool:
    """Whether a row is neither short nor long. Surplus empty cells do not count."""
    return len(cells) >= header.width and (len(cells) <= len(header.names) or is_blank(cells[len(header.names) :]))


def bad_row(given: Input, header: Header, row: Row, number: int, line: int) -> BadRow:
    if len(row.cells) < header.width:
        remedy = "if notes follow the data, drop them with skip_footer or comment_prefix"
    elif header.width == 1:
        remedy = "if each line is one cell, set `delimiter` to a character that the file does not use"
    else:
        remedy = "a cell that holds the delimiter must be quoted"
    count = len(row.cells)
    reason = f"has {count} cell{'s' * (count != 1)}, but the header has {header.width}"
    return BadRow(given.batch, number, line, reason, remedy, row.text)


def exact_part(given: Input, layout: Layout, rows: Sequence[Row], first_row: int, first_line: int) -> Part:
    """`rows` are not blank."""
    good, numbers, lines, bad = [], [], [], []
    for number, row in enumerate(rows, first_row):
        if is_whole(row.cells, layout.header):
            good.append(row.cells)
            numbers.append(number)
            lines.append(first_line + row.line)
        else:
            bad.append(bad_row(given, layout.header, row, number, first_line + row.line))
    trim = given.source.trim
    cells = {place: cleaned(text_array([cells[place] for cells in good]), trim) for place in layout.positions}
    table, last = layout.table(len(good), cells), layout.record(good[-1] if good else ())
    return Part(table, integers(numbers), lambda: integers(lines), tuple(bad), complete=True, last_record=last)
