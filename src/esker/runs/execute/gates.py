"""Gates: a dependency on another pipeline's run, which admits a run or a task, refuses it, or makes it wait."""

from dataclasses import dataclass
from datetime import datetime

from esker.runs.graph import Edge, Graph
from esker.runs.model import PUSH_REFUSED, Gate, PipelineRun
from esker.runs.state import reads
from esker.runs.state.database import Session
from esker.runs.state.lease import is_live
from esker.runs.times import utc_text


@dataclass(frozen=True)
class UpstreamRuns:
    """What a gate knows of its upstream's runs.

    `newest` is the last finished one. Those up to `consumed` were used; `with_data` is a later one with data.
    """

    running: int | None
    newest: PipelineRun | None
    consumed: int = 0
    with_data: int | None = None


def check(session: Session, run: PipelineRun, edge: Edge, since: datetime | None = None) -> Gate:
    """Reads the upstream's runs and decides the gate. `since` is when this gate began to wait, if it has."""
    if run.flags["ignore_dependencies"]:
        return Gate("BYPASSED", f"{edge.upstream} was bypassed by --ignore-dependencies")
    assert edge.pipeline
    active = reads.open_run(session, edge.pipeline)
    consumed = reads.last_consumed(session, run.pipeline, edge) if run.instant else 0
    seeks_data = run.instant is not None and edge.outcome == "has_data"
    upstream = UpstreamRuns(
        running=active.id if active and is_live(session, active) else None,
        newest=reads.newest_finished(session, edge),
        consumed=consumed,
        with_data=reads.newest_with_data(session, edge, after=consumed) if seeks_data else None,
    )
    return decide(edge, upstream, run.definition, since, session.now)


def decide(edge: Edge, upstream: UpstreamRuns, graph: Graph, since: datetime | None, now: datetime) -> Gate:
    deadline = (since or now) + graph.upstream_wait
    if upstream.running and now < deadline:
        reason = f"{edge.pipeline} is running (run {upstream.running}); waiting until {utc_text(deadline)}"
        return Gate("WAITING", reason, upstream.running, since or now)
    run = upstream.newest
    if run is None:
        never = "is still running, and has never finished" if upstream.running else "has never run"
        return Gate("REFUSED", f"{edge.upstream} {never}", None, since)
    ending, has_data = _ending(edge, run)
    summary = f"{edge.upstream} {ending} in run {run.id}"
    met = {
        "success": ending == "succeeded",
        "has_data": ending == "succeeded" and has_data,
        "failure": ending == "failed",
        "always": True,
    }[edge.outcome]
    if not met and ending in ("failed", "was blocked by a failure", "was cancelled") and edge.outcome != "failure":
        return Gate("REFUSED", summary, run.id, since)
    if upstream.with_data:
        return Gate("MET", f"{edge.upstream} had data in run {upstream.with_data}", upstream.with_data, since)
    if not met:
        lack = "but did not fail" if edge.outcome == "failure" else "with no data"
        return Gate("UNMET", f"{summary}, {lack}" if ending == "succeeded" else summary, run.id, since)
    if run.id <= upstream.consumed:
        return Gate("UNMET", f"nothing new from {edge.upstream} since its run {run.id}", run.id, since)
    return Gate("MET", f"{summary}, with data" if edge.outcome == "has_data" else summary, run.id, since)


def _ending(edge: Edge, run: PipelineRun) -> tuple[str, bool]:
    """How the upstream run or task ended, and whether it had data."""
    words = {"SUCCESS": "succeeded", "FAILED": "failed", "CANCELLED": "was cancelled"}
    if edge.upstream_task is None:
        return words[run.status], any(task.has_data for task in run.tasks.values())
    if not (task := run.tasks.get(edge.upstream_task)):
        return "took no part", False
    if task.skipped_as == "blocked by failure" or (task.skipped_as and run.reason == PUSH_REFUSED):
        return "was blocked by a failure", False
    return words.get(task.status, "was skipped"), task.has_data
