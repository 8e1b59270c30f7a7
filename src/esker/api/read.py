"""Getting a release's data: `get`, `path` and `pull`."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from esker.api._document import Document, Folder, Problem
from esker.config.pipeline import Pipeline
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.contract.compatibility import Change, changes, type_text
from esker.contract.data_package import DATA_FILE, data_package
from esker.contract.manifest import DATA, MANIFEST, SCHEMA, Artifact, Manifest
from esker.contract.references import Reference
from esker.contract.schema_json import Schema, bounds, enum_values, parse_schema, schema_json, shape_of
from esker.fieldtypes.field import Field
from esker.hub.client.cache import CachedRelease
from esker.hub.client.reader import Reader
from esker.hub.errors import DamagedHub, NotOnHub
from esker.hub.releases import history, newest_entry, newest_live
from esker.publishing.destination import destination
from esker.reading.diff import RowChanges, diff_rows
from esker.reading.export import exporting
from esker.reading.rows import built_parquet
from esker.reading.search import search as search_hub
from esker.reading.trace import Origin, find_row, origins
from esker.support.errors import UnknownName, UsageError
from esker.support.events import DEFAULT_EVENTS, Events
from esker.support.files import replace_text, replacing, sha256_of
from esker.support.models import Record

if TYPE_CHECKING:
    import pyarrow as pa

Address = str | os.PathLike[str] | None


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
        folder = Path(output).expanduser().absolute()
        _warn_of_replacing(folder, manifest, events)
        for name, cached in files.items():
            with replacing(folder / name) as temporary:
                shutil.copyfile(cached, temporary)
        replace_text(folder / MANIFEST, manifest.text())
        files = {name: folder / name for name in (*files, MANIFEST)}
    return PullDocument(
        reference=manifest.reference,
        version=release.version,
        release=release.number,
        record_count=manifest.record_count,
        content_hash=manifest.content_hash,
        path=files[DATA] if output is None else files[DATA].parent,
        files=files,
    )


def _warn_of_replacing(folder: Path, manifest: Manifest, events: Events) -> None:
    """Every release's files have the same names. Replacing a release of the same dataset is an update."""
    try:
        there = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        if not any((folder / name).exists() for name in (*manifest.artifacts, MANIFEST)):
            return
        held = "files of the same names"
    else:
        if (there.owner, there.domain_id) == (manifest.owner, manifest.domain_id):
            return
        held = f"the files of {there.reference}"
    events.warn(f"{folder} held {held}, which {manifest.reference} replaces; give each dataset its own folder")


_CONSTRAINTS = ("pattern", "min_length", "max_length", "min_items", "max_items")


class ManifestDocument(Document):
    document: Literal["esker/manifest/1"] = "esker/manifest/1"
    reference: str
    manifest: Manifest


class DescribedField(Record):
    """A value inside an object is named `a.b`, and one inside a list `a[]`."""

    name: str
    type: str
    required: bool
    unit: str | None
    description: str | None
    constraints: dict[str, Any]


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


class ListedRelease(Record):
    reference: str
    version: str
    release: int
    status: Literal["live", "yanked", "purged"]
    reason: str | None
    published_at: datetime
    produced_by: str
    record_count: int
    content_hash: str
    run_id: str


class ReleasesDocument(Document):
    """Newest first. `reason` is that of a yank."""

    document: Literal["esker/releases/1"] = "esker/releases/1"
    dataset: str
    releases: tuple[ListedRelease, ...]


class FoundDataset(Record):
    dataset: str
    version: str
    release: int
    title: str | None
    description: str | None
    deprecated: str | None
    published_at: datetime
    record_count: int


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
    reader = reader_for(hub, project, events)
    if pipeline := _local(reader, ref):
        name, content = f"{pipeline.id}@{pipeline.version}", schema_json(pipeline.shape).encode()
    else:
        release = reader.find(ref)
        name, content = release.manifest.reference, release.file(SCHEMA).read_bytes()
    shape = shape_of(parse_schema(content))
    fields = tuple(_described(shape.fields))
    return SchemaDocument(
        reference=name, key=shape.key, entity_type=shape.entity_type, fields=fields, text=content.decode()
    )


