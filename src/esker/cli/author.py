"""Writing pipelines: init, new, list, graph, lineage, validate, test, preview, capture and doctor."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

from esker import api
from esker.cli._command import AUTHORING, OPERATING, command, flags_of, pairs
from esker.cli._output import Dim, Output, Red, Shown, aligned, cell, counted, joined, table
from esker.cli.publish import Var
from esker.publishing.choice import PipelineChoice
from esker.publishing.options import Source

if TYPE_CHECKING:
    from esker.api.author import GraphDocument, ListDocument
    from esker.authoring.results import Link, PipelineGraph, RowRange, Table

Id = Annotated[str, "The pipeline."]
IdOrAll = Annotated[str | None, "The pipeline. Default: every one."]
_WIDEST_CELL, _PREVIEWED_COLUMNS, _MOST_RANGES = 40, 8, 30


@command("init", changes=True)
def init(out: Output, folder: Annotated[str | None, "The project's folder. Default: this one.", "dir"] = None) -> Shown:
    """Start a project that can push at once."""
    document = api.init(folder, events=out.events)
    yield document
    yield joined(f"created a project in {document.folder}", counted(len(document.files), "file"))
    yield Dim("next: " + ("" if document.folder == "." else f"cd {document.folder} && ") + "invoke push --all")


@command("new", changes=True)
def new(
    out: Output,
    id: Annotated[str, "The new dataset's id, such as us.sec.companies."],
    *,
    source: Annotated[str | None, "The path, glob or URL of the data."] = None,
    query: Annotated[str | None, "In place of --source: a file with a SELECT over other pipelines."] = None,
    input: Annotated[Sequence[str], "NAME=PIPELINE: a table of the query. May be repeated."] = (),
    records: Annotated[str | None, "Where the records are in a JSON or XML file."] = None,
    member: Annotated[str | None, "Which file of a zip to read."] = None,
    sheet: Annotated[str | None, "Which sheet of a workbook to read."] = None,
    table: Annotated[str | None, "Which table to read, where a file or sheet has several."] = None,
    encoding: Annotated[str | None, "The text's encoding, such as cp1250, where it is not guessed right."] = None,
    keep_wide: Annotated[bool, "Keep columns that are periods, instead of making a row for each."] = False,
) -> Shown:
    """Write a pipeline and its fixtures from a source."""
    document = api.new(
        id,
        source=source,
        query=query,
        inputs=pairs("--input", input),
        records=records,
        member=member,
        sheet=sheet,
        table=table,
        encoding=encoding,
        keep_wide=keep_wide,
        events=out.events,
    )
    yield document
    yield document.file
    yield joined(
        counted(document.records, "record"),
        counted(len(document.fields), "field"),
        f"key {', '.join(document.key)}" if document.key else "no key",
        counted(len(document.fixtures), "fixture"),
    )
    if document.rows:
        yield ""
        yield from aligned(
            [(_span_of(run), run.role, cell(run.text, 2 * _WIDEST_CELL)) for run in document.rows[:_MOST_RANGES]]
        )
        yield from ["…"] * (len(document.rows) > _MOST_RANGES)
    if shown := document.preview:
        yield from ("", *_table_lines(shown, shown.columns[:_PREVIEWED_COLUMNS]), "")
    settle = ", settle or accept its doubts" if document.doubts else ""
    yield Dim(f"next: read it over{settle}, then run 'esker push {document.id}'")


def _span_of(run: "RowRange") -> str:
    return f"row {run.first:,}" if run.first == run.last else f"rows {run.first:,}-{run.last:,}"


def _table_lines(shown: "Table", columns: Sequence[str]) -> list[str]:
    return table(columns, [[cell(row[name], _WIDEST_CELL) for name in columns] for row in shown.rows], tabs=False)


@command("capture", changes=True)
def capture(
    out: Output, id: Id, *, rows: Annotated[int, "How many records to keep."] = 3, source: Source = (), var: Var = ()
) -> None:
    """Add fixtures from real source records."""
    document = api.capture(id, rows=rows, source=source, variables=pairs("--var", var), events=out.events)
    out.show(document, lambda done: [f"added {file}" for file in done.files] or ["these records are fixtures already"])


@command("preview", changes=False)
def preview(
    out: Output,
    id: Id,
    *,
    limit: Annotated[int, "How many rows to show."] = 10,
    raw: Annotated[bool, "Show the source's columns and cells."] = False,
    with_upstream: Annotated[bool, "First build the datasets that it reads, and keep none of them."] = False,
    source: Source = (),
    var: Var = (),
) -> Shown:
    """Show a pipeline's first rows and any bad ones, writing nothing."""
    document = api.preview(
        id,
        limit=limit,
        raw=raw,
        with_upstream=with_upstream,
        source=source,
        variables=pairs("--var", var),
        events=out.events,
    )
    yield document
    yield f"{document.id}@{document.version}"
    if document.read is not None:
        yield joined(
            f"{counted(document.read, 'row')} read",
            document.filtered and f"{document.filtered:,} filtered",
            document.rejected and f"{document.rejected:,} bad",
        )
    for shown in document.tables:
        yield from ("", shown.name) if len(document.tables) > 1 else ("",)
        yield from _table_lines(shown, shown.columns)
    if document.bad:
        yield from ("", Red("bad rows"))
        yield from aligned(
            [
                (
                    joined(bad.source, f"line {bad.line}" if bad.line else bad.row and f"record {bad.row}"),
                    bad.field or "",
                    bad.rule if bad.value is None else f"{cell(bad.value, _WIDEST_CELL)!r} {bad.rule}",
                )
                for bad in document.bad
            ]
        )


