"""Building and publishing: run, push and check."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal, TypedDict, TypeVar, Unpack

from esker.api._document import Document, Problem
from esker.api._reports import OnReport, Reports, raise_failure, reporting
from esker.api._types import Folder
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.hub.backends.table import open_hub
from esker.hub.compatibility import Verdict
from esker.publishing.choice import PipelineChoice
from esker.publishing.destination import destination
from esker.publishing.options import RunOptions
from esker.runs.selection import chosen_pipelines
from esker.support.errors import EskerError, UsageError
from esker.support.events import DEFAULT_EVENTS, Events
from esker.support.files import output_path

R = TypeVar("R", bound=Reports)


class RunDocument(Reports):
    document: Literal["esker/run/1"] = "esker/run/1"


class PushDocument(Reports):
    document: Literal["esker/push/1"] = "esker/push/1"


class RunFlags(TypedDict, total=False):
    """The flags of `run`. `source` holds `[NAME=]PATH` texts, and `variables` is `--var`."""

    all: bool
    tags: Sequence[str]
    select: Sequence[str]
    changed: str | None
    with_upstream: bool
    with_downstream: bool
    jobs: int | None
    output: Folder
    source: Sequence[str]
    variables: Mapping[str, str]
    full_refresh: bool
    rebuild: bool
    dry_run: bool
    run_key: str | None
    run_date: date | str | None
    ignore_dependencies: bool


class PushFlags(RunFlags, total=False):
    owner: str | None
    force_major: bool
    force_untested: bool


def run(
    id: str | None = None,
    *,
    on_report: OnReport = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
    **flags: Unpack[RunFlags],
) -> RunDocument:
    """Build pipelines' datasets locally, and run their tasks. `on_report` is called as each pipeline ends.

    A failure of one pipeline alone is raised; among several, it is in the document.
    """
    return _run_batch(RunDocument, id, on_report, project, events, dict(flags))


def push(
    id: str | None = None,
    *,
    on_report: OnReport = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
    **flags: Unpack[PushFlags],
) -> PushDocument:
    """As `run`, and publishes."""
    return _run_batch(PushDocument, id, on_report, project, events, dict(flags))


def _run_batch(
    kind: type[R], id: str | None, on_report: OnReport, project: Folder, events: Events, flags: dict[str, Any]
) -> R:
    # Imported here, so that `check` loads no database library.
    from esker.runs.execute.batch import prepared_batch

    variables = flags.pop("variables", None)
    options = RunOptions(id=id, push=kind is PushDocument, **flags)
    options.validate()
    if options.output and not options.dry_run:
        output_path(options.output, folder=True)
    with prepared_batch(Registry(find_project(project, variables)), options, events) as batch:
        batch.run(reporting(batch, on_report))
    document = kind.of(batch, invalid_code=1)
    if id is not None and not (options.with_upstream or options.with_downstream):
        raise_failure(document)
    return document


class CheckDocument(Document):
    """How each local schema stands to the published one. `problems` are the pipelines that could not be checked."""

    document: Literal["esker/check/1"] = "esker/check/1"
    datasets: tuple[Verdict, ...]
    problems: tuple[Problem, ...] = ()

    @property
    def exit_code(self) -> int:
        return int(bool(self.problems) or not all(verdict.passes for verdict in self.datasets))


def check(
    id: str | None = None,
    *,
    all: bool = False,
    select: Sequence[str] = (),
    changed: str | None = None,
    with_downstream: bool = False,
    owner: str | None = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> CheckDocument:
    """Compare a pipeline's schema, or with `all` every active one's, with the hub's. It fetches and writes nothing."""
    choice = PipelineChoice(id=id, select=select, changed=changed, with_downstream=with_downstream)
    if (all or choice.has_filter) == (id is not None):
        raise UsageError("check takes a pipeline's id or --all, --select or --changed")
    found = find_project(project)
    pipelines, errors = chosen_pipelines(Registry(found), choice)
    problems = [Problem.of(error, 1) for error in errors]
    if id and not pipelines[0].is_dataset:
        events.note(f"{id} has no fields, so it publishes nothing")
    elif id and not pipelines[0].publish:
        events.note(f"{id} has publish: false, so it has no schema on the hub")
    hub, verdicts = open_hub(found, may_be_new=True), []
    for pipeline in filter(lambda pipeline: pipeline.is_dataset and pipeline.publish, pipelines):
        try:
            target = destination(found, pipeline, owner, hub)
            verdicts.append(target.verdict(pipeline, target.head()))
        except EskerError as error:
            if id and not with_downstream:
                raise
            if (problem := Problem.of(error, 1)) not in problems:
                problems.append(problem)
    return CheckDocument(datasets=tuple(verdicts), problems=tuple(problems))