def view(
    ref: str, *, limit: int = 20, hub: Address = None, project: Folder = None, events: Events = DEFAULT_EVENTS
) -> ViewDocument:
    """The first rows of a release, or of a pipeline's local output."""
    from esker.reading.rows import built_parquet, first_rows, parquet_file

    if limit < 0:
        raise UsageError("--limit cannot be negative")
    reader = reader_for(hub, project, events)
    if pipeline := _local(reader, ref):
        name, data = f"{pipeline.id}@{pipeline.version}", built_parquet(reader.project, pipeline)
    else:
        release = reader.find(ref)
        name, data = release.manifest.reference, release.data()
    with parquet_file(data) as file:
        columns, rows = file.schema_arrow.names, first_rows(file, limit)
        return ViewDocument(reference=name, record_count=file.metadata.num_rows, columns=columns, rows=tuple(rows))


def releases(
    ref: str, *, hub: Address = None, project: Folder = None, events: Events = DEFAULT_EVENTS
) -> ReleasesDocument:
    """A dataset's releases, yanked ones too. A version or a range in `ref` narrows the list."""
    reader = reader_for(hub, project, events)
    if "/" in ref:
        reference, store = Reference.parse(ref), reader.hub()
    else:
        locked = reader.locked(ref)
        reference, store = Reference(locked.dataset), reader.hub(reader.hub_of(locked))
    listed = [
        ListedRelease(
            reference=str(release),
            version=release.version,
            status="live" if not yanked else "purged" if yanked.purged else "yanked",
            reason=yanked.reason if yanked else None,
            **release.manifest.model_dump(include=_shared_with(ListedRelease)),
        )
        for release, yanked in history(store, reference.dataset, newest_entry(store, reference.dataset))
        if reference.admits(release.version) and reference.release in (None, release.number)
    ]
    if not listed:
        raise NotOnHub(f"no release matches {reference}", remedy=f"'esker releases {reference.dataset}' lists them all")
    return ReleasesDocument(dataset=str(reference.dataset), releases=tuple(listed))


def search(
    text: str = "", *, hub: Address = None, project: Folder = None, events: Events = DEFAULT_EVENTS
) -> SearchDocument:
    """The datasets whose name, title or description holds every word of `text`."""
    found, problems = [], []
    for result in search_hub(reader_for(hub, project, events).hub(), text):
        if isinstance(result, DamagedHub):
            problems.append(Problem.of(result))
        else:
            facts = result.manifest.model_dump(include=_shared_with(FoundDataset))
            found.append(FoundDataset(dataset=str(result.dataset), version=result.version, **facts))
    return SearchDocument(datasets=tuple(found), problems=tuple(problems))


def _shared_with(model: type[Record]) -> set[str]:
    return set(model.model_fields) & set(Manifest.model_fields)


def _local(reader: Reader, name: str) -> Pipeline | None:
    """The project's own pipeline of this id, which comes before a locked dataset of the same id."""
    if "/" in name or not reader.project.exists:
        return None
    try:
        pipeline = Registry(reader.project).get(name)
    except UnknownName as unknown:
        if any(dataset.id == name for dataset in reader.lock):
            return None
        remedy = unknown.remedy or "for a published dataset, give its owner (owner/id)"
        raise UnknownName(unknown.message, details=unknown.details, remedy=remedy) from None
    if not pipeline.is_dataset:
        raise UnknownName(f"{name} has no fields, so it has no schema and no rows")
    return pipeline


def _described(fields: Mapping[str, Field], prefix: str = "") -> Iterator[DescribedField]:
    for name, field in fields.items():
        stated = {key: getattr(field, key) for key in _CONSTRAINTS} | bounds(field)
        stated |= {"enum": enum_values(field) or None, "unique": field.unique or None}
        yield DescribedField(
            name=prefix + name,
            type=type_text(field),
            required=field.required,
            unit=field.unit,
            description=field.description,
            constraints={key: value for key, value in stated.items() if value is not None},
        )
        if field.items:
            yield from _described({"[]": field.items}, prefix + name)
        yield from _described(field.fields or {}, f"{prefix}{name}.")