@command("validate", changes=False, exits=AUTHORING)
def validate(out: Output, id: IdOrAll = None, *, var: Var = ()) -> Shown:
    """Report every fault in the project's files, without fetching."""
    document = api.validate(id, variables=pairs("--var", var))
    yield document
    for found in document.findings:
        line = f"{found.file}:{found.line}: {'warning: ' if found.severity == 'warning' else ''}{found.message}"
        yield Red(line) if found.severity == "error" else line
    if not document.findings:
        yield joined(counted(document.pipelines, "pipeline"), "no problems")


@command("doctor", changes=True)
def doctor(out: Output) -> None:
    """Check the hub, credentials, state, variables and extras."""
    document = api.doctor(events=out.events)
    lines = aligned([("ok" if check.ok else "FAIL", check.name, check.detail) for check in document.checks])
    out.show(document, lambda _: [Red(line) if line.startswith("FAIL") else line for line in lines])


@command("lineage", changes=False)
def lineage(out: Output, id: IdOrAll = None, *, column: Annotated[str | None, "Only this field."] = None) -> Shown:
    """Show where each field comes from, and what it feeds."""
    document = api.lineage(id, column=column)
    yield document

    def line(arrow: str, link: "Link") -> str:
        return f"{'  ' * (link.distance + 1)}{arrow} {joined(link.name, link.column)}"

    previous = None
    for field in document.fields:
        if field.pipeline != previous:
            yield from ("", field.pipeline) if previous else (field.pipeline,)
            previous = field.pipeline
        yield f"  {field.field}"
        yield from [line("←", link) for link in field.comes_from] or [Dim("    computed from no column")]
        yield from (line("→", link) for link in field.feeds)


_LIST_HEADER = (
    "PIPELINE_CODE PIPELINE_NAME REFRESH_TYPE RUN_SCHEDULE SLA_IN_HOURS PAUSED OWNER VERSION LAST_RUN NEXT_RUN"
)


@command("list", changes=False, exits=AUTHORING, formats=["tsv"])
def list_pipelines(out: Output) -> None:
    """Show the active pipelines, with their versions, cadences and last runs."""
    brief = out.format == "text"
    document = api.list_pipelines(brief=brief)
    out.show(document, _list_lines if brief else _list_table, indent=brief)
    out.problems(document.problems)


def _local(moment: datetime | None) -> str | None:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else None


def _list_lines(document: "ListDocument") -> list[str]:
    rows = [(p.id, p.version or "—", p.cadence or "—", _local(p.last_run) or "never run") for p in document.pipelines]
    return aligned(rows)


def _list_table(document: "ListDocument") -> list[str]:
    rows = [
        (
            *(p.id, p.title, p.refresh_type, p.cadence, None if p.sla_hours is None else f"{p.sla_hours:g}"),
            *("yes" if p.paused else "no", p.owner, p.version, _local(p.last_run), _local(p.next_run)),
        )
        for p in document.pipelines
    ]
    return table(_LIST_HEADER.split(), rows, tabs=True)


