"""Writing pipelines: init, new, list, graph, lineage, validate, test, preview, capture and doctor.

Each function imports what it needs, so that `list` loads no heavy library.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from esker.api._document import Document, Problem
from esker.api._types import Folder
from esker.authoring.listing import active_pipelines
from esker.authoring.results import BadValue, FieldLineage, Found, Listed, PipelineGraph, Probe, RowRange, Table, Tested
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.contract.names import DATASET_ID, DATASET_ID_FORM
from esker.publishing.choice import PipelineChoice
from esker.publishing.job import Doubt
from esker.support.errors import ConfigError, UsageError
from esker.support.events import DEFAULT_EVENTS, Events
from esker.support.files import output_path


class InitDocument(Document):
    """`kept` are the files that were already there, and were left as they are."""

    document: Literal["esker/init/1"] = "esker/init/1"
    folder: str
    files: tuple[str, ...]
    kept: tuple[str, ...]


class NewDocument(Document):
    """`rows` says what each row of a table's first file was taken for, and `preview` holds the first results."""

    document: Literal["esker/new/1"] = "esker/new/1"
    id: str
    file: str
    records: int
    fields: dict[str, str]
    key: tuple[str, ...]
    fixtures: tuple[str, ...]
    doubts: tuple[Doubt, ...] = ()
    rows: tuple[RowRange, ...] = ()
    preview: Table | None = None


def init(folder: Folder = None, *, events: Events = DEFAULT_EVENTS) -> InitDocument:
    """Start a project with a sample pipeline and GitHub Actions workflows. No file is overwritten."""
    from esker.authoring.init import create_project

    root = output_path(folder or ".", folder=True)
    written, kept = create_project(root, events)
    return InitDocument(folder=str(root), files=tuple(written), kept=tuple(kept))