_FORMS = ("csv", "jsonl", "datapackage")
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
    hub: Address = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> ExportDocument:
    """`form` is csv, jsonl or datapackage. `output` is a path, or for the first two a function that takes the text.

    It defaults to `<id>.csv`, `<id>.jsonl` or the folder `<id>`, in the working directory.
    """
    if form not in _FORMS:
        raise UsageError(f"--as is one of {', '.join(_FORMS)}, not {form!r}")
    if form == "datapackage" and callable(output):
        raise UsageError("a Data Package is a folder, so it needs a path")
    reader = reader_for(hub, project, events)
    release = reader.find(ref)
    manifest, shape = release.manifest, shape_of(release.schema())
    path = None
    with exporting(reader.project, release.data(), shape) as rows:
        guarded = {} if form == "jsonl" else rows.formulas()
        pieces = rows.jsonl() if form == "jsonl" else rows.csv()
        if callable(output):
            for piece in pieces:
                output(piece)
        elif form == "datapackage":
            path = Path(output or manifest.domain_id).expanduser()
            _write(csv := path / DATA_FILE, pieces, events)
            written = Artifact(sha256=sha256_of(csv), bytes=csv.stat().st_size)
            package = data_package(manifest, shape, written, {*guarded, *rows.empty_texts()})
            replace_text(path / "datapackage.json", json.dumps(package, indent=2, ensure_ascii=False) + "\n")
        else:
            path = Path(output or ".").expanduser()
            _write(path := path / f"{manifest.domain_id}.{form}" if path.is_dir() else path, pieces, events)
    if guarded:
        events.note(f"cells of {', '.join(guarded)} that a spreadsheet would run start with '; --as jsonl is exact")
    return ExportDocument(
        reference=manifest.reference,
        form=form,
        record_count=manifest.record_count,
        guarded_cells=sum(guarded.values()),
        path=path,
    )


def _write(path: Path, pieces: Iterable[str], events: Events) -> None:
    # A device or a pipe, such as /dev/stdout, must be written and not replaced.
    destination = nullcontext(path) if path.exists() and not path.is_file() else replacing(path.resolve())
    with events.progress(f"writing {path.name}") as advance, destination as target, target.open("wb") as file:
        for piece in pieces:
            advance(file.write(piece.encode()))


class _Compared(Document):
    old: str
    new: str
    schema_changes: tuple[Change, ...]


class DiffDocument(RowChanges, _Compared):
    """What differs between two releases, or between a release and the local output."""

    document: Literal["esker/diff/1"] = "esker/diff/1"


class TraceDocument(Document):
    """A row, and each batch that it passed through, from the release asked about back to the source."""

    document: Literal["esker/trace/1"] = "esker/trace/1"
    reference: str
    row: dict[str, Any]
    origins: tuple[Origin, ...]


@dataclass(frozen=True)
class _Side:
    name: str
    data: Path
    schema: Schema

    @classmethod
    def of(cls, release: CachedRelease) -> "_Side":
        return cls(release.manifest.reference, release.data(), release.schema())


def diff(
    ref: str,
    other: str | None = None,
    *,
    owner: str | None = None,
    hub: Address = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> DiffDocument:
    """Compare `ref` with `other`. With `ref` alone, compare the last release with the pipeline's local output."""
    reader = reader_for(hub, project, events, needs_project=other is None)
    # That one of two compared releases is the older is no news.
    reader.warns_of_superseded = False
    old, new = (_Side.of(reader.find(ref)), _Side.of(reader.find(other))) if other else _with_local(reader, ref, owner)
    rows = diff_rows(reader.project, old.data, new.data, (shape_of(old.schema).key, shape_of(new.schema).key))
    return DiffDocument(old=old.name, new=new.name, schema_changes=tuple(changes(old.schema, new.schema)), **dict(rows))


def _with_local(reader: Reader, ref: str, owner: str | None) -> tuple[_Side, _Side]:
    project = reader.project
    pipeline = Registry(project).get(Reference.parse(ref).dataset.id if "/" in ref else ref)
    if not pipeline.is_dataset:
        raise UnknownName(f"{pipeline.id} has no fields, so it has no rows to compare")
    data = built_parquet(project, pipeline)
    local = _Side(project.shown(data), data, parse_schema(schema_json(pipeline.shape).encode()))
    if "/" in ref:
        return _Side.of(reader.find(ref)), local
    target = destination(project, pipeline, owner, reader.hub())
    if not (last := newest_live(target.hub, target.dataset, target.hub.state(target.dataset), pipeline.version)):
        raise NotOnHub(
            f"{target.dataset} has no live release to compare with", remedy=f"run 'esker push {pipeline.id}'"
        )
    return _Side.of(CachedRelease(last, reader.cache, reader.hub, reader.events)), local


def trace(
    ref: str, *, key: str | Sequence[str], hub: Address = None, project: Folder = None, events: Events = DEFAULT_EVENTS
) -> TraceDocument:
    """Where one row came from. `key` has a text for each field of the key, or texts of the form FIELD=VALUE."""
    reader = reader_for(hub, project, events)
    release = reader.find(ref)
    row = find_row(release, [key] if isinstance(key, str) else key)
    return TraceDocument(reference=release.manifest.reference, row=row, origins=tuple(origins(reader, release, row)))
