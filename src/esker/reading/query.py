"""`esker sql`: one sandboxed SELECT over datasets, whose result is given types that every output can hold."""

import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from duckdb import sqltypes
from duckdb.sqltypes import DuckDBPyType

from esker.build.sql.engine import complaint, connect, parquet_scan, quoted, result_batches
from esker.build.sql.macros import PERIOD_MACROS
from esker.build.sql.stars import ALIGN_STARS, misaligned_stars
from esker.build.sql.tree import BadSql, nodes, parse, refuse_outside, tables_read, unparse
from esker.config.project import Project
from esker.reading.export import export_file, file_form
from esker.reading.results import Row
from esker.reading.rows import first_rows, parquet_file
from esker.support.errors import PermanentError
from esker.support.events import Events

_QUOTING = """a dataset's name goes in double quotes, as in: esker sql 'select * from "owner/id"'"""
# DuckDB's types that Arrow, Parquet and the text writer all hold as they are.
_KEPT = {
    kind.id
    for kind in (
        *(sqltypes.TINYINT, sqltypes.SMALLINT, sqltypes.INTEGER, sqltypes.BIGINT),
        *(sqltypes.UTINYINT, sqltypes.USMALLINT, sqltypes.UINTEGER, sqltypes.UBIGINT),
        *(sqltypes.BOOLEAN, sqltypes.DOUBLE, sqltypes.DATE, sqltypes.TIME, sqltypes.TIME_NS, sqltypes.TIMESTAMP_TZ),
        *(sqltypes.TIMESTAMP, sqltypes.TIMESTAMP_S, sqltypes.TIMESTAMP_MS, sqltypes.TIMESTAMP_NS),
    )
}
# Decimals too. DuckDB can make an object for one only by starting its default database.
_KEPT.add("decimal")
# What a 128-bit integer, such as any sum of integers, becomes: the first of these that holds every value.
_WIDE_INTEGERS = ("BIGINT", "DECIMAL(38, 0)", "VARCHAR")


class BadQuery(PermanentError):
    pass


@dataclass(frozen=True)
class Answer:
    """`rows` are the first of `record_count`, and none if they went to a file."""

    columns: list[str]
    record_count: int
    rows: list[Row]
    guarded_cells: int = 0


def table_names(query: str) -> list[str]:
    """The datasets that a query names, each once. Raises BadQuery for anything but one SELECT within the sandbox."""
    try:
        tree = parse(query)
        refuse_outside(tree)
        paths = [node["qualified_name"]["path"] for node in tables_read(tree)]
    except BadSql as error:
        remedy = _QUOTING if any(f'near "{mark}' in str(error) for mark in "/@") else None
        if query.lstrip().lower().startswith(("describe", "show", "summarize")):
            remedy = "'esker schema REF' shows a dataset's fields"
        raise BadQuery(str(error), remedy=remedy) from None
    except RecursionError:
        raise BadQuery("the query is nested too deeply", remedy="name its parts with WITH") from None
    if parameter := next((node for node in nodes(tree) if node.get("class") == "PARAMETER"), None):
        raise BadQuery(f"${parameter['identifier']} has no value", remedy="write the value in the query")
    if dotted := next((path for path in paths if len(path) > 1), None):
        raise BadQuery(f"there is no table {'.'.join(dotted)}", remedy=_QUOTING)
    return list(dict.fromkeys(name for (name,) in paths))


def first_of_result(project: Project, query: str, tables: Mapping[str, Path], limit: int, events: Events) -> Answer:
    with _result(project, query, tables, events) as (relation, data):
        names = _distinct_names(relation.columns, events)
        # One row more shows whether the rest must be counted.
        total = _spool(relation.limit(min(limit, 2**61) + 1), names, data)
        if total > limit:
            ((total,),) = relation.aggregate("count(*)").fetchall()
        with parquet_file(data) as file:
            return Answer(names, total, [_named_floats(row) for row in first_rows(file, limit)])


def write_result(project: Project, query: str, tables: Mapping[str, Path], path: Path, events: Events) -> Answer:
    with tempfile.TemporaryDirectory(prefix="esker-") as folder:
        with _result(project, query, tables, events) as (relation, _):
            names, data = _distinct_names(relation.columns, events), Path(folder, "result.parquet")
            total = _spool(relation, names, data, finite=file_form(path) == "jsonl")
        return Answer(names, total, [], export_file(project, data, path, events))


@contextmanager
def _result(
    project: Project, query: str, tables: Mapping[str, Path], events: Events
) -> Iterator[tuple[duckdb.DuckDBPyRelation, Path]]:
    """The query's relation, and a temporary path for its rows."""
    try:
        with (
            tempfile.TemporaryDirectory(prefix="esker-") as scratch,
            connect(project, Path(scratch), tables.values()) as connection,
        ):
            connection.execute(PERIOD_MACROS)
            # DuckDB ignores the case of these names. No two valid references differ only in case.
            for name, data in tables.items():
                connection.execute(f"CREATE VIEW {quoted(name)} AS FROM {parquet_scan(data)}")
            tree, columns = parse(query), {name.lower(): pq.read_schema(data).names for name, data in tables.items()}
            if fault := misaligned_stars(tree, columns):
                events.warn(f"{fault}; {ALIGN_STARS}")
            yield connection.sql(unparse(tree)), Path(scratch, "result.parquet")
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        if isinstance(error.__cause__, KeyboardInterrupt):
            raise error.__cause__ from None
        hints = [line.strip() for line in str(error).splitlines() if line.startswith("Candidate bindings")]
        raise BadQuery(complaint(error), details=hints) from error


