"""Inspecting runs: steps, status, explain, history, logs and audit. None of them writes anything."""

import json
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, Unpack

from esker import api
from esker.cli._command import OPERATING, command
from esker.cli._output import Dim, Output, Shown, joined, one_line, table, utc
from esker.support.errors import UsageError

if TYPE_CHECKING:
    from esker.api.inspect import HistoryDocument, StatusDocument
    from esker.runs.model import AttemptView, PauseView
    from esker.runs.state.explanation import DependencyView
    from esker.runs.state.status import RunView

PipelineCode = Annotated[str, "The pipeline.", "pipeline-code"]
TaskCode = Annotated[str, "The task."]


class WhichRun(TypedDict, total=False):
    run_id: Annotated[str | None, "The run with this number or UUID."]
    run_key: Annotated[str | None, "The run with this key."]
    latest: Annotated[bool, "The newest run. Default: the unfinished one."]


@command("steps", changes=False, exits=OPERATING, indent=False)
def steps(out: Output, id: PipelineCode, **run_flags: Unpack[WhichRun]) -> Shown:
    """Show a pipeline's tasks, with their statuses if a run is selected or open."""
    document = api.steps(id, **run_flags)
    yield document
    rows = [(s.task, s.status, s.handler, s.task_type, s.run_condition, _json(s.parameters)) for s in document.steps]
    yield from table(["TASK_CODE", "STATUS", "HANDLER", "TASK_TYPE", "RUN_CONDITION", "PARAMETERS"], rows)


@command("status", changes=False, exits=OPERATING, indent=False)
def status(
    out: Output,
    id: Annotated[str | None, "The pipeline. Default: the whole project.", "pipeline-code"] = None,
    *,
    check: Annotated[bool, "Exit 1 if any of the project's pipelines has failed or is overdue."] = False,
    **run_flags: Unpack[WhichRun],
) -> Shown:
    """Show the state of every pipeline, or how far each task of one run has come."""
    if id is None and any(value not in (None, False) for value in run_flags.values()):
        raise UsageError("status needs PIPELINE-CODE to choose a run")
    if id is not None and check:
        raise UsageError("--check is for the whole project, so it takes no pipeline")
    return _project_status(out, check) if id is None else _status_of_run(api.status(id, **run_flags))


def _project_status(out: Output, check: bool) -> Shown:
    document = api.project_status(check=check, events=out.events)
    yield document
    rows = [(each.id, each.state, utc(each.last_success), each.reason) for each in document.pipelines]
    yield from table(["PIPELINE", "STATE", "LAST_SUCCESS", "WHY"], rows)


def _status_of_run(document: "StatusDocument") -> Shown:
    yield document
    run = document.run
    yield f"pipeline: {document.pipeline}"
    yield f"run: {joined(run.pipeline_run_id, run.run_id)}"
    yield f"key: {run.run_key}"
    yield f"trigger kind: {run.trigger_kind}"
    yield f"run date: {run.run_date}"
    yield f"status: {_run_status(run)}"
    yield f"start: {utc(run.start_date)}"
    yield f"duration: {run.duration_seconds:,.1f}s"
    yield f"SLA: {'(none)' if run.sla_seconds is None else joined(run.sla_status, f'within {run.sla_seconds:,.10g}s')}"
    if document.pause:
        yield _pause(document.pause)
    rows = [
        (t.task, t.status, len(t.attempts), t.rows_written, t.duration_seconds, _first_line(t.error))
        for t in document.tasks
    ]
    yield from table(["TASK", "STATUS", "ATTEMPTS", "ROWS_WRITTEN", "DURATION_SECONDS", "ERROR"], rows)
    yield f"blocked by failures: {', '.join(document.blocked_by_failures) or '(none)'}"


@command("explain", changes=False, exits=OPERATING, indent=False)
def explain(out: Output, id: PipelineCode, *, task_code: TaskCode, **run_flags: Unpack[WhichRun]) -> Shown:
    """Say why a task is in its state, and what would make it run."""
    document = api.explain(id, task_code, **run_flags)
    yield document
    run, task = document.run, document.task
    own = [dependency for dependency in document.dependencies if not dependency.of_pipeline]
    yield f"{document.pipeline}.{task.task}: {document.state}"
    if task.reason:
        yield f"because: {one_line(task.reason)}"
    yield f"run: {joined(run.pipeline_run_id, run.run_key, _run_status(run))}"
    if document.pause:
        yield _pause(document.pause)
    yield from map(_attempt, task.attempts) if task.attempts else ["attempts: (none)"]
    met = sum(dependency.met for dependency in own)
    yield f"condition: {joined(document.run_condition, f'{document.required} of {len(own)} required', f'{met} met')}"
    yield from map(_dependency, document.dependencies)
    for gate in document.dependencies:
        if gate.waiting_since:
            until = gate.waiting_until and f"until {utc(gate.waiting_until)}"
            yield f"gate wait: {joined(gate.upstream, f'since {utc(gate.waiting_since)}', until)}"
    if task.not_before:
        yield f"retry at: {utc(task.not_before)}"
    yield f"what would make it run: {document.advice}"
    yield document.command


