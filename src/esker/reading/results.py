"""The records that the reading commands return. This module imports nothing heavy, so that `esker.get` stays quick."""

from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from esker.support.models import Record, key

# A row in its JSON form.
Row = dict[str, Any]


class ChangedRow(Record):
    """`before` and `after` hold only the fields that differ."""

    key: Row
    before: Row
    after: Row


class Samples(Record):
    added: tuple[Row, ...] = ()
    removed: tuple[Row, ...] = ()
    changed: tuple[ChangedRow, ...] = ()


class DataFinding(Record):
    """A difference that is often a mistake. `field` is None if it is about whole rows."""

    name: Literal["rows_gone", "more_nulls", "rescaled", "values_gone"]
    field: str | None
    message: str

    def __str__(self) -> str:
        return f"{f'{self.field}: ' if self.field else ''}{self.message} [{self.name}]"


class RowChanges(Record):
    """Only fields that both sides have are compared. Without a `key`, a changed row is removed and added."""

    key: tuple[str, ...]
    added: int
    removed: int
    changed: int
    unchanged: int
    changed_by_field: dict[str, int]
    samples: Samples
    findings: tuple[DataFinding, ...] = ()


class ChangeFile(Record):
    """The file of every change. `guarded_cells` counts the CSV cells given an apostrophe."""

    path: Path
    record_count: int
    guarded_cells: int


class Origin(Record):
    """One batch on a row's way. `depth` is 0 for the release asked about, and grows with each step back."""

    depth: int
    release: str
    source_url: str
    fetched_at: datetime
    sha256: str
    record: int | None
    note: str | None = None
    cells: Row | None = key("The source record, if the release kept it.", exclude_if=lambda cells: cells is None)


class RowVersion(Record):
    """A value that a row had, from the release that brought it. `row` and `origin` are null while it was absent.

    `changed` names the fields that differ from the value before, and `yanked` is the reason if the release is yanked.
    """

    reference: str
    version: str
    release: int
    published_at: datetime
    yanked: str | None
    change: Literal["added", "changed", "removed"]
    changed: tuple[str, ...]
    row: Row | None
    origin: Origin | None


class DescribedField(Record):
    """A value inside an object is named `a.b`, and one inside a list `a[]`."""

    name: str
    type: str
    required: bool
    unit: str | None
    description: str | None
    constraints: dict[str, Any]


class ListedRelease(Record):
    reference: str
    version: str
    release: int
    status: Literal["live", "yanked", "purged"]
    reason: str | None
    published_at: datetime
    produced_by: str
    record_count: int
    content_hash: str
    run_id: str


class FoundDataset(Record):
    dataset: str
    version: str
    release: int
    title: str | None
    description: str | None
    deprecated: str | None
    published_at: datetime
    record_count: int
