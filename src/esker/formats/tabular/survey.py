"""A sample of a grid's rows, in which `esker new` looks for tables."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from esker.formats.options import WHITESPACE
from esker.formats.tabular.rows import Row

# A grid with more cells is judged by its start and its end.
_SAMPLED_CELLS, _FEWEST_ROWS = 200_000, 300
TAIL_ROWS = 300


@dataclass(frozen=True)
class GridSample:
    """The rows that are not blank, and the source options under which a reader sees them so."""

    options: dict[str, Any]
    rows: Sequence[Row]
    # The last line before the rows that the sample leaves out, if there are any.
    cut_after: int | None = None
    # What `--table` calls it, in a format whose grids have no flag of their own.
    name: str = ""
    # In text that is aligned with blanks: each column's first position from 0, and the position after its last.
    spans: Sequence[tuple[int, int]] = ()
    # Whether `comment_prefix` applies.
    is_text: bool = False
    # Whether it is text whose last line has no end.
    may_be_cut_off: bool = False

    @property
    def is_delimited(self) -> bool:
        return self.is_text and self.options.get("delimiter") != WHITESPACE


def first_rows(rows: Iterator[Row]) -> list[Row]:
    head, cells = [], 0
    for row in rows:
        head.append(row)
        cells += len(row.cells)
        if cells > _SAMPLED_CELLS and len(head) >= _FEWEST_ROWS:
            break
    return head


def sampled(options: dict[str, Any], rows: Iterable[Row], name: str = "") -> GridSample:
    head = first_rows(rest := iter(rows))
    tail = deque(rest, TAIL_ROWS)
    return GridSample(options, [*head, *tail], head[-1].line if len(tail) == TAIL_ROWS else None, name)


def has_table(rows: Iterable[Row]) -> bool:
    """Whether two rows have two cells."""
    return sum(len(set(map(str.strip, row.cells)) - {""}) > 1 for row in rows) > 1
