"""The doubt `total_row`: a source's last row totals the others, and the pipeline does not filter it out."""

import re
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from esker.build.plan import Plan
from esker.contract.fields import LINEAGE_COLUMN, ROW_COLUMN
from esker.sources.chunks import Opened, TotalRow
from esker.support.events import Events

_FILTER = re.compile(r"\b(where|having|qualify|join|except|limit)\b", re.IGNORECASE)


def doubt_totals(plan: Plan, totals: Sequence[TotalRow], opened: Sequence[Opened], rows: Path, events: Events) -> None:
    """`rows` is the Parquet file that was built."""
    if not totals:
        return
    kept = _through_query(plan, totals, rows) if plan.query else _in_output(totals, opened, rows)
    if kept:
        first, others = kept[0], len(kept) - 1
        what = f"{opened[first.batch].label}: line {first.line}, {first.label!r}, is the total of the rows above it"
        more = f", and {others} more of the files end in a total" if others else ""
        remedy = "it would be counted twice: drop it with skip_footer, or filter it out with `where`"
        events.doubt("total_row", what + more, remedy)


def _in_output(totals: Sequence[TotalRow], opened: Sequence[Opened], rows: Path) -> list[TotalRow]:
    found = set[tuple[str, int]]()
    numbers = pa.array([total.row for total in totals], pa.int64())
    with pq.ParquetFile(rows) as file:
        for batch in file.iter_batches(columns=[LINEAGE_COLUMN, ROW_COLUMN]):
            ids, places = batch.filter(pc.is_in(batch[ROW_COLUMN], numbers)).columns
            found.update(zip(ids.to_pylist(), places.to_pylist(), strict=True))
    return [total for total in totals if (opened[total.batch].lineage_id, total.row) in found]


def _through_query(plan: Plan, totals: Sequence[TotalRow], rows: Path) -> list[TotalRow]:
    """A query's rows cannot be traced. One that filters is trusted, unless a total's label is in the output."""
    if not plan.where and not _FILTER.search(plan.pipeline.query or ""):
        return list(totals)
    found = set[str]()
    labels = pa.array([total.label for total in totals])
    with pq.ParquetFile(rows) as file:
        texts = [field.name for field in file.schema_arrow if field.type == pa.string()]
        for batch in file.iter_batches(columns=texts):
            for column in batch.columns:
                found.update(labels.filter(pc.is_in(labels, column)).to_pylist())
    return [total for total in totals if total.label in found]
