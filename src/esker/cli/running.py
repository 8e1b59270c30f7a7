"""The `run` and `push` commands, and the lines that report a run."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from esker import api
from esker.cli.command import AUTHORING, command, pairs
from esker.cli.output import Dim, Output, Red, joined
from esker.errors import EskerError

if TYPE_CHECKING:
    from esker.api._reports import Reports, RunReport

Id = Annotated[str | None, "The pipeline."]
All = Annotated[bool, "Every active pipeline, upstream first."]
Tags = Annotated[Sequence[str], "The active pipelines with this tag. May be repeated.", "tag"]
WithUpstream = Annotated[bool, "First the pipelines that it reads or needs."]
Jobs = Annotated[int | None, "How many pipelines, and tasks of each, at once. Default: 1 pipeline, 4 tasks."]
Folder = Annotated[str | None, "The folder to write to. Default: the project's output folder."]
Source = Annotated[Sequence[str], "[NAME=]PATH: read this path or glob in place of the source's address."]
Var = Annotated[Sequence[str], "NAME=VALUE: override one of the project's vars. May be repeated."]
FullRefresh = Annotated[bool, "Build an incremental dataset from its start."]
DryRun = Annotated[bool, "Build in a scratch folder; upload nothing and record nothing."]
RunKey = Annotated[str | None, "A name for the run. Repeating a key that succeeded does nothing."]
RunDate = Annotated[str | None, "The run's date, as 2025-03-01. Default: today in the pipeline's time zone."]
IgnoreDependencies = Annotated[bool, "Bypass the gates on other pipelines."]


@command("run", changes=True, exits=AUTHORING)
def run(
    out: Output,
    id: Id = None,
    *,
    all: All = False,
    tags: Tags = (),
    with_upstream: WithUpstream = False,
    jobs: Jobs = None,
    output: Folder = None,
    source: Source = (),
    var: Var = (),
    full_refresh: FullRefresh = False,
    dry_run: DryRun = False,
    run_key: RunKey = None,
    run_date: RunDate = None,
    ignore_dependencies: IgnoreDependencies = False,
) -> None:
    """Build a pipeline's dataset locally, and run its tasks."""
    _run_with(api.run, **locals())


@command("push", changes=True, exits=AUTHORING)
def push(
    out: Output,
    id: Id = None,
    *,
    owner: Annotated[str | None, "The handle to publish under."] = None,
    force_major: Annotated[bool, "Allow a new major version."] = False,
    force_untested: Annotated[bool, "Skip the fixture gate."] = False,
    all: All = False,
    tags: Tags = (),
    with_upstream: WithUpstream = False,
    jobs: Jobs = None,
    output: Folder = None,
    source: Source = (),
    var: Var = (),
    full_refresh: FullRefresh = False,
    dry_run: DryRun = False,
    run_key: RunKey = None,
    run_date: RunDate = None,
    ignore_dependencies: IgnoreDependencies = False,
) -> None:
    """Test, check and build a pipeline's dataset, and publish it to the hub."""
    _run_with(api.push, **locals())


def _run_with(function: Callable[..., "Reports"], out: Output, var: Sequence[str], **flags: Any) -> None:
    several = flags["id"] is None or flags["with_upstream"]
    Reporter(out, several).show("no pipeline is active", function, variables=pairs("--var", var), **flags)


class Reporter:
    """Prints each run as it ends. Among `several`, one that failed is named on stdout too."""

    def __init__(self, out: Output, several: bool) -> None:
        self._out, self._several = out, several
        self._errors: list[EskerError] = []
        self._printed = False

    def show(self, when_idle: str, function: Callable[..., "Reports"], **flags: Any) -> None:
        out = self._out
        try:
            document = function(on_report=self._print, events=out.events, **flags)
        except EskerError as error:
            if error not in self._errors:
                raise
            from esker.api._document import ErrorDocument, Problem

            out.show(ErrorDocument(error=Problem.of(error)), lambda document: [])
            return
        for problem in document.problems:
            out.problem(problem)
        out.show(document, lambda d: [] if d.runs or d.problems else [joined("skipped", when_idle)])

    def _print(self, report: "RunReport") -> None:
        quiet = report.status in ("FAILED", "CANCELLED") and not (self._several or report.published)
        if self._out.format == "text" and not quiet:
            self._out.result([*([""] if self._printed else []), *_lines(report)])
            self._printed = True
        if report.status == "SUCCESS" and report.reason and not report.errors:
            self._out.events.note(f"skipped {report.reason}")
        for error in report.errors:
            self._out.problem(error)
        self._errors += report.errors


def _lines(report: "RunReport") -> Iterator[str]:
    build, published = report.build, report.published
    name = f"{report.pipeline}@{report.version}" if report.version else report.pipeline
    name = f"{published.owner}/{name}" if published else name
    yield name
    if build and (published or report.status == "SUCCESS"):
        yield joined(f"{build.record_count:,} records", f"{build.seconds:.1f}s", build.output or "dry run")
    elif report.status == "SUCCESS":
        count = Counter(report.tasks.values())
        skipped = count["SKIPPED"] and f"{count['SKIPPED']:,} skipped"
        yield joined(f"{count['SUCCESS']:,} succeeded", skipped, f"{report.seconds:.1f}s")
    if published:
        yield Dim(f"{('would push' if report.dry_run else 'pushed') if published.new else 'unchanged'} {name}")
    if report.status in ("SKIPPED", "DUE", "PAUSED"):
        yield joined(report.status.lower(), report.reason)
    elif report.status != "SUCCESS" and not published:
        yield Red(joined(report.status.lower(), report.reason))
