"""Reading data: get, path, pull, manifest, schema, view, sql, releases, search, export, diff, changes and trace.

Each function imports what it needs, so that `path` loads neither Arrow nor DuckDB.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from esker.api._document import Document, Problem
from esker.api._types import Address, Folder
from esker.config.project import find_project
from esker.contract import compatibility
from esker.contract.manifest import DATA, SCHEMA, Manifest
from esker.contract.schema_json import parse_schema, schema_json, shape_of
from esker.hub.client.reader import Reader
from esker.reading.export_forms import export_form
from esker.reading.pull import copy_release
from esker.reading.results import (
    ChangeFile,
    DescribedField,
    FoundDataset,
    ListedRelease,
    Origin,
    RowChanges,
    RowVersion,
)
from esker.support.errors import UsageError
from esker.support.events import DEFAULT_EVENTS, Events
from esker.support.files import output_path

if TYPE_CHECKING:
    import pyarrow as pa


class PullDocument(Document):
    """`path` is the cached Parquet file, or the folder that was asked for."""

    document: Literal["esker/pull/1"] = "esker/pull/1"
    reference: str
    version: str
    release: int
    record_count: int
    content_hash: str
    path: Path
    files: dict[str, Path]


def reader_for(hub: Address, project: Folder, events: Events, *, needs_project: bool = False) -> Reader:
    return Reader(find_project(project, required=needs_project), events, os.fspath(hub) if hub else None)


def get(
    ref: str,
    columns: Sequence[str] | None = None,
    hub: Address = None,
    *,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> "pa.Table":
    """A release's rows, verified against its hash. A bare id resolves through esker.lock."""
    from esker.reading.rows import read_table

    wanted = [columns] if isinstance(columns, str) else columns
    return read_table(path(ref, hub, project=project, events=events), wanted)


def path(ref: str, hub: Address = None, *, project: Folder = None, events: Events = DEFAULT_EVENTS) -> Path:
    """A release's verified Parquet file, in the cache."""
    return reader_for(hub, project, events).find(ref).data()


def pull(
    ref: str, *, output: Folder = None, hub: Address = None, project: Folder = None, events: Events = DEFAULT_EVENTS
) -> PullDocument:
    """Download and verify a release's files. With `output`, copy all six artifacts into that folder."""
    release = reader_for(hub, project, events).find(ref)
    files, manifest = release.files(), release.manifest
    if output is not None:
        files = copy_release(manifest, files, output_path(output, folder=True).absolute(), events)
    return PullDocument(
        reference=manifest.reference,
        version=release.version,
        release=release.number,
        record_count=manifest.record_count,
        content_hash=manifest.content_hash,
        path=files[DATA] if output is None else files[DATA].parent,
        files=files,
    )


class ManifestDocument(Document):
    document: Literal["esker/manifest/1"] = "esker/manifest/1"
    reference: str
    manifest: Manifest


class SchemaDocument(Document):
    """`text` is schema.json, byte for byte."""

    document: Literal["esker/schema/1"] = "esker/schema/1"
    reference: str
    key: tuple[str, ...]
    entity_type: str | None
    fields: tuple[DescribedField, ...]
    text: str


class ViewDocument(Document):
    """The first rows, in their JSON form."""

    document: Literal["esker/view/1"] = "esker/view/1"
    reference: str
    record_count: int
    columns: tuple[str, ...]
    rows: tuple[dict[str, Any], ...]


class ReleasesDocument(Document):
    """Newest first. `reason` is that of a yank."""

    document: Literal["esker/releases/1"] = "esker/releases/1"
    dataset: str
    releases: tuple[ListedRelease, ...]


class SearchDocument(Document):
    """Each matching dataset's latest release, and the datasets that could not be read."""

    document: Literal["esker/search/1"] = "esker/search/1"
    datasets: tuple[FoundDataset, ...]
    problems: tuple[Problem, ...]

    @property
    def exit_code(self) -> int:
        return 1 if self.problems else 0


def manifest(
    ref: str, *, hub: Address = None, project: Folder = None, events: Events = DEFAULT_EVENTS
) -> ManifestDocument:
    """A release's manifest."""
    found = reader_for(hub, project, events).find(ref).manifest
    return ManifestDocument(reference=found.reference, manifest=found)