def _distinct_names(columns: Sequence[str], events: Events) -> list[str]:
    """A repeated name gets a number, since neither a JSON object nor a Parquet file can hold it twice."""
    taken, names = {name.lower() for name in columns}, dict[str, str]()
    for name in columns:
        if name.lower() in names:
            new = next(f"{name}_{n}" for n in count(1) if f"{name}_{n}".lower() not in taken)
            if not name.startswith("esker_"):
                events.note(f"a further column called {name} is shown as {new}; AS gives it a name of your own")
            taken.add((name := new).lower())
        names[name.lower()] = name
    return list(names.values())


def _spool(relation: duckdb.DuckDBPyRelation, names: list[str], data: Path, finite: bool = False) -> int:
    """Writes the rows as Parquet, and returns how many there are."""
    *narrower, widest = dict.fromkeys(_projection(relation.types, names, integer) for integer in _WIDE_INTEGERS)
    for projection in narrower:
        try:
            return _write(relation.project(projection), data, finite)
        except (duckdb.ConversionException, pa.ArrowException, OSError) as error:
            if not any(sign in str(error) for sign in ("INT128", "to DECIMAL(38,0)")):
                raise
    return _write(relation.project(widest), data, finite)


def _projection(kinds: Sequence[DuckDBPyType], names: Sequence[str], integer: str) -> str:
    # Widened directly, the FLOAT 0.1 would become 0.10000000149011612.
    return ", ".join(
        f"#{place}::{_plain(kind, integer, 'VARCHAR')}::{_plain(kind, integer, 'DOUBLE')} AS {quoted(name)}"
        for place, (kind, name) in enumerate(zip(kinds, names, strict=True), 1)
    )


def _plain(kind: DuckDBPyType, integer: str, single: str) -> str:
    """The type that a result is cast to. Whatever is unusual, such as an interval or a map, becomes its text."""
    plain: Callable[[Any], str] = partial(_plain, integer=integer, single=single)
    if kind.id in ("list", "array"):
        return f"{plain(kind.children[0][1])}[]"
    if kind.id in ("struct", "tuple"):
        members = (f"{quoted(name or str(n))} {plain(of)}" for n, (name, of) in enumerate(kind.children, 1))
        return f"STRUCT({', '.join(members)})"
    others = {"hugeint": integer, "uhugeint": integer, "bignum": integer, "float": single}
    return str(kind) if kind.id in _KEPT else others.get(kind.id, "VARCHAR")


def _write(relation: duckdb.DuckDBPyRelation, data: Path, finite: bool) -> int:
    total, schema = 0, relation.limit(0).to_arrow_table().schema
    with pq.ParquetWriter(data, schema, compression="zstd") as file:
        for batch in result_batches(relation):
            for name, column in zip(schema.names, batch.columns, strict=True):
                _refuse_unwritable(name, column, finite)
            file.write_batch(batch)
            total += batch.num_rows
    return total


def _refuse_unwritable(name: str, values: pa.Array, finite: bool) -> None:
    kind = values.type
    if pa.types.is_nested(kind):
        for inner in values.flatten() if pa.types.is_struct(kind) else [values.flatten()]:
            _refuse_unwritable(name, inner, finite)
    elif finite and pa.types.is_floating(kind) and pc.any(pc.invert(pc.is_finite(values))).as_py():
        remedy = f"write .csv or .parquet, or make them null: if(isfinite({quoted(name)}), {quoted(name)}, null)"
        raise BadQuery(f"{name} holds NaN or an infinity, which JSON has no number for", remedy=remedy)
    elif pa.types.is_temporal(kind) and values.null_count < len(values) and not _on_the_calendar(values):
        message = f"{name} holds an infinite time, 24:00, or a year outside 1 to 9999"
        raise BadQuery(message, remedy=f"to see it, cast it to text: {quoted(name)}::varchar")


def _on_the_calendar(values: pa.Array) -> bool:
    kind = values.type
    is_date = pa.types.is_date(kind)
    ticks = pc.min_max(values.view(pa.int32() if is_date else pa.int64())).as_py()
    per_day = 1 if is_date else 86_400 * 1000 ** ("s", "ms", "us", "ns").index(kind.unit)
    first, last = (0, 0) if pa.types.is_time(kind) else ((day - date(1970, 1, 1)).days for day in (date.min, date.max))
    # DuckDB's infinities are the ends of the integers, which in nanoseconds lie within those years.
    return all(first <= tick // per_day <= last and abs(tick) < 2**63 - 1 for tick in ticks.values())


def _named_floats(value: Any) -> Any:
    """JSON has no NaN or infinity, and null would hide them."""
    if isinstance(value, dict):
        return {name: _named_floats(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_named_floats(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
