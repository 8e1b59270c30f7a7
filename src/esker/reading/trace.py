"""Follows one row of a release back to the file or page that it was read from."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from esker.contract.fields import ID_COLUMN, LINEAGE_COLUMN, ROW_COLUMN, Shape
from esker.contract.lineage import Batch, Lineage, Upstream
from esker.contract.references import Dataset, Reference
from esker.contract.schema_json import shape_of
from esker.fieldtypes.values import literal
from esker.hub.client.cache import CachedRelease
from esker.hub.client.reader import Reader
from esker.hub.errors import DamagedHub, NotOnHub
from esker.hub.releases import Release, entries_back, resolve
from esker.reading.results import Origin, Row
from esker.reading.rows import parquet_file, row_at
from esker.support.batches import ParquetBatches
from esker.support.errors import PermanentError, UsageError

# The fields that pick a row, with their values as they are typed.
Wanted = dict[str, str]


class NoSuchRow(PermanentError):
    pass


def find_row(release: CachedRelease, values: Sequence[str]) -> Row:
    """The one row that the --key values identify."""
    if not (found := locate(release, candidates := interpretations(release, values))):
        raise NoSuchRow(f"no row of {release.release} has {described(candidates[0])}")
    return found[1]


def locate(release: CachedRelease, candidates: Sequence[Wanted]) -> tuple[Wanted, Row] | None:
    """The first of the candidates that matches a row, and that row."""
    shape = shape_of(release.schema())
    with parquet_file(release.data()) as file:
        for wanted in candidates:
            count, position = find_matches(file, shape, wanted)
            if count > 1:
                raise NoSuchRow(f"{count:,} rows have {described(wanted)}", remedy="add another --key FIELD=VALUE")
            if count and (row := row_at(file, position)):
                return wanted, row
    return None


def interpretations(release: CachedRelease, values: Sequence[str]) -> list[Wanted]:
    """What the --key values may mean, the plainest first. Raises if they can mean nothing."""
    shape = shape_of(release.schema())
    if found := list(_interpretations(shape, values)):
        return found
    if shape.key:
        example = " ".join(f"--key {name.upper()}" for name in shape.key)
        raise UsageError(f"the key of {release.release} is [{', '.join(shape.key)}]", remedy=f"give {example}")
    raise NoSuchRow(f"{release.release} has no key", remedy="pick a row with --key FIELD=VALUE, once or more")


def _interpretations(shape: Shape, values: Sequence[str]) -> Iterator[Wanted]:
    named = dict(value.partition("=")[::2] for value in values if "=" in value)
    is_named = bool(named) and len(named) == len(values) and set(named) <= set(shape.fields)
    if shape.key and len(values) == len(shape.key):
        yield dict(zip(shape.key, values, strict=True))
    if is_named:
        yield named
    elif len(values) == 1:
        if shape.entity_type and values[0].startswith("esker:"):
            yield {ID_COLUMN: values[0]}
        if len(parts := values[0].split(",")) == len(shape.key) > 1:
            yield dict(zip(shape.key, parts, strict=True))


def find_matches(file: ParquetBatches, shape: Shape, wanted: Wanted) -> tuple[int, int]:
    """How many rows match, and the position of one."""
    try:
        scalars = {
            name: pa.scalar(literal(shape.columns()[name], text), file.schema_arrow.field(name).type)
            for name, text in wanted.items()
        }
    except (ValueError, TypeError):
        return 0, 0
    count = position = start = 0
    for batch in file.batches(list(wanted)):
        matches: Any = True
        for name, scalar in scalars.items():
            matches = pc.and_(matches, pc.equal(batch[name], scalar))
        if matches.true_count:
            count, position = count + matches.true_count, start + pc.index(matches, True).as_py()
        start += len(batch)
    return count, position


def described(wanted: Wanted) -> str:
    return " and ".join(f"{name} = {text!r}" for name, text in wanted.items())


def origins(reader: Reader, release: CachedRelease, row: Row) -> Iterator[Origin]:
    """Each batch that the row passed through, from this release back through its upstreams."""
    seen = set()
    for depth in itertools.count():
        seen.add(str(release.release))
        lineage = release.lineage()
        batch, record = batch_of(release.release, lineage, row), row.get(ROW_COLUMN)
        if batch.inputs:
            batches = {batch.lineage_id: batch for batch in lineage.batches}
            yield origin_of(depth, release.release, batch, record, "made by a query, from these inputs")
            yield from (
                origin_of(depth + 1, release.release, batches[id], None) for id in batch.inputs if id in batches
            )
            return
        upstream = _upstream_release(reader, release, batch.upstream) if batch.upstream and record else None
        if not record or not upstream or str(upstream.release) in seen:
            note = "this build of the upstream is not on the hub, so the trace ends here" if batch.upstream else None
            origin = origin_of(depth, release.release, batch, record, note if record else None)
            if record and release.manifest.recipe:
                from esker.reading.kept.cells import source_cells

                origin = origin.model_copy(update={"cells": source_cells(release, batch, record)})
            yield origin
            return
        yield origin_of(depth, release.release, batch, record)
        with parquet_file(upstream.data()) as file:
            release, row = upstream, row_at(file, record - 1) or {}


def batch_of(release: Release, lineage: Lineage, row: Row) -> Batch:
    for batch in lineage.batches:
        if batch.lineage_id == row.get(LINEAGE_COLUMN):
            return batch
    raise DamagedHub(f"lineage.json of {release} does not list the batch that the row names")


def origin_of(depth: int, release: Release, batch: Batch, record: int | None, note: str | None = None) -> Origin:
    facts = batch.model_dump(include={"source_url", "fetched_at", "sha256"})
    return Origin(depth=depth, release=str(release), record=record, note=note, **facts)


def _upstream_release(reader: Reader, downstream: CachedRelease, upstream: Upstream) -> CachedRelease | None:
    """The release with the very bytes that were read. One built locally has no number, so its hash must find it."""
    dataset = Dataset(upstream.owner or downstream.manifest.owner, upstream.id)
    if (locked := reader.lock.get(dataset)) and locked.content_hash == upstream.content_hash:
        return reader.from_lock(locked)
    hub = downstream.connect()
    candidates = [dataset]
    if not upstream.owner:
        with suppress(NotOnHub):
            candidates += [other for other in hub.datasets() if other.id == dataset.id and other != dataset]
    for candidate in candidates:
        head = hub.state(candidate)
        entries = [hub.entry(candidate, upstream.release)] if upstream.release else entries_back(hub, candidate, head)
        for release in filter(None, map(Release.of, entries)):
            if release.manifest.content_hash == upstream.content_hash:
                with suppress(NotOnHub):
                    exact = resolve(hub, Reference(candidate, release.version, release.number), head)
                    return replace(downstream, release=exact)
    return None
