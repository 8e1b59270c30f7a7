"""The state of each of a project's pipelines, for `status` without a pipeline."""

from datetime import datetime
from typing import Literal

import humanize

from esker.config.cadence import next_instant
from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.contract.heartbeat import Heartbeat
from esker.publishing.heartbeat import heartbeats_of
from esker.runs.model import PipelineRun
from esker.runs.selection import SelectedPipelines
from esker.runs.state import reads
from esker.runs.state.database import Session
from esker.runs.state.lease import is_live
from esker.runs.times import utc_text, zone_of
from esker.support.events import Events
from esker.support.models import Record

Health = Literal["ok", "failed", "overdue", "running", "paused", "never run"]


class PipelineHealth(Record):
    """`reason` says why the pipeline is in its state."""

    id: str
    state: Health
    last_success: datetime | None
    reason: str | None


def overview(session: Session, project: Project, selection: SelectedPipelines, events: Events) -> list[PipelineHealth]:
    """By id. A pipeline whose file is invalid has failed, and a heartbeat stands in for runs on other machines."""
    unscheduled = [pipeline for pipeline in selection.pipelines if not reads.newest_used_instant(session, pipeline.id)]
    heartbeats = heartbeats_of(project, unscheduled, events)
    found = [
        PipelineHealth(id=id, state="failed", last_success=reads.last_success(session, id), reason=error.lines()[0])
        for id, error in selection.invalid.items()
    ]
    for pipeline in selection.pipelines:
        heartbeat = heartbeats.get(pipeline.id)
        success = _latest(reads.last_success(session, pipeline.id), heartbeat.checked_at if heartbeat else None)
        state, reason = _from_runs(session, pipeline.id, success) or _from_cadence(
            session, project, pipeline, heartbeat
        )
        found.append(PipelineHealth(id=pipeline.id, state=state, last_success=success, reason=reason))
    return sorted(found, key=lambda health: health.id)


def _from_runs(session: Session, id: str, success: datetime | None) -> tuple[Health, str] | None:
    if pause := reads.pause_of(session, id):
        return "paused", f"{pause.reason}; by {pause.paused_by} at {utc_text(pause.paused_at)}"
    if (run := reads.open_run(session, id)) and is_live(session, run):
        return "running", f"run {run.id} started at {utc_text(run.started_at)}"
    if run and run.lease:
        return "failed", f"run {run.id} was abandoned by its runner"
    if (run := reads.newest_failure(session, id)) and not (success and success > (run.ended_at or run.started_at)):
        errors = [f"{name}: {task.error.splitlines()[0]}" for name, task in run.tasks.items() if task.error]
        return "failed", f"run {run.id}: {'; '.join(errors) or run.reason}"
    return None


def _from_cadence(
    session: Session, project: Project, pipeline: Pipeline, heartbeat: Heartbeat | None
) -> tuple[Health, str | None]:
    newest = next(iter(reads.recent_runs(session, pipeline.id, 1)), None)
    gated = newest if newest and newest.status == "SKIPPED" and not newest.uses_key else None
    done_until = _latest(
        reads.newest_used_instant(session, pipeline.id),
        reads.last_manual_success(session, pipeline.id),
        gated.instant if gated and _had_nothing_to_do(gated) else None,
        (heartbeat.done_until or heartbeat.checked_at) if heartbeat else None,
    )
    if done_until is None:
        return "never run", newest.reason if newest else None
    zone = zone_of(pipeline, project)
    if not pipeline.cadence or not (due := next_instant(pipeline.cadence, zone, done_until)):
        return "ok", None
    if due > session.now:
        return "ok", f"next due at {utc_text(due)}"
    if (second := next_instant(pipeline.cadence, zone, due)) is None or second > session.now:
        return "ok", f"due since {utc_text(due)}"
    return "overdue", f"due since {utc_text(due)}; {_why_unrun(session, second, gated)}"


def _had_nothing_to_do(run: PipelineRun) -> bool:
    """Whether gates skipped the run with nobody at fault, as when its upstream had nothing new."""
    return all(gate.decision != "REFUSED" for gate in run.gates.values())


def _why_unrun(session: Session, missed: datetime, gated: PipelineRun | None) -> str:
    if (tick := reads.last_tick(session)) is None:
        return "no tick is recorded here"
    if tick < missed:
        return f"no tick for {humanize.naturaldelta(session.now - tick)}"
    return (gated and gated.reason) or "ticks have not started it; see 'esker tick --dry-run'"


def _latest(*moments: datetime | None) -> datetime | None:
    return max(filter(None, moments), default=None)
