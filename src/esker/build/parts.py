"""Builds a part: a Parquet file of the good rows of some of a source's batches, with counts of the other rows."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from esker.build.parquet import DatasetWriter
from esker.build.plan import Plan
from esker.build.rejects import RowCounts, tolerates
from esker.build.rows import KEPT_BEFORE, type_chunk
from esker.build.secret_search import SecretSearch
from esker.build.sql.engine import RowEngine
from esker.contract.fields import LINEAGE_COLUMN, ROW_COLUMN
from esker.contract.lineage import Batch
from esker.fieldtypes.parsing.evidence import Evidence
from esker.formats.file import TotalRow
from esker.sources.chunks import Chunk, Opened
from esker.support.batches import read_batches
from esker.support.events import Events
from esker.support.parallel import overlapped

ROWS, REJECTS, DROPPED = "rows.parquet", "rejects.parquet", "dropped.parquet"


class CellSource(Protocol):
    """A source's reader, or a query's result."""

    @property
    def opened(self) -> Sequence[Opened]: ...

    def chunks(self) -> Iterator[Chunk]: ...

    def batches(self) -> list[Batch]: ...

    def total_rows(self) -> list[TotalRow]: ...


@dataclass
class BuiltPart:
    """A finished part. `folder` holds ROWS and, if there were any, REJECTS and the keys that `where` DROPPED."""

    folder: Path
    tally: RowCounts = field(default_factory=RowCounts)
    notes: dict[str, None] = field(default_factory=dict)
    batches: list[Batch] = field(default_factory=list)
    # How messages name each batch, by lineage id.
    labels: dict[str, str] = field(default_factory=dict)
    # Of ROWS: its bytes, and its values if the plan asks for that.
    sha256: str | None = None
    data_hash: str | None = None


def write_part(plan: Plan, cells: CellSource, folder: Path, events: Events) -> BuiltPart:
    folder.mkdir(parents=True, exist_ok=True)
    evidence = Evidence()
    with closing(RowEngine(plan.project, folder)) as engine:
        part = _one_pass(plan, cells, folder, engine, evidence, events)
        while not evidence.settle():
            part = _one_pass(plan, cells, folder, engine, evidence, events)
    _doubt_totals(plan, cells.total_rows(), cells.opened, folder / ROWS, events)
    part.batches = cells.batches()
    part.labels = {batch.lineage_id: batch.label for batch in cells.opened}
    return part


def _one_pass(
    plan: Plan, cells: CellSource, folder: Path, engine: RowEngine, evidence: Evidence, events: Events
) -> BuiltPart:
    part, secrets = BuiltPart(folder), SecretSearch(plan, events)
    with ExitStack() as stack:
        rows = stack.enter_context(DatasetWriter(folder / ROWS, plan.pipeline.shape, engine, hashing=plan.hashing))
        rejects, dropped = (
            stack.enter_context(closing(_LazyParquetWriter(folder / name))) for name in (REJECTS, DROPPED)
        )
        advance = stack.enter_context(events.progress(f"building {plan.pipeline.id}", unit="rows"))
        work = partial(type_chunk, plan, engine, evidence, cells.opened)
        for typed in stack.enter_context(closing(overlapped(work, cells.chunks()))):
            if typed.dropped is not None:
                kept_before = pc.add(typed.dropped[KEPT_BEFORE], part.tally.kept)
                dropped.write(typed.dropped.drop_columns(KEPT_BEFORE).append_column(KEPT_BEFORE, kept_before))
            part.tally.add(RowCounts(read=typed.read, kept=typed.rows.num_rows, filtered=typed.filtered))
            part.notes |= dict.fromkeys(typed.notes)
            if typed.rejects is not None:
                part.tally.add_rejects(typed.rejects)
                if tolerates(plan):
                    rejects.write(typed.rejects)
            secrets.look_in(typed.rows)
            rows.write(typed.rows)
            advance(typed.read)
    part.sha256, part.data_hash = rows.sha256, rows.hashed.result() if rows.hashed else None
    return part


class _LazyParquetWriter:
    """A Parquet file that exists only once something is written to it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._writer: pq.ParquetWriter | None = None
        path.unlink(missing_ok=True)

    def write(self, table: pa.Table) -> None:
        self._writer = self._writer or pq.ParquetWriter(self._path, table.schema)
        self._writer.write_table(table)

    def close(self) -> None:
        if self._writer:
            self._writer.close()


def _doubt_totals(plan: Plan, totals: Sequence[TotalRow], opened: Sequence[Opened], rows: Path, events: Events) -> None:
    """Raises the doubt `total_row` if a row that totals the others has reached `rows`, the built Parquet file."""
    if not totals:
        return
    kept = _totals_after_query(plan, totals, rows) if plan.query else _totals_in_output(totals, opened, rows)
    if kept:
        first, others = kept[0], len(kept) - 1
        place = f"line {first.line}" if first.line else f"record {first.row}"
        what = f"{opened[first.batch].label}: {place}, {first.label!r}, is the total of the rows above it"
        more = f", and {others} more of the files end in a total" if others else ""
        remedy = "it would be counted twice: drop it with skip_footer, or filter it out with `where`"
        events.doubt("total_row", what + more, remedy)


def _totals_in_output(totals: Sequence[TotalRow], opened: Sequence[Opened], rows: Path) -> list[TotalRow]:
    found = set[tuple[str, int]]()
    numbers = pa.array([total.row for total in totals], pa.int64())
    for batch in read_batches(rows, [LINEAGE_COLUMN, ROW_COLUMN]):
        ids, places = batch.filter(pc.is_in(batch[ROW_COLUMN], numbers)).columns
        found.update(zip(ids.to_pylist(), places.to_pylist(), strict=True))
    return [total for total in totals if (opened[total.batch].lineage_id, total.row) in found]


def _totals_after_query(plan: Plan, totals: Sequence[TotalRow], rows: Path) -> list[TotalRow]:
    """A query's rows cannot be traced. A `where` after it is trusted, unless a total's label is in the output."""
    if not plan.where:
        return list(totals)
    found = set[str]()
    labels = pa.array([total.label for total in totals])
    for batch in read_batches(rows, [each.name for each in pq.read_schema(rows) if each.type == pa.string()]):
        for column in batch.columns:
            found.update(labels.filter(pc.is_in(labels, column)).to_pylist())
    return [total for total in totals if total.label in found]
