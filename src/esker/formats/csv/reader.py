"""Reads a CSV file: finds its header and delimiter, then parses its rows block by block."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, islice, takewhile
from typing import NamedTuple

from esker.formats.csv.aligned import read_aligned
from esker.formats.csv.exact import LINE, Dialect, Splitter, dialect_of, is_record
from esker.formats.csv.fast import Block, FastReader, likely_end
from esker.formats.file import SourceFile
from esker.formats.parts import PART_RECORDS, Part
from esker.formats.tabular.cuts import SAMPLE_ROWS, TableSample, doubt_dropped, doubt_dropped_start, table_parts
from esker.formats.tabular.grid import Grids, read_grids
from esker.formats.tabular.header import (
    Header,
    Layout,
    choose_header,
    header_height,
    is_blank,
    joined_names,
    searched_lines,
)
from esker.formats.tabular.region import DataEnd, DataStart, doubt_start, find_start
from esker.formats.tabular.rows import Row, is_whole, rows_part, with_heading_padded
from esker.formats.text import Lines, count_lines

DELIMITERS = (",", ";", "\t", "|")
_EXCEL_HINT = re.compile(r'"?sep=([^\r\n])"?[\r\n]', re.IGNORECASE)
_SAMPLE_ROWS = 20
_TIDY_ATTEMPTS = 2


def read(file: SourceFile) -> Iterator[Part]:
    if file.options.is_aligned:
        return read_aligned(file)
    return read_grids(file, _CsvGrid(file)) if file.options.transpose else table_parts(file, _upright_parts)


def _upright_parts(file: SourceFile) -> Iterator[Part]:
    return CsvFile(file).parts()


class _CsvGrid(Grids):
    """A CSV file as one grid, which is named by its delimiter."""

    def __init__(self, file: SourceFile) -> None:
        self._file = file

    def candidates(self) -> list[str]:
        csv = CsvFile(self._file)
        self._file.found["delimiter"] = csv.delimiters(csv.head())[0][0]
        return [self._file.found["delimiter"]]

    def rows(self, grid: str) -> Iterator[list[str]]:
        csv = CsvFile(self._file)
        csv.skip_hint()
        yield from [[]] * self._file.options.skip_lines
        yield from (row.cells for row in csv.rows_ahead(csv.dialect(grid), lenient=False))


def _row_of(text: str, line: int, dialect: Dialect) -> Row | None:
    """One line as a row, unless its quoting is broken."""
    return next((row._replace(line=line) for row in Splitter(text, dialect)), None)


class CsvTable(NamedTuple):
    """A file whose header has been read. `head` is the bytes before the first row."""

    head: bytes
    dialect: Dialect
    layout: Layout
    fast: FastReader


class CsvFile:
    def __init__(self, file: SourceFile) -> None:
        self._file, self._lines = file, Lines(file)
        self._next_row, self._dropped, self._tidy_attempts = 1, b"", _TIDY_ATTEMPTS
        self._first_rows: list[Row] = []
        self._comments: list[Row] = []
        self._header_line = ""
        self._end = DataEnd(file)

    def dialect(self, delimiter: str) -> Dialect:
        options = self._file.options
        return dialect_of(delimiter, '"' if options.quote is None else options.quote, options.comment_prefix)

    def head(self) -> str:
        """The start of the file, after `skip_lines`."""
        lines, skipped, searched = self._lines, self._file.options.skip_lines, searched_lines(self._file)
        lines.grow()
        while True:
            if lines.line <= skipped:
                self._drop(self._size_before(skipped + 1))
            large = len(lines.data) > self._file.limits.cell_bytes and lines.data
            if lines.final or (lines.line > skipped and (large or count_lines(lines.data) > 2 * searched)):
                return lines.data.decode()
            self._check_unfinished(lines.partial, self._file.options.delimiter)
            lines.grow()

    def _size_before(self, line: int) -> int:
        """How many of the bytes that are held come before a line."""
        ends = re.finditer(rb"\r\n?|\n|(?<=[^\r\n])\Z", self._lines.data)
        return max((end.end() for end in islice(ends, line - self._lines.line)), default=0)

    def skip_hint(self) -> None:
        """Reads past `skip_lines`, and past Excel's line that names the delimiter."""
        hint = _EXCEL_HINT.match(self.head())
        self._drop(len(hint[0].encode()) if hint else 0)

    def rows_ahead(self, dialect: Dialect, *, lenient: bool) -> Iterator[Row]:
        """The rows that are not blank, from here on. If `lenient`, a line with broken quoting is split as it stands."""
        lines = self._lines
        while True:
            splitter = Splitter(lines.data.decode(), dialect)
            while True:
                yield from (row._replace(line=lines.line + row.line) for row in splitter.filled())
                broken = splitter.broken
                if not broken or not (lenient and (broken.cell is None or lines.final)):
                    break
                row = splitter.skip_broken()
                yield row._replace(line=lines.line + row.line)
            self._check_broken(splitter)
            lines.drop(len(splitter.text[: splitter.position].encode()))
            if lines.final:
                return
            self._check_unfinished(lines.partial, dialect.delimiter)
            lines.grow()

    def _start(self, header: Header, dialect: Dialect) -> DataStart:
        """Reads as far as the row that fits `data_from`."""
        start = find_start(self._file, header, self.rows_ahead(dialect, lenient=True))
        self._lines.drop(self._size_before(start.first.line))
        self._end = DataEnd(self._file, start.first.line)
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
        layout, line = Layout(file, header), self._lines.line
        ahead = Splitter(head, dialect, 0 if start else header.end).filled()
        kept = takewhile(lambda row: not self._end.is_at(line + row.line, row.cells), ahead)
        self._first_rows = list(islice(kept, SAMPLE_ROWS))
        first = next(iter(self._first_rows), None)
        width = len(first.cells) if first and is_whole(first.cells, header) else len(header.names)
        options, dropped = file.options, self._dropped.splitlines()
        above = _row_of(dropped[-1].decode(), len(dropped), dialect) if dropped else None
        if start:
            doubt_start(file, start, self._first_rows)
        elif options.column_names:
            doubt_dropped_start(file, above, self._first_rows)
        if above and not (options.skip_footer or options.column_names) and header.is_repeated_by(above.cells):
            # Files that were joined end to end repeat their header. skip_footer may be counting it among its rows.
            self._header_line = above.text if header.cannot_be_data(row.cells for row in self._first_rows) else ""
        width = width if width <= file.limits.columns else header.width
        return CsvTable(self._dropped, dialect, layout, FastReader(file, layout, width, self._header_line, self._end))

    def _drop(self, size: int) -> None:
        self._dropped += self._lines.data[:size]
        self._lines.drop(size)

    def parts(self) -> Iterator[Part]:
        lines, (_, dialect, layout, fast) = self._lines, self.table()
        while True:
            if lines.data:
                yield from self._block(fast, layout, dialect)
            if lines.final or self._end.rest:
                break
            self._check_unfinished(lines.partial, dialect.delimiter)
            lines.grow()
        if self._next_row == 1:
            yield rows_part(self._file, layout, [], 1, 1)
        self._end.doubt(layout, self._first_rows, self._next_row - 1, _upright_parts)
        if self._comments:
            sample = TableSample(self._first_rows)
            records = (row for row in self._comments if sample.resembles(row.cells))
            remedy = "if the data can start with that text, remove comment_prefix"
            doubt_dropped(self._file, "comment_prefix", records, remedy)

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
            return Header(file.options.column_names or (), self._lines.line, delimiters[0], start).numbered(file.wanted)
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
        number, searched = self._lines.line + count_lines(head[:start].encode()), 0
        for line in LINE.finditer(head, start):
            searched += not (options.comment_prefix and line[1].startswith(options.comment_prefix))
            if searched > searched_lines(self._file):
                return
            if line[1].replace('"', "").strip().strip("".join(delimiters)):
                for delimiter in delimiters:
                    splitter = Splitter(head, self.dialect(delimiter), line.start())
                    rows = list(islice(splitter.filled(), options.header_rows))
                    if len(rows) == options.header_rows and rows[0].line == 0:
                        yield Header(joined_names([row.cells for row in rows]), number, delimiter, splitter.position)
            number += 1

    def _next_block(self, dialect: Dialect) -> Block:
        """The next block of whole records. The check for tidiness is given up after it fails twice in a row."""
        data, block = self._lines.data, Block(self._lines.data, dialect)
        if self._tidy_attempts > 0 and block.prove_tidy():
            self._tidy_attempts = _TIDY_ATTEMPTS
            return block
        self._tidy_attempts -= 1
        return block if self._lines.final else Block(data[: likely_end(data, dialect.quote.encode())], dialect)

    def _block(self, fast: FastReader, layout: Layout, dialect: Dialect) -> Iterator[Part]:
        """Reads the whole records that are held, and leaves an unfinished one."""
        lines = self._lines
        block = self._next_block(dialect)
        if part := fast.part(block, self._next_row, lines.line):
            self._next_row += part.count
            lines.drop(len(block.data), block.line_ends)
            yield part
            return
        splitter = Splitter(lines.data.decode(), dialect)
        rows = self._exact_rows(splitter, layout.header)
        while some := list(islice(rows, PART_RECORDS)):
            yield rows_part(self._file, layout, some, self._next_row, lines.line)
            self._next_row += len(some)
        if not self._end.rest:
            lines.drop(len(splitter.text[: splitter.position].encode()))

    def _ends_at(self, row: Row, dialect: Dialect) -> bool:
        """Whether a row fits `data_until`. If so, the rest of the file is set aside, to be read only for the doubt."""
        line = self._lines.line + row.line
        if is_blank(row.cells) or not self._end.is_at(line, row.cells):
            return False

        def rest() -> Iterator[Row]:
            self._lines.drop(self._size_before(line))
            yield from self.rows_ahead(dialect, lenient=True)

        self._end.rest = rest()
        return True

    def _ends_at_broken(self, splitter: Splitter) -> bool:
        """A note is not held to the table's quoting. A quote that is still open may yet close in the next block."""
        is_open = splitter.broken and splitter.broken.cell is not None and not self._lines.final
        return not is_open and self._ends_at(splitter.broken_line(), splitter.dialect)

    def _exact_rows(self, splitter: Splitter, header: Header) -> Iterator[Row]:
        until = self._file.options.data_until
        for row in splitter:
            if until and self._ends_at(row, splitter.dialect):
                return
            if self._header_line and row.text.removeprefix("\ufeff") == self._header_line:
                self._file.events.note(f"{self._file.label} repeats its header, which is not read as a row")
            elif is_record(row, header, splitter.dialect):
                yield with_heading_padded(self._file, header, row)
            elif not row.cells and len(self._comments) < SAMPLE_ROWS:
                self._keep_comment(row, header, splitter.dialect)
        if not splitter.broken or self._ends_at_broken(splitter):
            return
        file, final = self._file, self._lines.final
        rest = (found[1] for found in LINE.finditer(splitter.text, splitter.position))
        filled = (text for text in rest if not is_blank(text.split(splitter.dialect.delimiter)))
        footer = list(islice(filled, file.options.skip_footer + 1))
        if len(footer) <= file.options.skip_footer:
            # Notes under a table are not held to its quoting.
            yield from (Row(splitter.line, [], text) for text in footer if final)
        else:
            self._check_broken(splitter)

    def _check_broken(self, splitter: Splitter) -> None:
        """Refuses broken quoting, unless it is only a cell that goes on in the next block."""
        if not (broken := splitter.broken):
            return
        file, line = self._file, self._lines.line + splitter.line
        if broken.cell is None or self._lines.final:
            fault = "a quote is never closed" if broken.cell is not None else "text follows a closing quote"
            remedy = "mend the file; or, if quotes in it are ordinary characters, add quote: ''"
            raise file.error(f"broken quoting in the row that starts at line {line}: {fault}", remedy, "quote")
        if len(broken.cell) > file.limits.cell_bytes:
            raise file.over_limit(f"the quoted cell at line {line}, which may lack its closing quote,", "cell_bytes")

    def _keep_comment(self, comment: Row, header: Header, dialect: Dialect) -> None:
        """Keeps a comment that could be a record, such as `#12,Oban,8`. A space after the prefix marks prose."""
        if not comment.text.removeprefix(dialect.comment or "")[:1].isspace():
            row = _row_of(comment.text, self._lines.line + comment.line, replace(dialect, comment=None))
            self._comments += [row] if row and is_whole(row.cells, header) else []

    def _check_unfinished(self, partial: bytes, delimiter: str | None) -> None:
        """Refuses a line that is over the limits before all of it is in memory."""
        file, limits = self._file, self._file.limits
        if len(partial) <= limits.cell_bytes:
            return
        line = self._lines.line + count_lines(self._lines.data)
        mark = max((mark.encode() for mark in ([delimiter] if delimiter else DELIMITERS)), key=partial.count)
        cells = partial.split(mark, limits.columns)
        if len(cells) > limits.columns and b'"' not in partial:
            raise file.over_limit(f"the number of columns in line {line}", "columns")
        if max(map(len, cells)) > limits.cell_bytes:
            raise file.over_limit(f"a cell in line {line}", "cell_bytes")