def new(
    id: str,
    *,
    source: str | None = None,
    query: str | os.PathLike[str] | None = None,
    inputs: Mapping[str, str] | None = None,
    records: str | None = None,
    member: str | None = None,
    sheet: str | None = None,
    table: str | None = None,
    encoding: str | None = None,
    keep_wide: bool = False,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> NewDocument:
    """Read a whole source, and write a pipeline with fixtures that `push` accepts unless it has `doubts`.

    In place of a source, `query` is a SQL file and `inputs` names the pipeline behind each of its tables. No file is
    overwritten.
    """
    from esker.authoring.new.create import create_from_query, create_pipeline

    if not DATASET_ID.fullmatch(id):
        raise UsageError(f"{id!r} is not {DATASET_ID_FORM}")
    found = find_project(project)
    options = {"member": member, "records": records, "sheet": sheet, "encoding": encoding}
    if source is not None and query is None and not inputs:
        draft, pipeline, fixtures = create_pipeline(
            found, id, source, options, events, table=table, keep_wide=keep_wide
        )
    elif query is not None and inputs and not (source or table or keep_wide or any(options.values())):
        draft, pipeline, fixtures = create_from_query(found, id, Path(query), inputs, events)
    else:
        raise UsageError("new needs --source and its options, or else --query FILE and --input NAME=PIPELINE")
    return NewDocument(
        id=id,
        file=found.shown(draft.path),
        records=draft.rows,
        fields={name: field.type for name, field in pipeline.fields.items()},
        key=pipeline.key,
        fixtures=tuple(map(found.shown, fixtures)),
        doubts=draft.doubts,
        rows=tuple(draft.account),
        preview=draft.preview,
    )


class ListDocument(Document):
    """The active pipelines by id, and the files that could not be read."""

    document: Literal["esker/list/1"] = "esker/list/1"
    pipelines: tuple[Listed, ...]
    problems: tuple[Problem, ...]


def list_pipelines(*, brief: bool = False, project: Folder = None) -> ListDocument:
    """`brief` leaves `owner`, `paused` and `next_run` out, and so opens the state database only for task-only runs."""
    registry = Registry(find_project(project))
    problems = tuple(Problem.of(broken.error, 1) for broken in registry.broken)
    return ListDocument(pipelines=tuple(active_pipelines(registry, brief)), problems=problems)


class GraphDocument(Document):
    """One pipeline, or all that are active. `waves` orders those shown."""

    document: Literal["esker/graph/1"] = "esker/graph/1"
    waves: list[list[str]]
    pipelines: list[PipelineGraph]
    problems: list[Problem]

    @property
    def exit_code(self) -> int:
        return ConfigError.exit_code if self.problems else 0


def graph(id: str | None = None, *, project: Folder = None) -> GraphDocument:
    """The order of one pipeline's tasks, or of every active pipeline and its tasks."""
    from esker.authoring.graph import ordered_graphs
    from esker.runs.selection import select_many, select_one

    registry = Registry(find_project(project))
    selection = select_many(registry) if id is None else select_one(registry, id)
    order, graphs = ordered_graphs(selection.pipelines)
    return GraphDocument(
        waves=order, pipelines=graphs, problems=[Problem.of(error) for error in selection.invalid.values()]
    )


class LineageDocument(Document):
    """`problems` are the pipeline files that could not be read, whose links are therefore missing."""

    document: Literal["esker/lineage/1"] = "esker/lineage/1"
    fields: tuple[FieldLineage, ...]
    problems: tuple[Problem, ...]


def lineage(id: str | None = None, *, column: str | None = None, project: Folder = None) -> LineageDocument:
    """Column lineage of one pipeline or of all, from their files alone. `column` picks one field."""
    from esker.authoring.lineage import field_lineage

    fields, errors = field_lineage(Registry(find_project(project)), id, column)
    return LineageDocument(fields=tuple(fields), problems=tuple(map(Problem.of, errors)))


class ValidateDocument(Document):
    document: Literal["esker/validate/1"] = "esker/validate/1"
    pipelines: int
    findings: tuple[Found, ...]

    @property
    def exit_code(self) -> int:
        return int(any(found.severity == "error" for found in self.findings))


def validate(
    id: str | None = None, *, variables: dict[str, str] | None = None, project: Folder = None
) -> ValidateDocument:
    """Check the YAML, SQL, task graph and cadence of one pipeline, or of all. Nothing is fetched."""
    from esker.authoring.validate import validate_project

    count, findings = validate_project(project, variables, id)
    return ValidateDocument(pipelines=count, findings=tuple(findings))


class TestDocument(Document):
    """`problems` are the pipeline files that could not be tested."""

    document: Literal["esker/test/1"] = "esker/test/1"
    pipelines: tuple[Tested, ...]
    problems: tuple[Problem, ...]

    @property
    def exit_code(self) -> int:
        return int(bool(self.problems) or any(tested.failed for tested in self.pipelines))


def test(
    id: str | None = None,
    *,
    all: bool = False,
    select: Sequence[str] = (),
    changed: str | None = None,
    with_downstream: bool = False,
    update: bool = False,
    project: Folder = None,
) -> TestDocument:
    """Run the fixtures of one pipeline, of `all` that are active, or by default of every one.

    `update` writes the expected files that are missing or differ.
    """
    from esker.authoring.testing import run_all_fixtures

    if id and all:
        raise UsageError("test takes an id or --all, not both")
    choice = PipelineChoice(id=id, select=select, changed=changed, with_downstream=with_downstream)
    results, errors = run_all_fixtures(Registry(find_project(project)), choice, active_only=all, update=update)
    return TestDocument(pipelines=tuple(results), problems=tuple(Problem.of(error, 1) for error in errors))


class PreviewDocument(Document):
    """One table of rows; or with `raw`, one table of cells for each source and no counts."""

    document: Literal["esker/preview/1"] = "esker/preview/1"
    id: str
    version: str
    tables: tuple[Table, ...]
    read: int | None = None
    filtered: int | None = None
    rejected: int | None = None
    bad: tuple[BadValue, ...] = ()
    doubts: tuple[Doubt, ...] = ()


class CaptureDocument(Document):
    """`files` are the new raw files; each has its expected file beside it."""

    document: Literal["esker/capture/1"] = "esker/capture/1"
    id: str
    files: tuple[str, ...]


def preview(
    id: str,
    *,
    limit: int = 10,
    raw: bool = False,
    with_upstream: bool = False,
    source: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> PreviewDocument:
    """The first rows and the first bad ones, or with `raw` the source's columns and cells. Writes nothing."""
    from esker.authoring.preview import bad_value, first_cells, first_rows, trial
    from esker.publishing.doubts import DoubtCollector
    from esker.publishing.options import source_overrides

    if limit < 0:
        raise UsageError("--limit cannot be negative")
    found = find_project(project, variables)
    pipeline = Registry(found).get(id)
    collector = DoubtCollector(pipeline, events)
    events = collector.events
    with trial(found, pipeline, source_overrides(pipeline, source), events, with_upstream) as ready:
        if raw:
            tables = tuple(first_cells(name, reading, limit, events) for name, reading in ready.readings.items())
            return PreviewDocument(id=id, version=pipeline.version, tables=tables, doubts=collector.warn_if_strict())
        table, tally = first_rows(ready, limit, events)
    return PreviewDocument(
        id=id,
        version=pipeline.version,
        tables=(table,),
        read=tally.read,
        filtered=tally.filtered,
        rejected=tally.rejected,
        bad=tuple(map(bad_value, tally.first)),
        doubts=collector.warn_if_strict(),
    )


def capture(
    id: str,
    *,
    rows: int = 3,
    source: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> CaptureDocument:
    """Add fixtures from real source records that differ from one another. No file is overwritten."""
    from esker.authoring.capture import capture_fixtures
    from esker.authoring.preview import trial
    from esker.publishing.doubts import DoubtCollector
    from esker.publishing.options import source_overrides

    if rows < 1:
        raise UsageError("--rows must be at least 1")
    found = find_project(project, variables)
    pipeline = Registry(found).get(id)
    events = DoubtCollector(pipeline, events).events
    with trial(found, pipeline, source_overrides(pipeline, source), events) as ready:
        files = capture_fixtures(ready, ready.readers(events), rows, events)
    return CaptureDocument(id=id, files=tuple(map(found.shown, files)))


class DoctorDocument(Document):
    document: Literal["esker/doctor/1"] = "esker/doctor/1"
    checks: tuple[Probe, ...]

    @property
    def exit_code(self) -> int:
        return int(not all(check.ok for check in self.checks))


def doctor(*, project: Folder = None, events: Events = DEFAULT_EVENTS) -> DoctorDocument:
    """Check the pipeline files, variables, extras, hub, credentials and state database."""
    from esker.authoring.doctor import run_checks

    return DoctorDocument(checks=tuple(run_checks(find_project(project), events)))
