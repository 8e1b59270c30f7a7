"""A pipeline's task graph. Pure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from graphlib import TopologicalSorter

from esker.config.amounts import Duration
from esker.config.pipeline import Pipeline
from esker.config.tasks import BUILT_IN, HANDLERS, PUBLISH, Outcome, PipelineNeed, Task, active_tasks
from esker.support.models import Record

_LONGEST_RETRY_WAIT = timedelta(hours=1)


@dataclass(frozen=True)
class Edge:
    """A dependency of `task`, or of the whole pipeline if that is None. One on another `pipeline` is a gate."""

    task: str | None
    pipeline: str | None
    upstream_task: str | None
    outcome: Outcome

    @property
    def upstream(self) -> str:
        return ".".join(filter(None, (self.pipeline, self.upstream_task)))

    def __str__(self) -> str:
        """As `graph` prints it, and as the state database names it."""
        return f"{f'{self.task} <- ' if self.task else ''}{self.upstream} ({self.outcome.upper()})"


class Graph(Record):
    """A pipeline's active tasks and their dependencies. Each run stores its own copy."""

    dataset: bool
    tasks: dict[str, Task]
    needs: tuple[PipelineNeed, ...]
    sla: Duration | None
    upstream_wait: Duration

    @classmethod
    def of(cls, pipeline: Pipeline) -> "Graph":
        return cls(
            dataset=pipeline.is_dataset,
            tasks=active_tasks(pipeline.id, pipeline.tasks, pipeline.is_dataset),
            needs=tuple(dict.fromkeys(pipeline.needs)),
            sla=pipeline.sla,
            upstream_wait=pipeline.upstream_wait,
        )

    def edges(self, task: str | None) -> list[Edge]:
        if task is None:
            return [Edge(None, need.pipeline, None, need.outcome) for need in self.needs]
        return [Edge(task, need.pipeline, need.task, need.outcome) for need in self.tasks[task].needs]

    def upstreams(self, task: str) -> list[str]:
        return [need.task for need in self.tasks[task].needs if not need.pipeline and need.task in self.tasks]

    def waves(self) -> list[list[str]]:
        return waves({name: self.upstreams(name) for name in self.tasks})

    def order(self) -> list[str]:
        return [name for wave in self.waves() for name in wave]

    def is_built_in(self, task: str) -> bool:
        return self.dataset and task in BUILT_IN

    def handler(self, task: str) -> str:
        return task if self.is_built_in(task) else next(h for h in HANDLERS if getattr(self.tasks[task], h))

    def for_dry_run(self) -> "Graph":
        """Only the built-in tasks and the tasks that they need, with no gates and no retries."""
        kept = [name for name in self.tasks if self.is_built_in(name)]
        for name in kept:
            kept += [upstream for upstream in self.upstreams(name) if upstream not in kept]

        def trimmed(task: Task) -> Task:
            needs = tuple(need for need in task.needs if not need.pipeline)
            condition = str(min(task.required, len(needs)))
            return task.model_copy(update={"needs": needs, "run_condition": condition, "retries": 0})

        return self.model_copy(update={"tasks": {name: trimmed(self.tasks[name]) for name in kept}, "needs": ()})

    @property
    def publishes(self) -> bool:
        return self.dataset and PUBLISH in self.tasks


def waves(upstreams: Mapping[str, Iterable[str]]) -> list[list[str]]:
    """Groups of names, each of which needs only earlier groups."""
    sorter = TopologicalSorter(upstreams)
    sorter.prepare()
    found = []
    while ready := sorter.get_ready():
        found.append(sorted(ready))
        sorter.done(*ready)
    return found


def retry_wait(task: Task, retry: int) -> timedelta:
    """The wait before a retry, counted from 1."""
    try:
        return min(task.retry_delay * task.retry_backoff ** (retry - 1), _LONGEST_RETRY_WAIT)
    except OverflowError:
        return _LONGEST_RETRY_WAIT if task.retry_delay else task.retry_delay
