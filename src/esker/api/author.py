"""`init` and `new`: a project, and a pipeline, that push at once."""

import getpass
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from esker.api._document import Document, Folder, Problem
from esker.authoring import capture as capturing
from esker.authoring.doctor import probe_credentials, probe_hub
from esker.authoring.preview import first_cells, first_rows, trial
from esker.authoring.validate import broken_findings, pipeline_findings, templated_texts
from esker.build.fixtures import Case, run_fixtures
from esker.build.plan import make_plan
from esker.config.addresses import extra_for, scheme_of
from esker.config.cadence import next_instant
from esker.config.pipeline import Pipeline
from esker.config.project import PROJECT_FILE, Project, find_project
from esker.config.registry import Registry
from esker.config.source import Source
from esker.config.source_rules import KINDS, texts_in
from esker.config.tasks import Outcome
from esker.config.templating import names_used
from esker.contract.names import DATASET_ID, DATASET_ID_FORM, HANDLE
from esker.formats.names import fold
from esker.publishing.doubts import DoubtCollector
from esker.publishing.job import Doubt
from esker.publishing.scratch import traceless_folder
from esker.runs.graph import Graph, waves
from esker.runs.overrides import source_overrides
from esker.runs.paths import sqlite_file
from esker.runs.selection import select_many, select_one
from esker.runs.state.database import probe_state
from esker.runs.times import zone_of
from esker.runs.upstreams import graph_findings, upstreams_of
from esker.support.errors import (
    ConfigError,
    EskerError,
    Finding,
    Location,
    MissingExtra,
    PermanentError,
    UnknownName,
    UsageError,
    did_you_mean,
    explain,
)
from esker.support.events import DEFAULT_EVENTS, Events
from esker.support.files import replace_text, shipped
from esker.support.masking import mask, mask_address
from esker.support.models import Record
from esker.support.templates import TemplateFiles


class AlreadyExists(PermanentError):
    pass


class InitDocument(Document):
    """`kept` are the files that were already there, and were left as they are."""

    document: Literal["esker/init/1"] = "esker/init/1"
    folder: str
    files: tuple[str, ...]
    kept: tuple[str, ...]


class NewDocument(Document):
    document: Literal["esker/new/1"] = "esker/new/1"
    id: str
    file: str
    records: int
    fields: dict[str, str]
    key: tuple[str, ...]
    fixtures: tuple[str, ...]
    doubts: tuple[Doubt, ...] = ()


def init(folder: Folder = None, *, events: Events = DEFAULT_EVENTS) -> InitDocument:
    """Start a project with a sample pipeline and a GitHub Actions workflow. No file is overwritten."""
    root = Path(folder or ".")
    if (root / PROJECT_FILE).exists():
        raise AlreadyExists(f"{root / PROJECT_FILE} already exists", remedy="add a pipeline with 'esker new'")
    sample = shipped("templates") / "project"
    # Packaging tools treat dotted names and .py files specially, so the templates have neither.
    texts = {
        re.sub(r"(^|/)dot-", r"\1.", path.relative_to(sample).as_posix()).removesuffix(".txt"): path.read_text("utf-8")
        for path in sorted(sample.rglob("*"))
        if path.is_file()
    }
    texts[PROJECT_FILE] = TemplateFiles().render(f"project/{PROJECT_FILE}", owner=_own_handle())
    for name in ("schemas/pipeline.json", "schemas/project.json"):
        texts[name] = (shipped("schemas") / Path(name).name).read_text("utf-8")
    kept = [name for name in texts if (root / name).exists()]
    for name in texts.keys() - kept:
        replace_text(root / name, texts[name])
    for name, advice in (
        ("tasks.py", "from esker.tasks import namespace"),
        (".gitignore", ".esker/, hub/ and output/"),
    ):
        if name in kept:
            events.warn(f"{name} was already there; add to it: {advice}")
    return InitDocument(folder=str(root), files=tuple(name for name in texts if name not in kept), kept=tuple(kept))


def _own_handle() -> str:
    try:
        handle = "-".join(re.findall(r"[a-z0-9]+", getpass.getuser().lower()))
    except (KeyError, OSError):
        handle = ""
    return handle if HANDLE.fullmatch(handle) and handle != "root" else "me"


