"""The cursor field of an incremental dataset: its newest value, and the rows that it cannot keep track of."""

from collections.abc import Sequence
from contextlib import closing
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from esker.build.dataset import Dataset
from esker.build.parquet import row_groups
from esker.build.plan import Plan
from esker.build.sql.engine import connect, parquet_scan, quoted
from esker.contract.fields import LINEAGE_COLUMN
from esker.contract.lineage import Batch
from esker.contract.values import json_value
from esker.support.events import Events


def newest_value(path: Path, name: str, batches: Sequence[Batch]) -> Any:
    """The field's highest value, or None. A time later than its row's fetch is ignored: it would hide newer rows."""
    if name not in pq.read_schema(path).names:
        return None
    ids = pa.array([batch.lineage_id for batch in batches], pa.string())
    fetch_times = pa.array([batch.fetched_at for batch in batches], pa.timestamp("us", "UTC"))
    highest: list[int | date] = []
    for table in row_groups(path, [name, LINEAGE_COLUMN]):
        values = table[name]
        if pa.types.is_temporal(values.type):
            fetched = fetch_times.cast(values.type).take(pc.index_in(table[LINEAGE_COLUMN], ids))
            values = values.filter(pc.less_equal(values, fetched))
        if (value := pc.max(values).as_py()) is not None:
            highest.append(value)
    return max(highest, default=None)


def warn_of_gaps(plan: Plan, fetched: Dataset, events: Events) -> None:
    """Warns of rows that a later fetch may never bring again."""
    assert plan.pipeline.incremental
    name = plan.pipeline.incremental.field
    if fetched.tally.rejected:
        events.warn(
            f"rejected rows leave any older row with their key in place, and are not fetched again once {name} has "
            "passed them; when they are repaired, pass --full-refresh"
        )
    if any(table[name].null_count for table in row_groups(fetched.path, [name])):
        events.warn(
            f"some fetched rows have no {name}; unless the source always sends such rows, changes to them are missed"
        )


def doubt_older_rows(plan: Plan, base: Path, fetched: Path, scratch: Path, events: Events) -> None:
    """Raises `older_row` if a fetched row has an earlier cursor value than the row that it replaces."""
    assert plan.pipeline.incremental
    name, key = plan.pipeline.incremental.field, plan.pipeline.key
    if name not in pq.read_schema(base).names:
        return
    cursor, columns = quoted(name), ", ".join(map(quoted, key))
    sql = f"""SELECT count(*) OVER (), old.{cursor}, new.{cursor}, {columns}
              FROM {parquet_scan(fetched)} new JOIN {parquet_scan(base)} old USING ({columns})
              WHERE new.{cursor} < old.{cursor} ORDER BY {columns} LIMIT 1"""
    with closing(connect(plan.project, scratch, [base, fetched])) as connection:
        first = connection.sql(sql).to_arrow_reader().read_all()
    if first.num_rows:
        count, was, now, *values = (json_value(column[0].as_py()) for column in first.columns)
        row = ", ".join(f"{field} {value!r}" for field, value in zip(key, values, strict=True))
        others = f", and in {count - 1:,} more" if count > 1 else ""
        events.doubt(
            "older_row",
            f"a fetched row replaces a newer one: {name} goes back from {was} to {now} in the row with {row}{others}",
            "check that the source is not a stale copy; if it was corrected, pass --full-refresh or accept this doubt",
        )
