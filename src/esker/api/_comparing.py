"""Asking about rows: `diff` and `trace`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from esker.api._document import Document, Folder
from esker.api._reading import Address, reader_for
from esker.config.registry import Registry
from esker.contract.compatibility import Change, changes
from esker.contract.references import Reference
from esker.contract.schema_json import Schema, parse_schema, schema_json, shape_of
from esker.hub.client.cache import CachedRelease
from esker.hub.client.reader import Reader
from esker.hub.errors import NotOnHub
from esker.hub.releases import newest_live
from esker.publishing.destination import destination
from esker.reading.diff import RowChanges, diff_rows
from esker.reading.rows import built_parquet
from esker.reading.trace import Origin, find_row, origins
from esker.support.errors import UnknownName
from esker.support.events import DEFAULT_EVENTS, Events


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
