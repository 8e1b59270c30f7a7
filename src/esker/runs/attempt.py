"""What an attempt is given, and how it ends."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from esker.config.tasks import Task
from esker.publishing.job import Job
from esker.runs.model import AttemptStatus
from esker.support.errors import EskerError, Location


@dataclass(frozen=True)
class AttemptSpec:
    """It can be pickled, for a child process. `build` is that task's product, and `body` what a webhook posts."""

    job: Job
    name: str
    task: Task
    handler: str
    number: int
    pipeline_run_id: int
    run_key: str
    run_started: datetime
    log: Path
    build: dict[str, Any] | None = None
    body: dict[str, Any] | None = None

    @property
    def where(self) -> Location:
        return self.job.pipeline.at("tasks", self.name, self.handler)

    @property
    def folder(self) -> Path:
        return self.job.pipeline.folder_of("tasks")

    def params(self) -> dict[str, Any]:
        rendered: dict[str, Any] = self.job.scope.render_all(self.task.params, self.where)
        return rendered

    def facts(self) -> dict[str, Any]:
        """What every handler is told of its run."""
        return {
            "pipeline": self.job.pipeline.id,
            "task": self.name,
            "attempt": self.number,
            "pipeline_run_id": self.pipeline_run_id,
            "run_id": self.job.run_id,
            "run_key": self.run_key,
            "run_date": self.job.run_date,
        }


@dataclass(frozen=True)
class TaskOutput:
    """What a successful attempt made."""

    rows_read: int | None = None
    rows_written: int | None = None
    has_data: bool = False
    product: dict[str, Any] | None = None


@dataclass(frozen=True)
class AttemptResult:
    task: str
    status: AttemptStatus
    error: EskerError | None = None
    made: TaskOutput = field(default_factory=TaskOutput)
    log: str = ""


class TaskFailed(EskerError):
    pass


class TimedOut(EskerError):
    pass
