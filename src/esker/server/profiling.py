"""Describes the columns of a Parquet file, in memory that does not grow with its rows."""

import json
import tempfile
from datetime import date, datetime
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from esker.contract.values import json_value
from esker.server.profiles import Bar, ColumnProfile

SAMPLE_ROWS = 10
BINS = 24
TOP_VALUES = 5
# Up to this many different values are counted exactly; more are estimated.
FEW = 20_000
CELL_CHARACTERS = 160
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "512MB",
    "threads": 2,
}


def sample_rows(parquet: Path) -> tuple[tuple[str | None, ...], ...]:
    with pq.ParquetFile(parquet, buffer_size=2**20, pre_buffer=False) as file:
        first = next(file.iter_batches(SAMPLE_ROWS, columns=[field.name for field in _declared(parquet)]), None)
        return tuple(tuple(map(_cell, row.values())) for row in (first.to_pylist() if first else ()))


def column_profiles(parquet: Path) -> dict[str, ColumnProfile]:
    with (
        tempfile.TemporaryDirectory(prefix="esker-profile-") as scratch,
        duckdb.connect(config={**_SETTINGS, "temp_directory": scratch}) as engine,
    ):
        # DuckDB reads a path as a glob, and the folders in it as partitions.
        link = Path(scratch, "data.parquet")
        link.symlink_to(parquet.resolve())
        engine.execute("SET TimeZone = 'UTC'; SET parquet_metadata_cache = true")
        rows = engine.read_parquet(str(link), hive_partitioning=False)
        return {field.name: _column(engine, rows, field) for field in _declared(parquet)}


def _declared(parquet: Path) -> list[pa.Field]:
    return [field for field in pq.read_schema(parquet) if not field.name.startswith("esker_")]


def _column(engine: duckdb.DuckDBPyConnection, rows: duckdb.DuckDBPyRelation, field: pa.Field) -> ColumnProfile:
    kind, types = field.type, pa.types
    name = '"' + field.name.replace('"', '""') + '"'
    value = f"len({name})" if types.is_list(kind) else f"if({name} IS NULL, NULL, 1)" if types.is_struct(kind) else name
    rows.project(f"{value} AS v").create_view("c")
    nulls, present, distinct = _one(engine, "SELECT count(*) - count(v), count(v), approx_count_distinct(v) FROM c")
    if not present or types.is_struct(kind):
        return ColumnProfile(nulls=nulls)
    if distinct <= FEW:
        (distinct,) = _one(engine, "SELECT count(DISTINCT v) FROM c")
        counts = {"nulls": nulls, "distinct": distinct}
    else:
        counts = {"nulls": nulls, "distinct": min(distinct, present), "estimated": True}
    if types.is_list(kind):
        return ColumnProfile(**counts, **_histogram(engine, "v", "v", whole=True), measure="items")
    if types.is_temporal(kind):
        days = "v - DATE '1970-01-01'"
        return ColumnProfile(**counts, **_histogram(engine, "v", days if types.is_date(kind) else "epoch(v)"))
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return ColumnProfile(**counts, **_histogram(engine, "v", "v", whole=types.is_integer(kind)))
    # The commonest values say little about text that is mostly unique, such as names and codes.
    if "estimated" in counts or distinct > max(TOP_VALUES, present / 3):
        return ColumnProfile(**counts, **_histogram(engine, "length(v)", "length(v)", whole=True), measure="characters")
    top = engine.sql(f"SELECT v, count(*) FROM c WHERE v IS NOT NULL GROUP BY v ORDER BY 2 DESC, 1 LIMIT {TOP_VALUES}")
    return ColumnProfile(**counts, top=tuple(Bar(label=_cell(value) or "", rows=n) for value, n in top.fetchall()))


def _histogram(engine: duckdb.DuckDBPyConnection, value: str, position: str, whole: bool = False) -> dict[str, Any]:
    """Equal bins over `position`, the number that places `value` on an axis. `whole` keeps integers from striping."""
    # Halved, so that the span of the largest doubles is finite.
    axis = f"({position})::DOUBLE / 2"
    values = f"(SELECT {value} AS v, {axis} AS x FROM c WHERE isfinite({axis}))"
    low, high, start, end = _one(engine, f"SELECT min(v), max(v), min(x), max(x) FROM {values}")
    if low is None:
        return {}
    width = -(-(2 * (end - start) + 1) // BINS) / 2 if whole else (end - start) / BINS
    place = f"least(floor((x - $start) / $width), {BINS - 1})::INTEGER"
    found = engine.sql(
        f"SELECT {place} AS bin, min(v), max(v), count(*) FROM {values} GROUP BY bin",
        params={"start": start, "width": width or 1.0},
    )
    bars = {number: Bar(label=_span(least, most), rows=count) for number, least, most, count in _rows(found)}
    bins = tuple(bars.get(number, Bar(label="", rows=0)) for number in range(max(bars) + 1))
    return {"low": _label(low), "high": _label(high), "bins": bins}


def _rows(result: duckdb.DuckDBPyRelation) -> list[tuple[Any, ...]]:
    # Through Arrow, because DuckDB's own conversion of timestamps needs pytz.
    table: Any = result.to_arrow_table()
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _one(engine: duckdb.DuckDBPyConnection, query: str) -> tuple[Any, ...]:
    return _rows(engine.sql(query))[0]


def _span(low: Any, high: Any) -> str:
    return _label(low) if low == high else f"{_label(low)} to {_label(high)}"


def _label(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:,.6g}"
    # Years read badly with a comma.
    return str(json_value(value)) if isinstance(value, date) or abs(value) < 10_000 else f"{value:,}"


def _cell(value: Any) -> str | None:
    if value is None:
        return None
    value = json_value(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= CELL_CHARACTERS else text[: CELL_CHARACTERS - 1] + "…"
