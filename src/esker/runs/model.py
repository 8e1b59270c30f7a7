"""Runs, tasks, attempts and gates, as read from the state database. Fields are named after its columns."""

from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, Literal

from esker.runs.graph import Edge, Graph
from esker.support.models import Record

Status = Literal["QUEUED", "IN_PROGRESS", "SUCCESS", "FAILED", "SKIPPED", "CANCELLED"]
AttemptStatus = Literal["IN_PROGRESS", "SUCCESS", "FAILED", "CANCELLED", "TIMED_OUT", "LOST"]
ActorKind = Literal["HUMAN", "SCHEDULE", "ORCHESTRATOR", "WORKER", "SYSTEM"]
# UNMET is a refusal with nobody at fault, such as when nothing is new. REFUSED: the upstream failed or never ran.
Decision = Literal["WAITING", "MET", "BYPASSED", "UNMET", "REFUSED"]
State = Literal[
    "success",
    "skipped",
    "failed",
    "cancelled",
    "running",
    "retry scheduled",
    "paused",
    "blocked by failure",
    "unsatisfiable",
    "waiting on a gate",
    "waiting on upstream",
    "not run",
]
OPEN = ("QUEUED", "IN_PROGRESS")
PUSH_REFUSED = "the push was refused"


@dataclass(frozen=True)
class Actor:
    name: str
    kind: ActorKind


class PauseView(Record):
    reason: str
    paused_by: str
    paused_at: datetime


class AttemptView(Record):
    """`not_before` is when a retry was due. `retryable` says whether a failure was of a kind that a retry can fix."""

    number: int
    status: AttemptStatus
    started_at: datetime
    ended_at: datetime | None
    not_before: datetime | None
    retryable: bool | None
    error: str | None


@dataclass(frozen=True)
class TaskRun:
    """One task in one run.

    `failures` counts those since the run was last reopened. `product` is what a built-in task made.
    """

    id: int
    pipeline_run_id: int
    task: str
    status: Status = "QUEUED"
    skipped_as: State | None = None
    reason: str | None = None
    not_before: datetime | None = None
    failures: int = 0
    rows_read: int | None = None
    rows_written: int | None = None
    has_data: bool = False
    product: dict[str, Any] | None = None
    attempts: tuple[AttemptView, ...] = ()

    @property
    def error(self) -> str | None:
        errors = [attempt.error for attempt in self.attempts if attempt.error]
        return errors[-1] if errors and self.status != "SUCCESS" else None


@dataclass(frozen=True)
class Gate:
    """The decision on a dependency on another pipeline. `since` is when its upstream was first found running."""

    decision: Decision
    reason: str
    upstream_run_id: int | None = None
    since: datetime | None = None

    @property
    def admits(self) -> bool:
        return self.decision in ("MET", "BYPASSED")

    @property
    def refuses(self) -> bool:
        return self.decision in ("UNMET", "REFUSED")


@dataclass(frozen=True)
class PipelineRun:
    """One run of a pipeline. `gates` is keyed by `str(edge)`. An open run without a `lease` was left at a pause."""

    id: int
    run_id: str
    pipeline: str
    run_key: str
    uses_key: bool
    instant: datetime | None
    run_date: date
    status: Status
    reason: str | None
    definition: Graph
    flags: dict[str, Any]
    from_source: bool
    started_at: datetime
    started_by: str
    started_by_kind: ActorKind
    ended_at: datetime | None
    ended_by: str | None
    ended_by_kind: ActorKind | None
    lease: str | None
    lease_expires: datetime | None
    continued: bool
    tasks: dict[str, TaskRun] = field(default_factory=dict)
    gates: dict[str, Gate] = field(default_factory=dict)

    @property
    def is_open(self) -> bool:
        return self.status in OPEN

    @property
    def pushes(self) -> bool:
        return self.definition.publishes and bool(self.flags["options"]["push"])

    def seconds(self, now: datetime) -> float:
        return round(((self.ended_at or now) - self.started_at).total_seconds(), 3)

    def sla_status(self, now: datetime) -> Literal["MET", "BREACHED"] | None:
        if self.definition.sla is None or self.status == "SKIPPED":
            return None
        if self.seconds(now) > self.definition.sla.total_seconds():
            return "BREACHED"
        return None if self.is_open else "MET"

    @property
    def ended_late(self) -> bool:
        return self.ended_at is not None and self.sla_status(self.ended_at) == "BREACHED"

    def refusals(self, task: str | None) -> dict[Edge, Gate]:
        """The gates that refused this task, or with None the whole run."""
        if task and self.tasks[task].skipped_as != "skipped":
            return {}
        return {edge: gate for edge, gate in self.gates_of(task).items() if gate.refuses}

    def gates_of(self, task: str | None) -> dict[Edge, Gate]:
        """The gates of this task, or with None of the whole run, that have been checked."""
        return {edge: self.gates[str(edge)] for edge in self.definition.edges(task) if str(edge) in self.gates}

    @property
    def gated_tasks(self) -> list[str]:
        return [name for name in self.tasks if self.refusals(name)]
