"""A job, and the results of building and publishing it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.templating import Scope
from esker.contract.outcome import BuildOutcome
from esker.publishing.options import RunOptions
from esker.support.models import Record

# Called just before output is replaced or a release is committed. It raises if the run has lost its lease.
Guard = Callable[[], None]


def unguarded() -> None:
    """The guard of work that holds no lease."""


@dataclass(frozen=True)
class Job:
    """One pipeline with its options and run identity. It can be pickled, for a child process."""

    project: Project
    pipeline: Pipeline
    options: RunOptions
    run_id: str
    run_date: date
    # The cadence's instant, in a run that `tick` started.
    instant: datetime | None = None

    @property
    def scope(self) -> Scope:
        return self.project.scope(self.run_date)

    @property
    def output_folder(self) -> Path:
        return self.project.output_folder(self.options.output)


class Counts(Record):
    """Rows after reshaping: read = written + filtered + rejected + duplicates."""

    read: int = 0
    written: int = 0
    filtered: int = 0
    rejected: int = 0
    duplicates: int = 0


class Doubt(Record):
    """A reason to think that the rows may be wrong. `name` is stable, and is what `accept` lists."""

    name: str
    message: str
    remedy: str


class Built(Record):
    """A finished build. The hashes (`sha256:<hex>`) tell whether its files are still the ones it wrote."""

    parquet: Path
    lineage: Path
    content_hash: str
    lineage_hash: str
    # Of the whole dataset, which an incremental build makes larger than `counts.written`.
    record_count: int
    counts: Counts
    ingested_at: datetime
    seconds: float
    # The hub's newest live release of the dataset when a push began to build; None if it had none.
    started_from: int | None = None
    doubts: tuple[Doubt, ...] = ()
    # Known without another pass over the rows if they were hashed as they were written, or are the last release's.
    data_hash: str | None = None
    outcome: BuildOutcome | None = None


class Published(Record):
    """The end of a push. `new` is false when the hub already had this data, and `release` is None in a dry run."""

    owner: str
    id: str
    version: str
    release: int | None
    new: bool