def schema(ref: str, *, hub: Address = None, project: Folder = None, events: Events = DEFAULT_EVENTS) -> SchemaDocument:
    """The schema of a release, or of one of the project's pipelines."""
    from esker.reading.describe import describe_fields, local_pipeline

    reader = reader_for(hub, project, events)
    if pipeline := local_pipeline(reader, ref):
        name, content = f"{pipeline.id}@{pipeline.version}", schema_json(pipeline.shape).encode()
    else:
        release = reader.find(ref)
        name, content = release.manifest.reference, release.file(SCHEMA).read_bytes()
    shape = shape_of(parse_schema(content))
    fields = tuple(describe_fields(shape.fields))
    return SchemaDocument(
        reference=name, key=shape.key, entity_type=shape.entity_type, fields=fields, text=content.decode()
    )


def view(
    ref: str, *, limit: int = 20, hub: Address = None, project: Folder = None, events: Events = DEFAULT_EVENTS
) -> ViewDocument:
    """The first rows of a release, or of a pipeline's local output."""
    from esker.reading.describe import find_rows
    from esker.reading.rows import first_rows, parquet_file

    if limit < 0:
        raise UsageError("--limit cannot be negative")
    name, data = find_rows(reader_for(hub, project, events), ref)
    with parquet_file(data) as file:
        columns, rows = file.schema_arrow.names, first_rows(file, limit)
        return ViewDocument(reference=name, record_count=file.metadata.num_rows, columns=columns, rows=tuple(rows))


class SqlDocument(Document):
    """`tables` is what each name meant. `rows` are the first of `record_count`, or none with a `path`."""

    document: Literal["esker/sql/1"] = "esker/sql/1"
    tables: dict[str, str]
    record_count: int
    columns: tuple[str, ...]
    rows: tuple[dict[str, Any], ...]
    path: Path | None
    guarded_cells: int


