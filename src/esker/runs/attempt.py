"""One attempt at a task: its input, its output and its result."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from esker.config.tasks import Task
from esker.publishing.job import Built, Job, Published
from esker.runs.model import AttemptStatus
from esker.support.errors import EskerError, Location

# The paths in a built-in task's `product`, which are stored relative to the project.
PRODUCT_PATHS = ("parquet", "lineage")


@dataclass(frozen=True)
class AttemptSpec:
    """All that an attempt needs. It can be pickled, for a child process.

    `build` is the build task's product, and `body` is what a webhook posts.
    """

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

    def run_values(self) -> dict[str, Any]:
        """The values that a task gets in its environment or context."""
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
    output: TaskOutput = field(default_factory=TaskOutput)
    log: str = ""


def built_of(product: dict[str, Any], root: Path) -> Built:
    return Built.model_validate(product["built"] | {name: root / product["built"][name] for name in PRODUCT_PATHS})


def published_of(product: dict[str, Any]) -> Published | None:
    return Published.model_validate(product["published"]) if "published" in product else None


class TaskFailed(EskerError):
    pass


class TimedOut(EskerError):
    pass
