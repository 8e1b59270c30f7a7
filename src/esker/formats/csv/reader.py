"""Reads a CSV file: finds its header and delimiter, then parses its rows block by block."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from esker.formats.csv.aligned import read_aligned
from esker.formats.csv.exact import LINE, Dialect, Splitter, dialect_of, is_record
from esker.formats.csv.fast import Block, FastReader, likely_end
from esker.formats.file import SourceFile
from esker.formats.parts import PART_RECORDS, Part
from esker.formats.tabular.cuts import SAMPLE_ROWS, TableSample, doubt_dropped, doubt_dropped_start, table_parts
from esker.formats.tabular.header import SEARCHED_LINES, Header, Layout, choose_header, is_blank, joined_names
from esker.formats.tabular.rows import Row, is_whole, rows_part
from esker.formats.text import Lines, count_lines

DELIMITERS = (",", ";", "\t", "|")
_EXCEL_HINT = re.compile(r'"?sep=([^\r\n])"?[\r\n]', re.IGNORECASE)
_SAMPLE_ROWS = 20
_TIDY_ATTEMPTS = 2


def read(file: SourceFile) -> Iterator[Part]:
    if file.options.is_aligned:
        return read_aligned(file)
    return table_parts(file, lambda each: CsvFile(each).parts())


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

    def dialect(self, delimiter: str) -> Dialect:
        options = self._file.options
        return dialect_of(delimiter, '"' if options.quote is None else options.quote, options.comment_prefix)

    def head(self) -> str:
        """The start of the file, after `skip_lines`."""
        lines, skipped = self._lines, self._file.options.skip_lines
        lines.grow()
        while True:
            ends = re.finditer(rb"\r\n?|\n|(?<=[^\r\n])\Z", lines.data)
            if lines.line <= skipped:
                self._drop(max((end.end() for end in islice(ends, skipped + 1 - lines.line)), default=0))
            large = len(lines.data) > self._file.limits.cell_bytes and lines.data
            if lines.final or (lines.line > skipped and (large or count_lines(lines.data) > 2 * SEARCHED_LINES)):
                return lines.data.decode()
            self._check_unfinished(lines.partial, self._file.options.delimiter)
            lines.grow()

    def table(self) -> CsvTable:
        """Reads as far as the end of the header."""
        file = self._file
        head = self.head()
        header = self._header(head)
        file.found["delimiter"] = header.within
        dialect, layout = self.dialect(header.within), Layout(file, header)
        self._first_rows = list(islice(Splitter(head, dialect, header.end).filled(), SAMPLE_ROWS))
        first = next(iter(self._first_rows), None)
        width = len(first.cells) if first and is_whole(first.cells, header) else len(header.names)
        self._drop(len(head[: header.end].encode()))
        options, dropped = file.options, self._dropped.splitlines()
        above = _row_of(dropped[-1].decode(), len(dropped), dialect) if dropped else None
        if options.column_names:
            doubt_dropped_start(file, above, self._first_rows)
        elif above and not options.skip_footer and header.is_repeated_by(above.cells):
            # Files that were joined end to end repeat their header. skip_footer may be counting it among its rows.
            self._header_line = above.text if header.cannot_be_data(row.cells for row in self._first_rows) else ""
        fast = FastReader(file, layout, width if width <= file.limits.columns else header.width, self._header_line)
        return CsvTable(self._dropped, dialect, layout, fast)

    def _drop(self, size: int) -> None:
        self._dropped += self._lines.data[:size]
        self._lines.drop(size)

    def parts(self) -> Iterator[Part]:
        lines, (_, dialect, layout, fast) = self._lines, self.table()
        while True:
            if lines.data:
                yield from self._block(fast, layout, dialect)
            if lines.final:
                break
            self._check_unfinished(lines.partial, dialect.delimiter)
            lines.grow()
        if self._next_row == 1:
            yield rows_part(self._file, layout, [], 1, 1)
        if self._comments:
            sample = TableSample(self._first_rows)
            records = (row for row in self._comments if sample.resembles(row.cells))
            remedy = "if the data can start with that text, remove comment_prefix"
            doubt_dropped(self._file, "comment_prefix", records, remedy)

    def _header(self, head: str) -> Header:
        file, options = self._file, self._file.options
        hint = _EXCEL_HINT.match(head)
        start = hint.end() if hint else 0
        delimiters: Sequence[str] = [options.delimiter] if options.delimiter else [hint[1]] if hint else DELIMITERS
        if len(delimiters) > 1 and (options.column_names or not file.wanted.required or not file.wanted.certain):
            delimiters = sorted(delimiters, key=lambda mark: self._splitting(head, start, mark), reverse=True)
        if not options.header_rows:
            return Header(options.column_names or (), self._lines.line, delimiters[0], start)
        return choose_header(file, self._candidates(head, start, delimiters))

    def _splitting(self, head: str, start: int, delimiter: str) -> tuple[bool, int, int]:
        """How well a delimiter splits the first line, and the lines after it in the same way."""
        rows = islice(Splitter(head, self.dialect(delimiter), start).filled(), _SAMPLE_ROWS)
        widths = [len(row.cells) for row in rows] or [0]
        expected = len(self._file.options.column_names or ()) or widths[0]
        return expected in widths and expected > 1, widths.count(expected), widths[0]

    def _candidates(self, head: str, start: int, delimiters: Sequence[str]) -> Iterator[Header]:
        options = self._file.options
        number, searched = self._lines.line + count_lines(head[:start].encode()), 0
        for line in LINE.finditer(head, start):
            searched += not (options.comment_prefix and line[1].startswith(options.comment_prefix))
            if searched > SEARCHED_LINES:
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
        lines.drop(len(splitter.text[: splitter.position].encode()))

    def _exact_rows(self, splitter: Splitter, header: Header) -> Iterator[Row]:
        for row in splitter:
            if self._header_line and row.text.removeprefix("\ufeff") == self._header_line:
                self._file.events.note(f"{self._file.label} repeats its header, which is not read as a row")
            elif is_record(row, header, splitter.dialect):
                yield row
            elif not row.cells and len(self._comments) < SAMPLE_ROWS:
                self._keep_comment(row, header, splitter.dialect)
        if not (broken := splitter.broken):
            return
        file, final, line = self._file, self._lines.final, self._lines.line + splitter.line
        rest = (found[1] for found in LINE.finditer(splitter.text, splitter.position))
        filled = (text for text in rest if not is_blank(text.split(splitter.dialect.delimiter)))
        footer = list(islice(filled, file.options.skip_footer + 1))
        if len(footer) <= file.options.skip_footer:
            # Notes under a table are not held to its quoting.
            yield from (Row(splitter.line, [], text) for text in footer if final)
        elif broken.cell is None or final:
            fault = "a quote is never closed" if broken.cell is not None else "text follows a closing quote"
            remedy = "mend the file; or, if quotes in it are ordinary characters, add quote: ''"
            raise file.error(f"broken quoting in the row that starts at line {line}: {fault}", remedy, "quote")
        elif len(broken.cell) > file.limits.cell_bytes:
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
