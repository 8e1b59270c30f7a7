"""What the commands that run pipelines return."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import PrivateAttr

from esker.api._document import Document, Problem
from esker.config.project import Project
from esker.publishing.job import Counts, Doubt, Published
from esker.runs.request import Ending, RunResult, exit_code, failure_code
from esker.support.errors import ConfigError, EskerError, Interrupted
from esker.support.models import Record

if TYPE_CHECKING:
    from esker.runs.execute.batch import RunBatch


class BuildReport(Record):
    """`output` is relative to the project when it is inside, and None in a dry run."""

    record_count: int
    counts: Counts
    seconds: float
    output: Path | None
    content_hash: str


class RunReport(Record):
    """One pipeline's part in a command. The ids are None when no run was recorded; `tasks` has each one's status."""

    pipeline: str
    version: str | None
    status: Ending
    reason: str | None
    dry_run: bool
    pipeline_run_id: int | None
    run_id: str | None
    seconds: float
    tasks: dict[str, str]
    build: BuildReport | None
    published: Published | None
    problems: tuple[Problem, ...]
    doubts: tuple[Doubt, ...] = ()

    _errors: Sequence[EskerError] = PrivateAttr(())

    @property
    def errors(self) -> Sequence[EskerError]:
        """The problems as they were raised."""
        return self._errors

    @classmethod
    def of(cls, result: RunResult, project: Project, dry_run: bool = False) -> Self:
        build = None
        if built := result.built:
            output = None if dry_run else Path(project.shown(built.parquet))
            build = BuildReport(output=output, **built.model_dump(include=set(BuildReport.model_fields)))
        report = cls(
            pipeline=result.pipeline.id,
            version=result.pipeline.version or None,
            status=result.status,
            reason=result.reason,
            dry_run=dry_run,
            pipeline_run_id=None if dry_run else result.pipeline_run_id,
            run_id=None if dry_run else result.run_id,
            seconds=result.seconds,
            tasks=result.tasks,
            build=build,
            published=result.published,
            problems=tuple(Problem.of(error, failure_code(error)) for error in result.errors),
            doubts=result.doubts,
        )
        report._errors = result.errors
        return report


OnReport = Callable[[RunReport], None] | None


class Reports(Document):
    """`runs` is in the order in which they ended. `problems` belong to no run, such as an invalid file."""

    runs: tuple[RunReport, ...]
    problems: tuple[Problem, ...]
    exit_status: int

    @property
    def exit_code(self) -> int:
        return self.exit_status

    @classmethod
    def of(cls, batch: "RunBatch", invalid_code: int = ConfigError.exit_code, **more: Any) -> Self:
        """Reports a batch that has run. `invalid_code` is the exit code that an invalid file gives in this command."""
        context, results = batch.context, list(batch.results.values())
        problems = [Problem.of(error, invalid_code) for error in batch.invalid.values()]
        if context.stop.is_set() and not any(isinstance(error, Interrupted) for r in results for error in r.errors):
            problems.append(Problem.of(Interrupted("stopped by a signal")))
        return cls(
            runs=tuple(RunReport.of(result, context.project, batch.dry_run) for result in results),
            problems=tuple(problems),
            exit_status=exit_code(results, [problem.exit_code for problem in problems], bool(context.changed_hub)),
            **more,
        )


def reporting(batch: "RunBatch", on_report: OnReport) -> Callable[[RunResult], None]:
    """The callback that hands each of a batch's results to `on_report`."""
    return lambda result: on_report(RunReport.of(result, batch.context.project, batch.dry_run)) if on_report else None


def raise_failure(document: Reports) -> None:
    """For a command on one pipeline: its first error is raised, with the command's exit code."""
    if document.exit_code:
        error = next((error for run in document.runs for error in run.errors), Interrupted("stopped by a signal"))
        vars(error)["exit_code"] = document.exit_code
        raise error
