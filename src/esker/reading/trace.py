"""Follows one row of a release back to the file or page that it was read from."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from esker.contract.fields import ID_COLUMN, LINEAGE_COLUMN, ROW_COLUMN, Shape
from esker.contract.lineage import Batch, Upstream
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


class NoSuchRow(PermanentError):
    pass


def find_row(release: CachedRelease, values: Sequence[str]) -> Row:
    """The one row that the --key values identify."""
    shape = shape_of(release.schema())
    if not (interpretations := list(_interpretations(shape, values))):
        if shape.key:
            example = " ".join(f"--key {name.upper()}" for name in shape.key)
            raise UsageError(f"the key of {release.release} is [{', '.join(shape.key)}]", remedy=f"give {example}")
        raise NoSuchRow(f"{release.release} has no key", remedy="pick a row with --key FIELD=VALUE, once or more")
    with parquet_file(release.data()) as file:
        for wanted in interpretations:
            count, position = _find_matches(file, shape, wanted)
            if count > 1:
                raise NoSuchRow(f"{count:,} rows have {_described(wanted)}", remedy="add another --key FIELD=VALUE")
            if count and (row := row_at(file, position)):
                return row
    raise NoSuchRow(f"no row of {release.release} has {_described(interpretations[0])}")


def _interpretations(shape: Shape, values: Sequence[str]) -> Iterator[dict[str, str]]:
    """What the --key values may mean, the plainest first."""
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


def _find_matches(file: ParquetBatches, shape: Shape, wanted: dict[str, str]) -> tuple[int, int]:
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


def _described(wanted: dict[str, str]) -> str:
    return " and ".join(f"{name} = {text!r}" for name, text in wanted.items())


def origins(reader: Reader, release: CachedRelease, row: Row) -> Iterator[Origin]:
    """Each batch that the row passed through, from this release back through its upstreams."""
    seen = set()
    for depth in itertools.count():
        seen.add(str(release.release))
        batches = {batch.lineage_id: batch for batch in release.lineage().batches}
        if (batch := batches.get(row.get(LINEAGE_COLUMN, ""))) is None:
            raise DamagedHub(f"lineage.json of {release.release} does not list the batch that the row names")
        record = row.get(ROW_COLUMN)
        if batch.inputs:
            yield _origin(depth, release, batch, record, "made by a query, from these inputs")
            yield from (_origin(depth + 1, release, batches[id], None) for id in batch.inputs if id in batches)
            return
        upstream = _upstream_release(reader, release, batch.upstream) if batch.upstream and record else None
        if not record or not upstream or str(upstream.release) in seen:
            note = "this build of the upstream is not on the hub, so the trace ends here" if batch.upstream else None
            yield _origin(depth, release, batch, record, note if record else None)
            return
        yield _origin(depth, release, batch, record)
        with parquet_file(upstream.data()) as file:
            release, row = upstream, row_at(file, record - 1) or {}


def _origin(depth: int, release: CachedRelease, batch: Batch, record: int | None, note: str | None = None) -> Origin:
    facts = batch.model_dump(include={"source_url", "fetched_at", "sha256"})
    return Origin(depth=depth, release=str(release.release), record=record, note=note, **facts)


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
