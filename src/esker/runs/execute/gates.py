"""Gates: a dependency on another pipeline's run, which admits a run or a task, refuses it, or makes it wait."""

from datetime import datetime

from esker.config.tasks import BUILT_IN
from esker.contract.heartbeat import Heartbeat
from esker.runs.graph import Edge
from esker.runs.model import PUSH_REFUSED, Gate, PipelineRun
from esker.runs.state import reads
from esker.runs.state.database import Session
from esker.runs.state.lease import is_live
from esker.runs.times import utc_text


def check(session: Session, run: PipelineRun, edge: Edge, since: datetime | None = None) -> Gate:
    """Reads the upstream's runs and decides the gate. `since` is when this gate began to wait, if it has."""
    if run.flags["ignore_dependencies"]:
        return Gate("BYPASSED", f"{edge.upstream} was bypassed by --ignore-dependencies")
    assert edge.pipeline
    active = reads.open_run(session, edge.pipeline)
    running = active.id if active and is_live(session, active) else None
    deadline = (since or session.now) + run.definition.upstream_wait
    if running and session.now < deadline:
        reason = f"{edge.pipeline} is running (run {running}); waiting until {utc_text(deadline)}"
        return Gate("WAITING", reason, running, since or session.now)
    if (newest := reads.newest_finished(session, edge)) is None:
        if not running and (gate := _from_heartbeats(run, edge)):
            return gate
        never = "is still running, and has never finished" if running else "has never run"
        return Gate("REFUSED", f"{edge.upstream} {never}", None, since)
    ending, has_data = _ending(edge, newest)
    summary = f"{edge.upstream} {ending} in run {newest.id}"
    met = {
        "success": ending == "succeeded",
        "has_data": ending == "succeeded" and has_data,
        "failure": ending == "failed",
        "always": True,
    }[edge.outcome]
    if not met and ending in ("failed", "was blocked by a failure", "was cancelled") and edge.outcome != "failure":
        return Gate("REFUSED", summary, newest.id, since)
    # A scheduled run uses each upstream run once, and any unused one with data will do.
    consumed = reads.last_consumed(session, run.pipeline, edge) if run.instant else 0
    if run.instant and edge.outcome == "has_data" and (with_data := reads.newest_with_data(session, edge, consumed)):
        return Gate("MET", f"{edge.upstream} had data in run {with_data}", with_data, since)
    if not met:
        lack = "but did not fail" if edge.outcome == "failure" else "with no data"
        return Gate("UNMET", f"{summary}, {lack}" if ending == "succeeded" else summary, newest.id, since)
    if newest.id <= consumed:
        return Gate("UNMET", f"nothing new from {edge.upstream} since its run {newest.id}", newest.id, since)
    return Gate("MET", f"{summary}, with data" if edge.outcome == "has_data" else summary, newest.id, since)


def _from_heartbeats(run: PipelineRun, edge: Edge) -> Gate | None:
    """Decides a gate on an upstream that has only been pushed from other machines."""
    known = {id: Heartbeat.model_validate(stored) for id, stored in run.flags.get("heartbeats", {}).items()}
    if not (upstream := known.get(edge.pipeline or "")) or edge.upstream_task not in (None, *BUILT_IN):
        return None
    summary = f"{edge.pipeline} was pushed at {utc_text(upstream.checked_at)}"
    if edge.outcome == "failure":
        return Gate("UNMET", f"{summary}, and did not fail")
    news = upstream.changed_at if edge.outcome == "has_data" else upstream.checked_at
    if (own := known.get(run.pipeline)) and news <= own.checked_at:
        return Gate("UNMET", f"nothing new from {edge.pipeline} since {utc_text(own.checked_at)}")
    return Gate("MET", summary)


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