@command("graph", changes=False, exits=OPERATING, formats=["mermaid"], indent=False)
def graph(
    out: Output, id: Annotated[str | None, "The pipeline. Default: the whole project.", "pipeline-code"] = None
) -> Shown:
    """Show the order of a pipeline's tasks, and what each depends on."""
    document = api.graph(id)
    yield document
    if out.format == "mermaid":
        yield from _mermaid(document)
        return
    if id is None:
        yield from ("Project", *_waves(document.waves))
    for pipeline in document.pipelines:
        if id is None:
            yield ""
        yield from _pipeline_graph_lines(pipeline)


def _section(title: str, lines: Iterable[str]) -> list[str]:
    return [f"{title}:", *([f"  {line}" for line in lines] or ["  (none)"])]


def _waves(waves: list[list[str]]) -> list[str]:
    numbered = (f"{number}: {', '.join(wave)}" for number, wave in enumerate(waves, 1))
    return _section("Waves, the order that is always safe", numbered)


def _pipeline_graph_lines(graph: "PipelineGraph") -> Iterator[str]:
    yield f"Pipeline {graph.pipeline}"
    yield from _waves(graph.waves)
    if graph.early:
        yield f"May start before their wave (an ANY or N run condition): {', '.join(graph.early)}"
    edges = [
        f"{e.task} <- {f'{e.upstream_pipeline}.' if e.upstream_pipeline else ''}{e.upstream_task} ({e.outcome.upper()})"
        for e in graph.task_dependencies
    ]
    yield from _section("Task dependencies", edges)
    yield from _section(
        "Pipeline dependencies", (f"{e.upstream} ({e.outcome.upper()})" for e in graph.pipeline_dependencies)
    )


def _mermaid(document: "GraphDocument") -> Iterator[str]:
    """Names appear only inside labels, where every character that Mermaid could act on is an entity."""
    ids: dict[tuple[str, str | None], str] = {}

    def node(pipeline: str, task: str | None = None, label: str | None = None) -> str:
        if (pipeline, task) in ids:
            return ids[pipeline, task]
        ids[pipeline, task] = f"n{len(ids)}"
        text = label or ".".join(filter(None, (pipeline, task)))
        safe = "".join(c if c.isalnum() or c in "._- " else f"#{ord(c)};" for c in text)
        return f'{ids[pipeline, task]}["{safe}"]'

    yield "flowchart LR"
    for graph in document.pipelines:
        yield f"  subgraph {node(graph.pipeline)}"
        yield from (f"    {node(graph.pipeline, task, task)}" for wave in graph.waves for task in wave)
        yield "  end"
    for graph in document.pipelines:
        for edge in graph.task_dependencies:
            upstream = node(edge.upstream_pipeline or graph.pipeline, edge.upstream_task)
            yield f"  {upstream} -->|{edge.outcome.upper()}| {node(graph.pipeline, edge.task)}"
        for gate in graph.pipeline_dependencies:
            yield f"  {node(gate.upstream)} -.->|{gate.outcome.upper()}| {node(graph.pipeline)}"


@command("test", changes=True, exits=AUTHORING)
def test(
    out: Output,
    id: IdOrAll = None,
    *,
    update: Annotated[bool, "Write the expected files that are missing or differ."] = False,
    all: Annotated[bool, "Every active pipeline."] = False,
    **choice: Annotated[Any, flags_of(PipelineChoice)],
) -> Shown:
    """Run the pipelines' fixtures, offline."""
    document = api.test(id, all=all, update=update, **choice)
    yield document
    if not (document.pipelines or document.problems):
        out.events.note("no pipeline was selected")
    for position, tested in enumerate(document.pipelines):
        if position:
            yield ""
        yield f"{tested.id}@{tested.version}" if tested.version else tested.id
        if not tested.cases:
            yield Dim("no fixtures")
            continue
        yield joined(
            f"{tested.passed:,} passed",
            tested.updated and f"{tested.updated:,} updated",
            tested.failed and f"{tested.failed:,} failed",
            f"{tested.seconds:.1f}s",
        )
        for case in tested.cases:
            if case.outcome not in ("passed", "updated"):
                yield from ("", Red(f"{case.outcome}: {case.label}"), *case.details)
