"""Runs a pipeline's `checks` on the finished Parquet file."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import duckdb
import pyarrow.parquet as pq

from esker.build.plan import Plan
from esker.build.sql.engine import Connection, complaint, connect, narrow_columns, parquet_scan, quoted, result_batches
from esker.build.sql.expressions import Expression, field_input
from esker.build.sql.macros import PERIOD_MACROS
from esker.build.sql.tree import Select
from esker.config.amounts import duration_text
from esker.config.pipeline import Check
from esker.fieldtypes.base import TemporalType, type_of
from esker.fieldtypes.values import json_value
from esker.support.errors import ConfigError, PermanentError, did_you_mean
from esker.support.events import Events

AGAINST_RELEASE = ("max_shrink", "max_changed")
_EXAMPLES = 3


class CheckFailed(PermanentError):
    pass


@dataclass(frozen=True)
class Others:
    """What checks compare with: the files of `references` by position, and on a push the last release."""

    references: Mapping[int, Path] = field(default_factory=dict)
    last_count: int | None = None
    last_data: Path | None = None


def run_checks(
    plan: Plan, path: Path, others: Others, scratch: Path, events: Events, only: Collection[str] | None = None
) -> None:
    """Warns of the failed checks that are `severity: warn`, and raises for all the others at once."""
    pipeline, rows = plan.pipeline, pq.read_metadata(path).num_rows
    failures = []
    if only is None and not rows and all(check.min_rows is None for check in pipeline.checks):
        message = "the dataset has no rows; to allow that, add checks: [{min_rows: 0}]"
        failures.append((message, pipeline.at("where" if pipeline.where else pipeline.source_keys("")[0])))
    checks = [(n, check) for n, check in enumerate(pipeline.checks) if only is None or check.rules[0] in only]
    if checks:
        paths = [path, *others.references.values(), *filter(None, [others.last_data])]
        # One thread, so that a check on a sum of floats always gives the same verdict.
        with connect(plan.project, scratch, paths, threads=1 if plan.check_sql else None) as connection:
            connection.execute(PERIOD_MACROS)
            connection.execute(f"CREATE VIEW this AS FROM {parquet_scan(path)}")
            checker = _Checker(plan, connection, path, rows, others, events)
            for position, check in checks:
                if problem := checker.problem(position, check):
                    text, where = f"{check.name or check.rules[0]}: {problem}", pipeline.at("checks", position)
                    if check.severity == "warn":
                        events.warn(f"check {text} ({where})")
                    else:
                        failures.append((text, where))
    if len(failures) == 1:
        raise CheckFailed(failures[0][0], where=failures[0][1])
    if failures:
        raise CheckFailed(
            f"{len(failures)} checks failed", details=[text for text, _ in failures], where=failures[0][1]
        )


@dataclass(frozen=True)
class _Checker:
    """Has a method named for each rule, which returns the failure's message, or None if the check passes."""

    plan: Plan
    connection: Connection
    path: Path
    rows: int
    others: Others
    events: Events

    def problem(self, position: int, check: Check) -> str | None:
        try:
            problem: str | None = getattr(self, f"_{check.rules[0]}")(check, position)
        except (duckdb.ProgrammingError, duckdb.DataError) as error:
            message = f"the check cannot run: {complaint(error).replace('field:', '')}"
            raise ConfigError(message, where=self.plan.pipeline.at("checks", position)) from error
        return problem

    def _value(self, sql: str) -> Any:
        return self.connection.sql(sql).to_arrow_table().column(0)[0].as_py()

    def _count_and_examples(self, sql: str, values: Mapping[str, Any] | None = None) -> tuple[int, str]:
        """How many rows a query gives, and the first few."""
        count, first = 0, list[dict[str, Any]]()
        for batch in result_batches(self.connection.sql(sql, params=values or None)):
            count += batch.num_rows
            first += batch.slice(0, _EXAMPLES - len(first)).to_pylist()
        rows = (", ".join(f"{name}={json_value(value)!r:.60}" for name, value in row.items()) for row in first)
        return count, "; ".join(rows)

    def _min_rows(self, check: Check, position: int) -> str | None:
        return f"{self.rows:,} rows, fewer than {check.min_rows:,}" if self.rows < (check.min_rows or 0) else None

    def _max_nulls(self, check: Check, position: int) -> str | None:
        assert check.max_nulls and check.field
        nulls = self._value(f"SELECT count(*) - count({quoted(check.field)}) FROM this")
        if nulls <= check.max_nulls.of(self.rows):
            return None
        return f"{check.field} is null in {nulls:,} of {self.rows:,} rows, more than {check.max_nulls}"

    def _max_age(self, check: Check, position: int) -> str | None:
        assert check.max_age is not None and check.field
        run_date, pipeline = self.plan.scope.run_date, self.plan.pipeline
        column, field_type = quoted(check.field), type_of(pipeline.fields[check.field])
        if (newest := self._value(f"SELECT arg_max({column}, {field_type.order_sql(column)}) FROM this")) is None:
            return f"{check.field} has no value"
        zone = ZoneInfo(pipeline.timezone) if pipeline.timezone else self.plan.project.timezone
        assert isinstance(field_type, TemporalType)
        if field_type.age(newest, run_date, zone) <= check.max_age:
            return None
        allowed = duration_text(check.max_age)
        return f"the newest {check.field} is {json_value(newest)}, more than {allowed} before {run_date}"

    def _references(self, check: Check, position: int) -> str | None:
        assert check.references and check.field
        path, target = self.others.references.get(position, self.path), check.references
        name, schema = target.pipeline or target.dataset, pq.read_schema(path)
        if target.field not in schema.names:
            where = self.plan.pipeline.at("checks", position, "references")
            raise ConfigError(
                f"{name} has no field {target.field!r}", remedy=did_you_mean(target.field, schema.names), where=where
            )
        ours, theirs = quoted(check.field), quoted(target.field)
        # With different types SQL would cast, and '007' would count as 7.
        same_type = schema.field(target.field).type == pq.read_schema(self.path).field(check.field).type
        cast = "" if same_type else "::VARCHAR"
        count, examples = self._count_and_examples(f"""
            SELECT DISTINCT {ours} FROM this
            ANTI JOIN {parquet_scan(path)} other ON this.{ours}{cast} = other.{theirs}{cast}
            WHERE {ours} IS NOT NULL ORDER BY 1
        """)
        return (
            f"{count:,} of {check.field}'s values not in {name}.{target.field}, such as {examples}" if count else None
        )

    def _assert(self, check: Check, position: int) -> str | None:
        expression = self.plan.check_sql[position]
        assert isinstance(expression, Expression)
        shown = dict.fromkeys([*self.plan.pipeline.key, *expression.fields]) or self.plan.pipeline.shape.fields
        inputs = "".join(f", {quoted(name)} AS {quoted(field_input(name))}" for name in expression.fields)
        sql = f"SELECT {', '.join(map(quoted, shown))} FROM (SELECT *{inputs} FROM this) WHERE NOT ({expression.sql})"
        count, examples = self._count_and_examples(sql, expression.values)
        return f"{check.assert_} is false for {count:,} of {self.rows:,} rows, such as {examples}" if count else None

    def _sql(self, check: Check, position: int) -> str | None:
        select = self.plan.check_sql[position]
        assert isinstance(select, Select)
        count, examples = self._count_and_examples(select.sql, select.values)
        return f"the query gives {count:,} {'row' if count == 1 else 'rows'}, such as {examples}" if count else None

    def _max_shrink(self, check: Check, position: int) -> str | None:
        last = self.others.last_count
        if last is None or not check.max_shrink or last - self.rows <= check.max_shrink.of(last):
            return None
        return f"{self.rows:,} rows after {last:,} in the last release, a fall of more than {check.max_shrink}"

    def _max_changed(self, check: Check, position: int) -> str | None:
        last, shape = self.others.last_data, self.plan.pipeline.shape
        if last is None or not check.max_changed:
            return None
        old, new = pq.read_schema(last), pq.read_schema(self.path)
        common = [name for name in shape.fields if name in old.names and old.field(name).type == new.field(name).type]
        if not set(shape.key) <= set(common):
            self.events.note("max_changed was skipped: the last release does not have this key")
            return None
        columns = ", ".join(f"{value} AS c{place}" for place, value in enumerate(narrow_columns(new, common)))
        rows = f"SELECT 1 AS sign, {columns} FROM {parquet_scan(last)} UNION ALL SELECT -1, {columns} FROM this"
        surplus = f"SELECT * EXCLUDE (sign), sum(sign) AS n FROM ({rows}) GROUP BY ALL"
        changed = self._value(f"SELECT coalesce(sum(n), 0)::BIGINT FROM ({surplus}) WHERE n > 0")
        total = pq.read_metadata(last).num_rows
        if changed <= check.max_changed.of(total):
            return None
        return f"{changed:,} of the last release's {total:,} rows are changed or removed, more than {check.max_changed}"
