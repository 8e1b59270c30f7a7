"""Merges fetched rows into a base, by walking both in key order."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from esker.build.dataset import write_tables
from esker.build.plan import Plan
from esker.build.sorting import SORT_KEY, aligned, external_sort, is_sorted, sort_keys, with_sort_keys
from esker.build.sql.engine import RowEngine
from esker.contract.arrow import arrow_schema
from esker.contract.fields import LINEAGE_COLUMN, ROW_COLUMN
from esker.support.batches import read_batches


def merge_files(plan: Plan, base: Path | None, fetched: Path, removed: Path, path: Path) -> int:
    """Writes the merged rows in key order, and returns their number. `removed` holds keys alone."""
    with closing(RowEngine(plan.project, path.parent)) as engine:
        in_order = partial(_in_key_order, plan, engine, path.parent)
        streams = [in_order(base) if base else (), in_order(fetched), in_order(removed)]
        values = partial(sort_keys, engine, names=list(plan.pipeline.shape.fields))
        merged = (_merged(old, new, gone, values) for old, new, gone in _ranges(streams) if old or new)
        return write_tables(plan, merged, path)


def _ranges(streams: Iterable[Iterable[pa.Table]]) -> Iterator[tuple[pa.Table | None, ...]]:
    """The old, new and gone rows of each range of keys.

    A base from before there was a key may repeat one across ranges. All its rows go if it was fetched or removed.
    """
    superseded: list[pa.Table] = []
    for old, new, gone in aligned(streams, SORT_KEY):
        for last in superseded:
            old = old and _without(old, last)
        superseded = [rows.slice(len(rows) - 1) for rows in (new, gone) if rows] or superseded
        yield old, new, gone


def _in_key_order(plan: Plan, engine: RowEngine, scratch: Path, path: Path) -> Iterator[pa.Table]:
    """The file's rows with their SORT_KEY. Only a file that is out of order is sorted, and a merged one never is."""
    key, names = plan.pipeline.key, pq.read_schema(path).names
    schema = pa.schema(field.with_nullable(True) for field in arrow_schema(plan.pipeline.shape) if field.name in names)
    rows = with_sort_keys(engine, (batch.select(schema.names).cast(schema) for batch in read_batches(path)), key)
    if is_sorted(with_sort_keys(engine, read_batches(path, key), key), SORT_KEY):
        return rows
    return external_sort(plan.project, scratch, rows, SORT_KEY)


def _merged(
    old: pa.Table | None, new: pa.Table | None, gone: pa.Table | None, values: Callable[[pa.Table], pa.Array]
) -> pa.Table:
    """The result for one range of keys. `values` gives bytes that are equal for rows with equal fields."""
    rows: pa.Table = old or new
    if old and new:
        new = _with_unchanged_lineage(old, new, values)
        rows = pa.concat_tables([_without(old, new), new]).sort_by(SORT_KEY)
    return _without(rows, gone) if gone else rows


def _with_unchanged_lineage(old: pa.Table, new: pa.Table, values: Callable[[pa.Table], pa.Array]) -> pa.Table:
    places = pc.index_in(new[SORT_KEY], old[SORT_KEY].combine_chunks())
    if places.null_count == len(places):
        return new
    replaced = old.take(places)
    unchanged = pc.and_(places.is_valid(), pc.equal(values(replaced), values(new)))
    for name in (LINEAGE_COLUMN, ROW_COLUMN):
        place = new.schema.get_field_index(name)
        new = new.set_column(place, new.field(place), pc.if_else(unchanged, replaced[name], new[name]))
    return new


def _without(rows: pa.Table, others: pa.Table) -> pa.Table:
    return rows.filter(pc.invert(pc.is_in(rows[SORT_KEY], others[SORT_KEY].combine_chunks())))
