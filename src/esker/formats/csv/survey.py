"""Works out how the lines of an unknown text file split into cells."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from esker.formats.csv.alignment import aligned_rows, blank_separated_rows, split_at_blanks
from esker.formats.csv.exact import LINE, Dialect, Splitter, dialect_of
from esker.formats.csv.head import DELIMITERS
from esker.formats.file import SourceFile
from esker.formats.tabular.figures import kind_of
from esker.formats.tabular.rows import Row
from esker.formats.tabular.survey import TAIL_ROWS, GridSample, first_rows
from esker.formats.text import Lines, count_lines

_DECIMAL_COMMA = re.compile(r"(?<=[0-9]),(?=[0-9])")
# These are tried last, and must split every line alike.
_RARE_DELIMITERS = "^~:"
# No line has it, so it leaves each whole.
_NO_DELIMITER = "\x1f"
_JUDGED_ROWS, _TAIL_BYTES = 300, 2**18


def sample(file: SourceFile) -> list[GridSample]:
    text = _TextEnds(file)
    if not (lines := text.sample(dialect_of(_NO_DELIMITER, "", None))).rows:
        raise file.error("it is empty")
    judged = text.judged(dialect_of(_NO_DELIMITER, "", None))
    quote = _quote(text, judged)
    samples = {mark: text.judged(dialect_of(mark, quote, None)) for mark in (*DELIMITERS, *_RARE_DELIMITERS)}
    delimiter = max(DELIMITERS, key=lambda mark: _evenness(samples[mark]))
    even_rows = _evenness(samples[delimiter])[0]
    if even_rows < len(judged) and _is_split_by_spaces(text, judged, quote):
        delimiter = " "
    elif blank_separated_rows(judged) > 2 * even_rows or (
        (not even_rows or (delimiter == "\t" and even_rows < len(samples[delimiter]))) and _has_even_words(judged)
    ):
        rows, spans = aligned_rows(lines.rows)
        return [replace(lines, options={"delimiter": "whitespace"}, rows=rows, spans=spans)]
    elif even_rows < len(samples[delimiter]) and "::" in lines.rows[0].text and _splits_all(samples[":"]):
        delimiter = ":"
    elif not even_rows:
        # Or it has one column, and then its delimiter is one that splits nothing.
        idle = min(DELIMITERS, key=lambda mark: sum(len(row.cells) > 1 for row in samples[mark]))
        delimiter = next((mark for mark in _RARE_DELIMITERS if _splits_all(samples[mark])), idle)
    dialect = _with_inner_quotes(text, dialect_of(delimiter, quote, None))
    options: dict[str, object] = {"delimiter": delimiter} | ({} if quote == '"' else {"quote": quote})
    options |= {"escape": dialect.escape} if dialect.escape else {}
    options |= {"allow_stray_quotes": True} if dialect.stray_quotes else {}
    return [replace(text.sample(dialect), options=options, may_be_cut_off=not text.ends_with_line_end)]


class _TextEnds:
    """The first and the last lines of a file."""

    def __init__(self, file: SourceFile) -> None:
        lines = Lines(file)
        while (
            not lines.final and count_lines(lines.data) < _JUDGED_ROWS and len(lines.partial) < file.limits.cell_bytes
        ):
            lines.grow()
        if not lines.data and lines.partial:
            raise file.over_limit("the first line", "cell_bytes")
        self.head = lines.data.decode()
        while True:
            lines.drop(lines.data.rfind(b"\n", 0, max(len(lines.data) - _TAIL_BYTES, 0)) + 1)
            if lines.final:
                break
            lines.grow()
        self._tail, self._tail_line = lines.data.decode(), lines.line
        self.ends_with_line_end = self._tail.endswith(("\n", "\r"))

    def judged(self, dialect: Dialect) -> list[Row]:
        """The first rows, without comments unless there is nothing else."""
        rows = (row for row in _rows(self.head, dialect, 1) if not row.text.startswith("#"))
        uncommented = list(islice(rows, _JUDGED_ROWS))
        return uncommented if len(uncommented) > 1 else list(islice(_rows(self.head, dialect, 1), _JUDGED_ROWS))

    def sample(self, dialect: Dialect) -> GridSample:
        head = first_rows(_rows(self.head, dialect, 1))
        last = head[-1].line + count_lines(head[-1].text.encode()) if head else 0
        tail = [row for row in _rows(self._tail, dialect, self._tail_line) if row.line > last]
        if self._tail_line == 1 or not tail:
            return GridSample({}, head + tail, is_text=True)
        # The tail may start inside a quoted cell, so its first rows are not trusted.
        return GridSample({}, head + tail[len(tail) // 2 :][-TAIL_ROWS:], head[-1].line, is_text=True)


def _rows(text: str, dialect: Dialect, first_line: int) -> Iterator[Row]:
    """Passes over the lines whose quoting is broken, which may be titles."""
    splitter = Splitter(text, dialect)
    while splitter.position < len(text):
        yield from (row._replace(line=row.line + first_line) for row in splitter.filled())
        if line := LINE.match(text, splitter.position):
            splitter.position, splitter.line = line.end(), splitter.line + 1


def _quote(text: _TextEnds, lines: Sequence[Row]) -> str:
    """An apostrophe if most lines quote a cell with it; none if quotes only ever stand inside a cell's text."""

    def quoting(mark: str) -> int:
        whole_cell = re.compile(rf"(?:^|[,;\t|]) ?{mark}[^{mark}]*{mark}(?:[,;\t|]|$)")
        return sum(bool(whole_cell.search(line.text)) for line in lines)

    if 2 * quoting("'") >= len(lines) and quoting("'") > 2 * quoting('"'):
        return "'"
    if quoting('"') or any(line.text.count('"') % 2 or '""' in line.text for line in lines):
        # Tab-separated text often has no quoting at all.
        unquoted, quoted = (text.judged(dialect_of("\t", mark, None)) for mark in ("", '"'))
        spans_lines = any("\n" in row.text or "\r" in row.text for row in quoted)
        has_quoted_cell = any(re.fullmatch(r'"[^"]*"', cell.strip()) for row in unquoted for cell in row.cells)
        is_plain = not has_quoted_cell and not spans_lines and _splits_all(unquoted)
        return "" if is_plain and _evenness(unquoted) > _evenness(quoted) else '"'
    leading = re.compile(r'(?:^|[,;\t|])"[^"]*" ?[^"\s,;|]')
    return "" if any(leading.search(line.text) for line in lines[1:]) and not text.head.startswith('"') else '"'


