"""The exact CSV reader: the reference parser, which reads one record at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from esker.formats.tabular.header import Header, is_blank
from esker.formats.tabular.rows import Row

LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
# A pattern that never matches.
_NOTHING = "(?!)"


@dataclass(eq=False)
class BrokenQuote(Exception):
    """`cell` is the text from the opening quote on if that is never closed; None if text follows the closing one."""

    cell: str | None


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str
    comment: str | None
    # It makes a quote, a delimiter or itself an ordinary character. Before any other it is one itself.
    escape: str | None = None
    # Whether a cell that starts with a quote may hold others that are neither doubled nor escaped.
    stray_quotes: bool = False

    @property
    def padding(self) -> str:
        """The white space that is allowed around a quoted cell."""
        return " \t".replace(self.delimiter, "")

    @cached_property
    def _escaped(self) -> str:
        """A pattern for the escape and the character that it applies to."""
        escape = re.escape(self.escape or "")
        return f"{escape}[{escape}{re.escape(self.quote + self.delimiter)}]"

    def _text_without(self, ends: str) -> str:
        """A pattern for a piece of a cell, in which the characters `ends` must be escaped."""
        escape = re.escape(self.escape or "")
        return f"[^{ends}{escape}]++|{self._escaped}|{escape}" if escape else f"[^{ends}]++"

    @cached_property
    def _opened(self) -> re.Pattern[str]:
        quote = re.escape(self.quote) or _NOTHING
        inside = self._text_without(re.escape(self.quote)) if self.quote else _NOTHING
        return re.compile(rf"[{self.padding}]*+{quote}((?:{inside}|{quote}{quote})*+)")

    @cached_property
    def _cell(self) -> re.Pattern[str]:
        quote, delimiter, pad = re.escape(self.quote) or _NOTHING, re.escape(self.delimiter), f"[{self.padding}]*+"
        text = self._text_without(rf"{delimiter}\r\n")
        bare = f"(?!{pad}{quote})((?:{text})*+)"
        return re.compile(rf"(?:{self._opened.pattern}{quote}{pad}|{bare})(?:({delimiter})|\r\n?|\n|\Z)")

    @cached_property
    def _stray_cell(self) -> re.Pattern[str]:
        """`"a "big" one"`, or else `"Big" Joe`. It stays on its line and out of the next quoted cell, to merge none."""
        quote, delimiter = re.escape(self.quote), re.escape(self.delimiter)
        is_closed = rf"(?=[{self.padding}]*+{quote}(?:[^{quote}\r\n]|{quote}{quote})*+{quote})"
        quoted = rf"[{self.padding}]*+{quote}((?:(?!{delimiter} ?{quote})[^\r\n])*?){quote}"
        return re.compile(rf"{is_closed}(?:{quoted}|([^{delimiter}\r\n]*+))(?:({delimiter})|\r\n?|\n|\Z)")

    def record(self, text: str, start: int) -> tuple[list[str], int]:
        """The cells of the record at `start`, and where the next starts. A comment has none."""
        line = LINE.match(text, start)
        assert line
        if self.comment and line[1].startswith(self.comment):
            return [], line.end()
        if not (self.quote and self.quote in line[1]) and not (self.escape and self.escape in line[1]):
            return line[1].split(self.delimiter), line.end()
        cells = []
        while cell := self._cell.match(text, start) or (self.stray_quotes and self._stray_cell.match(text, start)):
            quoted, bare, more = cell.groups()
            if self.escape and self.escape in cell[0]:
                pairs = self._escaped if quoted is None else f"{self._escaped}|{re.escape(self.quote * 2)}"
                cells.append(re.sub(pairs, lambda pair: pair[0][1], bare if quoted is None else quoted))
            else:
                cells.append(bare if quoted is None else quoted.replace(self.quote * 2, self.quote))
            start = cell.end()
            if not more:
                return cells, start
        opened = self._opened.match(text, start)
        raise BrokenQuote(opened[1] if opened and opened.end() == len(text) else None)


dialect_of = cache(Dialect)


class Splitter:
    """Iterates over a text's records, blank ones too, counting lines from 0. It stops before a `broken` one."""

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

    def broken_line(self) -> Row:
        """The first line of the broken record, split at every delimiter and without its quotes."""
        line = LINE.match(self.text, self.position)
        assert line
        return Row(self.line, line[1].replace(self.dialect.quote, "").split(self.dialect.delimiter), line[1])

    def skip_broken(self) -> Row:
        """Returns `broken_line`, and goes on after it."""
        row, line = self.broken_line(), LINE.match(self.text, self.position)
        assert line
        self.position, self.line, self.broken = line.end(), self.line + 1, None
        return row

    def filled(self) -> Iterator[Row]:
        return (row for row in self if not is_blank(row.cells))


def is_record(row: Row, header: Header, dialect: Dialect) -> bool:
    """Whether a row is not blank. In a table of one column, `""` is how writers tell a null from a blank line."""
    quoted_null = header.width == len(row.cells) == 1 and bool(dialect.quote) and dialect.quote in row.text
    return quoted_null or not is_blank(row.cells)
