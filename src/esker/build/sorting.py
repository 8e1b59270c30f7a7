"""Sorts, merges and fetches wide rows in bounded memory, which DuckDB cannot: long texts defeat its limit.

Let DuckDB join and group on narrow values and row numbers, then get the rows themselves from `rows_at`.
"""

import tempfile
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from esker.build.sql.engine import POSITION, RowEngine, quoted, sort_key
from esker.config.project import Project
from esker.support.batches import BATCH_BYTES, ParquetBatches, row_bytes

SORT_KEY = "esker_sort_key"
# A run is held twice while it is sorted, beside the row group that is being written.
_RUNS_IN_MEMORY_LIMIT, _LONGEST_RUN = 8, 2**30
_BLOCKS_PER_RUN = 256


def sort_keys(engine: RowEngine, rows: pa.Table | pa.RecordBatch, names: Sequence[str]) -> pa.Array:
    """For each row, bytes that compare as SQL compares these columns."""
    return engine.select([sort_key(map(quoted, names))], {name: rows[name] for name in names})[0]


def with_sort_keys(engine: RowEngine, batches: Iterable[pa.RecordBatch], names: Sequence[str]) -> Iterator[pa.Table]:
    for batch in batches:
        yield pa.table(batch).append_column(SORT_KEY, sort_keys(engine, batch, names))


def is_sorted(tables: Iterable[pa.Table], column: str) -> bool:
    last = None
    for table in filter(len, tables):
        keys = table[column]
        if (last is not None and keys[0].as_py() < last) or pc.any(pc.less(keys[1:], keys[:-1])).as_py():
            return False
        last = keys[-1].as_py()
    return True


def external_sort(project: Project, scratch: Path, tables: Iterable[pa.Table], column: str) -> Iterator[pa.Table]:
    """An external merge sort by a column of integers or bytes, without nulls. Rows that tie come in any order."""
    run_bytes = min(project.settings.memory_limit // _RUNS_IN_MEMORY_LIMIT, _LONGEST_RUN)
    runs = _sorted_runs(tables, column, run_bytes)
    run, is_last = next(runs)
    if is_last or not run:
        yield from _split(run, BATCH_BYTES) if run else ()
        return
    with tempfile.NamedTemporaryFile(dir=scratch, prefix="sort-") as spill:
        ends = [0]
        with pa.ipc.new_file(spill.name, run.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
            while run:
                for block in _split(run, run_bytes // _BLOCKS_PER_RUN):
                    writer.write_table(block)
                ends.append(writer.stats.num_record_batches)
                run, _ = next(runs, (None, True))
        with pa.OSFile(spill.name) as file, pa.ipc.open_file(file) as reader:
            streams = [map(pa.table, map(reader.get_batch, range(*span))) for span in pairwise(ends)]
            for pieces in aligned(streams, column):
                yield from _split(pa.concat_tables(filter(None, pieces)).sort_by(column), BATCH_BYTES)


def _sorted_runs(tables: Iterable[pa.Table], column: str, run_bytes: int) -> Iterator[tuple[pa.Table | None, bool]]:
    """Each run, and whether it is the last. The only run of no rows is None."""
    held, size = list[pa.Table](), 0
    for table in filter(len, tables):
        if size >= run_bytes:
            yield _sorted_run(held, column), False
            size = 0
        held.append(table)
        size += table.nbytes
    yield _sorted_run(held, column) if held else None, True


def _sorted_run(held: list[pa.Table], column: str) -> pa.Table:
    """Empties `held` first, so that its rows are not in memory a third time."""
    run = pa.concat_tables(held).combine_chunks()
    held.clear()
    return run.sort_by(column)


def _split(table: pa.Table, size: int) -> Iterator[pa.Table]:
    """Slices of about `size` bytes."""
    if table.nbytes <= size:
        yield table
        return
    # The added byte makes even rows of nulls fill a slice.
    slices = pc.divide(pc.cumulative_sum(pc.add(row_bytes(table), 1)), size)
    for start, end in pairwise([0, *pc.run_end_encode(slices).run_ends.to_pylist()]):
        yield table.slice(start, end - start)


class _SortedStream:
    """Tables in the order of a column, from whose front rows are taken."""

    def __init__(self, tables: Iterable[pa.Table], column: str) -> None:
        self._tables, self._column = filter(len, tables), column
        self._held: pa.Table | None = None
        self._enough = 0

    def held_keys(self) -> tuple[Any, Any] | None:
        """The first and last key in memory, or None at the end. It reads ahead, so that a merge takes long strides."""
        if len(self._held or ()) <= self._enough and (more := next(self._tables, None)):
            self._held, self._enough = pa.concat_tables([self._held, more]) if self._held else more, len(more) // 2
        return (self._held[self._column][0].as_py(), self._held[self._column][-1].as_py()) if self._held else None

    def take_through(self, key: Any) -> pa.Table | None:
        """Removes and returns the rows in memory up to this key, if there are any."""
        if not self._held or not (count := bisect_right(self._held[self._column], key, key=lambda k: k.as_py())):
            return None
        taken, self._held = self._held.slice(0, count), self._held.slice(count)
        return taken


def aligned(streams: Iterable[Iterable[pa.Table]], column: str) -> Iterator[list[pa.Table | None]]:
    """Walks sorted streams together: for one range of keys after another, each stream's rows in it, or None."""
    readers = [_SortedStream(tables, column) for tables in streams]
    while last_keys := [keys[1] for reader in readers if (keys := reader.held_keys())]:
        bound = min(last_keys)
        yield [reader.take_through(bound) for reader in readers]


def rows_at(project: Project, scratch: Path, path: Path, picks: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """The rows of a Parquet file at the POSITIONs in `picks`, in the file's order, with all the columns of `picks`.

    `picks` may come in any order, and is read to its end first. For another order, give it a column to sort by.
    """
    wanted, start = _SortedStream(external_sort(project, scratch, map(pa.table, picks), POSITION), POSITION), 0
    with ParquetBatches(path) as file:
        for group in range(file.num_row_groups):
            end = start + file.metadata.row_group(group).num_rows
            for batch in file.batches(groups=[group]) if (keys := wanted.held_keys()) and keys[0] < end else ():
                while wanted.held_keys() and (picked := wanted.take_through(start + len(batch) - 1)):
                    rows = pa.table(batch).take(pc.subtract(picked[POSITION], start))
                    yield pa.table([*rows.columns, *picked.columns], [*rows.column_names, *picked.column_names])
                start += len(batch)
            start = end
