"""Looking at what is published: `manifest`, `schema`, `view`, `releases` and `search`."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, Literal

from esker.api._document import Document, Folder, Problem
from esker.api._reading import Address, reader_for
from esker.config.pipeline import Pipeline
from esker.config.registry import Registry
from esker.contract.compatibility import type_text
from esker.contract.fields import Field
from esker.contract.manifest import SCHEMA, Manifest
from esker.contract.model import Record
from esker.contract.references import Reference
from esker.contract.schema_json import bounds, enum_values, parse_schema, schema_json, shape_of
from esker.hub.client.reader import Reader
from esker.hub.errors import DamagedHub, NotOnHub
from esker.hub.releases import history, newest_entry
from esker.reading.search import search as search_hub
from esker.support.errors import UnknownName, UsageError
from esker.support.events import DEFAULT_EVENTS, Events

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
