"""Reading published data: pull, manifest, schema, view, sql, releases, search, export, diff and trace."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from esker import api
from esker.cli._command import command
from esker.cli._output import Dim, Output, Shown, aligned, cell, counted, joined, one_line, table, utc
from esker.reading.export_forms import export_form
from esker.reading.wording import counts_line, note_lines, row_text, sample_lines, steps_text, value_text

if TYPE_CHECKING:
    from esker.reading.results import Origin, RowVersion

Ref = Annotated[str, "owner/id, alone or with @1.2.0, @^1.2, @1.2.0+r7 or @2026-11-03; or the id of a locked dataset."]
LocalOrRef = Annotated[str, "A reference, or the id of one of the project's pipelines."]
HubFlag = Annotated[str | None, "The hub's folder or URL, in place of the project's."]


@command("pull", changes=True)
def pull(
    out: Output,
    ref: Ref,
    *,
    output: Annotated[str | None, "A folder to put the six artifacts in."] = None,
    hub: HubFlag = None,
) -> None:
    """Download a release into the cache, verify it, and print its path."""
    out.show(api.pull(ref, output=output, hub=hub, events=out.events), lambda pulled: [str(pulled.path)])


@command("manifest", changes=False)
def manifest(
    out: Output, ref: Ref, *, raw: Annotated[bool, "Print manifest.json itself."] = False, hub: HubFlag = None
) -> Shown:
    """Show a release's manifest."""
    document = api.manifest(ref, hub=hub, events=out.events)
    if raw and out.format == "text":
        out.raw(document.manifest.text())
        return
    yield document
    rows, as_json = [], document.manifest.model_dump(mode="json")
    for name, value in document.manifest:
        if name == "artifacts":
            rows += [(file, joined(counted(a.bytes, "byte"), f"sha256:{a.sha256}")) for file, a in value.items()]
        elif isinstance(value, datetime):
            rows.append((name, utc(value)))
        elif name == "record_count":
            rows.append((name, f"{value:,}"))
        elif value:
            plain = as_json[name]
            rows.append((name, one_line(plain) if isinstance(plain, str) else json.dumps(plain)))
    yield document.reference
    yield from aligned(rows)


@command("schema", changes=False)
def schema(
    out: Output, ref: LocalOrRef, *, raw: Annotated[bool, "Print schema.json itself."] = False, hub: HubFlag = None
) -> Shown:
    """Show the fields of a release or of a local pipeline."""
    document = api.schema(ref, hub=hub, events=out.events)
    if raw and out.format == "text":
        out.raw(document.text)
        return
    yield document
    key = document.key and f"key [{', '.join(document.key)}]"
    yield joined(document.reference, key, document.entity_type and f"entity {document.entity_type}")
    rows = []
    for field in document.fields:
        rules = [name if value is True else f"{name} {cell(value)}" for name, value in field.constraints.items()]
        about = joined(field.description, field.unit and f"unit {field.unit}", *rules)
        rows.append((field.name, field.type, "required" if field.required else "optional", one_line(about)))
    yield from aligned(rows)


@command("view", changes=False)
def view(
    out: Output, ref: LocalOrRef, *, limit: Annotated[int, "How many rows to show."] = 20, hub: HubFlag = None
) -> Shown:
    """Show the first rows of a release or of a local pipeline's output."""
    document = api.view(ref, limit=limit, hub=hub, events=out.events)
    yield document
    names = [name for name in document.columns if not name.startswith("esker_")]
    yield joined(document.reference, counted(document.record_count, "record"))
    rows = [[cell(row[name]) for name in names] for row in document.rows]
    yield from table(names, rows, tabs=False)
    if more := document.record_count - len(document.rows):
        yield Dim(f"and {more:,} more")


@command("sql", changes=False)
def sql(
    out: Output,
    query: Annotated[str, "One SELECT. A table name in double quotes is a reference, a locked id or a local pipeline."],
    *,
    limit: Annotated[int | None, "How many rows to show. Default: 20."] = None,
    output: Annotated[str | None, "A .parquet, .csv or .jsonl file to write every row to."] = None,
    hub: HubFlag = None,
) -> Shown:
    """Query datasets with one SELECT."""
    document = api.sql(query, limit=limit, output=output, hub=hub, events=out.events)
    more = 0 if document.path else document.record_count - len(document.rows)
    rest = f"and {more:,} more; --limit N shows more, and -o FILE writes them all"
    if more and out.format == "json":
        out.events.note(f"{counted(len(document.rows), 'row')} shown, {rest}")
    yield document
    yield joined(*dict.fromkeys(document.tables.values()), counted(document.record_count, "record"), document.path)
    if not document.path:
        # As in `view`, the provenance that a * brings along is not shown.
        names = [name for name in document.columns if not name.startswith("esker_") or "esker_" in query.lower()]
        names = names or list(document.columns)
        yield from table(names, [[cell(row[name]) for name in names] for row in document.rows], tabs=False)
    if more:
        yield Dim(rest)