def new(
    id: str,
    *,
    source: str,
    records: str | None = None,
    member: str | None = None,
    sheet: str | None = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> NewDocument:
    """Read a whole source, and write a pipeline with fixtures that `push` accepts unless it has `doubts`.

    No file is overwritten.
    """
    from esker.authoring.new.draft import Draft, complete

    if not DATASET_ID.fullmatch(id):
        raise UsageError(f"{id!r} is not {DATASET_ID_FORM}")
    found = find_project(project)
    registry, path = Registry(found), found.pipelines_folder / id / "pipeline.yaml"
    taken = {p.id.lower(): p.file.path for p in registry.pipelines} | {
        (b.id or "").lower(): b.path for b in registry.broken
    }
    if id in taken or path.exists():
        raise AlreadyExists(f"{id} already exists in {found.shown(taken.get(id, path))}", remedy="choose another id")
    options = {
        "url": _address(source, path.parent, found.root, events),
        "member": member,
        "records": records,
        "sheet": sheet,
    }
    draft = Draft(found, path, id, {name: value for name, value in options.items() if value is not None})
    try:
        pipeline, fixtures = complete(draft, events)
    except BaseException as error:
        path.unlink(missing_ok=True)
        with suppress(OSError):
            path.parent.rmdir()
        if isinstance(error, EskerError):
            error.where = None  # it points into the draft that is now gone
        raise
    return NewDocument(
        id=id,
        file=found.shown(path),
        records=draft.rows,
        fields={name: field.type for name, field in pipeline.fields.items()},
        key=pipeline.key,
        fixtures=tuple(map(found.shown, fixtures)),
        doubts=draft.doubts,
    )


def _address(source: str, folder: Path, root: Path, events: Events) -> str:
    if "://" in source:
        if mask_address(source) != source:
            events.warn('the address seems to hold a secret; before you commit it, replace that with "{{ env.NAME }}"')
        return source
    path = Path(os.path.normpath(Path(source).expanduser().absolute()))
    if path.is_relative_to(root):
        return Path(os.path.relpath(path, folder)).as_posix()
    events.note("the source is outside the project, so other machines will not find it at this path")
    return str(path)


class Listed(Record):
    id: str
    title: str | None
    version: str | None
    refresh_type: Literal["FULL", "INCREMENTAL"] | None
    cadence: str | None
    sla_hours: float | None
    owner: str | None
    last_run: datetime | None
    paused: bool | None
    next_run: datetime | None


class ListDocument(Document):
    """The active pipelines by id, and the files that could not be read."""

    document: Literal["esker/list/1"] = "esker/list/1"
    pipelines: tuple[Listed, ...]
    problems: tuple[Problem, ...]

    @property
    def exit_code(self) -> int:
        return 1 if self.problems else 0


def list_pipelines(*, brief: bool = False, project: Folder = None) -> ListDocument:
    """`brief` leaves `owner`, `paused` and `next_run` out, and so opens the state database only for task-only runs."""
    found = find_project(project)
    registry = Registry(found)
    active = [pipeline for pipeline in registry.pipelines if pipeline.active]
    paused, succeeded = _recorded(found, [pipeline.id for pipeline in active if not pipeline.is_dataset], brief)
    now, output = datetime.now(UTC), found.output_folder()

    def listed(pipeline: Pipeline) -> Listed:
        cadence = None if brief or pipeline.id in paused else pipeline.cadence
        return Listed(
            id=pipeline.id,
            title=pipeline.title,
            version=pipeline.version or None,
            refresh_type=("INCREMENTAL" if pipeline.incremental else "FULL") if pipeline.is_dataset else None,
            cadence=pipeline.cadence,
            sla_hours=None if pipeline.sla is None else pipeline.sla.total_seconds() / 3600,
            owner=None if brief else pipeline.owner or found.owner,
            last_run=_modified(output / f"{pipeline.id}.parquet")
            if pipeline.is_dataset
            else succeeded.get(pipeline.id),
            paused=None if brief else pipeline.id in paused,
            next_run=next_instant(cadence, zone_of(pipeline, found), now) if cadence else None,
        )

    problems = tuple(Problem.of(broken.error, 1) for broken in registry.broken)
    return ListDocument(pipelines=tuple(map(listed, active)), problems=problems)


def _recorded(project: Project, task_only: list[str], brief: bool) -> tuple[set[str], dict[str, datetime | None]]:
    """The paused pipelines, and the last success of those without a dataset."""
    if (brief and not task_only) or ((file := sqlite_file(project)) and not file.exists()):
        return set(), {}
    from esker.runs.state import reads
    from esker.runs.state.database import snapshot

    with snapshot(project) as session:
        return reads.paused_pipelines(session), {id: reads.last_success(session, id) for id in task_only}


def _modified(path: Path) -> datetime | None:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC) if path.is_file() else None


