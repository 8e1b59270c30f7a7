"""Reads the start of a CSV file: finds its delimiter, its header and its first record."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice, takewhile
from typing import NamedTuple

from esker.formats.csv.exact import LINE, Dialect, Splitter, dialect_of
from esker.formats.csv.fast import FastReader
from esker.formats.file import SourceFile
from esker.formats.tabular.cuts import SAMPLE_ROWS, doubt_dropped_start
from esker.formats.tabular.header import (
    Header,
    Layout,
    choose_header,
    header_height,
    joined_names,
    searched_lines,
)
from esker.formats.tabular.region import DataEnd, DataStart, doubt_start, find_start
from esker.formats.tabular.rows import Row, is_whole
from esker.formats.text import Lines, count_lines

DELIMITERS = (",", ";", "\t", "|")
_EXCEL_HINT = re.compile(r'"?sep=([^\r\n])"?[\r\n]', re.IGNORECASE)
_SAMPLE_ROWS = 20
_SAMPLE_CELL = 2**16


def row_of(text: str, line: int, dialect: Dialect) -> Row | None:
    """One line as a row, unless its quoting is broken."""
    return next((row._replace(line=line) for row in Splitter(text, dialect)), None)


def _as_sample(row: Row) -> Row:
    """A sample is held until the file ends, and the start of a long cell is enough to tell its kind."""
    return Row(row.line, [cell.strip()[:_SAMPLE_CELL] if len(cell) > _SAMPLE_CELL else cell for cell in row.cells], "")


class CsvTable(NamedTuple):
    """A file whose header has been read. `head` is the bytes before the first row."""

    head: bytes
    dialect: Dialect
    layout: Layout
    fast: FastReader


class CsvFile:
    """A file, and how far it has been read. `table` sets `first_rows`, `header_line` and `end`."""

    def __init__(self, file: SourceFile) -> None:
        self._file, self.lines, self._dropped = file, Lines(file), b""
        self.first_rows: list[Row] = []
        # The header's text, if a line that repeats it is to be dropped.
        self.header_line = ""
        self.end = DataEnd(file)

    def dialect(self, delimiter: str) -> Dialect:
        options = self._file.options
        quote = '"' if options.quote is None else options.quote
        return dialect_of(delimiter, quote, options.comment_prefix, options.escape, options.allow_stray_quotes)

    def head(self) -> str:
        """The start of the file, after `skip_lines`."""
        lines, skipped, searched = self.lines, self._file.options.skip_lines, searched_lines(self._file)
        lines.grow()
        while True:
            if lines.line <= skipped:
                self._drop(self.size_before(skipped + 1))
            large = len(lines.data) > self._file.limits.cell_bytes and lines.data
            if lines.final or (lines.line > skipped and (large or count_lines(lines.data) > 2 * searched)):
                return lines.data.decode()
            self.check_unfinished(lines.partial, self._file.options.delimiter)
            lines.grow()

    def size_before(self, line: int) -> int:
        """How many of the bytes that are held come before a line."""
        ends = re.finditer(rb"\r\n?|\n|(?<=[^\r\n])\Z", self.lines.data)
        return max((end.end() for end in islice(ends, line - self.lines.line)), default=0)

    def skip_hint(self) -> None:
        """Reads past `skip_lines`, and past Excel's line that names the delimiter."""
        hint = _EXCEL_HINT.match(self.head())
        self._drop(len(hint[0].encode()) if hint else 0)

    def rows_ahead(self, dialect: Dialect, *, lenient: bool) -> Iterator[Row]:
        """The rows that are not blank, from here on. If `lenient`, a line with broken quoting is split as it stands."""
        lines = self.lines
        while True:
            splitter = Splitter(lines.data.decode(), dialect)
            while True:
                yield from (row._replace(line=lines.line + row.line) for row in splitter.filled())
                broken = splitter.broken
                if not broken or not (lenient and (broken.cell is None or lines.final)):
                    break
                row = splitter.skip_broken()
                yield row._replace(line=lines.line + row.line)
            self.check_broken(splitter)
            lines.drop(len(splitter.text[: splitter.position].encode()))
            if lines.final:
                return
            self.check_unfinished(lines.partial, dialect.delimiter)
            lines.grow()

    def _start(self, header: Header, dialect: Dialect) -> DataStart:
        """Reads as far as the row that fits `data_from`."""
        start = find_start(self._file, header, self.rows_ahead(dialect, lenient=True))
        self.lines.drop(self.size_before(start.first.line))
        self.end = DataEnd(self._file, start.first.line)
        return start

    def table(self) -> CsvTable:
        """Reads as far as the start of the data."""
        file = self._file
        head = self.head()
        header = self._header(head)
        file.found["delimiter"] = header.within
        dialect = self.dialect(header.within)
        self._drop(len(head[: header.end].encode()))
        if start := self._start(header, dialect) if file.options.data_from else None:
            header, head = start.header, self.head()
        layout, line = Layout(file, header), self.lines.line
        ahead = Splitter(head, dialect, 0 if start else header.end).filled()
        kept = takewhile(lambda row: not self.end.is_at(line + row.line, row.cells), ahead)
        self.first_rows = list(map(_as_sample, islice(kept, SAMPLE_ROWS)))
        first = next(iter(self.first_rows), None)
        width = len(first.cells) if first and is_whole(first.cells, header) else len(header.names)
        options, dropped = file.options, self._dropped.splitlines()
        above = row_of(dropped[-1].decode(), len(dropped), dialect) if dropped else None
        if start:
            doubt_start(file, start, self.first_rows)
        elif options.column_names:
            doubt_dropped_start(file, above, self.first_rows)
        if above and not (options.skip_footer or options.column_names) and header.is_repeated_by(above.cells):
            # Files that were joined end to end repeat their header. skip_footer may be counting it among its rows.
            self.header_line = above.text if header.cannot_be_data(row.cells for row in self.first_rows) else ""
        width = width if width <= file.limits.columns else header.width
        return CsvTable(self._dropped, dialect, layout, FastReader(file, layout, width, self.header_line, self.end))

    def _drop(self, size: int) -> None:
        self._dropped += self.lines.data[:size]
        self.lines.drop(size)

    def delimiters(self, head: str) -> tuple[Sequence[str], int]:
        """The possible delimiters, the likeliest first, and where the rows start in the head."""
        file, options = self._file, self._file.options
        hint = _EXCEL_HINT.match(head)
        start = hint.end() if hint else 0
        delimiters: Sequence[str] = [options.delimiter] if options.delimiter else [hint[1]] if hint else DELIMITERS
        by_names = file.wanted.required and file.wanted.certain and not (options.column_names or options.transpose)
        if len(delimiters) > 1 and not by_names:
            delimiters = sorted(delimiters, key=lambda mark: self._splitting(head, start, mark), reverse=True)
        return delimiters, start

    def _header(self, head: str) -> Header:
        file, (delimiters, start) = self._file, self.delimiters(head)
        if not header_height(file):
            return Header(file.options.column_names or (), self.lines.line, delimiters[0], start).numbered(file.wanted)
        return choose_header(file, self._candidates(head, start, delimiters))

    def _splitting(self, head: str, start: int, delimiter: str) -> tuple[bool, int, int]:
        """How well a delimiter splits the first line, and the lines after it in the same way."""
        options, rows = self._file.options, Splitter(head, self.dialect(delimiter), start).filled()
        if (pattern := options.data_from) and not options.transpose:
            rows = dropwhile(lambda row: not re.search(pattern, row.cells[0].strip()), rows)
        widths = [len(row.cells) for row in islice(rows, _SAMPLE_ROWS)] or [0]
        # A table that is to be transposed has no header yet, and its first line may be a title.
        usual = Counter(width for width in widths if width > 1).most_common(1) or [(0, 0)]
        expected = usual[0][0] if options.transpose else len(options.column_names or ()) or widths[0]
        return expected in widths and expected > 1, widths.count(expected), widths[0]

    def _candidates(self, head: str, start: int, delimiters: Sequence[str]) -> Iterator[Header]:
        options = self._file.options
        number, searched = self.lines.line + count_lines(head[:start].encode()), 0
        for line in LINE.finditer(head, start):
            searched += not (options.comment_prefix and line[1].startswith(options.comment_prefix))
            if searched > searched_lines(self._file):
                return
            # A lone quote opens a name that starts on the next line.
            if line[1].count('"') % 2 or line[1].replace('"', "").strip().strip("".join(delimiters)):
                for delimiter in delimiters:
                    splitter = Splitter(head, self.dialect(delimiter), line.start())
                    rows = list(islice(splitter.filled(), options.header_rows))
                    if len(rows) == options.header_rows and rows[0].line == 0:
                        yield Header(joined_names([row.cells for row in rows]), number, delimiter, splitter.position)
                        # The other delimiters would give the same lone name, which may be very long.
                        if not any(mark in row.text for row in rows for mark in delimiters):
                            break
            number += 1

    def check_broken(self, splitter: Splitter) -> None:
        """Refuses broken quoting, unless it is only a cell that goes on in the next block."""
        if not (broken := splitter.broken):
            return
        file, line = self._file, self.lines.line + splitter.line
        if broken.cell is None or self.lines.final:
            fault = "a quote is never closed" if broken.cell is not None else "text follows a closing quote"
            remedy = "mend the file; or, if quotes in it are ordinary characters, add quote: ''"
            if broken.cell is None and not file.options.allow_stray_quotes:
                remedy += "; if only those inside a cell are, add allow_stray_quotes: true"
            if f"\\{splitter.dialect.quote}" in splitter.broken_line().text and not splitter.dialect.escape:
                remedy = "if a backslash makes the quote after it an ordinary character, add escape: '\\'"
            raise file.error(f"broken quoting in the row that starts at line {line}: {fault}", remedy, "quote")
        if len(broken.cell) > file.limits.cell_bytes:
            raise file.over_limit(f"the quoted cell at line {line}, which may lack its closing quote,", "cell_bytes")

    def check_unfinished(self, partial: bytes, delimiter: str | None) -> None:
        """Refuses a line that is over the limits before all of it is in memory."""
        file, limits = self._file, self._file.limits
        if len(partial) <= limits.cell_bytes:
            return
        line = self.lines.line + count_lines(self.lines.data)
        mark = max((mark.encode() for mark in ([delimiter] if delimiter else DELIMITERS)), key=partial.count)
        cells = partial.split(mark, limits.columns)
        if len(cells) > limits.columns and b'"' not in partial:
            raise file.over_limit(f"the number of columns in line {line}", "columns")
        if max(map(len, cells)) > limits.cell_bytes:
            raise file.over_limit(f"a cell in line {line}", "cell_bytes")