@command("releases", changes=False)
def releases(
    out: Output, ref: Ref, *, limit: Annotated[int | None, "List only the newest so many."] = None, hub: HubFlag = None
) -> Shown:
    """List a dataset's releases, newest first."""
    document = api.releases(ref, limit=limit, hub=hub, events=out.events)
    yield document
    rows = []
    for release in document.releases:
        status = "" if release.status == "live" else one_line(f"{release.status}: {release.reason}")
        records = counted(release.record_count, "record")
        rows.append((release.reference, utc(release.published_at), records, release.produced_by, status))
    yield from aligned(rows)


@command("search", changes=False)
def search(
    out: Output,
    text: Annotated[str, "Words of the name, title, description or field names. Default: every dataset."] = "",
    *,
    hub: HubFlag = None,
) -> Shown:
    """Find datasets on the hub."""
    document = api.search(text, hub=hub, events=out.events)
    if not document.datasets:
        out.events.note("no dataset matches" if text else "the hub has no datasets")
    yield document
    rows = []
    for found in document.datasets:
        about = joined(found.deprecated and "deprecated", cell(one_line(found.title or found.description)))
        name = f"{found.dataset}@{found.version}"
        rows.append((name, counted(found.record_count, "record"), utc(found.published_at), about))
    yield from aligned(rows)


@command("export", changes=True)
def export(
    out: Output,
    ref: Ref,
    *,
    form: Annotated[str, "csv, jsonl, xlsx, datapackage, croissant or odcs.", "as"],
    output: Annotated[str | None, "The file or folder. Default: stdout; for xlsx and datapackage, the id."] = None,
    no_provenance: Annotated[bool, "Leave out the esker_ columns."] = False,
    hub: HubFlag = None,
) -> None:
    """Write a release as CSV, JSON Lines, a workbook, a Data Package, Croissant or an ODCS contract."""
    streams = output is None and export_form(form).streams and out.format == "text"
    target = out.raw if streams else output
    document = api.export(ref, form=form, output=target, provenance=not no_provenance, hub=hub, events=out.events)
    if not streams:
        out.show(document, lambda done: [joined(done.reference, counted(done.record_count, "record"), done.path)])


@command("diff", changes=False)
def diff(
    out: Output,
    ref: Annotated[str, "The older release. Alone, it may be a pipeline's id."],
    other: Annotated[str | None, "The newer release. Default: the pipeline's local output."] = None,
    *,
    output: Annotated[str | None, "A .parquet, .csv or .jsonl file to write every change to."] = None,
    owner: Annotated[str | None, "With a pipeline's id: the handle that it is published under."] = None,
    hub: HubFlag = None,
) -> Shown:
    """Show how the schema and the rows differ between two releases, or from the local output."""
    document = api.diff(ref, other, output=output, owner=owner, hub=hub, events=out.events)
    yield document
    yield f"{document.old} → {document.new}"
    yield from (change.message for change in document.schema_changes)
    yield counts_line(document)
    yield from map(Dim, note_lines(document))
    yield from (f"! {finding}" for finding in document.findings)
    if file := document.output:
        yield f"wrote {counted(file.record_count, 'row')} to {file.path}"
    if document.added or document.removed or document.changed:
        yield ""
    yield from sample_lines(document.samples)


@command("trace", changes=False)
def trace(
    out: Output,
    ref: Ref,
    *,
    key: Annotated[Sequence[str], "The row's key: once for each of the key's fields, or as FIELD=VALUE."],
    history: Annotated[bool, "Also show each value that the row has had."] = False,
    hub: HubFlag = None,
) -> Shown:
    """Show where one row came from."""
    document = api.trace(ref, key=key, history=history, hub=hub, events=out.events)
    yield document
    yield row_text(document.row) if document.row else f"the row is not in {document.reference}"
    release = None
    for origin in document.origins:
        indent = "  " * origin.depth
        if origin.release != release:
            yield indent + (release := origin.release)
        yield indent + _source_record(origin)
        yield Dim(f"{indent}  {joined(f'fetched {utc(origin.fetched_at)}', f'sha256:{origin.sha256}')}")
        if origin.cells:
            yield f"{indent}  {joined(*(f'{cell(name)} {value_text(value)}' for name, value in origin.cells.items()))}"
        if origin.note:
            yield Dim(f"{indent}  {origin.note}")
    if document.history:
        yield ""
        yield from _history_lines(document.history)


def _history_lines(history: Sequence["RowVersion"]) -> Iterator[str]:
    before = None
    for version in history:
        yanked = version.yanked is not None and one_line(f"yanked: {version.yanked}")
        yield joined(version.reference, utc(version.published_at), yanked)
        if not version.row:
            yield "  - absent"
        elif before:
            yield f"  ~ {steps_text(version.changed, before, version.row)}"
        else:
            yield f"  + {row_text(version.row)}"
        if version.origin:
            yield Dim(f"  {_source_record(version.origin)}")
        before = version.row


def _source_record(origin: "Origin") -> str:
    return f"← {joined(origin.source_url, origin.record and f'record {origin.record:,}')}"
