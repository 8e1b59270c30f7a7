"""Finds the differences between two builds of a dataset that are more often a mistake than a wish."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from esker.build.sql.engine import Connection, narrow, parquet_scan, quoted
from esker.reading.results import DataFinding, RowChanges

# A field has few values if it has at most the first number of them, or at most the second and each twice on average.
_HANDFUL, _CATEGORIES = 20, 250
_NAMED_VALUES, _LONGEST_VALUE = 5, 40
# An exact median holds all its values in memory.
_EXACT_MEDIAN_ROWS = 2_000_000


def find_suspicious(sql: Connection, old: Path, new: Path, rows: RowChanges) -> tuple[DataFinding, ...]:
    before, after = pq.read_metadata(old).num_rows, pq.read_metadata(new).num_rows
    found = []
    # Without a key, a changed row counts as removed, so only the fall in the count is certain.
    gone = rows.removed if rows.key else before - after
    if gone > 0 and gone * 10 >= before:
        message = f"{gone:,} of {before:,} rows go ({gone / before:.0%})"
        found.append(DataFinding(name="rows_gone", field=None, message=message))
    if before and after:
        builds, old_schema = _TwoBuilds(sql, parquet_scan(old), parquet_scan(new), rows), pq.read_schema(old)
        for field in pq.read_schema(new):
            may_differ = rows.added or rows.removed or field.name in rows.changed_by_field
            if may_differ and field.name in old_schema.names and not field.name.startswith("esker_"):
                found += builds.findings(field.name, (old_schema.field(field.name).type, field.type))
    return tuple(found)


@dataclass(frozen=True)
class _TwoBuilds:
    """`old` and `new` are the SQL of two tables that have rows. Each check returns its message, or None."""

    sql: Connection
    old: str
    new: str
    rows: RowChanges

    def findings(self, name: str, types: Sequence[pa.DataType]) -> Iterator[DataFinding]:
        is_amount = [pa.types.is_floating(type) or pa.types.is_decimal(type) for type in types]
        is_numeric = all(amount or pa.types.is_integer(type) for amount, type in zip(is_amount, types, strict=True))
        if message := self._more_nulls(quoted(name)):
            yield DataFinding(name="more_nulls", field=name, message=message)
        if is_numeric and (message := self._rescaled(name)):
            yield DataFinding(name="rescaled", field=name, message=message)
        elif types[0] != types[1] or is_amount[0] or pa.types.is_nested(types[0]):
            return
        elif message := self._values_gone(narrow(quoted(name), types[0])):
            yield DataFinding(name="values_gone", field=name, message=message)

    def _more_nulls(self, column: str) -> str | None:
        (old_nulls, old_rows), (new_nulls, new_rows) = (
            self.sql.sql(f"SELECT count(*) - count({column}), count(*) FROM {table}").fetchall()[0]
            for table in (self.old, self.new)
        )
        if 10 * (new_nulls * old_rows - old_nulls * new_rows) < old_rows * new_rows:
            return None
        return f"nulls rise from {old_nulls / old_rows:.0%} to {new_nulls / new_rows:.0%} of rows"

    def _values_gone(self, column: str) -> str | None:
        # The estimate spares grouping a column of millions of different values.
        if self.sql.sql(f"SELECT approx_count_distinct({column}) FROM {self.old}").fetchall()[0][0] > 4 * _CATEGORIES:
            return None
        counts = self.sql.sql(f"""
            SELECT value::VARCHAR, n, value IN (SELECT {column} FROM {self.new} WHERE {column} IS NOT NULL)
            FROM (SELECT {column} AS value, count(*) AS n FROM {self.old} WHERE {column} IS NOT NULL GROUP BY 1)
            ORDER BY n DESC, value
        """).fetchall()
        filled = sum(count for _, count, _ in counts)
        few = len(counts) <= max(min(_HANDFUL, filled - 1), min(_CATEGORIES, filled // 2))
        if not few or not (gone := [value for value, _, stays in counts if not stays]):
            return None
        named = [json.dumps(value[:_LONGEST_VALUE], ensure_ascii=False) for value in gone[:_NAMED_VALUES]]
        more = f" and {len(gone) - len(named)} more" if len(gone) > len(named) else ""
        return f"loses {len(gone)} of its {len(counts)} values: {', '.join(named)}{more}"

    def _rescaled(self, name: str) -> str | None:
        if not (pairs := self._changed_values(name)):
            return None
        count = self.rows.changed if self.rows.key else self.rows.added + self.rows.unchanged
        ratio = "least(abs(was), abs(now)) / greatest(abs(was), abs(now))"
        median = f"median({ratio})" if count <= _EXACT_MEDIAN_ROWS else f"approx_quantile({ratio}, 0.5)"
        factor, rising = self.sql.sql(f"""
            SELECT {median}, avg((abs(now) > abs(was))::INT)
            FROM ({pairs}) WHERE was <> now AND was <> 0 AND isfinite(was) AND isfinite(now)
        """).fetchall()[0]
        if factor is None or factor > 0.5:
            return None
        if not factor:
            return "most changed values become zero"
        times = f"{1 / factor:,.1f}".removesuffix(".0")
        return f"changed values become {times} times {'larger' if rising >= 0.5 else 'smaller'} (median)"

    def _changed_values(self, name: str) -> str | None:
        """A query for the field's values as `was` and `now`: paired by key or, if there is none, by rank."""
        value = f"{quoted(name)}::DOUBLE"
        if key := self.rows.key:
            sides = [[narrow(f"{side}.{quoted(part)}::VARCHAR", pa.string()) for side in ("o", "n")] for part in key]
            same_row = " AND ".join(map(" = ".join, sides))
            pairs = f"SELECT o.{value} AS was, n.{value} AS now FROM {self.old} o JOIN {self.new} n ON {same_row}"
            return pairs if name in self.rows.changed_by_field else None
        was, now = (
            f"SELECT {value} AS value, row_number() OVER (ORDER BY {value}) AS rank FROM {table}"
            for table in (self.old, self.new)
        )
        pairs = f"SELECT o.value AS was, n.value AS now FROM ({was}) o JOIN ({now}) n USING (rank)"
        return pairs if self.rows.added == self.rows.removed else None
