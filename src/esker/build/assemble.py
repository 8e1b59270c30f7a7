"""From parts to the dataset's file: joined, rid of duplicates, and sorted where source order means nothing."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from esker.build.parquet import GROUP_ROWS, DatasetWriter, row_groups
from esker.build.parts import ROWS, Part
from esker.build.plan import Plan
from esker.build.sql.engine import RowEngine, connect, parquet_scan, quoted
from esker.contract.fields import LINEAGE_COLUMN, ROW_COLUMN


def write_tables(plan: Plan, tables: Iterable[pa.Table], path: Path) -> int:
    with (
        closing(RowEngine(plan.project, path.parent)) as engine,
        DatasetWriter(path, plan.pipeline.shape, engine) as out,
    ):
        for table in tables:
            out.write(table)
    return out.rows


def write_select(plan: Plan, sql: str, inputs: Sequence[Path], path: Path) -> int:
    with closing(connect(plan.project, path.parent, inputs)) as connection:
        batches = connection.sql(sql).to_arrow_reader(GROUP_ROWS)
        return write_tables(plan, (pa.Table.from_batches([batch]) for batch in batches), path)


def joined(plan: Plan, parts: Sequence[Part], scratch: Path) -> Path:
    if len(parts) == 1:
        return parts[0].folder / ROWS
    write_tables(
        plan, (table for part in parts for table in row_groups(part.folder / ROWS)), scratch / "joined.parquet"
    )
    return scratch / "joined.parquet"


def numbered(path: Path) -> str:
    """The file's rows, with their positions from 0 as `esker_n`."""
    return f"(SELECT *, row_number() OVER () - 1 AS esker_n FROM {parquet_scan(path)})"


def canonical_order(plan: Plan) -> str:
    names = dict.fromkeys([*plan.pipeline.key, *plan.pipeline.shape.fields, LINEAGE_COLUMN, ROW_COLUMN])
    # A key is unique by now, so nothing after it could decide the order.
    return "ORDER BY " + ", ".join(map(quoted, plan.pipeline.key or names))


def rewrite(plan: Plan, source: Path, path: Path, *, deduplicate: bool) -> int:
    """Keeps one row of each key if asked to, and sorts the result of a query. Returns the number of rows."""
    sql = f"FROM {numbered(source)}"
    if deduplicate:
        chosen = "min" if plan.pipeline.on_duplicate == "keep_first" else "max"
        key = ", ".join(map(quoted, plan.pipeline.key))
        sql += f" WHERE esker_n IN (SELECT {chosen}(esker_n) FROM {numbered(source)} GROUP BY {key})"
    return write_select(plan, f"{sql} {canonical_order(plan) if plan.query else 'ORDER BY esker_n'}", [source], path)
