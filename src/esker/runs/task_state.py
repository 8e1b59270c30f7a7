"""Works out each task's state in a run, and the reason for it, for the runner, `status` and `explain`. Pure."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from esker.config.tasks import PUBLISH
from esker.runs.graph import Edge
from esker.runs.model import PipelineRun, State
from esker.runs.times import utc_text

# How a dependency stands. "open" and "gate" may yet be met, "blocked" is due to a failure, "refused" to a gate.
Standing = Literal["met", "open", "gate", "blocked", "refused", "never"]
SKIPS: tuple[State, ...] = ("skipped", "blocked by failure", "unsatisfiable")
ENDS: tuple[State, ...] = ("success", "failed", "cancelled", *SKIPS)
_RECORDED: dict[str, State] = {
    "SUCCESS": "success",
    "FAILED": "failed",
    "CANCELLED": "cancelled",
    "IN_PROGRESS": "running",
}


@dataclass(frozen=True)
class DependencyState:
    edge: Edge
    standing: Standing
    why: str


@dataclass(frozen=True)
class TaskState:
    state: State
    reason: str | None
    links: tuple[DependencyState, ...]


def assess(run: PipelineRun, paused: bool, now: datetime) -> dict[str, TaskState]:
    """Every task's state, upstream first. A task that is bound to be skipped already counts as skipped."""
    states: dict[str, TaskState] = {}
    for name in run.definition.order():
        links = tuple(_dependency_state(edge, run, states) for edge in run.definition.edges(name))
        states[name] = TaskState(*_state(run, name, links, paused, now), links)
    return states


def _dependency_state(edge: Edge, run: PipelineRun, states: dict[str, TaskState]) -> DependencyState:
    if edge.pipeline:
        gate = run.gates.get(str(edge))
        if gate is None:
            return DependencyState(edge, "gate", f"{edge.upstream} has not been judged")
        return DependencyState(edge, "met" if gate.admits else "refused" if gate.refuses else "gate", gate.reason)
    if edge.upstream not in states:
        return DependencyState(edge, "never", f"{edge.upstream} is not active")
    state = states[edge.upstream].state
    if state == "success" and edge.outcome == "has_data" and not run.tasks[edge.upstream].has_data:
        return DependencyState(edge, "never", f"{edge.upstream}: success, but no data")
    return DependencyState(edge, _standing(edge, state), f"{edge.upstream}: {state}")


def _standing(edge: Edge, upstream: State) -> Standing:
    if upstream not in ENDS:
        return "open"
    if edge.outcome == "always" or upstream == ("failed" if edge.outcome == "failure" else "success"):
        return "met"
    return "blocked" if upstream in ("failed", "blocked by failure") else "never"


def _state(
    run: PipelineRun, name: str, links: tuple[DependencyState, ...], paused: bool, now: datetime
) -> tuple[State, str | None]:
    task, required = run.tasks[name], run.definition.tasks[name].required
    count = Counter(link.standing for link in links)

    def because(*standings: Standing) -> str:
        return "; ".join(link.why for link in links if link.standing in standings)

    if task.status != "QUEUED":
        return task.skipped_as or _RECORDED[task.status], task.reason
    if name == PUBLISH and run.definition.dataset and not run.pushes:
        return ("waiting on upstream", because("open")) if count["open"] else ("skipped", "only push publishes")
    if (within_reach := count["met"] + count["open"] + count["gate"]) < required:
        if len(links) - count["never"] < required:
            return "unsatisfiable", because("never")
        if within_reach + count["refused"] < required:
            return "blocked by failure", because("blocked")
        return "skipped", because("refused")
    if task.not_before and task.not_before > now:
        return "retry scheduled", f"the next attempt is due at {utc_text(task.not_before)}"
    if paused:
        return "paused", None
    if held := "; ".join(gate.reason for gate in run.gates_of(None).values() if not gate.admits):
        return "waiting on a gate", held
    if count["met"] >= required:
        return "not run", None
    if count["met"] + count["gate"] >= required:
        return "waiting on a gate", because("gate")
    return "waiting on upstream", because("open")
