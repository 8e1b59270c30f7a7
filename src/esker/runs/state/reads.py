"""Reads of the state database. Each goes through an index, so none slows down as history grows."""

from collections import defaultdict
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from esker.config.tasks import PUBLISH
from esker.runs.graph import Edge, Graph
from esker.runs.model import AttemptView, Gate, PauseView, PipelineRun, TaskRun
from esker.runs.state.database import Session
from esker.runs.state.tables import attempts, consumed, gates, pauses, requests, runs, task_runs
from esker.support.errors import PermanentError, UsageError

Condition = sa.ColumnElement[bool]
_LARGEST_ID = 2**31 - 1


def _columns(table: sa.Table, model: Any) -> list[sa.Column[Any]]:
    return [table.c[field.name] for field in fields(model) if field.name in table.c]


# Made once, since a runner reads its run at every step, and making a statement costs more than running it.
_RUN_IDS = sa.bindparam("ids", expanding=True, type_=sa.Integer)
_RUNS = sa.select(*_columns(runs, PipelineRun)).order_by(runs.c.id.desc())
_RUN_BY_ID = _RUNS.where(runs.c.id == sa.bindparam("id"))
_OPEN_RUN = _RUNS.where(runs.c.open_for == sa.bindparam("pipeline"))
_OF_PIPELINE = runs.c.pipeline == sa.bindparam("pipeline")
_RUN_BY_KEY = _RUNS.where(_OF_PIPELINE, runs.c.run_key == sa.bindparam("key")).limit(1)
_RUN_USING_KEY = _RUN_BY_KEY.where(runs.c.uses_key)
_USED_INSTANT = sa.select(sa.func.max(runs.c.instant)).where(_OF_PIPELINE, runs.c.uses_key == sa.true())
_TASKS = sa.select(*_columns(task_runs, TaskRun)).where(task_runs.c.pipeline_run_id.in_(_RUN_IDS))
_TASKS = _TASKS.order_by(task_runs.c.id)
_ATTEMPTS = (
    sa.select(*(column for column in attempts.c if column.name != "log"))
    .join(task_runs)
    .where(task_runs.c.pipeline_run_id.in_(_RUN_IDS))
    .order_by(attempts.c.number)
)
_GATES = sa.select(gates.c.pipeline_run_id, gates.c.edge, *_columns(gates, Gate))
_GATES = _GATES.where(gates.c.pipeline_run_id.in_(_RUN_IDS))
_PAUSE = sa.select(pauses).where(pauses.c.pipeline == sa.bindparam("pipeline"))


def find_runs(session: Session, *conditions: Condition, limit: int = 1) -> list[PipelineRun]:
    """Newest first, with their tasks and gates."""
    return _load_runs(session, _RUNS.where(*conditions).limit(limit), {})


def _load_runs(session: Session, query: sa.Executable, values: dict[str, Any]) -> list[PipelineRun]:
    rows = session.execute(query, [values]).mappings().all()
    found = [PipelineRun(**{**row, "definition": Graph.model_validate(row["definition"])}) for row in rows]
    # Databases limit the number of values in one statement.
    for start in range(0, len(found), 500):
        _load_tasks_and_gates(session, {run.id: run for run in found[start : start + 500]})
    return found


def _load_tasks_and_gates(session: Session, by_id: dict[int, PipelineRun]) -> None:
    ids = [{"ids": list(by_id)}]
    attempts_of = defaultdict(list)
    for attempt in session.execute(_ATTEMPTS, ids):
        attempts_of[attempt.task_run_id].append(AttemptView(**attempt._mapping))
    for task in session.execute(_TASKS, ids):
        by_id[task.pipeline_run_id].tasks[task.task] = replace(TaskRun(*task), attempts=tuple(attempts_of[task.id]))
    if any(_has_gates(run.definition) for run in by_id.values()):
        for run_id, edge, *gate in session.execute(_GATES, ids):
            by_id[run_id].gates[edge] = Gate(*gate)


def _has_gates(graph: Graph) -> bool:
    return any(edge.pipeline for task in (None, *graph.tasks) for edge in graph.edges(task))


def find_run(session: Session, *conditions: Condition) -> PipelineRun | None:
    return next(iter(find_runs(session, *conditions)), None)


def run_by_id(session: Session, run_id: int | None) -> PipelineRun:
    (run,) = _load_runs(session, _RUN_BY_ID, {"id": run_id})
    return run


def recent_runs(session: Session, pipeline: str, limit: int, task: str | None = None) -> list[PipelineRun]:
    having = [] if task is None else [_has_task(task_runs.c.task == task)]
    return find_runs(session, runs.c.pipeline == pipeline, *having, limit=limit)


def open_run(session: Session, pipeline: str) -> PipelineRun | None:
    return next(iter(_load_runs(session, _OPEN_RUN, {"pipeline": pipeline})), None)


def run_by_key(session: Session, pipeline: str, key: str) -> PipelineRun | None:
    """The run that used the key, or else the newest that a gate skipped."""
    values = {"pipeline": pipeline, "key": key}
    if not (newest := _load_runs(session, _RUN_BY_KEY, values)):
        return None
    return (_load_runs(session, _RUN_USING_KEY, values) or newest)[0]


def newest_used_instant(session: Session, pipeline: str) -> datetime | None:
    return session.execute(_USED_INSTANT, [{"pipeline": pipeline}]).scalar()


