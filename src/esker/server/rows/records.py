"""Rows as the catalog shows them: a page, with exact values and where they came from, and two releases compared."""

from datetime import datetime
from typing import Literal

from esker.reading.results import RowChanges
from esker.support.models import Record

LIVE_ROWS, STATIC_ROWS = 50, 200
SAMPLE_FIELDS = 60
_MOST_CELLS = 40_000


class RowOrigin(Record):
    """A batch of the lineage. For a query's result, `inputs` has the addresses of the first batches that it read."""

    address: str
    fetched_at: datetime
    inputs: tuple[str, ...] = ()
    more_inputs: int = 0


class ShownRow(Record):
    """`number` is its place in the release, from 1. `cut` has the characters left out of a cell, by its index."""

    number: int
    cells: tuple[str | None, ...]
    cut: dict[int, int] = {}
    lineage_id: str
    source_row: int | None


class RowPage(Record):
    """`matching` counts the rows of all pages. `origins` are by lineage id."""

    rows: tuple[ShownRow, ...]
    matching: int
    origins: dict[str, RowOrigin]


class Comparison(Record):
    """What `diff` finds, with its samples shortened, or why that is `missing`.

    `limits` are the seconds and bytes for which the releases were too large.
    """

    comparison_version: Literal[1] = 1
    rows: RowChanges | None = None
    fields_cut: bool = False
    missing: Literal["pending", "purged", "too large", "failed"] | None = None
    limits: tuple[float, int] | None = None


def page_size(fields: int, rows: int) -> int:
    """A very wide table gets fewer than `rows`."""
    return max(1, min(rows, _MOST_CELLS // max(fields, 1)))
