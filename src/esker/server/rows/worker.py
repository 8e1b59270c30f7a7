"""Finds a page of rows. Run as a module, it answers each RowJob with its RowPage."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import duckdb
import pyarrow as pa

from esker.build.sql.engine import POSITION, numbered, quoted
from esker.build.sql.macros import PERIOD_MACROS
from esker.contract.lineage import Lineage
from esker.contract.manifest import DATA, LINEAGE
from esker.contract.schema_json import parse_schema, shape_of
from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field
from esker.server.rows.cells import read_page
from esker.server.rows.query import WITHOUT_VALUE, RowFilter, RowQuery, typed_value
from esker.server.rows.records import RowPage
from esker.server.uploads.engine import inspection_engine
from esker.server.uploads.job_loop import WorkerJob, answer_jobs

_COMPARISONS = {"eq": "=", "ne": "IS DISTINCT FROM", "ge": ">=", "le": "<=", "gt": ">", "lt": "<"}
# For values that cover a stretch of time: the end of the row's and of the filter's that are compared. 0 is the start.
_ENDS = {"ge": (0, 0), "le": (1, 1), "gt": (0, 1), "lt": (1, 0)}


class RowJob(WorkerJob):
    """`folder` holds the release's verified data and lineage, and `query` has been checked."""

    folder: Path
    schema_text: str
    record_count: int
    query: RowQuery
    size: int


def find_page(job: RowJob) -> RowPage:
    query, skipped = job.query, (int(job.query.page) - 1) * job.size
    positions: Sequence[int]
    if query.row:
        positions = range(job.record_count)[int(query.row) - 1 : int(query.row)]
        matching = len(positions)
    elif query.filters or query.sort:
        positions, matching = _search(job, skipped)
    else:
        positions, matching = range(job.record_count)[skipped : skipped + job.size], job.record_count
    lineage = Lineage.model_validate_json((job.folder / LINEAGE).read_bytes())
    return read_page(job.folder / DATA, lineage, positions, matching)


def _search(job: RowJob, skipped: int) -> tuple[list[int], int]:
    """The positions of the page's rows, and the count of all that match. Only positions are sorted, not whole rows."""
    query, fields = job.query, shape_of(parse_schema(job.schema_text.encode())).fields
    with inspection_engine(job.scratch, job.folder / DATA) as engine:
        engine.execute(PERIOD_MACROS)
        conditions = [_condition(engine, number, each, fields) for number, each in enumerate(query.filters)]
        rows = f"FROM {numbered(job.folder / DATA)} WHERE {' AND '.join(conditions) or 'true'}"
        matching = engine.sql(f"SELECT count(*) {rows}").fetchall()[0][0] if conditions else job.record_count
        if skipped >= matching:
            return [], matching
        # The position comes last, so that equal values keep one order from page to page.
        order = POSITION
        if query.sort:
            value = type_of(fields[query.sort_field]).order_sql(column := quoted(query.sort_field))
            order = f"{column} IS NULL, {value} {'DESC' if query.descending else 'ASC'}, {POSITION}"
        found = engine.sql(f"SELECT {POSITION} {rows} ORDER BY {order} LIMIT {job.size} OFFSET {skipped}").fetchall()
        return [position for (position,) in found], matching


def _condition(engine: duckdb.DuckDBPyConnection, number: int, wanted: RowFilter, fields: Mapping[str, Field]) -> str:
    """SQL for one filter. Its value is bound as a table of one cell, and is never part of the text."""
    field, column = fields[wanted.field], quoted(wanted.field)
    if wanted.test in WITHOUT_VALUE:
        return f"{column} IS {'NULL' if wanted.test == 'null' else 'NOT NULL'}"
    engine.register(f"filter_{number}", pa.table({"v": typed_value(wanted, field)}))
    engine.execute(f"SET VARIABLE value_{number} = (SELECT v FROM filter_{number})")
    value = f"getvariable('value_{number}')"
    if wanted.test == "has":
        texts = column if field.items else f"[{column}]"
        return f"list_bool_or(list_transform({texts}, lambda esker_text: contains(lower(esker_text), lower({value}))))"
    if (extent := type_of(field).spec.extent_sql) and wanted.test in _ENDS:
        ours, theirs = _ENDS[wanted.test]
        column, value = f"{extent[ours]}({column})", f"{extent[theirs]}({value})"
    return f"{column} {_COMPARISONS[wanted.test]} {value}"


if __name__ == "__main__":
    answer_jobs(RowJob, find_page)