def last_success(session: Session, pipeline: str) -> datetime | None:
    query = sa.select(runs.c.ended_at).where(runs.c.pipeline == pipeline, runs.c.status == "SUCCESS")
    return session.execute(query.order_by(runs.c.id.desc()).limit(1)).scalar()


def last_manual_success(session: Session, pipeline: str) -> datetime | None:
    """When the newest successful run that `tick` did not start began."""
    query = sa.select(runs.c.started_at).where(
        runs.c.pipeline == pipeline, runs.c.status == "SUCCESS", runs.c.instant.is_(None)
    )
    return session.execute(query.order_by(runs.c.id.desc()).limit(1)).scalar()


def newest_failure(session: Session, pipeline: str) -> PipelineRun | None:
    """The newest run that succeeded or failed, if it failed."""
    run = find_run(session, runs.c.pipeline == pipeline, runs.c.status.in_(["SUCCESS", "FAILED"]))
    return run if run and run.status == "FAILED" else None


def last_tick(session: Session) -> datetime | None:
    """The time that the newest `tick` acted as."""
    query = sa.select(requests.c.at, requests.c.arguments).where(requests.c.command == "tick")
    if (row := session.execute(query.order_by(requests.c.id.desc()).limit(1)).first()) is None:
        return None
    return datetime.fromisoformat(row.arguments["now"]) if "now" in row.arguments else row.at


def _has_task(*conditions: Condition) -> Condition:
    return sa.exists().where(task_runs.c.pipeline_run_id == runs.c.id, *conditions)


def _seen_by_gate(edge: Edge) -> list[Condition]:
    """The runs that a gate takes into account."""
    conditions = [runs.c.pipeline == edge.pipeline, runs.c.status.in_(["SUCCESS", "FAILED", "CANCELLED"])]
    if edge.upstream_task == PUBLISH:
        conditions.append(~_has_task(task_runs.c.task == PUBLISH, task_runs.c.skipped_as == "skipped"))
    return [*conditions, ~runs.c.from_source]


def newest_finished(session: Session, edge: Edge) -> PipelineRun | None:
    return find_run(session, *_seen_by_gate(edge))


def last_run_failed(session: Session, pipeline: str) -> bool:
    run = newest_finished(session, Edge(None, pipeline, None, "success"))
    return bool(run and run.status == "FAILED")


def newest_with_data(session: Session, edge: Edge, after: int) -> int | None:
    whose = task_runs.c.task == edge.upstream_task if edge.upstream_task else runs.c.status == "SUCCESS"
    query = sa.select(runs.c.id).where(*_seen_by_gate(edge), runs.c.id > after, _has_task(whose, task_runs.c.has_data))
    return session.execute(query.order_by(runs.c.id.desc()).limit(1)).scalar()


def last_consumed(session: Session, pipeline: str, edge: Edge) -> int:
    query = sa.select(consumed.c.upstream_run_id).where(consumed.c.pipeline == pipeline, consumed.c.edge == str(edge))
    return session.execute(query).scalar() or 0


def pause_of(session: Session, pipeline: str) -> PauseView | None:
    row = session.execute(_PAUSE, [{"pipeline": pipeline}]).first()
    return PauseView(**row._mapping) if row else None


def paused_pipelines(session: Session) -> set[str]:
    return set(session.execute(sa.select(pauses.c.pipeline)).scalars())


def stored_logs(session: Session, task: TaskRun) -> dict[int, str]:
    query = sa.select(attempts.c.number, attempts.c.log).where(attempts.c.task_run_id == task.id)
    return {number: log or "" for number, log in session.execute(query)}


class RunStateError(PermanentError):
    """No run matches, or a run is in the way."""

    exit_code = 9


@dataclass(frozen=True)
class RunLookup:
    """The flags that name a run. With none, it finds the unfinished run."""

    run_id: int | str | None = None
    run_key: str | None = None
    latest: bool = False

    def __post_init__(self) -> None:
        if (self.run_id is not None) + (self.run_key is not None) + self.latest > 1:
            raise UsageError("give only one of --run-id, --run-key and --latest")

    @property
    def given(self) -> bool:
        return self != RunLookup()

    def find(self, session: Session, pipeline: str) -> PipelineRun | None:
        ours = runs.c.pipeline == pipeline
        if self.run_key is not None:
            return run_by_key(session, pipeline, self.run_key)
        if self.run_id is None:
            return find_run(session, ours) if self.latest else open_run(session, pipeline)
        text = str(self.run_id).lower()
        is_number = text.isdecimal() and len(text) <= 10 and int(text) <= _LARGEST_ID
        return find_run(session, ours, runs.c.id == int(text) if is_number else runs.c.run_id == text)

    def require(self, session: Session, pipeline: str) -> PipelineRun:
        if run := self.find(session, pipeline):
            return run
        recent = recent_runs(session, pipeline, 5)
        what = "unfinished run" if not self.given else f"run {self.run_id or f'with the key {self.run_key!r}'}"
        if not recent:
            raise RunStateError(f"{pipeline} has no runs yet", remedy=f"start one: esker run {pipeline}")
        raise RunStateError(
            f"{pipeline} has no {what}",
            details=[f"{run.id}  {run.status}  {run.run_date}  {run.run_key}" for run in recent],
            remedy="choose one with --latest, --run-id N or --run-key KEY",
        )
