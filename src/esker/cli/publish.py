"""Building and publishing: run, push and check."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated, Any

from esker import api
from esker.cli._command import AUTHORING, command, flags_of, pairs, report
from esker.cli._output import Dim, Output, Red, joined, streams_are_one
from esker.publishing.choice import PipelineChoice
from esker.publishing.options import PUSH_ONLY, RunOptions
from esker.support.errors import EskerError, explain
from esker.support.events import Event, Events
from esker.support.masking import mask

if TYPE_CHECKING:
    from esker.api._reports import Reports, RunReport

_PUBLISHED_THEN_FAILED = 5

Id = Annotated[str | None, "The pipeline."]
Var = Annotated[Sequence[str], "NAME=VALUE: override one of the project's vars. May be repeated."]


@command("run", changes=True, exits=AUTHORING)
def run(out: Output, id: Id = None, *, var: Var = (), **flags: Annotated[Any, flags_of(RunOptions, PUSH_ONLY)]) -> None:
    """Build a pipeline's dataset locally, and run its tasks."""
    _run_chosen(out, api.run, id, var, flags)


@command("push", changes=True, exits=AUTHORING)
def push(out: Output, id: Id = None, *, var: Var = (), **flags: Annotated[Any, flags_of(RunOptions)]) -> None:
    """Test, check and build a pipeline's dataset, and publish it to the hub."""
    _run_chosen(out, api.push, id, var, flags)


def _run_chosen(
    out: Output, function: Callable[..., "Reports"], id: str | None, var: Sequence[str], flags: dict[str, Any]
) -> None:
    several = id is None or any(map(flags.get, ("with_upstream", "with_downstream")))
    when_idle = "no pipeline was selected" if any(map(flags.get, ("select", "changed"))) else "no pipeline is active"
    Reporter(out, several).show(when_idle, function, id=id, variables=pairs("--var", var), **flags)


class Reporter:
    """Prints each run as it ends. Among `several`, one that failed is named on stdout too.

    Among several, a pipeline's notes and warnings also wait for its lines, or they would stand under the one before.
    """

    def __init__(self, out: Output, several: bool) -> None:
        self._out, self._several = out, several
        self._reports: list[RunReport] = []
        self._held: dict[str, list[Event]] = {}

    def show(self, when_idle: str, function: Callable[..., "Reports"], **flags: Any) -> None:
        from esker.api._document import ErrorDocument, Problem

        out = self._out
        with self._interruptible(), self._holding() as events:
            try:
                document = function(on_report=self._print, events=events, **flags)
            except EskerError as error:
                if not any(error in run.errors for run in self._reports):
                    raise
                out.exit_code = error.exit_code
                doubts = tuple(doubt for run in self._reports for doubt in run.doubts)
                out.show(ErrorDocument(error=Problem.of(error), doubts=doubts), lambda document: [])
                return
            out.problems(document.problems)
            out.exit_code = document.exit_code
            out.show(document, lambda d: [] if d.runs or d.problems else [joined("skipped", when_idle)])

    @contextmanager
    def _holding(self) -> Iterator[Events]:
        """If the command ends before a pipeline is reported, that one's notes are still printed."""
        try:
            yield Events(self._hold) if self._several else self._out.events
        finally:
            for pipeline in list(self._held):
                self._release(pipeline, named=False)

    def _hold(self, event: Event) -> None:
        if not event.pipeline or event.kind not in ("note", "warning"):
            self._out.events.callback(event)
        elif event.urgent:
            self._out.events.note(f"{event.pipeline}: {event.text}")
        else:
            self._held.setdefault(event.pipeline, []).append(event)

    def _release(self, pipeline: str, named: bool) -> None:
        """`named` says that the lines just above, as stderr's reader sees them, are this pipeline's."""
        if (events := self._held.pop(pipeline, [])) and not named:
            self._out.remark([f"{pipeline}:"])
        for event in events:
            self._out.events.callback(event)

    @contextmanager
    def _interruptible(self) -> Iterator[None]:
        """Once something is published, a signal gives the exit code that says so."""
        try:
            yield
        except KeyboardInterrupt as interrupt:
            if not any(run.published and run.published.new and not run.dry_run for run in self._reports):
                raise
            report(self._out, explain(interrupt), _PUBLISHED_THEN_FAILED)

    def _print(self, run: "RunReport") -> None:
        self._reports.append(run)
        quiet = run.status in ("FAILED", "CANCELLED") and not (self._several or run.published)
        if self._out.format == "text" and not quiet:
            # A reader that has left, such as `head`, must not stop the remaining runs or change the exit code.
            with suppress(BrokenPipeError):
                self._out.result([*([""] if len(self._reports) > 1 else []), *_run_lines(run)])
        if run.status == "SUCCESS" and run.reason and not run.errors:
            self._held.setdefault(run.pipeline, []).append(Event("note", mask(f"skipped {run.reason}")))
        self._release(run.pipeline, named=not self._several or (self._out.format == "text" and streams_are_one()))
        for error in run.errors:
            self._out.problem(error)


def _run_lines(run: "RunReport") -> Iterator[str]:
    build, published = run.build, run.published
    name = f"{run.pipeline}@{run.version}" if run.version else run.pipeline
    name = f"{published.owner}/{name}" if published else name
    yield name
    if build and (published or run.status == "SUCCESS"):
        yield joined(f"{build.record_count:,} records", f"{build.seconds:.1f}s", build.output or "dry run")
    elif run.status == "SUCCESS":
        count = Counter(run.tasks.values())
        skipped = count["SKIPPED"] and f"{count['SKIPPED']:,} skipped"
        yield joined(f"{count['SUCCESS']:,} succeeded", skipped, f"{run.seconds:.1f}s")
    if published:
        yield Dim(f"{('would push' if run.dry_run else 'pushed') if published.new else 'unchanged'} {name}")
    if run.status in ("SKIPPED", "DUE", "PAUSED"):
        yield joined(run.status.lower(), run.reason)
    elif run.status != "SUCCESS" and not published:
        yield Red(joined(run.status.lower(), run.reason))


@command("check", changes=False, exits=AUTHORING)
def check(
    out: Output,
    id: Annotated[str | None, "The pipeline."] = None,
    *,
    all: Annotated[bool, "Every active pipeline, in place of an id."] = False,
    owner: Annotated[str | None, "The handle that the dataset is published under."] = None,
    **choice: Annotated[Any, flags_of(PipelineChoice)],
) -> None:
    """Compare a pipeline's schema with the published one."""
    document = api.check(id, all=all, owner=owner, events=out.events, **choice)
    out.show(document, lambda _: [])
    if not (document.datasets or document.problems):
        out.events.note("no dataset that is published was selected")
    for position, verdict in enumerate(document.datasets):
        if out.format == "text":
            out.result([*([""] if position else []), f"{verdict.owner}/{verdict.id}", *verdict.lines(out.verbose)])
        if verdict.outcome == "major":
            out.events.note(f"pushing {verdict.id} needs --force-major")
    out.problems(document.problems)
