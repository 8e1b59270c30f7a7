"""Reads a pipeline's sources into parts, and assembles the parts into the dataset's Parquet file.

`run`, `push`, `test`, `preview` and `new` all build through here.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from esker.build.keys import count_repeated, refuse_repeated
from esker.build.parquet import DatasetWriter
from esker.build.parts import REJECTS, ROWS, BuiltPart, CellSource, write_part
from esker.build.plan import Plan
from esker.build.query import QueryResult
from esker.build.rejects import RowCounts, refuse_bad_rows, write_rejected
from esker.build.sorting import SORT_KEY, external_sort, rows_at, with_sort_keys
from esker.build.sql.engine import POSITION, RowEngine, narrow_columns, numbered, select_batches
from esker.contract.fields import LINEAGE_COLUMN, ROW_COLUMN
from esker.contract.lineage import Batch
from esker.sources.chunks import Reading
from esker.support.batches import read_batches
from esker.support.events import Events


@dataclass(frozen=True)
class BuiltDataset:
    """A build's files in its scratch folder. `in_source_order` still has the duplicates that `path` does not."""

    path: Path
    in_source_order: Path
    rejected: Path | None
    tally: RowCounts
    duplicates: int
    batches: Sequence[Batch]
    labels: Mapping[str, str]
    # Known if `path` is one part's file, and that was hashed as it was written.
    sha256: str | None = None
    data_hash: str | None = None


def reading_of(plan: Plan, name: str, scratch: Path) -> Reading:
    """The request to read one source: its columns and scratch folder. A query may use any column."""
    folder = scratch / f"source-{name}"
    folder.mkdir(exist_ok=True)
    columns, hints = (None, plan.query.names) if plan.query else (plan.columns, ())
    return Reading(plan.project, plan.pipeline, name, plan.scope, columns, hints, scratch=folder)


def read_here(
    plan: Plan, sources: Mapping[str, CellSource], scratch: Path, events: Events, sparse: bool = False
) -> list[BuiltPart]:
    """Builds all of a pipeline's sources as one part, in this process. `sparse` records may omit columns."""
    cells = QueryResult(plan, plan.query, sources, scratch, sparse) if plan.query else next(iter(sources.values()))
    return [write_part(plan, cells, scratch, events)]


def assemble(plan: Plan, parts: Sequence[BuiltPart], scratch: Path, note: Callable[[str], None]) -> BuiltDataset:
    """Joins the parts into one file. Raises if there are too many bad rows, or a key or unique value repeats."""
    pipeline, tally = plan.pipeline, RowCounts()
    for part in parts:
        tally.add(part.tally)
    labels = {id: label for part in parts for id, label in part.labels.items()}
    for text in {text: None for part in parts for text in part.notes}:
        note(text)
    refuse_bad_rows(plan, tally, len(labels))

    path = in_source_order = _join_parts(plan, parts, scratch)
    deduplicate, written = False, tally.kept
    if pipeline.key and pipeline.on_duplicate == "fail":
        refuse_repeated(plan, path, pipeline.key, labels, scratch)
    elif pipeline.key:
        deduplicate = count_repeated(plan, path, pipeline.key, scratch) > 0
    if deduplicate or plan.query:
        path = scratch / "rewritten.parquet"
        written = _rewrite(plan, in_source_order, path, deduplicate=deduplicate)
    refuse_repeated_values(plan, path, labels, scratch)

    rejected = scratch / "rejected.jsonl" if tally.rejected else None
    if rejected:
        write_rejected(plan, [part.folder / REJECTS for part in parts if part.tally.rejected], rejected)
    batches = [batch for part in parts for batch in part.batches]
    hashes = (parts[0].sha256, parts[0].data_hash) if path == parts[0].folder / ROWS else ()
    return BuiltDataset(path, in_source_order, rejected, tally, tally.kept - written, batches, labels, *hashes)


def refuse_repeated_values(plan: Plan, path: Path, labels: Mapping[str, str], scratch: Path) -> None:
    for name, field in plan.pipeline.shape.fields.items():
        if field.unique and (name,) != plan.pipeline.key:
            refuse_repeated(plan, path, [name], labels, scratch)


def write_tables(plan: Plan, tables: Iterable[pa.Table | pa.RecordBatch], path: Path) -> int:
    with (
        closing(RowEngine(plan.project, path.parent)) as engine,
        DatasetWriter(path, plan.pipeline.shape, engine) as out,
    ):
        for table in tables:
            out.write(pa.table(table))
    return out.rows


def _join_parts(plan: Plan, parts: Sequence[BuiltPart], scratch: Path) -> Path:
    if len(parts) == 1:
        return parts[0].folder / ROWS
    path = scratch / "joined.parquet"
    write_tables(plan, (batch for part in parts for batch in read_batches(part.folder / ROWS)), path)
    return path


def _canonical_order(plan: Plan) -> Sequence[str]:
    # A key is unique by now, so nothing after it could decide the order.
    return plan.pipeline.key or [*plan.pipeline.shape.fields, LINEAGE_COLUMN, ROW_COLUMN]


def _rewrite(plan: Plan, source: Path, path: Path, *, deduplicate: bool) -> int:
    """Keeps one row of each key if asked to, and sorts the result of a query. Returns the number of rows."""
    project, scratch, rows = plan.project, path.parent, read_batches(source)
    if deduplicate:
        chosen = "min" if plan.pipeline.on_duplicate == "keep_first" else "max"
        key = ", ".join(narrow_columns(pq.read_schema(source), plan.pipeline.key))
        sql = f"SELECT {chosen}({POSITION}) AS {POSITION} FROM {numbered(source)} GROUP BY {key}"
        rows = rows_at(project, scratch, source, select_batches(project, scratch, sql, [source]))
    with closing(RowEngine(project, scratch)) as engine:
        if plan.query:
            rows = external_sort(project, scratch, with_sort_keys(engine, rows, _canonical_order(plan)), SORT_KEY)
        return write_tables(plan, rows, path)
