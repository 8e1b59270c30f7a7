"""What a command asks of one pipeline, and what came of it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from esker.config.pipeline import Pipeline
from esker.publishing.doubts import Doubted
from esker.publishing.job import Built, Doubt, Published
from esker.publishing.options import RunOptions
from esker.support.errors import EskerError

Ending = Literal["SUCCESS", "FAILED", "SKIPPED", "CANCELLED", "PAUSED", "DUE"]
PUBLISHED_THEN_FAILED = 5


@dataclass(frozen=True)
class RunRequest:
    """A new run, unless `reopen` names one. Under `tick`, `instant` is the newest of the cadence, if there is one."""

    pipeline: Pipeline
    options: RunOptions = field(default_factory=RunOptions)
    tick: bool = False
    instant: datetime | None = None
    reopen: int | None = None


@dataclass
class RunResult:
    """`pipeline_run_id` is None when no run was recorded."""

    pipeline: Pipeline
    status: Ending
    reason: str | None = None
    errors: list[EskerError] = field(default_factory=list)
    pipeline_run_id: int | None = None
    run_id: str | None = None
    tasks: dict[str, str] = field(default_factory=dict)
    seconds: float = 0
    built: Built | None = None
    published: Published | None = None

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        """Those that failed a strict run, or else those of the finished build."""
        refused = tuple(doubt for error in self.errors if isinstance(error, Doubted) for doubt in error.doubts)
        return refused or (self.built.doubts if self.built else ())
