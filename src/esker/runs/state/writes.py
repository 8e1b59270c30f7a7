"""Every change to a run in the state database."""

from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from esker.config.tasks import PUBLISH
from esker.runs.attempt import AttemptResult
from esker.runs.graph import Edge, Graph, retry_wait
from esker.runs.model import OPEN, Actor, AttemptStatus, Gate, PipelineRun, State, Status, TaskRun
from esker.runs.state import reads
from esker.runs.state.database import Session
from esker.runs.state.tables import attempts, consumed, gates, pauses, runs, task_runs
from esker.runs.task_state import SKIPS, TaskState, assess

# Made once, since making a statement costs more than running it. The values that it is given say what it sets.
_UPDATE_RUN = runs.update().where(runs.c.id == sa.bindparam("run"))
_UPDATE_TASK = task_runs.update().where(task_runs.c.id == sa.bindparam("task_run"))
_CLOSE_ATTEMPT = attempts.update().where(
    attempts.c.task_run_id == sa.bindparam("task_run"), attempts.c.status == "IN_PROGRESS"
)


def create_run(session: Session, graph: Graph, actor: Actor, **values: Any) -> int:
    """Inserts a run and its tasks, and returns its id. `values` are the columns that say what was asked for."""
    statement = runs.insert().values(
        definition=graph.model_dump(mode="json", exclude_defaults=True),
        status="QUEUED",
        uses_key=True,
        continued=False,
        open_for=values["pipeline"],
        started_at=session.now,
        started_by=actor.name,
        started_by_kind=actor.kind,
        **values,
    )
    run_id: int = session.execute(statement).inserted_primary_key[0]  # type: ignore[index]
    if names := graph.order():
        fresh = {"pipeline_run_id": run_id, "status": "QUEUED", "failures": 0, "has_data": False}
        session.execute(task_runs.insert(), [{**fresh, "task": name} for name in names])
    return run_id


def update_run(session: Session, run: PipelineRun, **values: Any) -> None:
    session.execute(_UPDATE_RUN, [{"run": run.id, **values}])


def update_task(session: Session, task: TaskRun, **values: Any) -> None:
    session.execute(_UPDATE_TASK, [{"task_run": task.id, **values}])


def record_gate(session: Session, run_id: int, edge: Edge, gate: Gate) -> None:
    session.execute(gates.delete().where(gates.c.pipeline_run_id == run_id, gates.c.edge == str(edge)))
    session.execute(gates.insert().values(pipeline_run_id=run_id, edge=str(edge), **asdict(gate)))


def start_attempt(session: Session, task: TaskRun) -> None:
    number = len(task.attempts) + 1
    values = {"status": "IN_PROGRESS", "started_at": session.now, "not_before": task.not_before}
    session.execute(attempts.insert(), [{"task_run_id": task.id, "number": number, **values}])
    update_task(session, task, status="IN_PROGRESS", not_before=None)


def end_attempt(session: Session, run: PipelineRun, outcome: AttemptResult, *, may_retry: bool) -> None:
    task, definition = run.tasks[outcome.task], run.definition.tasks[outcome.task]
    error = outcome.error
    failure = {"error": "\n".join(error.lines()), "retryable": error.retryable} if error else {}
    _close_attempt(session, task, outcome.status, log=outcome.log, **failure)
    if error is None:
        update_task(session, task, status="SUCCESS", **asdict(outcome.output))
        _consume(session, run, outcome.task)
    elif may_retry and error.retryable and task.failures < definition.retries:
        due = session.now + retry_wait(definition, task.failures + 1)
        update_task(session, task, status="QUEUED", failures=task.failures + 1, not_before=due)
    else:
        update_task(session, task, status="FAILED")


def _close_attempt(session: Session, task: TaskRun, status: AttemptStatus, **values: Any) -> None:
    session.execute(_CLOSE_ATTEMPT, [{"task_run": task.id, "status": status, "ended_at": session.now, **values}])


def skip(session: Session, task: TaskRun, state: State, reason: str | None) -> None:
    update_task(session, task, status="SKIPPED", skipped_as=state, reason=reason)


