"""Computes the statistics of a Parquet file, in memory that does not grow with its rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from esker.build.parquet import stored_schema
from esker.build.sql.macros import PERIOD_MACROS
from esker.contract.fields import Shape
from esker.contract.schema_json import parse_schema, shape_of
from esker.fieldtypes.base import type_of
from esker.fieldtypes.values import json_value
from esker.server.rows.cells import cell_text
from esker.server.uploads.engine import inspection_engine
from esker.server.uploads.profile import Bar, ColumnStats
from esker.support.batches import ParquetBatches

BINS = 24
TOP_VALUES = 5
# Up to this many different values are counted exactly; more are estimated.
MAX_EXACT_DISTINCT = 20_000
# Further columns get only their null share, so that a very wide table does not hold up its commit.
CHARTED_COLUMNS = 500
LABEL_CHARACTERS = 2_000


@dataclass(frozen=True)
class _ParquetColumn:
    """One column, as the table `c(v)`. DuckDB's own reader would parse a wide file's footer anew for each query."""

    engine: duckdb.DuckDBPyConnection
    reader: ParquetBatches
    field: pa.Field
    extent_sql: tuple[str, str] | None
    unique: bool

    def chunks(self) -> Iterator[pa.Array]:
        return (batch[0] for batch in self.reader.batches([self.field.name]))

    def query(self, sql: str, **values: float) -> list[tuple[Any, ...]]:
        """Run SQL on the column. A list is replaced by its length."""
        is_list = pa.types.is_list(self.field.type)
        schema = pa.schema({"v": pa.int32() if is_list else self.field.type})
        batches = (pa.record_batch([pc.list_value_length(c) if is_list else c], schema) for c in self.chunks())
        self.engine.register("c", pa.RecordBatchReader.from_batches(schema, batches))
        # Through Arrow, because DuckDB's own conversion of timestamps needs pytz.
        table: Any = self.engine.sql(sql, params=values).to_arrow_table()
        return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def stored_shape(parquet: Path) -> Shape:
    """The schema that the file carries, or an empty one."""
    return shape_of(parse_schema(schema.encode())) if (schema := stored_schema(parquet)) else Shape("", {})


def column_profiles(parquet: Path, scratch: Path) -> dict[str, ColumnStats]:
    shape = stored_shape(parquet)
    extents = {name: type_of(field).spec.extent_sql for name, field in shape.fields.items()}
    unique = {name for name, field in shape.fields.items() if field.unique or shape.key == (name,)}
    with ParquetBatches(parquet) as reader, inspection_engine(scratch, parquet) as engine:
        engine.execute(PERIOD_MACROS)
        columns = [
            _ParquetColumn(engine, reader, field, extents.get(field.name), field.name in unique)
            for field in _declared(reader)
        ]
        return {each.field.name: _profile(each, number < CHARTED_COLUMNS) for number, each in enumerate(columns)}


def _declared(file: pq.ParquetFile) -> list[pa.Field]:
    return [field for field in file.schema_arrow if not field.name.startswith("esker_")]


def _profile(column: _ParquetColumn, charted: bool) -> ColumnStats:
    kind, types = column.field.type, pa.types
    if not charted or types.is_struct(kind):
        return ColumnStats(nulls=sum(chunk.null_count for chunk in column.chunks()))
    [(nulls, present, distinct)] = column.query("SELECT count(*) - count(v), count(v), approx_count_distinct(v) FROM c")
    if not present:
        return ColumnStats(nulls=nulls)
    if types.is_list(kind):
        return ColumnStats(nulls=nulls, **_histogram(column, "v", "v", whole=True), measure="items")
    estimated = distinct > MAX_EXACT_DISTINCT and not column.unique
    if column.unique:
        distinct = present
    elif estimated:
        distinct = _roughly(min(distinct, present))
    else:
        # Only text is hashed, to save memory. As wide decimals, 0 and -1 have one hash.
        value = "hash(v)" if types.is_string(kind) else "v"
        [(distinct,)] = column.query(f"SELECT count(DISTINCT {value}) FROM c WHERE v IS NOT NULL")
    counts = {"nulls": nulls, "distinct": min(distinct, present), "estimated": estimated}
    if types.is_date(kind) or column.extent_sql:
        day = f"TRY({column.extent_sql[0]}(v))" if column.extent_sql else "v"
        return ColumnStats(**counts, **_histogram(column, "v", _calendar_position(column, day), whole=True))
    if types.is_timestamp(kind) or types.is_time(kind):
        return ColumnStats(**counts, **_histogram(column, "v", "epoch(v)"))
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return ColumnStats(**counts, **_histogram(column, "v", "v", whole=types.is_integer(kind)))
    # The commonest values say little about text that is mostly unique, such as names and codes.
    if estimated or distinct > max(TOP_VALUES, present / 3):
        return ColumnStats(**counts, **_histogram(column, "length(v)", "length(v)", whole=True), measure="characters")
    top = column.query(
        f"SELECT v, count(*) FROM c WHERE v IS NOT NULL GROUP BY v ORDER BY 2 DESC, 1 LIMIT {TOP_VALUES}"
    )
    return ColumnStats(**counts, top=tuple(_top_value(value, count) for value, count in top))


def _roughly(estimate: int) -> int:
    """Two digits, since the estimate knows no more. Rounded down, so that it is never above the number of rows."""
    unit: int = 10 ** max(len(str(estimate)) - 2, 0)
    return estimate // unit * unit


def _calendar_position(column: _ParquetColumn, day: str) -> str:
    """SQL that counts in the steps that the days take. In days, some bins would hold two years and others three."""
    days, months = f"({day} - DATE '0001-01-01')", f"(12 * year({day}) + month({day}))"
    steps = [(months, 12), (months, 6), (months, 3), (months, 1), (days, 7)]
    regular = ", ".join(f"min({count} % {step}) = max({count} % {step})" for count, step in steps)
    monthly = f"min(day({day})) = max(day({day})) OR bool_and({day} = last_day({day}))"
    [(is_monthly, *fits)] = column.query(f"SELECT {monthly}, {regular} FROM c")
    for (count, step), fit in zip(steps, fits, strict=True):
        if fit and (is_monthly or count == days):
            return f"{count} // {step}"
    return days


def _histogram(column: _ParquetColumn, value: str, position: str, whole: bool = False) -> dict[str, Any]:
    """Equal bins over `position`, the number that places `value` on an axis. `whole` makes their width an integer."""
    # Halved, so that the span of the largest doubles is finite.
    axis = f"({position})::DOUBLE / 2"
    values = f"(SELECT {value} AS v, {axis} AS x FROM c WHERE isfinite({axis}))"
    ends = _outermost(column.extent_sql) if column.extent_sql else "min(v), max(v)"
    [(low, high, start, end)] = column.query(f"SELECT {ends}, min(x), max(x) FROM {values}")
    if low is None:
        return {}
    width = -(-(2 * (end - start) + 1) // BINS) / 2 if whole else (end - start) / BINS
    place = f"least(floor((x - $start) / $width), {BINS - 1})::INTEGER"
    binned = f"SELECT {place} AS bin, {ends}, count(*) FROM {values} GROUP BY bin"
    found = column.query(binned, start=start, width=width or 1.0)
    bars = {number: Bar(label=_span(least, most), rows=count) for number, least, most, count in found}
    bins = tuple(bars.get(number, Bar(label="", rows=0)) for number in range(max(bars) + 1))
    return {"low": _label(low), "high": _label(high), "bins": bins}


def _outermost(extent_sql: tuple[str, str]) -> str:
    """SQL for the period that starts first and the one that ends last. Of two that do, the longer."""
    start, end = (f"(TRY({function}(v)) - DATE '0001-01-01')" for function in extent_sql)
    return f"arg_min(v, 1000 * {start} - {end}), arg_max(v, 1000 * {end} - {start})"


def _span(low: Any, high: Any) -> str:
    return _label(low) if low == high else f"{_label(low)} to {_label(high)}"


def _label(value: Any) -> str:
    """A bound, with all its digits."""
    if isinstance(value, date | time | str):
        return str(json_value(value))
    # Years read badly with a comma.
    grouping = "," if abs(value) >= 10_000 else ""
    if isinstance(value, float):
        return format(value, f"z{grouping}").removesuffix(".0")
    return format(Decimal(value), f"{grouping}f")


def _top_value(value: Any, rows: int) -> Bar:
    text = cell_text(json_value(value)) or ""
    return Bar(label=text[:LABEL_CHARACTERS], rows=rows, cut=max(len(text) - LABEL_CHARACTERS, 0))