def sql(
    query: str,
    *,
    limit: int | None = None,
    output: Folder = None,
    hub: Address = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> SqlDocument:
    """Run one SELECT, in which a quoted table name is a reference, a locked id or a local pipeline.

    The document has the first `limit` rows, 20 by default. `output`, a .parquet, .csv or .jsonl file, gets them all.
    """
    from esker.reading.describe import find_rows
    from esker.reading.export import file_form
    from esker.reading.query import first_of_result, table_names, write_result

    if file := None if output is None else output_path(output, folder=False):
        file_form(file)
    if limit is not None and file:
        raise UsageError("--limit is for printed rows, and --output gets them all", remedy="put LIMIT in the query")
    if limit is not None and limit < 0:
        raise UsageError("--limit cannot be negative")
    reader = reader_for(hub, project, events)
    found = {name: find_rows(reader, name) for name in table_names(query)}
    tables = {name: data for name, (_, data) in found.items()}
    if file:
        answer = write_result(reader.project, query, tables, file, events)
    else:
        answer = first_of_result(reader.project, query, tables, 20 if limit is None else limit, events)
    return SqlDocument(tables={name: exact for name, (exact, _) in found.items()}, path=file, **vars(answer))


def releases(
    ref: str, *, limit: int | None = None, hub: Address = None, project: Folder = None, events: Events = DEFAULT_EVENTS
) -> ReleasesDocument:
    """A dataset's releases, yanked ones too. A version, range or moment in `ref` narrows the list, as does `limit`."""
    from esker.reading.describe import list_releases

    if limit is not None and limit < 1:
        raise UsageError("--limit is at least 1")
    dataset, listed = list_releases(reader_for(hub, project, events), ref, limit)
    return ReleasesDocument(dataset=str(dataset), releases=tuple(listed))


def search(
    text: str = "", *, hub: Address = None, project: Folder = None, events: Events = DEFAULT_EVENTS
) -> SearchDocument:
    """The datasets whose name, title, description or field names hold every word of `text`, accents aside."""
    from esker.reading.search import search_hub

    found, errors = search_hub(reader_for(hub, project, events).hub(), text)
    return SearchDocument(datasets=tuple(found), problems=tuple(map(Problem.of, errors)))


Write = Callable[[str], object]


class ExportDocument(Document):
    """`path` is null when the rows went to a stream. `guarded_cells` counts the CSV cells given an apostrophe."""

    document: Literal["esker/export/1"] = "esker/export/1"
    reference: str
    form: str
    record_count: int
    guarded_cells: int
    path: Path | None


def export(
    ref: str,
    *,
    form: str,
    output: Folder | Write = None,
    provenance: bool = True,
    hub: Address = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> ExportDocument:
    """`form` is csv, jsonl, xlsx, datapackage, croissant or odcs. `provenance=False` leaves out the esker_ columns.

    `output` is a path or, except for xlsx and datapackage, a function that takes the text. It defaults to a name that
    starts with the id, in the working directory.
    """
    from esker.reading.export import ReleaseExport

    export_form(form)
    reader = reader_for(hub, project, events)
    release = reader.find(ref)
    shape = shape_of(release.schema())
    target = output if callable(output) else _export_path(output, form) if output else None
    job = ReleaseExport(reader.project, release, shape, shape.columns() if provenance else shape.fields, target, events)
    written, guarded_cells = getattr(job, form)()
    return ExportDocument(
        reference=release.manifest.reference,
        form=form,
        record_count=release.manifest.record_count,
        guarded_cells=guarded_cells,
        path=written,
    )


def _export_path(output: str | os.PathLike[str], form: str) -> Path:
    """A last slash asks for a folder, even one that is not there yet."""
    has_slash = os.fspath(output).endswith(os.sep)
    path = output_path(output, folder=has_slash or form == "datapackage" or None)
    if has_slash:
        path.mkdir(parents=True, exist_ok=True)
    return path


class _SchemaDiff(Document):
    old: str
    new: str
    schema_changes: tuple[compatibility.Change, ...]


class DiffDocument(RowChanges, _SchemaDiff):
    """What differs between two releases, or between a release and the local output."""

    document: Literal["esker/diff/1"] = "esker/diff/1"
    output: ChangeFile | None = Field(None, exclude_if=lambda file: file is None)


class TraceDocument(Document):
    """A row, and each batch that it passed through, from the release asked about back to the source.

    With --history, `history` has each value that the row has had, oldest first, and `row` is null if it was removed.
    """

    document: Literal["esker/trace/1"] = "esker/trace/1"
    reference: str
    row: dict[str, Any] | None
    origins: tuple[Origin, ...]
    history: tuple[RowVersion, ...] | None = Field(None, exclude_if=lambda history: history is None)


def diff(
    ref: str,
    other: str | None = None,
    *,
    output: Folder = None,
    owner: str | None = None,
    hub: Address = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> DiffDocument:
    """Compare `ref` with `other`. With `ref` alone, compare the last release with the pipeline's local output.

    `output` is a .parquet, .csv or .jsonl file to write every added, changed and removed row to.
    """
    from esker.reading.changes import write_changes
    from esker.reading.diff import diff_operands, diff_rows
    from esker.reading.export import file_form

    if file := None if output is None else output_path(output, folder=False):
        file_form(file)
    reader = reader_for(hub, project, events, needs_project=other is None)
    old, new = diff_operands(reader, ref, other, owner)
    rows = diff_rows(reader.project, old.data, new.data, (shape_of(old.schema).key, shape_of(new.schema).key))
    return DiffDocument(
        old=old.name,
        new=new.name,
        schema_changes=tuple(compatibility.changes(old.schema, new.schema)),
        output=write_changes(reader.project, old, new, file, events) if file else None,
        **dict(rows),
    )


def changes(
    a: str, b: str, hub: Address = None, *, project: Folder = None, events: Events = DEFAULT_EVENTS
) -> "pa.Table":
    """The rows that turn release `a` into release `b`. `esker_change` says added, changed or removed."""
    from esker.reading.changes import read_changes
    from esker.reading.diff import diff_operands

    reader = reader_for(hub, project, events)
    return read_changes(reader.project, *diff_operands(reader, a, b, None))


def trace(
    ref: str,
    *,
    key: str | Sequence[str],
    history: bool = False,
    hub: Address = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> TraceDocument:
    """Where one row came from. `key` has a text for each field of the key, or texts of the form FIELD=VALUE.

    `history` adds each value that the row has had up to that release.
    """
    from esker.reading.row_history import row_history
    from esker.reading.trace import find_row, origins

    reader = reader_for(hub, project, events)
    release, values = reader.find(ref), [key] if isinstance(key, str) else key
    row, versions = row_history(release, values) if history else (find_row(release, values), None)
    found = tuple(origins(reader, release, row)) if row else ()
    return TraceDocument(reference=release.manifest.reference, row=row, origins=found, history=versions)
