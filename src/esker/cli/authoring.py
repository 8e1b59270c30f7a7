"""The commands that help an author: init, new, capture, preview, validate, doctor and lineage."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from esker import api
from esker.cli.command import AUTHORING, command, pairs
from esker.cli.output import Dim, Output, Red, aligned, cell, counted, joined, table
from esker.cli.running import Source, Var

if TYPE_CHECKING:
    from esker.api._lineage import LineageDocument, Link
    from esker.api._preview import PreviewDocument
    from esker.api._scaffolds import InitDocument, NewDocument
    from esker.api._validation import ValidateDocument

Id = Annotated[str, "The pipeline."]
_WIDEST_CELL = 40


@command("init", changes=True)
def init(out: Output, folder: Annotated[str | None, "The project's folder. Default: this one.", "dir"] = None) -> None:
    """Start a project that can push at once."""
    out.show(api.init(folder, events=out.events), _init_lines)


def _init_lines(document: "InitDocument") -> Iterator[str]:
    yield joined(f"created a project in {document.folder}", counted(len(document.files), "file"))
    yield Dim("next: " + ("" if document.folder == "." else f"cd {document.folder} && ") + "invoke push --all")


@command("new", changes=True)
def new(
    out: Output,
    id: Annotated[str, "The new dataset's id, such as us.sec.companies."],
    *,
    source: Annotated[str, "The path, glob or URL of the data."],
    records: Annotated[str | None, "Where the records are in a JSON or XML file."] = None,
    member: Annotated[str | None, "Which file of a zip to read."] = None,
    sheet: Annotated[str | None, "Which sheet of a workbook to read."] = None,
) -> None:
    """Write a pipeline and its fixtures from a source."""
    out.show(api.new(id, source=source, records=records, member=member, sheet=sheet, events=out.events), _new_lines)


def _new_lines(document: "NewDocument") -> Iterator[str]:
    yield document.file
    yield joined(
        counted(document.records, "record"),
        counted(len(document.fields), "field"),
        f"key {', '.join(document.key)}" if document.key else "no key",
        counted(len(document.fixtures), "fixture"),
    )
    settle = ", settle or accept its doubts" if document.doubts else ""
    yield Dim(f"next: read it over{settle}, then run 'esker push {document.id}'")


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
    source: Source = (),
    var: Var = (),
) -> None:
    """Show a pipeline's first rows and any bad ones, writing nothing."""
    document = api.preview(id, limit=limit, raw=raw, source=source, variables=pairs("--var", var), events=out.events)
    out.show(document, _preview_lines)


def _preview_lines(document: "PreviewDocument") -> Iterator[str]:
    yield f"{document.id}@{document.version}"
    if document.read is not None:
        yield joined(
            f"{counted(document.read, 'row')} read",
            document.filtered and f"{document.filtered:,} filtered",
            document.rejected and f"{document.rejected:,} bad",
        )
    for shown in document.tables:
        yield from ("", shown.name) if len(document.tables) > 1 else ("",)
        yield from table(
            shown.columns, [[cell(row[name], _WIDEST_CELL) for name in shown.columns] for row in shown.rows], tabs=False
        )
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
def validate(
    out: Output, id: Annotated[str | None, "The pipeline. Default: every one."] = None, *, var: Var = ()
) -> None:
    """Report every fault in the project's files, without fetching."""
    out.show(api.validate(id, variables=pairs("--var", var)), _validate_lines)


def _validate_lines(document: "ValidateDocument") -> Iterator[str]:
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
def lineage(
    out: Output,
    id: Annotated[str | None, "The pipeline. Default: every one."] = None,
    *,
    column: Annotated[str | None, "Only this field."] = None,
) -> None:
    """Show where each field comes from, and what it feeds."""
    document = api.lineage(id, column=column)
    out.show(document, _lineage_lines)
    for problem in document.problems:
        out.problem(problem)


def _lineage_lines(document: "LineageDocument") -> Iterator[str]:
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
