"""Operating schedules and runs: tick, retry, pause, resume and cancel."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal

from esker.api._document import Document, Problem
from esker.api._reports import OnReport, Reports, RunReport, raise_failure, reporting
from esker.api._types import Folder
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.publishing.options import check_jobs
from esker.runs.execute.batch import RunBatch
from esker.runs.execute.context import CommandContext, current_actor
from esker.runs.execute.log import remember_secrets
from esker.runs.execute.schedule import due_requests, preview_tick
from esker.runs.model import Actor
from esker.runs.paths import log_folder
from esker.runs.request import RunRequest
from esker.runs.selection import SelectedPipelines, select_many
from esker.runs.state import reads, writes
from esker.runs.state.audit import audited
from esker.runs.state.database import Session, StateDatabase, snapshot
from esker.runs.state.reads import RunLookup, RunStateError
from esker.runs.times import parse_moment
from esker.support.errors import ConfigError, UsageError
from esker.support.events import DEFAULT_EVENTS, Events
from esker.support.masking import mask


class TickDocument(Reports):
    """In a dry run, what would start has the status DUE."""

    document: Literal["esker/tick/1"] = "esker/tick/1"
    now: datetime


class RetryDocument(Reports):
    document: Literal["esker/retry/1"] = "esker/retry/1"


class PauseDocument(Document):
    document: Literal["esker/pause/1"] = "esker/pause/1"
    pipeline: str
    reason: str


class ResumeDocument(Document):
    """`open_run` is the run that the pause left open."""

    document: Literal["esker/resume/1"] = "esker/resume/1"
    pipeline: str
    was_paused: bool
    open_run: int | None


class CancelDocument(Document):
    document: Literal["esker/cancel/1"] = "esker/cancel/1"
    pipeline: str
    pipeline_run_id: int
    reason: str


def tick(
    *,
    push: bool = False,
    now: datetime | str | None = None,
    dry_run: bool = False,
    jobs: int | None = None,
    rebuild: bool = False,
    on_report: OnReport = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> TickDocument:
    """Runs what is due. Failures are in the document."""
    check_jobs(jobs)
    moment = datetime.now(UTC) if now is None else parse_moment("--now", now)
    if moment > datetime.now(UTC) and not dry_run:
        raise UsageError("--now is in the future, and would use up instants before their time", remedy="add --dry-run")
    registry, actor = Registry(found := find_project(project)), current_actor(scheduled=True)
    selection = select_many(registry)
    if dry_run:
        return _dry_tick(registry, selection, moment, push, on_report, events)
    with StateDatabase(found) as database:
        with database.writing() as session:
            database.prepare(session)
        with database.reading() as session:
            requests = due_requests(session, found, selection.pipelines, moment, push, events)
    requests = [replace(request, options=replace(request.options, rebuild=rebuild)) for request in requests]
    for request in requests:
        remember_secrets(found, request.pipeline)
    arguments = {"push": push, "now": now and moment, "jobs": jobs, "rebuild": rebuild}
    with audited(registry, actor, "tick", arguments, [request.pipeline.id for request in requests]) as database:
        context = CommandContext(found, database, actor, events, log_folder(found), jobs)
        batch = RunBatch(context, requests, selection.invalid)
        batch.run(reporting(batch, on_report))
    return TickDocument.of(batch, now=moment)


def _dry_tick(
    registry: Registry, selection: SelectedPipelines, now: datetime, push: bool, on_report: OnReport, events: Events
) -> TickDocument:
    with snapshot(project := registry.project) as session:
        requests = due_requests(session, project, selection.pipelines, now, push, events)
        results = preview_tick(session, registry, requests, selection.invalid)
    reports = tuple(RunReport.of(result, project, dry_run=True) for result in results)
    for report in reports:
        if on_report:
            on_report(report)
    problems = tuple(Problem.of(error) for error in selection.invalid.values())
    return TickDocument(now=now, runs=reports, problems=problems, exit_status=ConfigError.exit_code if problems else 0)


def retry(
    id: str,
    *,
    run_id: int | str | None = None,
    run_key: str | None = None,
    latest: bool = False,
    jobs: int | None = None,
    variables: Mapping[str, str] | None = None,
    on_report: OnReport = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> RetryDocument:
    """Continues a failed or abandoned run. `variables` gives again the secret ones, which a run does not keep."""
    check_jobs(jobs)
    selector, actor = RunLookup(run_id, run_key, latest), current_actor()
    registry = Registry(found := find_project(project, variables))
    pipeline = registry.get(id)
    remember_secrets(found, pipeline)
    with audited(registry, actor, "retry", {"id": id, **vars(selector), "jobs": jobs}, [id]) as database:
        with database.reading() as session:
            request = RunRequest(pipeline, reopen=selector.require(session, id).id)
        context = CommandContext(found, database, actor, events, log_folder(found), jobs)
        batch = RunBatch(context, [request], {})
        batch.run(reporting(batch, on_report))
    document = RetryDocument.of(batch)
    raise_failure(document)
    return document


def pause(id: str, *, reason: str, project: Folder = None) -> PauseDocument:
    """Until `resume`, nothing of this pipeline starts."""
    with _audited_write("pause", id, project, reason=reason) as (session, actor):
        writes.pause(session, id, reason, actor)
    return PauseDocument(pipeline=id, reason=mask(reason))


def resume(id: str, *, project: Folder = None) -> ResumeDocument:
    with _audited_write("resume", id, project) as (session, _):
        was_paused, run = bool(reads.pause_of(session, id)), reads.open_run(session, id)
        writes.resume(session, id)
    return ResumeDocument(pipeline=id, was_paused=was_paused, open_run=run.id if run and not run.lease else None)


def cancel(id: str, *, reason: str, project: Folder = None) -> CancelDocument:
    """Ends the open run. Its runner, wherever it is, then stops its tasks."""
    with _audited_write("cancel", id, project, reason=reason) as (session, actor):
        if not (run := reads.open_run(session, id)):
            raise RunStateError(f"{id} has no active run", remedy=f"see: esker history {id} --all")
        writes.end_run(session, run, "CANCELLED", actor, f"cancelled by {actor.name}: {reason}")
    return CancelDocument(pipeline=id, pipeline_run_id=run.id, reason=mask(reason))


@contextmanager
def _audited_write(command: str, id: str, project: Folder, **arguments: str) -> Iterator[tuple[Session, Actor]]:
    if "reason" in arguments and not arguments["reason"].strip():
        raise UsageError("--reason needs a text")
    registry = Registry(find_project(project))
    # A file that was broken meanwhile must not keep anyone from stopping its pipeline.
    with suppress(ConfigError):
        remember_secrets(registry.project, registry.get(id))
    actor = current_actor()
    with audited(registry, actor, command, {"id": id, **arguments}, [id]) as database, database.writing() as session:
        yield session, actor
