"""Decides, in one transaction, whether a request starts a run, continues one, or has nothing to do."""

import uuid
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path
from typing import Any

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.publishing.job import Job
from esker.publishing.options import RunOptions
from esker.runs.execute.context import CommandContext
from esker.runs.execute.schedule import instant_key, next_move
from esker.runs.graph import Graph
from esker.runs.model import PipelineRun
from esker.runs.request import RunRequest, RunResult, result_of, retry_command
from esker.runs.state import reads, writes
from esker.runs.state.database import Session
from esker.runs.state.lease import Lease, is_live
from esker.runs.state.reads import RunStateError
from esker.runs.times import zone_of
from esker.support.errors import PermanentError, UsageError
from esker.support.masking import is_secret_name, mask_address

_KEPT_OPTIONS = ("push", "owner", "full_refresh", "force_major", "force_untested", "dry_run", "rebuild")


class KeyUsed(PermanentError):
    pass


@dataclass(frozen=True)
class Admitted:
    """`was_late`: the run had already ended once, with its SLA breached."""

    run: PipelineRun
    job: Job
    was_late: bool = False


@dataclass
class Admission:
    """The decision on one request. `abandoned` is the run that had to be ended as failed, if any."""

    context: CommandContext
    session: Session
    request: RunRequest
    lease: Lease
    abandoned: PipelineRun | None = None

    def decide(self) -> Admitted | RunResult:
        if pause := reads.pause_of(self.session, self.request.pipeline.id):
            return self._skipped(f"paused: {pause.reason}")
        if self.request.tick:
            return self._tick()
        if self.request.reopen:
            return self._retry(reads.run_by_id(self.session, self.request.reopen))
        return self._start_manual()

    def _skipped(self, reason: str) -> RunResult:
        return RunResult(self.request.pipeline, "SKIPPED", reason)

    def _require_no_active_run(self, keep: int | None = None) -> None:
        """Raises if a runner is at work. An abandoned run is ended as failed, unless its id is `keep`."""
        run = reads.open_run(self.session, self.request.pipeline.id)
        if run and is_live(self.session, run):
            raise RunStateError(
                f"run {run.id} of {run.pipeline} is already active, started by {run.started_by}",
                remedy=f"wait for it, or end it: esker cancel {run.pipeline} --reason TEXT",
            )
        if run and run.id != keep:
            self.abandoned = writes.end_abandoned(self.session, run, self.context.actor)

    def _start_manual(self) -> Admitted | RunResult:
        key = self.request.options.run_key
        used = reads.run_by_key(self.session, self.request.pipeline.id, key) if key else None
        if not (used and used.uses_key):
            self._require_no_active_run()
            return self._start(key or f"manual:{uuid.uuid4()}", None)
        if used.status in ("SUCCESS", "SKIPPED"):
            rest = f"; for the tasks that gates skipped: {retry_command(used)}" if used.gated_tasks else ""
            return self._skipped(f"run {used.id} already succeeded with the key {key}{rest}")
        if used.is_open:
            self._require_no_active_run(keep=used.id)
        ending = {"FAILED": "failed", "CANCELLED": "was cancelled"}.get(used.status, "was left open")
        remedy = "give another --run-key" if used.status == "CANCELLED" else f"to continue it: {retry_command(used)}"
        raise KeyUsed(f"the key {key} belongs to run {used.id} of {used.pipeline}, which {ending}", remedy=remedy)

    def _retry(self, run: PipelineRun) -> Admitted | RunResult:
        if run.status == "SUCCESS" and not run.gated_tasks:
            return self._skipped(f"run {run.id} already succeeded")
        if run.status in ("CANCELLED", "SKIPPED"):
            message = f"run {run.id} of {run.pipeline} was {run.status.lower()}, so there is nothing to continue"
            command = "push" if run.pushes else "run"
            raise RunStateError(message, remedy=f"start a new one: esker {command} {run.pipeline}")
        self._require_no_active_run(keep=run.id)
        return self._reopen(run)

    def _tick(self) -> Admitted | RunResult:
        instant = self.request.instant
        move, run = next_move(self.session, self.request.pipeline.id, instant) or (None, None)
        if move == "start" and instant:
            self._require_no_active_run()
            return self._start(instant_key(instant), instant)
        if run is None:
            return self._skipped("another tick has taken this instant")
        if move == "busy":
            return self._skipped(f"run {run.id} is still active")
        if move == "continue":
            writes.update_run(self.session, run, continued=run.continued or bool(run.lease))
            return self._reopen(run)
        if move == "give up":
            self._require_no_active_run()
        result = result_of(self.context.project, self.request.pipeline, self.abandoned or run)
        # Leave out what that run published, since this command did not publish it.
        return RunResult(result.pipeline, "FAILED" if self.abandoned else "SKIPPED", result.reason, result.errors)

    def _start(self, key: str, instant: datetime | None) -> Admitted:
        request, project = self.request, self.context.project
        graph = Graph.of(request.pipeline)
        today = (instant or self.session.now).astimezone(zone_of(request.pipeline, project)).date()
        job = Job(project, request.pipeline, request.options, str(uuid.uuid4()), request.options.day or today, instant)
        heartbeats = {id: heartbeat.model_dump(mode="json") for id, heartbeat in request.heartbeats.items()}
        run_id = writes.create_run(
            self.session,
            graph.for_dry_run() if request.options.dry_run else graph,
            self.context.actor,
            pipeline=request.pipeline.id,
            run_id=job.run_id,
            run_key=key,
            run_date=job.run_date,
            instant=instant,
            flags=_stored_flags(project, request.options) | {"heartbeats": heartbeats},
            from_source=bool(request.options.source_paths),
        )
        return self._admitted(run_id, job)

    def _reopen(self, run: PipelineRun) -> Admitted:
        job = _restored_job(self.context.project, self.request.pipeline, run)
        if run.definition.dataset != job.pipeline.is_dataset:
            raise RunStateError(f"{run.pipeline} has changed its kind since run {run.id}", remedy="start a new run")
        if Graph.of(job.pipeline).tasks != run.definition.tasks:
            note = f"run {run.id} keeps the tasks that it started with; a new run takes the edited ones"
            self.context.events.note(note)
        writes.reopen(self.session, run, retry_failed=not self.request.tick)
        return replace(self._admitted(run.id, job), was_late=run.ended_late)

    def _admitted(self, run_id: int, job: Job) -> Admitted:
        self.lease.take(self.session, run_id)
        return Admitted(reads.run_by_id(self.session, run_id), job)


