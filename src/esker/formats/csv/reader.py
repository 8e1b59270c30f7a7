"""Reads the records of a CSV file, block by block."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice

from esker.formats.csv.aligned import read_aligned
from esker.formats.csv.blocks import BlockParser
from esker.formats.csv.exact import LINE, Dialect, Splitter, is_record
from esker.formats.csv.head import CsvFile, row_of
from esker.formats.file import SourceFile
from esker.formats.parts import PART_RECORDS, Part
from esker.formats.tabular.cuts import SAMPLE_ROWS, TableSample, doubt_dropped, table_parts
from esker.formats.tabular.grid import Grids, read_grids
from esker.formats.tabular.header import (
    Header,
    Layout,
    is_blank,
)
from esker.formats.tabular.rows import Row, is_whole, padded_if_allowed, rows_part


def read(file: SourceFile) -> Iterator[Part]:
    if file.options.is_aligned:
        return read_aligned(file)
    return read_grids(file, _CsvGrid(file)) if file.options.transpose else table_parts(file, _upright_parts)


def _upright_parts(file: SourceFile) -> Iterator[Part]:
    return _CsvRecords(file).parts()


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


class _CsvRecords:
    """Gives each block to the fast reader, and to the exact reader if that declines it."""

    def __init__(self, file: SourceFile) -> None:
        self._file, self._csv = file, CsvFile(file)
        self._lines = self._csv.lines
        self._next_row = 1
        self._comments: list[Row] = []

    def parts(self) -> Iterator[Part]:
        lines, (_, dialect, layout, fast) = self._lines, self._csv.table()
        with closing(BlockParser(lines, dialect, fast)) as blocks:
            while True:
                if lines.data:
                    yield from self._block(blocks, layout, dialect)
                if lines.final or self._csv.end.rest:
                    break
                self._csv.check_unfinished(lines.partial, dialect.delimiter)
                lines.grow()
        if self._next_row == 1:
            yield rows_part(self._file, layout, [], 1, 1)
        self._csv.end.doubt(layout, self._csv.first_rows, self._next_row - 1, _upright_parts)
        if self._comments:
            sample = TableSample(self._csv.first_rows)
            records = (row for row in self._comments if sample.resembles(row.cells))
            remedy = "if the data can start with that text, remove comment_prefix"
            doubt_dropped(self._file, "comment_prefix", records, remedy)

    def _block(self, blocks: BlockParser, layout: Layout, dialect: Dialect) -> Iterator[Part]:
        """Reads the whole records that are held, and leaves an unfinished one."""
        lines = self._lines
        block, parsed = blocks.current()
        if parsed:
            part = blocks.fast.numbered(block, parsed, self._next_row, lines.line)
            self._next_row += part.count
            lines.drop(len(block.data), block.line_ends)
            yield part
            return
        splitter = Splitter(lines.data.decode(), dialect)
        rows = self._exact_rows(splitter, layout.header)
        while some := list(islice(rows, PART_RECORDS)):
            yield rows_part(self._file, layout, some, self._next_row, lines.line)
            self._next_row += len(some)
        if not self._csv.end.rest:
            lines.drop(len(splitter.text[: splitter.position].encode()))

    def _ends_at(self, row: Row, dialect: Dialect) -> bool:
        """Whether a row fits `data_until`. If so, the rest of the file is set aside, to be read only for the doubt."""
        line = self._lines.line + row.line
        if is_blank(row.cells) or not self._csv.end.is_at(line, row.cells):
            return False

        def rest() -> Iterator[Row]:
            self._lines.drop(self._csv.size_before(line))
            yield from self._csv.rows_ahead(dialect, lenient=True)

        self._csv.end.rest = rest()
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
            if self._csv.header_line and row.text.removeprefix("\ufeff") == self._csv.header_line:
                self._file.events.note(f"{self._file.label} repeats its header, which is not read as a row")
            elif is_record(row, header, splitter.dialect):
                yield padded_if_allowed(self._file, header, row)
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
            self._csv.check_broken(splitter)

    def _keep_comment(self, comment: Row, header: Header, dialect: Dialect) -> None:
        """Keeps a comment that could be a record, such as `#12,Oban,8`. A space after the prefix marks prose."""
        if not comment.text.removeprefix(dialect.comment or "")[:1].isspace():
            row = row_of(comment.text, self._lines.line + comment.line, replace(dialect, comment=None))
            self._comments += [row] if row and is_whole(row.cells, header) else []
