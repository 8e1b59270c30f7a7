"""The records of a review."""

from typing import Literal

from esker.contract.compatibility import Change, Level
from esker.reading.results import DataFinding, Samples
from esker.support.models import Record


class ReviewFailure(Record):
    """Something that would stop a push after the merge."""

    step: Literal["definition", "fixtures", "version", "build"]
    lines: tuple[str, ...]


class AffectedConsumer(Record):
    name: str
    url: str | None = None


class ReviewedDataset(Record):
    """What a change does to one dataset. The counts are None where a side that they need was not built."""

    id: str
    status: Literal["changed", "downstream", "new", "renamed", "deleted"]
    renamed_from: str | None = None
    # Its direct inputs that the change reaches.
    inputs: tuple[str, ...] = ()
    old_version: str | None = None
    new_version: str | None = None
    schema_changes: tuple[Change, ...] = ()
    required_bump: Level | None = None
    old_rows: int | None = None
    new_rows: int | None = None
    key: tuple[str, ...] = ()
    added: int | None = None
    removed: int | None = None
    changed: int | None = None
    changed_by_field: dict[str, int] = {}
    samples: Samples = Samples()
    findings: tuple[DataFinding, ...] = ()
    consumers: tuple[AffectedConsumer, ...] = ()
    failures: tuple[ReviewFailure, ...] = ()
    # The inputs whose failure kept it from being built.
    blocked_by: tuple[str, ...] = ()
    # The sources whose request changed, so that their differences may be the source's own.
    refetched: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def differing_rows(self) -> int:
        return (self.added or 0) + (self.removed or 0) + (self.changed or 0)

    @property
    def is_breaking(self) -> bool:
        return self.required_bump == "major" or self.status in ("deleted", "renamed")

    @property
    def is_unaffected(self) -> bool:
        """Whether it was compared, and readers would see no difference."""
        differs = self.differing_rows or self.schema_changes or self.is_breaking or self.failures
        return self.added is not None and not differs
