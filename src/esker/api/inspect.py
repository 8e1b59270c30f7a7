"""Inspecting runs: steps, status, explain, history, logs and audit. None of them writes anything."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Literal, TypedDict, Unpack

from esker.api._document import Document
from esker.api._types import Folder
from esker.config.project import Project, find_project
from esker.config.registry import Registry
from esker.runs.graph import Graph
from esker.runs.model import ActorKind, AttemptStatus, PipelineRun, Status
from esker.runs.paths import log_file, log_folder
from esker.runs.selection import select_many
from esker.runs.state import reads, tables
from esker.runs.state.audit import audit_rows, was_recorded, written_task
from esker.runs.state.database import Session, snapshot
from esker.runs.state.explanation import Explanation, explanation
from esker.runs.state.overview import PipelineHealth, overview
from esker.runs.state.reads import RunLookup
from esker.runs.state.status import RunView, StatusView, TaskView, run_view, status_view, task_view
from esker.runs.task_state import assess
from esker.runs.times import parse_moment
from esker.support.errors import UnknownName, UsageError, did_you_mean
from esker.support.events import DEFAULT_EVENTS, Events
from esker.support.models import Record

_HISTORY_LIMIT = 20


class RunChoice(TypedDict, total=False):
    """At most one of these names the run. With none, it is the unfinished one."""

    run_id: int | str | None
    run_key: str | None
    latest: bool


class Step(Record):
    """`parameters` has the handler's value and `params`, with their templates as written."""

    task: str
    status: Status | None
    handler: str
    task_type: str | None
    run_condition: str
    parameters: dict[str, Any]


class StepsDocument(Document):
    """With no run, the steps are those of the pipeline's file."""

    document: Literal["esker/steps/1"] = "esker/steps/1"
    pipeline: str
    run: RunView | None
    steps: tuple[Step, ...]


class StatusDocument(StatusView, Document):
    document: Literal["esker/status/1"] = "esker/status/1"


class ProjectStatusDocument(Document):
    """The active pipelines, by id. `healthy` is false if any has failed or is overdue, which `check` makes exit 1."""

    document: Literal["esker/project-status/1"] = "esker/project-status/1"
    pipelines: tuple[PipelineHealth, ...]
    healthy: bool
    check: bool

    @property
    def exit_code(self) -> int:
        return int(self.check and not self.healthy)


class ExplainDocument(Explanation, Document):
    document: Literal["esker/explain/1"] = "esker/explain/1"


class HistoryDocument(Document):
    """Newest first. `task_runs` is filled when a task is named."""

    document: Literal["esker/history/1"] = "esker/history/1"
    pipeline: str
    task: str | None
    runs: tuple[RunView, ...]
    task_runs: tuple[TaskView, ...]


class AttemptLog(Record):
    """`file` is None when this machine has none; `text` is then the end of the log, from the state database."""

    number: int
    status: AttemptStatus
    file: str | None
    text: str


class LogsDocument(Document):
    document: Literal["esker/logs/1"] = "esker/logs/1"
    pipeline: str
    task: str
    pipeline_run_id: int
    attempts: tuple[AttemptLog, ...]


def steps(id: str, *, project: Folder = None, **run_choice: Unpack[RunChoice]) -> StepsDocument:
    selector = RunLookup(**run_choice)
    with _open_snapshot(id, project) as (_, graph, session):
        run = selector.require(session, id) if selector.given else selector.find(session, id)
        graph = run.definition if run else graph
        listed = tuple(_step(graph, name, run) for name in graph.order())
        return StepsDocument(pipeline=id, run=run_view(session, run) if run else None, steps=listed)


def status(id: str, *, project: Folder = None, **run_choice: Unpack[RunChoice]) -> StatusDocument:
    selector = RunLookup(**run_choice)
    with _open_snapshot(id, project) as (_, _, session):
        return StatusDocument(**dict(status_view(session, selector.require(session, id))))


def project_status(
    *, check: bool = False, project: Folder = None, events: Events = DEFAULT_EVENTS
) -> ProjectStatusDocument:
    """`status` without a pipeline."""
    selection = select_many(Registry(found := find_project(project)))
    with snapshot(found) as session:
        pipelines = tuple(overview(session, found, selection, events))
    healthy = all(pipeline.state not in ("failed", "overdue") for pipeline in pipelines)
    return ProjectStatusDocument(pipelines=pipelines, healthy=healthy, check=check)


def explain(id: str, task: str, *, project: Folder = None, **run_choice: Unpack[RunChoice]) -> ExplainDocument:
    selector = RunLookup(**run_choice)
    with _open_snapshot(id, project) as (_, graph, session):
        return ExplainDocument(**dict(explanation(session, _run_with_task(session, selector, id, graph, task), task)))


