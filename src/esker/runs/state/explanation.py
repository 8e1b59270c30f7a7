"""Why one task is in its state, and what would make it run."""

import shlex
from datetime import datetime

from esker.config.tasks import PUBLISH, Outcome
from esker.runs.graph import Edge
from esker.runs.model import Decision, PauseView, PipelineRun, State
from esker.runs.request import retry_command
from esker.runs.state.database import Session
from esker.runs.state.status import RunView, StatusView, TaskView, status_view
from esker.runs.task_state import TaskState, assess
from esker.support.models import Record


class DependencyView(Record):
    """`decision` and `upstream_run_id` are what a gate recorded. `waiting_until` is set while it waits."""

    upstream: str
    outcome: Outcome
    of_pipeline: bool
    met: bool
    reason: str
    decision: Decision | None
    upstream_run_id: int | None
    waiting_since: datetime | None
    waiting_until: datetime | None


class Explanation(Record):
    """`advice` says what would make the task run, and `command` does it."""

    pipeline: str
    state: State
    run: RunView
    pause: PauseView | None
    task: TaskView
    run_condition: str
    required: int
    dependencies: tuple[DependencyView, ...]
    advice: str
    command: str


def explanation(session: Session, run: PipelineRun, name: str) -> Explanation:
    status, definition = status_view(session, run), run.definition.tasks[name]
    states = assess(run, bool(status.pause), session.now)
    own = [_dependency(run, link.edge, link.standing == "met", link.why) for link in states[name].links]
    shared = [_dependency(run, e, False, f"{e.upstream} has not been judged") for e in run.definition.edges(None)]
    advice, command = _advice(run, status, states, name)
    return Explanation(
        pipeline=run.pipeline,
        state=states[name].state,
        run=status.run,
        pause=status.pause,
        task=next(task for task in status.tasks if task.task == name),
        run_condition=definition.run_condition,
        required=definition.required,
        dependencies=(*own, *shared),
        advice=advice,
        command=command,
    )


def _dependency(run: PipelineRun, edge: Edge, met: bool, reason: str) -> DependencyView:
    gate = run.gates.get(str(edge))
    since = gate.since if gate else None
    return DependencyView(
        upstream=edge.upstream,
        outcome=edge.outcome,
        of_pipeline=edge.task is None,
        met=gate.admits if gate else met,
        reason=gate.reason if gate else reason,
        decision=gate.decision if gate else None,
        upstream_run_id=gate.upstream_run_id if gate else None,
        waiting_since=since,
        waiting_until=since + run.definition.upstream_wait if since and gate and gate.decision == "WAITING" else None,
    )


def _advice(run: PipelineRun, status: StatusView, states: dict[str, TaskState], name: str) -> tuple[str, str]:
    state, id = states[name].state, run.pipeline
    new_run = f"esker {'push' if run.pushes else 'run'} {id}"
    advice, command = _advice_within_run(run, status, states, name) or ("a new run", new_run)
    if name == PUBLISH and run.definition.dataset and not run.pushes:
        advice, command = "a push", f"esker push {id}"
    elif refusals := run.refusals(None) | run.refusals(name):
        upstreams = [f"esker {'push' if e.upstream_task == PUBLISH else 'run'} {e.pipeline}" for e in refusals]
        again = new_run if run.status in ("SKIPPED", "CANCELLED") else retry_command(run)
        advice, command = "an upstream run with the outcome it needs", " && ".join([*dict.fromkeys(upstreams), again])
    elif state == "unsatisfiable":
        advice = "a new run in which its dependencies have the outcomes it needs"
    if status.pause and state != "running":
        waits = run.is_open and not status.run.abandoned
        return f"resuming {id}", f"esker resume {id}" if waits else f"esker resume {id} && {command}"
    return advice, command


def _advice_within_run(
    run: PipelineRun, status: StatusView, states: dict[str, TaskState], name: str
) -> tuple[str, str] | None:
    state, selector = states[name].state, f"{run.pipeline} --run-id {run.id}"
    if state in ("success", "unsatisfiable"):
        return None
    if status.run.abandoned:
        return "continuing the run, which has no runner", retry_command(run)
    if run.status == "FAILED":
        return "mending the failure, then a retry", retry_command(run)
    if not run.is_open:
        return None
    if state in ("failed", "blocked by failure"):
        return "mending the failure, then a retry once the run has ended", retry_command(run)
    if state == "running":
        return "nothing, it is running; to see its log", f"esker logs {selector} --task_code {shlex.quote(name)}"
    return "nothing but time, the runner is at work; to follow it", f"esker status {selector}"