def _stored_flags(project: Project, options: RunOptions) -> dict[str, Any]:
    """What a run keeps of its flags, so that another process can continue it. Secret values are withheld."""
    variables = {n: v for n, v in project.overrides.items() if not is_secret_name(n) and mask_address(v) == v}
    withheld = [f"--var {name}" for name in project.overrides if name not in variables]
    if any(mask_address(address) != address for address in options.source_paths.values()):
        withheld.append("--source")
    sources = {n: mask_address(a if "://" in a else project.shown(Path(a))) for n, a in options.source_paths.items()}
    paths = {"output": options.output and project.shown(Path(options.output)), "sources": sources}
    return {
        "options": {name: getattr(options, name) for name in _KEPT_OPTIONS} | paths,
        "backfill": [day.isoformat() for day in options.backfill],
        "vars": variables,
        "withheld": withheld,
        "ignore_dependencies": options.ignore_dependencies,
    }


def _restored_job(project: Project, pipeline: Pipeline, run: PipelineRun) -> Job:
    """The vars of this command add to those that the run kept."""
    given = {f"--var {name}" for name in project.overrides}
    if missing := [flag for flag in run.flags["withheld"] if flag not in given]:
        remedy = "start a new run" if "--source" in missing else f"add {' '.join(f'{flag}=...' for flag in missing)}"
        message = f"run {run.id} was given {', '.join(missing)}, which is secret and was not kept"
        raise UsageError(message, remedy=remedy)
    stored = run.flags["options"]
    options = RunOptions(
        **{name: stored[name] for name in _KEPT_OPTIONS if name in stored},
        output=stored["output"] and project.root / stored["output"],
        source_paths={name: a if "://" in a else str(project.root / a) for name, a in stored["sources"].items()},
        backfill=tuple(map(date.fromisoformat, run.flags.get("backfill", ()))),
    )
    project = replace(project, overrides={**run.flags["vars"], **project.overrides})
    return Job(project, pipeline, options, run.run_id, run.run_date, run.instant)
