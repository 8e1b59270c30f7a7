"""Joins the days of a backfill into one increment, with the effect of merging them one after another."""

import shutil
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import pyarrow.parquet as pq

from esker.build.dataset import BuiltDataset, write_tables
from esker.build.incremental import Changes, write_rows
from esker.build.plan import Plan
from esker.build.rejects import RowCounts
from esker.build.sorting import rows_at
from esker.build.sql.engine import POSITION, numbered, parquet_scan, quoted, select_batches
from esker.support.batches import read_batches


def join_days(plan: Plan, days: Sequence[Changes], folder: Path) -> Changes:
    """A day's row stays unless a later day brings its key, removes its key, or has its `replace_by` value."""
    assert plan.pipeline.incremental
    folder.mkdir()
    joined = Changes(folder)
    key = ", ".join(map(quoted, plan.pipeline.key))
    rows, removed = [day.rows for day in days], [day.removed for day in days]
    keys = f"SELECT {key}, esker_day FROM {_by_day(rows)} UNION ALL SELECT {key}, esker_day FROM {_by_day(removed)}"
    last = f"SELECT {key}, max(esker_day) AS esker_day FROM ({keys}) GROUP BY ALL"
    sql = f"SELECT {POSITION} FROM {_by_day(rows)} SEMI JOIN ({last}) USING ({key}, esker_day)"
    if name := plan.pipeline.incremental.replace_by:
        newest = f"SELECT {quoted(name)} AS esker_value, max(esker_day) AS esker_last FROM {_by_day(rows)} GROUP BY ALL"
        sql += f" ANTI JOIN ({newest}) ON {quoted(name)} = esker_value AND esker_day < esker_last"
        values = f"SELECT DISTINCT {quoted(name)} FROM {_by_day(rows)}"
        write_rows(plan, values, rows, pq.read_schema(days[0].replaced), joined.replaced)
    every_day = folder / "days.parquet"
    write_tables(plan, (batch for file in rows for batch in read_batches(file)), every_day)
    staying = select_batches(plan.project, folder, sql, [*rows, *removed])
    write_tables(plan, rows_at(plan.project, folder, every_day, staying), joined.rows)
    every_day.unlink()
    gone = f"SELECT DISTINCT {key} FROM ({keys}) ANTI JOIN {parquet_scan(joined.rows)} USING ({key})"
    write_rows(plan, gone, [*rows, *removed, joined.rows], pq.read_schema(removed[0]), joined.removed)
    return joined


def _by_day(files: Sequence[Path]) -> str:
    """SQL for the rows of all the files, each with its POSITION among them, and its file's number as `esker_day`."""
    starts = accumulate((pq.read_metadata(file).num_rows for file in files), initial=0)
    selects = [
        f"SELECT * REPLACE ({POSITION} + {start} AS {POSITION}), {day} AS esker_day FROM {numbered(file)}"
        for day, (file, start) in enumerate(zip(files, starts, strict=False))
    ]
    # DuckDB limits the depth of an expression, so the unions are nested in pairs.
    while len(selects) > 1:
        selects = [f"FROM ({' UNION ALL '.join(selects[n : n + 2])})" for n in range(0, len(selects), 2)]
    return f"({selects[0]})"


def as_one_dataset(days: Sequence[BuiltDataset], rows: Path, scratch: Path) -> BuiltDataset:
    """The days' counts, batches and rejected rows together. A row that a later day replaces counts as a duplicate."""
    tally = RowCounts()
    for day in days:
        tally.add(day.tally)
    rejected = scratch / "rejected.jsonl" if tally.rejected else None
    if rejected:
        with rejected.open("wb") as whole:
            for path in filter(None, (day.rejected for day in days)):
                with path.open("rb") as file:
                    shutil.copyfileobj(file, whole)
    return BuiltDataset(
        path=rows,
        in_source_order=rows,
        rejected=rejected,
        tally=tally,
        duplicates=tally.kept - pq.read_metadata(rows).num_rows,
        batches=[batch for day in days for batch in day.batches],
        labels={id: label for day in days for id, label in day.labels.items()},
    )
