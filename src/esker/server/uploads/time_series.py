"""Picks the points of a release's charts over time. Each is one row's own value: nothing is summed or averaged."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median_low
from typing import Any

import duckdb
import pyarrow as pa

from esker.build.sql.engine import narrow, parquet_scan, quoted
from esker.build.sql.macros import PERIOD_MACROS
from esker.contract.fields import Shape
from esker.fieldtypes.base import TemporalType, type_of
from esker.fieldtypes.field import Field
from esker.fieldtypes.text import json_rows
from esker.server.rows.cells import cell_text
from esker.server.uploads.engine import inspection_engine
from esker.server.uploads.profile import ChartPoint, ColumnStats, FieldChart, Series, TimeCharts

MOST_FIELDS, MOST_SERIES = 16, 5
# The points of one line, and of all the lines on a page.
LINE_POINTS, PAGE_POINTS = 1_000, 8_000
# Each field takes a pass over the rows, so a large release has fewer fields charted.
MOST_VALUES = 100_000_000
# A line breaks where its next row is this many usual steps away.
_GAP_STEPS = 5
_LABEL_CHARACTERS = 200
_YEAR_NAME = re.compile(r"time|(.*_)?year")


@dataclass(frozen=True)
class _SeriesSql:
    """The expressions over the Parquet file that place a row: its instant, its series, and that series' names.

    `labels` are the frequency, and then a value and its title for each field of the series.
    """

    scan: str
    time: str
    instant: str
    identity: list[str]
    labels: list[str]

    @property
    def columns(self) -> str:
        return ", ".join([*(f"{sql} AS s{n}" for n, sql in enumerate(self.identity)), f"{self.instant} AS t"])


def time_charts(
    parquet: Path, scratch: Path, shape: Shape, columns: dict[str, ColumnStats], rows: int
) -> TimeCharts | None:
    """None unless the key holds a date, datetime, period or year, and there is a numeric field outside it."""
    times = [name for name in shape.key if isinstance(type_of(shape.fields[name]), TemporalType)]
    times = times or [name for name in shape.key if _holds_years(name, shape.fields[name], columns[name])]
    numeric = [name for name, field in shape.fields.items() if type_of(field).spec.numeric and name not in shape.key]
    numeric = [name for name in numeric if rows - columns[name].nulls > 1]
    if not times or not numeric:
        return None
    time = max(times, key=lambda name: columns[name].distinct or 0)
    # A key field that has one value tells no series apart.
    by = [name for name in shape.key if name != time and (columns[name].distinct != 1 or columns[name].nulls)]
    fields, sql = numeric[: min(MOST_FIELDS, MOST_VALUES // rows)], _series_sql(parquet, shape, time, by)
    none = TimeCharts(time=time, by=tuple(by), left_out=len(numeric))
    if not fields:
        return none
    try:
        with inspection_engine(scratch, parquet) as engine:
            engine.execute(PERIOD_MACROS)
            series, frequencies = _measure_series(engine, sql, fields)
            most = min(LINE_POINTS, PAGE_POINTS // (len(fields) * min(series, MOST_SERIES)))
            charts = [_chart(engine, sql, name, number, most) for number, name in enumerate(fields)]
    except duckdb.OutOfMemoryException:
        return none
    # The first is the one that a visitor sees, so fields that say nothing come last.
    if not (drawn := tuple(sorted((chart for chart in charts if chart.series), key=_is_dull))):
        return None
    left_out = len(numeric) - len(fields)
    return TimeCharts(time=time, by=tuple(by), series=series, mixed=frequencies > 1, charts=drawn, left_out=left_out)


def _holds_years(name: str, field: Field, stats: ColumnStats) -> bool:
    """Whether a field has integers of four digits, under a name that says that they are years."""
    is_integer = pa.types.is_integer(type_of(field).arrow_type())
    fits = all(re.fullmatch("[0-9]{4}", end or "") for end in (stats.low, stats.high))
    return is_integer and fits and bool(_YEAR_NAME.fullmatch(name))


def _series_sql(parquet: Path, shape: Shape, time: str, by: list[str]) -> _SeriesSql:
    """Periods of each frequency make a series of their own. Other times have no frequency."""
    column, extent = quoted(time), type_of(shape.fields[time]).spec.extent_sql
    instant = f"epoch_us({extent[0] if extent else ''}({column})::TIMESTAMP)"
    frequency = f"period_frequency({column})" if extent else "''"
    if type_of(shape.fields[time]).spec.numeric:
        instant, frequency, column = f"epoch_us(make_date({column}, 1, 1))", "'year'", f"{column}::VARCHAR"
    identity = [narrow(quoted(name), type_of(shape.fields[name]).arrow_type()) for name in by]
    labels = [_label_sql(shape, each) for name in by for each in (name, _title_field(shape, name))]
    return _SeriesSql(parquet_scan(parquet), column, instant, [frequency, *identity], [frequency, *labels])


def _title_field(shape: Shape, code: str) -> str:
    """The field that may spell out a code, as country_name does country_code. Otherwise the code's own."""
    stem = code.removesuffix("_code").removesuffix("_id")
    texts = [name for name, field in shape.fields.items() if type_of(field).spec.free_text and name not in shape.key]
    return next((name for name in (f"{stem}_label", f"{stem}_name") if name in texts), code)


