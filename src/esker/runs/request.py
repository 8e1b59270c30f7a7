"""A request to run one pipeline, its result, and the exit code of several results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.tasks import BUILT_IN
from esker.contract.heartbeat import Heartbeat
from esker.publishing.doubts import Doubted
from esker.publishing.job import Built, Doubt, Published
from esker.publishing.options import RunOptions
from esker.runs.attempt import AttemptResult, TaskFailed, built_of, published_of
from esker.runs.model import PipelineRun
from esker.support.errors import ConfigError, EskerError, Interrupted, PermanentError

Ending = Literal["SUCCESS", "FAILED", "SKIPPED", "CANCELLED", "PAUSED", "DUE"]
PUBLISHED_THEN_FAILED = 5


@dataclass(frozen=True)
class RunRequest:
    """Asks for a new run, or to continue run `reopen`. Under `tick`, `instant` is the cadence's newest due time."""

    pipeline: Pipeline
    options: RunOptions = field(default_factory=RunOptions)
    tick: bool = False
    instant: datetime | None = None
    reopen: int | None = None
    # Under `tick`: those of the pipeline and its upstreams, by id, for gates on runs that another machine made.
    heartbeats: Mapping[str, Heartbeat] = field(default_factory=dict)


@dataclass
class RunResult:
    """What came of a request. `pipeline_run_id` is None when no run was recorded."""

    pipeline: Pipeline
    status: Ending
    reason: str | None = None
    errors: list[EskerError] = field(default_factory=list)
    pipeline_run_id: int | None = None
    run_id: str | None = None
    tasks: dict[str, str] = field(default_factory=dict)
    seconds: float = 0
    built: Built | None = None
    published: Published | None = None

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        """Those that failed a strict run, or else those of the finished build."""
        refused = tuple(doubt for error in self.errors if isinstance(error, Doubted) for doubt in error.doubts)
        return refused or (self.built.doubts if self.built else ())


class GateRefused(PermanentError):
    pass


def retry_command(run: PipelineRun) -> str:
    return f"esker retry {run.pipeline} --run-id {run.id}"


def result_of(
    project: Project, pipeline: Pipeline, run: PipelineRun, outcomes: Mapping[str, AttemptResult] | None = None
) -> RunResult:
    """A run's result. `outcomes` adds the errors as they were raised, and any product that was not recorded."""
    outcomes = outcomes or {}
    status: Ending = "PAUSED" if run.status == "QUEUED" or run.status == "IN_PROGRESS" else run.status
    tasks = {name: task.status for name, task in run.tasks.items()}
    result = RunResult(pipeline, status, run.reason, [], run.id, run.run_id, dict(tasks))
    result.seconds = run.seconds(run.started_at)
    for name, task in run.tasks.items():
        outcome = outcomes.get(name)
        if name in BUILT_IN and (product := task.product or (outcome and outcome.output.product)):
            result.built, result.published = built_of(product, project.root), published_of(product)
        if task.status == "FAILED":
            recorded = TaskFailed(f"{run.pipeline}.{name}: {task.error}", remedy=f"to try again: {retry_command(run)}")
            result.errors.append((outcome and outcome.error) or recorded)
    result.errors += _gate_errors(pipeline, run)
    if status == "FAILED" and not result.errors and not outcomes:
        result.errors.append(TaskFailed(f"run {run.id} of {run.pipeline} was {run.reason}"))
    return result


def _gate_errors(pipeline: Pipeline, run: PipelineRun) -> Iterator[GateRefused]:
    for name in (None, *run.tasks):
        if reasons := [gate.reason for gate in run.refusals(name).values() if gate.decision == "REFUSED"]:
            message = f"{run.pipeline}{f'.{name}' if name else ''} did not run: {'; '.join(reasons)}"
            where = pipeline.at(*(("tasks", name) if name else ()), "needs")
            again = f"esker {'push' if run.flags.get('options', {}).get('push') else 'run'} {run.pipeline}"
            flags = "" if run.instant else f", or use '{again} --with-upstream' or '{again} --ignore-dependencies'"
            yield GateRefused(message, remedy=f"get the upstream to succeed first{flags}", where=where)


def failure_code(error: EskerError) -> int:
    """A run that has begun fails with 1, even if the cause is a template that cannot be filled in."""
    return 1 if isinstance(error, ConfigError) else error.exit_code


def exit_code(results: Sequence[RunResult], others: Sequence[int], changed_hub: bool) -> int:
    """`others` are the codes of the errors that belong to no run."""
    codes = {*others, *(failure_code(error) for result in results for error in result.errors)}
    if PUBLISHED_THEN_FAILED in codes or (codes and changed_hub):
        return PUBLISHED_THEN_FAILED
    return Interrupted.exit_code if Interrupted.exit_code in codes else min(codes, default=0)