def history(
    id: str,
    *,
    task: str | None = None,
    all: bool = False,
    limit: int | None = None,
    project: Folder = None,
    **run_choice: Unpack[RunChoice],
) -> HistoryDocument:
    """`all` gives the newest `limit` runs (20) in place of one."""
    selector = RunLookup(**run_choice)
    if all and selector.given:
        raise UsageError("--all takes no --run-id, --run-key or --latest")
    if limit is not None and (limit < 1 or not all):
        raise UsageError("--limit goes with --all, and is at least 1")
    with _open_snapshot(id, project) as (_, graph, session):
        if all:
            runs = reads.recent_runs(session, id, min(limit or _HISTORY_LIMIT, 2**31 - 1), task)
        else:
            runs = [
                selector.require(session, id) if task is None else _run_with_task(session, selector, id, graph, task)
            ]
        task_runs: list[TaskView] = []
        if task is not None:
            if not runs:
                _require_task(id, task, graph.tasks)
            paused = bool(reads.pause_of(session, id))
            task_runs = [
                task_view(run.tasks[task], assess(run, paused, session.now)[task], session.now) for run in runs
            ]
        views = tuple(run_view(session, run) for run in runs)
        return HistoryDocument(pipeline=id, task=task, runs=views, task_runs=tuple(task_runs))


def logs(id: str, task: str, *, project: Folder = None, **run_choice: Unpack[RunChoice]) -> LogsDocument:
    selector = RunLookup(**run_choice)
    with _open_snapshot(id, project) as (found, graph, session):
        run = _run_with_task(session, selector, id, graph, task)
        stored = reads.stored_logs(session, run.tasks[task])
    attempts = []
    for attempt in run.tasks[task].attempts:
        path = log_file(log_folder(found), id, run.run_id, task, attempt.number)
        file = found.shown(path) if path.is_file() else None
        text = path.read_bytes().decode(errors="replace") if file else stored[attempt.number]
        attempts.append(AttemptLog(number=attempt.number, status=attempt.status, file=file, text=text))
    return LogsDocument(pipeline=id, task=task, pipeline_run_id=run.id, attempts=tuple(attempts))


@contextmanager
def _open_snapshot(id: str, project: Folder) -> Iterator[tuple[Project, Graph, Session]]:
    found = find_project(project)
    graph = Graph.of(Registry(found).get(id))
    with snapshot(found) as session:
        yield found, graph, session


def _run_with_task(session: Session, selector: RunLookup, id: str, graph: Graph, task: str) -> PipelineRun:
    """The selected run, which must have this task. The task may since have been removed from the file."""
    run = selector.find(session, id)
    if run and task in graph.tasks and task not in run.tasks:
        raise UnknownName(f"run {run.id} of {id} started before it had the task {task!r}")
    _require_task(id, task, run.tasks if run else graph.tasks)
    return run or selector.require(session, id)


def _require_task(id: str, task: str, known: Collection[str]) -> None:
    if task not in known:
        raise UnknownName(f"{id} has no task {task!r}", remedy=did_you_mean(task, known) or f"see: esker steps {id}")


def _step(graph: Graph, name: str, run: PipelineRun | None) -> Step:
    task, handler = graph.tasks[name], graph.handler(name)
    return Step(
        task=name,
        status=run.tasks[name].status if run else None,
        handler=handler,
        task_type=task.task_type,
        run_condition=task.run_condition,
        parameters={key: value for key, value in written_task(task).items() if key in (handler, "params")},
    )


class AuditRow(Record):
    at: datetime
    actor: str
    kind: ActorKind


class AuditedRequest(AuditRow):
    command: str
    outcome: Literal["REQUESTED"]
    arguments: dict[str, Any]


class AuditedChange(AuditRow):
    """`migration` is the YAML file, then `@` and the git commit if there is one."""

    table: Literal["pipeline", "task", "dependency"]
    row: str
    operation: Literal["INSERT", "UPDATE", "DELETE"]
    before: dict[str, Any] | None
    after: dict[str, Any] | None
    migration: str


class AuditDocument(Document):
    """Oldest first."""

    document: Literal["esker/audit/1"] = "esker/audit/1"
    requests: tuple[AuditedRequest, ...]
    changes: tuple[AuditedChange, ...]


def audit(id: str | None = None, *, since: datetime | str | None = None, project: Folder = None) -> AuditDocument:
    """`id` may name a pipeline that has been deleted."""
    found, moment = find_project(project), None if since is None else parse_moment("--since", since)
    with snapshot(found) as session:
        if id is not None and not was_recorded(session, id):
            Registry(found).get(id)
        requests, changes = (audit_rows(session, table, id, moment) for table in (tables.requests, tables.changes))
    return AuditDocument.model_validate({"requests": requests, "changes": changes})
