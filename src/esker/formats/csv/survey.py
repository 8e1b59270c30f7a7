"""Works out the delimiter of an unknown CSV file."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from esker.formats.csv.exact import LINE, Dialect, Splitter
from esker.formats.csv.reader import DELIMITERS, CsvFile, read
from esker.formats.file import SourceFile
from esker.formats.tabular.rows import Row
from esker.formats.tabular.survey import SURVEYED_ROWS, figure_places, with_layout

_DECIMAL_COMMA = re.compile(r"(?<=[0-9]),(?=[0-9])")


def survey(file: SourceFile) -> dict[str, Any]:
    csv = CsvFile(file)
    head, first_line = csv.head(), file.options.skip_lines + 1
    delimiters = [file.options.delimiter] if file.options.delimiter else DELIMITERS
    samples = {mark: list(islice(_rows(head, csv.dialect(mark), first_line), SURVEYED_ROWS)) for mark in delimiters}
    delimiter = max(samples, key=lambda mark: _evenness(samples[mark]))
    if not samples[delimiter]:
        raise file.error("it is empty")
    if not _evenness(samples[delimiter])[0]:
        # One column: its delimiter is one that splits nothing.
        delimiter = min(samples, key=lambda mark: sum(len(row.cells) > 1 for row in samples[mark]))
    return with_layout(file, read, {"delimiter": delimiter}, samples[delimiter], comments=True)


def _rows(head: str, dialect: Dialect, first_line: int) -> Iterator[Row]:
    """Passes over the lines whose quoting is broken, which may be titles."""
    splitter = Splitter(head, dialect)
    while splitter.position < len(head):
        yield from (row._replace(line=row.line + first_line) for row in splitter.filled())
        if line := LINE.match(head, splitter.position):
            splitter.position, splitter.line = line.end(), splitter.line + 1


def _cuts_decimals(row: Row) -> bool:
    """Whether the row was split at commas between digits, and holds another delimiter."""
    return bool(re.search(r"[;\t]", "".join(row.cells))) and len(_DECIMAL_COMMA.findall(row.text)) == len(row.cells) - 1


def _evenness(rows: Sequence[Row]) -> tuple[int, int]:
    """How many rows split into the commonest number of cells, and that number; zeros if this is no table."""
    split = [row for row in rows if len(row.cells) > 1 and not _cuts_decimals(row)]
    # Numbers with a decimal comma split evenly too, but under a header that does not.
    if not split or (len(split) < len(rows) and all(len(figure_places(row)) == len(row.cells) == 2 for row in split)):
        return 0, 0
    width, count = max(Counter(len(row.cells) for row in split).items(), key=lambda pair: pair[::-1])
    return (count, width) if split[0] is rows[0] or (count > 1 and 4 * count >= len(rows)) else (0, 0)