@command("history", changes=False, exits=OPERATING)
def history(
    out: Output,
    id: PipelineCode,
    *,
    task_code: Annotated[str | None, "Show this task in each run."] = None,
    all: Annotated[bool, "The newest runs, in place of one."] = False,
    limit: Annotated[int | None, "How many runs --all shows. Default: 20."] = None,
    **run_flags: Unpack[WhichRun],
) -> None:
    """Show the runs of a pipeline, or of one task, newest first."""
    document = api.history(id, task=task_code, all=all, limit=limit, **run_flags)
    out.show(document, _run_history if task_code is None else _task_history, indent=False)


@command("logs", changes=False, exits=OPERATING, indent=False)
def logs(out: Output, id: PipelineCode, *, task_code: TaskCode, **run_flags: Unpack[WhichRun]) -> Shown:
    """Show the log of each attempt of a task."""
    document = api.logs(id, task_code, **run_flags)
    yield document
    if not document.attempts:
        yield Dim(f"{document.pipeline}.{document.task} has not started in run {document.pipeline_run_id}")
    for attempt in document.attempts:
        yield Dim(joined(f"attempt {attempt.number}", attempt.status, attempt.file))
        yield from attempt.text.splitlines()


@command("audit", changes=False, exits=OPERATING, indent=False)
def audit(
    out: Output,
    id: Annotated[str | None, "Only this pipeline, which may have been deleted.", "pipeline-code"] = None,
    *,
    since: Annotated[str | None, "From this ISO date or time, which is UTC unless it has an offset."] = None,
) -> Shown:
    """Show who asked for what, and how the definitions changed."""
    document = api.audit(id, since=since)
    yield document
    requests = [(utc(r.at), r.actor, r.kind, r.command, r.outcome, _json(r.arguments)) for r in document.requests]
    changes = [
        (utc(c.at), c.actor, c.kind, c.table, c.row, c.operation, _json(c.before), _json(c.after), c.migration)
        for c in document.changes
    ]
    yield from table(["AT", "ACTOR", "KIND", "COMMAND", "OUTCOME", "ARGUMENTS"], requests)
    yield ""
    yield from table(["AT", "ACTOR", "KIND", "TABLE", "ROW", "OPERATION", "BEFORE", "AFTER", "MIGRATION"], changes)


def _json(value: Any) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False)


def _first_line(text: str | None) -> str | None:
    return text and text.partition("\n")[0]


def _run_status(run: "RunView") -> str:
    return joined(run.status, one_line(run.reason), run.abandoned and "no runner is at work on it")


def _pause(pause: "PauseView") -> str:
    return f"paused: {joined(one_line(pause.reason), f'by {pause.paused_by}', utc(pause.paused_at))}"


def _attempt(attempt: "AttemptView") -> str:
    times = " to ".join(filter(None, (utc(attempt.started_at), utc(attempt.ended_at))))
    final = attempt.retryable is False and "not retryable"
    return f"attempt {attempt.number}: {joined(attempt.status, times, _first_line(attempt.error), final)}"


def _dependency(dependency: "DependencyView") -> str:
    edge = f"{dependency.upstream} ({dependency.outcome.upper()})"
    run = dependency.upstream_run_id and f"upstream run {dependency.upstream_run_id}"
    parts = joined(edge, "met" if dependency.met else "not met", dependency.reason, run)
    return f"{'pipeline ' if dependency.of_pipeline else ''}dependency: {parts}"


def _run_history(document: "HistoryDocument") -> list[str]:
    header = "PIPELINE_RUN_ID STATUS RUN_DATE START_DATE END_DATE SLA_STATUS"
    actors = "STARTED_BY STARTED_BY_KIND ENDED_BY ENDED_BY_KIND"
    rows = [
        (
            *(run.pipeline_run_id, run.status, run.run_date, utc(run.start_date), utc(run.end_date), run.sla_status),
            *(run.started_by, run.started_by_kind, run.ended_by, run.ended_by_kind, run.run_key),
        )
        for run in document.runs
    ]
    return table(f"{header} {actors} RUN_KEY".split(), rows)


def _task_history(document: "HistoryDocument") -> list[str]:
    header = "PIPELINE_RUN_ID STATUS ATTEMPTS SOURCE_COUNT TARGET_COUNT START_DATE END_DATE ERROR_MESSAGE"
    rows = [
        (
            *(task.pipeline_run_id, task.status, len(task.attempts), task.rows_read, task.rows_written),
            *(utc(task.start_date), utc(task.end_date), task.error),
        )
        for task in document.task_runs
    ]
    return table(header.split(), rows)