def _label_sql(shape: Shape, name: str) -> str:
    is_text = type_of(shape.fields[name]).spec.free_text
    return f"left({quoted(name)}, {_LABEL_CHARACTERS + 1})" if is_text else quoted(name)


def _measure_series(engine: duckdb.DuckDBPyConnection, sql: _SeriesSql, fields: list[str]) -> tuple[int, int]:
    """Makes the table `series`, with each field's size and span in each. Counts the series and their frequencies."""
    values = ", ".join(f"{quoted(name)}::DOUBLE AS v{n}" for n, name in enumerate(fields))
    # Scaled down, so that the sum of the largest doubles is finite.
    measures = ", ".join(
        f"sum(abs(v{n}) / 1e12) AS size{n}, "
        f"min(if(v{n} IS NULL, NULL, t)) AS first{n}, max(if(v{n} IS NULL, NULL, t)) AS last{n}"
        for n in range(len(fields))
    )
    engine.execute(f"""
        CREATE TEMP TABLE series AS SELECT {_identity(sql)}, count(*) AS length, {measures}
        FROM (SELECT {sql.columns}, {values} FROM {sql.scan}) WHERE t IS NOT NULL GROUP BY ALL""")
    series, frequencies = engine.sql("SELECT count(*), count(DISTINCT s0) FROM series").fetchall()[0]
    return max(series, 1), frequencies


def _identity(sql: _SeriesSql) -> str:
    return ", ".join(f"s{n}" for n in range(len(sql.identity)))


def _chart(engine: duckdb.DuckDBPyConnection, sql: _SeriesSql, field: str, n: int, most: int) -> FieldChart:
    """A series of over `most` rows is cut into equal stretches of time, and each gives its lowest and highest row."""
    same = " AND ".join(f"r.s{k} IS NOT DISTINCT FROM largest.s{k}" for k in range(len(sql.identity)))
    label = ", ".join(f"l{k} := {each}" for k, each in enumerate(sql.labels))
    order = f"size{n} DESC, {_identity(sql)}"
    found: Any = engine.sql(f"""
        WITH largest AS (
            SELECT *, row_number() OVER (ORDER BY {order}) AS rank,
                if(length > {most}, (last{n} - first{n}) // {most // 2 - 1} + 1, 1) AS width
            FROM (FROM series WHERE first{n} < last{n} ORDER BY {order} LIMIT {MOST_SERIES})
        ), r AS (
            SELECT {sql.columns}, {sql.time} AS stamp, {quoted(field)} AS v, struct_pack({label}) AS label
            FROM {sql.scan}
        ), points AS (
            SELECT rank, width, label, t, v, (t - first{n}) // width AS stretch, struct_pack(t, stamp, v) AS point
            FROM r JOIN largest ON {same} WHERE t BETWEEN first{n} AND last{n}
        )
        SELECT rank, width, [min(label), max(label)] AS labels, count(v) AS counted,
            min(point) AS first, max(point) AS last, arg_min(point, v) AS low, arg_max(point, v) AS high
        FROM points GROUP BY rank, width, stretch ORDER BY rank, stretch""").to_arrow_table()
    stretches: dict[int, list[dict[str, Any]]] = {}
    for stretch in json_rows(found):
        stretches.setdefault(stretch["rank"], []).append(stretch)
    return FieldChart(field=field, series=tuple(map(_series, stretches.values())))


def _series(stretches: list[dict[str, Any]]) -> Series:
    # A stretch of nulls alone has no lowest row, and gives a null.
    chosen = [each[end] or each["first"] for each in stretches for end in ("low", "high")]
    by_time = {point["t"]: point for point in (stretches[0]["first"], *chosen, stretches[-1]["last"])}
    instants = sorted(by_time)
    usual = median_low(later - earlier for earlier, later in pairwise(instants))
    labels = {tuple(label.values()) for each in stretches for label in each["labels"]}
    frequency, *texts = next(iter(labels))
    # A title is used only if every row of the series agrees on it.
    titles = texts[1::2] if len(labels) == 1 else texts[::2]
    return Series(
        names=tuple(map(_name, texts[::2], titles)),
        frequency=frequency,
        points=tuple(ChartPoint(t, by_time[t]["stamp"], cell_text(by_time[t]["v"])) for t in instants),
        values=sum(each["counted"] for each in stretches),
        longest_step=max(_GAP_STEPS * usual, 2 * stretches[0]["width"]),
    )


def _is_dull(chart: FieldChart) -> bool:
    """Whether no line changes, or the values only repeat the year."""
    lines = [[point for point in series.points if point.value is not None] for series in chart.series]
    is_flat = all(len({point.value for point in line}) == 1 for line in lines)
    return is_flat or all(str(point.value).partition(".")[0] == point.time[:4] for line in lines for point in line)


def _name(value: Any, title: Any) -> str:
    return f"{_label(title)} ({_label(value)})" if title and title != value else _label(value)


def _label(value: Any) -> str:
    text = "null" if value is None else cell_text(value) or '""'
    return text if len(text) <= _LABEL_CHARACTERS else f"{text[:_LABEL_CHARACTERS]}…"