class TaskEdge(Record):
    """`upstream_pipeline` is None within one pipeline."""

    task: str
    upstream_pipeline: str | None
    upstream_task: str
    outcome: Outcome


class PipelineEdge(Record):
    """The outcome `source` stands for output that is read, which orders the pipelines and is no gate."""

    upstream: str
    outcome: Outcome | Literal["source"]


class PipelineGraph(Record):
    """`early` are the tasks that may start before their wave."""

    pipeline: str
    waves: list[list[str]]
    early: list[str]
    task_dependencies: list[TaskEdge]
    pipeline_dependencies: list[PipelineEdge]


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
    registry = Registry(find_project(project))
    selection = select_many(registry) if id is None else select_one(registry, id)
    shown = {pipeline.id: pipeline for pipeline in selection.pipelines}
    order = waves({name: shown.keys() & upstreams_of(pipeline) for name, pipeline in shown.items()})
    return GraphDocument(
        waves=order,
        pipelines=[_graph_of(shown[name]) for wave in order for name in wave],
        problems=[Problem.of(error) for error in selection.invalid.values()],
    )


def _graph_of(pipeline: Pipeline) -> PipelineGraph:
    tasks = Graph.of(pipeline)
    gates = [PipelineEdge(upstream=need.pipeline, outcome=need.outcome) for need in tasks.needs]
    gates += [PipelineEdge(upstream=upstream, outcome="source") for upstream in pipeline.reads]
    return PipelineGraph(
        pipeline=pipeline.id,
        waves=tasks.waves(),
        early=sorted(name for name, task in tasks.tasks.items() if task.needs and task.run_condition != "all"),
        task_dependencies=[
            TaskEdge(task=name, upstream_pipeline=need.pipeline, upstream_task=need.task, outcome=need.outcome)
            for name, task in sorted(tasks.tasks.items())
            for need in sorted(task.needs, key=lambda need: (need.upstream, need.outcome))
        ],
        pipeline_dependencies=sorted(gates, key=lambda gate: (gate.upstream, gate.outcome)),
    )


class Link(Record):
    """A column elsewhere. `distance` is 1 for a direct link, and more through other pipelines of the project."""

    kind: Literal["url", "pipeline", "dataset", "database", "python"]
    name: str
    column: str
    distance: int = 1


class FieldLineage(Record):
    pipeline: str
    field: str
    comes_from: tuple[Link, ...]
    feeds: tuple[Link, ...]


class LineageDocument(Document):
    """`problems` are the pipeline files that could not be read, whose links are therefore missing."""

    document: Literal["esker/lineage/1"] = "esker/lineage/1"
    fields: tuple[FieldLineage, ...]
    problems: tuple[Problem, ...]

    @property
    def exit_code(self) -> int:
        return max((problem.exit_code for problem in self.problems), default=0)


Edges = dict[tuple[str, str], list[Link]]


def lineage(id: str | None = None, *, column: str | None = None, project: Folder = None) -> LineageDocument:
    """Column lineage of one pipeline or of all, from their files alone. `column` picks one field."""
    registry = Registry(find_project(project))
    if id:
        registry.get(id)
    datasets = {pipeline.id: pipeline for pipeline in registry.pipelines if pipeline.is_dataset}
    errors = [] if id else [broken.error for broken in registry.broken]
    sources: Edges = {}
    for pipeline in datasets.values():
        try:
            sources |= _sources(registry, pipeline, datasets)
        except ConfigError as error:
            if pipeline.id == id:
                raise
            errors += [] if id else [error]
    feeds: Edges = {}
    for (name, field), links in sources.items():
        for link in links:
            if link.kind == "pipeline":
                feeds.setdefault((link.name, link.column), []).append(Link(kind="pipeline", name=name, column=field))
    fields = [key for key in sources if id in (None, key[0])]
    chosen = [key for key in fields if column is None or column.lower() == key[1].lower()]
    if column and not chosen:
        remedy = did_you_mean(column, [field for _, field in fields])
        raise UnknownName(f"{id or 'the project'} has no field {column!r}", remedy=remedy)
    return LineageDocument(
        fields=tuple(
            FieldLineage(
                pipeline=key[0], field=key[1], comes_from=tuple(_walk(sources, [key])), feeds=tuple(_walk(feeds, [key]))
            )
            for key in chosen
        ),
        problems=tuple(map(Problem.of, errors)),
    )


def _walk(edges: Edges, path: list[tuple[str, str]]) -> Iterator[Link]:
    for link in edges.get(path[-1], ()):
        yield link.model_copy(update={"distance": len(path)})
        if link.kind == "pipeline" and (link.name, link.column) not in path:
            yield from _walk(edges, [*path, (link.name, link.column)])