def _with_inner_quotes(text: _TextEnds, dialect: Dialect) -> Dialect:
    """The dialect with a backslash as its escape, or with stray quotes allowed, if more rows then split evenly."""
    dialects, inside = [dialect], rf"[^{re.escape(dialect.delimiter)}\r\n]"
    if any(f"\\{mark}" in text.head for mark in dialect.quote + dialect.delimiter):
        dialects.append(replace(dialect, escape="\\"))
    if dialect.quote and re.search(f"{dialect.quote}(?<={inside}.){inside}", text.head):
        dialects.append(replace(dialect, stray_quotes=True))
    if len(dialects) == 1:
        return dialect
    return max(dialects, key=lambda each: _evenness(list(_rows(text.head, each, 1)))[0])


def _is_split_by_spaces(text: _TextEnds, lines: Sequence[Row], quote: str) -> bool:
    """Whether single spaces part every line alike, and quotes guard the cells that hold one."""
    rows = text.judged(dialect_of(" ", quote, None))
    return len(rows) == len(lines) and _splits_all(rows) and any(" " in cell for row in rows for cell in row.cells)


def _has_even_words(lines: Sequence[Row]) -> bool:
    """Whether every line has the same number of words, and more than a name or a date has."""
    counts = {len(split_at_blanks(line.text)) for line in lines}
    return len(lines) > 2 and len(counts) == 1 and min(counts) > 3


def _cuts_decimals(row: Row) -> bool:
    """Whether the row was split at commas between digits, and holds another delimiter."""
    other = re.search(r"[;\t]|  ", "".join(row.cells))
    return bool(other) and len(_DECIMAL_COMMA.findall(row.text)) == len(row.cells) - 1


def _evenness(rows: Sequence[Row]) -> tuple[int, int]:
    """How many rows split into the commonest number of cells, and that number; zeros if this is no table."""
    split = [row for row in rows if len(row.cells) > 1 and not _cuts_decimals(row)]
    # Numbers with a decimal comma split evenly too, but under a header that does not.
    if not split or (len(split) < len(rows) and all(re.fullmatch(r"[-+]?[\d.]+,\d+", row.text) for row in split)):
        return 0, 0
    width, count = max(Counter(len(row.cells) for row in split).items(), key=lambda pair: pair[::-1])
    return (count, width) if split[0] is rows[0] or (count > 1 and 4 * count >= len(rows)) else (0, 0)


def _splits_all(rows: Sequence[Row]) -> bool:
    widths = {len(row.cells) for row in rows}
    return (
        len(rows) > 2
        and len(widths) == 1
        and widths != {1}
        and kind_of(rows[0].text) == "text"
        and not any(cell.startswith("//") for cell in rows[0].cells)
    )
