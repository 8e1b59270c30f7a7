"""A run as `status`, `history` and webhooks show it."""

from datetime import date, datetime
from typing import Any, Literal, TypeVar

from esker.config.amounts import duration_text
from esker.runs.model import ActorKind, AttemptView, PauseView, PipelineRun, State, Status, TaskRun
from esker.runs.state import reads
from esker.runs.state.database import Session
from esker.runs.state.lease import is_live
from esker.runs.task_state import TaskState, assess
from esker.support.models import Record

V = TypeVar("V", bound=Record)


class RunView(Record):
    """`abandoned`: the run is open, but no runner is at work on it."""

    pipeline_run_id: int
    run_id: str
    run_key: str
    trigger_kind: Literal["MANUAL", "SCHEDULE"]
    run_date: date
    status: Status
    reason: str | None
    abandoned: bool
    start_date: datetime
    end_date: datetime | None
    duration_seconds: float
    sla_seconds: float | None
    sla_status: Literal["MET", "BREACHED"] | None
    started_by: str
    started_by_kind: ActorKind
    ended_by: str | None
    ended_by_kind: ActorKind | None


class TaskView(Record):
    """`not_before` is when the next attempt is due."""

    task: str
    task_run_id: int
    pipeline_run_id: int
    status: Status
    state: State
    reason: str | None
    rows_read: int | None
    rows_written: int | None
    start_date: datetime | None
    end_date: datetime | None
    duration_seconds: float | None
    not_before: datetime | None
    error: str | None
    attempts: tuple[AttemptView, ...]


class StatusView(Record):
    pipeline: str
    run: RunView
    pause: PauseView | None
    tasks: tuple[TaskView, ...]
    blocked_by_failures: tuple[str, ...]


def _view(kind: type[V], source: object, **values: Any) -> V:
    """Fields that are not in `values` are copied from the attributes of `source`."""
    return kind(**{name: getattr(source, name) for name in kind.model_fields.keys() - values.keys()}, **values)


def run_view(session: Session, run: PipelineRun) -> RunView:
    return _view(
        RunView,
        run,
        pipeline_run_id=run.id,
        trigger_kind="SCHEDULE" if run.instant else "MANUAL",
        abandoned=run.is_open and not is_live(session, run),
        start_date=run.started_at,
        end_date=run.ended_at,
        duration_seconds=run.seconds(session.now),
        sla_seconds=None if run.definition.sla is None else run.definition.sla.total_seconds(),
        sla_status=run.sla_status(session.now),
    )


def task_view(task: TaskRun, state: TaskState, now: datetime) -> TaskView:
    """The duration is that of its attempts, without the waits between them."""
    seconds = [((attempt.ended_at or now) - attempt.started_at).total_seconds() for attempt in task.attempts]
    return _view(
        TaskView,
        task,
        task_run_id=task.id,
        state=state.state,
        reason=state.reason,
        start_date=task.attempts[0].started_at if task.attempts else None,
        end_date=task.attempts[-1].ended_at if task.attempts else None,
        duration_seconds=round(sum(seconds), 3) if seconds else None,
    )


def status_view(session: Session, run: PipelineRun) -> StatusView:
    pause = reads.pause_of(session, run.pipeline)
    states = assess(run, bool(pause), session.now)
    return StatusView(
        pipeline=run.pipeline,
        run=run_view(session, run),
        pause=pause,
        tasks=tuple(task_view(run.tasks[name], state, session.now) for name, state in states.items()),
        blocked_by_failures=tuple(sorted(name for name, task in states.items() if task.state == "blocked by failure")),
    )


def webhook_body(session: Session, run: PipelineRun) -> dict[str, Any]:
    """The document of `status`, with a `text` that chat services show."""
    failures = [f"{name}: {task.error.splitlines()[0]}" for name, task in run.tasks.items() if task.error]
    heading = f"{run.pipeline} run {run.id} ({run.run_date}): {run.status}"
    sla = run.definition.sla
    late = f"took longer than its SLA of {duration_text(sla)}" if sla is not None and run.ended_late else None
    text = " · ".join(filter(None, [heading, run.reason, *failures, late]))
    return {"document": "esker/status/1", **status_view(session, run).model_dump(mode="json"), "text": text}