def _sources(registry: Registry, pipeline: Pipeline, datasets: dict[str, Pipeline]) -> Edges:
    plan, sources = make_plan(registry.project, pipeline, registry.project.scope()), pipeline.named_sources
    known = {
        name: list(datasets[s.pipeline].shape.columns()) if s.pipeline in datasets else None
        for name, s in sources.items()
    }
    return {
        (pipeline.id, field): [
            _link(sources[name], column, known[name] or []) for name, column in plan.origins(field, known)
        ]
        for field in pipeline.shape.fields
    }


def _link(source: Source, column: str, columns: list[str]) -> Link:
    kind = next(kind for kind in KINDS if getattr(source, kind))
    name = ", ".join(source.url) if source.url else source.database.url if source.database else getattr(source, kind)
    spelt = column if column in columns else next((c for c in columns if fold(c) == fold(column)), column)
    return Link.model_validate({"kind": kind, "name": mask_address(name), "column": spelt})


class Found(Record):
    file: str
    line: int
    severity: Literal["error", "warning"]
    message: str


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
    try:
        count, findings = _findings(Registry(find_project(project, variables)), id)
    except ConfigError as error:
        count, findings = int(id is not None), list(error.as_findings())
    found = (
        Found(
            file=f.where.file, line=f.where.line or 1, severity="warning" if f.warning else "error", message=f.message
        )
        for f in findings
    )
    return ValidateDocument(
        pipelines=count, findings=tuple(sorted(dict.fromkeys(found), key=lambda f: (f.file, f.line)))
    )


def _findings(registry: Registry, id: str | None) -> tuple[int, list[Finding]]:
    broken = [entry for entry in registry.broken if id in (None, entry.id)]
    pipelines = registry.pipelines if id is None else [] if broken else [registry.get(id)]
    findings = [finding for entry in broken for finding in broken_findings(registry.project, entry)]
    of_graph = graph_findings(registry)
    with traceless_folder() as scratch:
        for pipeline in pipelines:
            findings += [*of_graph.get(pipeline.id, ()), *pipeline_findings(registry, pipeline, scratch)]
    findings += [finding for entry in broken for finding in of_graph.get(entry.id or "", ())]
    return len(pipelines) + len(broken), findings


class Tested(Record):
    id: str
    version: str
    passed: int
    updated: int
    failed: int
    seconds: float
    cases: tuple[Case, ...]


class TestDocument(Document):
    """`problems` are the pipeline files that could not be tested."""

    document: Literal["esker/test/1"] = "esker/test/1"
    pipelines: tuple[Tested, ...]
    problems: tuple[Problem, ...]

    @property
    def exit_code(self) -> int:
        return int(bool(self.problems) or any(tested.failed for tested in self.pipelines))


def test(id: str | None = None, *, all: bool = False, update: bool = False, project: Folder = None) -> TestDocument:
    """Run the fixtures of one pipeline, of `all` that are active, or by default of every one.

    `update` writes the expected files that are missing or differ.
    """
    if id and all:
        raise UsageError("test takes an id or --all, not both")
    found = find_project(project)
    registry = Registry(found)
    pipelines = [registry.get(id)] if id else [one for one in registry.pipelines if one.active or not all]
    results, errors = [], [] if id else [broken.error for broken in registry.broken]
    for pipeline in pipelines:
        started = time.monotonic()
        try:
            cases = run_fixtures(found, pipeline, update=update)
        except ConfigError as error:
            if id:
                raise
            errors.append(error)
            continue
        outcomes = Counter(case.outcome for case in cases)
        results.append(
            Tested(
                id=pipeline.id,
                version=pipeline.version,
                passed=outcomes["passed"],
                updated=outcomes["updated"],
                failed=sum(case.failed for case in cases),
                seconds=time.monotonic() - started,
                cases=tuple(cases),
            )
        )
    return TestDocument(pipelines=tuple(results), problems=tuple(Problem.of(error, 1) for error in errors))


class Table(Record):
    name: str
    columns: tuple[str, ...]
    rows: tuple[dict[str, Any], ...]