def record_skips(session: Session, run: PipelineRun, states: dict[str, TaskState]) -> bool:
    """Marks the tasks that can no longer run as skipped, and returns whether there were any."""
    skipped = [name for name, task in run.tasks.items() if task.status == "QUEUED" and states[name].state in SKIPS]
    for name in skipped:
        skip(session, run.tasks[name], states[name].state, states[name].reason)
    return bool(skipped)


def end_run(session: Session, run: PipelineRun, status: Status, actor: Actor, reason: str | None = None) -> None:
    """Ends the run, and any of its tasks that are still open."""
    for name, task in run.tasks.items():
        if task.status not in OPEN:
            continue
        if name == PUBLISH and run.definition.dataset and not run.pushes:
            skip(session, task, "skipped", "only push publishes")
        elif status == "SKIPPED":
            skip(session, task, "skipped", reason)
        else:
            _close_attempt(session, task, "CANCELLED")
            update_task(session, task, status="CANCELLED", reason=reason, not_before=None)
    if status == "SUCCESS":
        _consume(session, run, None)
    ending = {"ended_at": session.now, "ended_by": actor.name, "ended_by_kind": actor.kind}
    gated = status == "SKIPPED" and bool(run.refusals(None) or run.gated_tasks)
    update_run(session, run, status=status, reason=reason, uses_key=not gated, open_for=None, lease=None, **ending)


def end_abandoned(session: Session, run: PipelineRun, actor: Actor) -> PipelineRun:
    for task in _lose_attempts(session, run):
        update_task(session, task, status="FAILED")
    run = reads.run_by_id(session, run.id)
    record_skips(session, run, assess(run, False, session.now))
    reason = "abandoned by its runner" if run.lease else "left open at a pause, and not continued"
    end_run(session, reads.run_by_id(session, run.id), "FAILED", Actor(actor.name, "SYSTEM"), reason)
    return reads.run_by_id(session, run.id)


def _lose_attempts(session: Session, run: PipelineRun) -> list[TaskRun]:
    if run.lease:
        (session.locks / run.lease).unlink(missing_ok=True)
    lost = [task for task in run.tasks.values() if task.status == "IN_PROGRESS"]
    for task in lost:
        _close_attempt(session, task, "LOST", error="its runner stopped without a word", retryable=True)
    return lost


def reopen(session: Session, run: PipelineRun, *, retry_failed: bool) -> None:
    """Queues the run again. It keeps the tasks that succeeded and the gates that admitted it."""
    _lose_attempts(session, run)
    for task in run.tasks.values():
        if task.status not in ("SUCCESS", "QUEUED") and (retry_failed or task.status != "FAILED"):
            failures = task.failures if task.status == "IN_PROGRESS" else 0
            update_task(session, task, status="QUEUED", skipped_as=None, reason=None, failures=failures)
    not_admitted = gates.c.decision.not_in(["MET", "BYPASSED"])
    session.execute(gates.delete().where(gates.c.pipeline_run_id == run.id, not_admitted))
    unended = dict.fromkeys(("reason", "ended_at", "ended_by", "ended_by_kind"))
    update_run(session, run, status="QUEUED", uses_key=True, open_for=run.pipeline, **unended)


def _consume(session: Session, run: PipelineRun, task: str | None) -> None:
    """Records which upstream runs this one used, so that a later tick does not take them for new."""
    for edge, gate in () if run.from_source else run.gates_of(task).items():
        if gate.admits and (gate.upstream_run_id or 0) > reads.last_consumed(session, run.pipeline, edge):
            names = {"pipeline": run.pipeline, "edge": str(edge)}
            session.execute(consumed.delete().filter_by(**names))
            session.execute(consumed.insert().values(upstream_run_id=gate.upstream_run_id, **names))


def pause(session: Session, pipeline: str, reason: str, actor: Actor) -> None:
    resume(session, pipeline)
    values = {"pipeline": pipeline, "reason": reason, "paused_by": actor.name, "paused_at": session.now}
    session.execute(pauses.insert().values(values))


def resume(session: Session, pipeline: str) -> None:
    session.execute(pauses.delete().where(pauses.c.pipeline == pipeline))
