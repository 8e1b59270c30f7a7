"""What `tick` has to do about each pipeline."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Literal

from esker.config.cadence import newest_instant
from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.registry import Registry
from esker.contract.heartbeat import Heartbeat
from esker.publishing.heartbeat import heartbeats_of
from esker.publishing.options import RunOptions
from esker.runs.execute import gates
from esker.runs.graph import waves
from esker.runs.input_order import InputOrder
from esker.runs.model import PipelineRun
from esker.runs.request import RunRequest, RunResult
from esker.runs.state import reads
from esker.runs.state.database import Session
from esker.runs.state.lease import is_live
from esker.runs.times import zone_of
from esker.runs.upstreams import upstreams_of
from esker.support.events import Events

# "held": gates refused this instant's run or some of its tasks, and would again.
Move = Literal["start", "continue", "give up", "held", "busy"]


def instant_key(instant: datetime) -> str:
    return f"schedule:{instant:%Y-%m-%dT%H:%M:%SZ}"


def next_move(session: Session, pipeline: str, instant: datetime | None) -> tuple[Move, PipelineRun | None] | None:
    """The move and the run that it concerns, or None when there is nothing to do. It changes nothing."""
    used = reads.newest_used_instant(session, pipeline) if instant else None
    last = reads.run_by_key(session, pipeline, instant_key(instant)) if instant else None
    due = instant is not None and (used is None or instant > used) and not (last and last.uses_key)
    if run := reads.open_run(session, pipeline):
        if is_live(session, run):
            return ("busy", run) if due else None
        if due:
            return "start", run
        if not run.lease:
            # Left at a pause. Only `retry` can be given its secrets again.
            return None if run.flags["withheld"] else ("continue", run)
        return "give up" if run.continued or run.flags["withheld"] else "continue", run
    if due:
        return ("held", last) if last and _still_refused(session, last) else ("start", None)
    if last and last.instant == used and last.status == "SUCCESS" and last.gated_tasks:
        return "held" if _still_refused(session, last) else "continue", last
    return None


def _still_refused(session: Session, run: PipelineRun) -> bool:
    refusals = [refusal for task in (None, *run.gated_tasks) for refusal in run.refusals(task).items()]
    return all(gates.check(session, run, edge).reason == before.reason for edge, before in refusals)


def due_requests(
    session: Session, project: Project, pipelines: Sequence[Pipeline], now: datetime, push: bool, events: Events
) -> list[RunRequest]:
    """A request for each pipeline with something to do or report. Admission checks again, under the write lock."""
    unknown = {pipeline.id for pipeline in pipelines if push and not reads.newest_used_instant(session, pipeline.id)}
    concerned = [pipeline for pipeline in pipelines if unknown & {pipeline.id, *upstreams_of(pipeline)}]
    heartbeats = heartbeats_of(project, concerned, events)
    requests = []
    for pipeline in pipelines:
        instant = newest_instant(pipeline.cadence, zone_of(pipeline, project), now) if pipeline.cadence else None
        if pipeline.id in unknown and _is_done(instant, heartbeats.get(pipeline.id)):
            instant = None
        if next_move(session, pipeline.id, instant):
            related = {id: heartbeats[id] for id in (pipeline.id, *upstreams_of(pipeline)) if id in heartbeats}
            requests.append(RunRequest(pipeline, RunOptions(push=push), True, instant, heartbeats=related))
    read = {id for pipeline in pipelines for id in upstreams_of(pipeline)}
    models = {pipeline.id for pipeline in pipelines if heartbeats and not pipeline.publish} & unknown & read
    return _without_unread(requests, models, pipelines)


def _without_unread(requests: list[RunRequest], models: set[str], pipelines: Sequence[Pipeline]) -> list[RunRequest]:
    """A model has no heartbeat, so on a machine without its history it is due only when something that reads it is."""
    upstreams = {pipeline.id: upstreams_of(pipeline) for pipeline in pipelines}
    needed = [request.pipeline.id for request in requests if request.pipeline.id not in models]
    for id in needed:
        needed += (upstreams[id] & models).difference(needed)
    return [request for request in requests if request.pipeline.id in needed]


def _is_done(instant: datetime | None, heartbeat: Heartbeat | None) -> bool:
    return bool(instant and heartbeat and heartbeat.done_until and instant <= heartbeat.done_until)


def preview_tick(
    session: Session, registry: Registry, requests: Sequence[RunRequest], invalid: Collection[str]
) -> list[RunResult]:
    """What a tick would do, upstream first. Gates are left out, since they depend on the runs before them."""
    by_id = {request.pipeline.id: request for request in requests}
    order = InputOrder(registry, [request.pipeline for request in requests])
    results: dict[str, RunResult] = {}
    stopped = set(invalid)

    def has_failed(id: str) -> bool:
        runs_again = id in results and results[id].status == "DUE"
        return id in stopped or (not runs_again and reads.last_run_failed(session, id))

    for wave in waves({id: set(upstreams) for id, upstreams in order.upstreams.items()}):
        for id in wave:
            if failed := list(filter(has_failed, order.inputs_of(id))):
                stopped.add(id)
                results[id] = RunResult(by_id[id].pipeline, "SKIPPED", f"{', '.join(failed)} did not succeed")
            else:
                results[id] = _preview_move(session, by_id[id])
    return list(results.values())


def _preview_move(session: Session, request: RunRequest) -> RunResult:
    if pause := reads.pause_of(session, request.pipeline.id):
        return RunResult(request.pipeline, "SKIPPED", f"paused: {pause.reason}")
    move, run = next_move(session, request.pipeline.id, request.instant) or ("start", None)
    reason = {
        "start": request.instant and instant_key(request.instant),
        "held": run and f"{run.run_key}, if its gates admit it: {run.reason}",
        "continue": run and f"to continue run {run.id}",
        "give up": run and f"to end the abandoned run {run.id} as failed",
        "busy": run and f"run {run.id} is still active",
    }[move]
    return RunResult(request.pipeline, "SKIPPED" if move == "busy" else "DUE", str(reason))