class BadValue(Record):
    source: str
    line: int | None
    row: int | None
    field: str | None
    value: str | None
    rule: str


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
    source: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> PreviewDocument:
    """The first rows and the first bad ones, or with `raw` the source's columns and cells. Writes nothing."""
    if limit < 0:
        raise UsageError("--limit cannot be negative")
    found = find_project(project, variables)
    pipeline = Registry(found).get(id)
    collector = DoubtCollector(pipeline, events)
    events = collector.events
    with trial(found, pipeline, source_overrides(pipeline, source), events) as ready:
        if raw:
            cells = {name: first_cells(reading, limit, events) for name, reading in ready.readings.items()}
            tables = tuple(
                Table(name=name, columns=columns, rows=tuple(rows)) for name, (columns, rows) in cells.items()
            )
            return PreviewDocument(id=id, version=pipeline.version, tables=tables, doubts=collector.foretell())
        rows, tally = first_rows(ready, limit, events)
    bad = (
        fault | {"field": fault["field"] or None, "value": fault["value"] and mask(fault["value"])}
        for fault in tally.first
    )
    return PreviewDocument(
        id=id,
        version=pipeline.version,
        tables=(Table(name=id, columns=tuple(pipeline.shape.fields), rows=tuple(rows)),),
        read=tally.read,
        filtered=tally.filtered,
        rejected=tally.rejected,
        bad=tuple(map(BadValue.model_validate, bad)),
        doubts=collector.foretell(),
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
    if rows < 1:
        raise UsageError("--rows must be at least 1")
    found = find_project(project, variables)
    pipeline = Registry(found).get(id)
    events = DoubtCollector(pipeline, events).events
    with trial(found, pipeline, source_overrides(pipeline, source), events) as ready:
        return CaptureDocument(
            id=id, files=tuple(map(found.shown, capturing.capture(ready, ready.readers(events), rows, events)))
        )


Result = tuple[str, bool, str]


class Probe(Record):
    name: str
    ok: bool
    detail: str


class DoctorDocument(Document):
    document: Literal["esker/doctor/1"] = "esker/doctor/1"
    checks: tuple[Probe, ...]

    @property
    def exit_code(self) -> int:
        return int(not all(check.ok for check in self.checks))


def doctor(*, project: Folder = None, events: Events = DEFAULT_EVENTS) -> DoctorDocument:
    """Check the pipeline files, variables, extras, hub, credentials and state database."""
    found = find_project(project)
    registry = Registry(found)
    probes: dict[str, Callable[[], Iterable[Result]]] = {
        "pipelines": lambda: [_pipelines(registry)],
        "variables": lambda: _variables(registry),
        "extras": lambda: _extras(registry),
        "hub": lambda: probe_hub(found, events),
        "credentials": lambda: _credentials(found),
        "state": lambda: [("state", *probe_state(found))],
    }
    results: list[Result] = []
    for name, probe in probes.items():
        try:
            results += probe()
        except Exception as error:
            results.append((name, False, "; ".join(explain(error).lines())))
    return DoctorDocument(checks=tuple(Probe(name=name, ok=ok, detail=mask(detail)) for name, ok, detail in results))


def _pipelines(registry: Registry) -> Result:
    if broken := [registry.project.shown(entry.path) for entry in registry.broken]:
        return "pipelines", False, f"invalid: {', '.join(broken)}; run 'esker validate'"
    return "pipelines", True, f"{len(registry.pipelines):,} found"


def _credentials(project: Project) -> list[Result]:
    return [("credentials", *(probe_credentials(project) or (True, "not needed: the hub is not a server")))]


def _texts(registry: Registry) -> Iterator[tuple[Location, str]]:
    project = registry.project
    yield from (
        (project.file.at(*keys), text) for keys, text in texts_in(project.settings, ()) if keys[0] != "defaults"
    )
    for pipeline in registry.pipelines:
        if pipeline.active:
            yield from ((pipeline.at(*keys), text) for keys, text in templated_texts(pipeline))


def _variables(registry: Registry) -> list[Result]:
    needed: dict[str, Location] = {}
    for where, text in _texts(registry):
        with suppress(ValueError):
            needed |= {name[4:]: where for name in sorted(names_used(text)) if name.startswith("env.")}
    unset = [
        ("variables", False, f"{name} is not set ({where})") for name, where in needed.items() if name not in os.environ
    ]
    return unset or [("variables", True, f"set: {', '.join(needed)}" if needed else "none needed")]


def _extras(registry: Registry) -> list[Result]:
    texts = [text for _, text in _texts(registry)]
    texts += [os.environ.get(name, "") for name in ("ESKER_HUB_URL", "ESKER_STATE_URL")]
    needed = {extra: f"{scheme_of(text)}://" for text in texts if (extra := extra_for(text))}
    missing = [MissingExtra(scheme, extra.name) for extra, scheme in needed.items() if not find_spec(extra.module)]
    results = [("extras", False, f"{error.message}; {error.remedy}") for error in missing]
    return results or [("extras", True, "none missing")]
