"""Incremental datasets: the `since` value to fetch from, and the merge of the fetched rows into a base."""

import json
import shutil
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from esker.build.dataset import BuiltDataset
from esker.build.merge import merge_files
from esker.build.parquet import stored_schema
from esker.build.parts import DROPPED, BuiltPart
from esker.build.plan import Plan
from esker.build.rows import KEPT_BEFORE
from esker.build.sorting import rows_at
from esker.build.sql.engine import POSITION, RowEngine, connect, numbered, parquet_scan, quoted, select_batches
from esker.build.sql.macros import PERIOD_MACROS
from esker.config.amounts import parse_duration
from esker.config.pipeline import Pipeline
from esker.contract.arrow import arrow_schema
from esker.contract.compatibility import changes as schema_changes
from esker.contract.fields import LINEAGE_COLUMN
from esker.contract.lineage import Batch
from esker.contract.schema_json import schema_json, shape_of
from esker.fieldtypes.base import TemporalType, type_of
from esker.fieldtypes.parsing.context import ParseContext, ParseFindings
from esker.fieldtypes.parsing.convert import convert
from esker.fieldtypes.parsing.evidence import Evidence
from esker.fieldtypes.values import json_value
from esker.sources.fetch.sql_since import row_limit
from esker.support.batches import read_batches
from esker.support.errors import ConfigError, PermanentError
from esker.support.events import Events


def _full_refresh(pipeline: Pipeline) -> str:
    """Whole commands, because `tick` and `retry` also give this advice, and lack the flag."""
    return f"use 'esker push {pipeline.id} --full-refresh' (locally, 'esker run {pipeline.id} --full-refresh')"


class CannotMerge(PermanentError):
    def __init__(self, pipeline: Pipeline, message: str, details: Sequence[str] = ()) -> None:
        remedy = f"to start over from the source, {_full_refresh(pipeline)}"
        super().__init__(message, details=details, remedy=remedy, where=pipeline.at("incremental"))


@dataclass(frozen=True)
class Base:
    """The dataset that fetched rows are merged into. `name` is how messages refer to it."""

    name: str
    path: Path
    batches: Sequence[Batch]


@dataclass(frozen=True)
class Changes:
    """A folder with what a fetch does to a base: its rows, the keys that it removes, and its `replace_by` values."""

    folder: Path

    @property
    def rows(self) -> Path:
        return self.folder / "rows.parquet"

    @property
    def removed(self) -> Path:
        return self.folder / "removed.parquet"

    @property
    def replaced(self) -> Path:
        return self.folder / "replaced.parquet"

    def save(self, plan: Plan, dataset: BuiltDataset, parts: Sequence[BuiltPart]) -> None:
        """Moves the dataset's file here."""
        assert plan.pipeline.incremental
        self.folder.mkdir(parents=True, exist_ok=True)
        _write_removed(plan, parts, dataset.in_source_order, self.removed)
        shutil.move(dataset.path, self.rows)
        if name := plan.pipeline.incremental.replace_by:
            sql = f"SELECT DISTINCT {quoted(name)} FROM {parquet_scan(self.rows)}"
            write_rows(plan, sql, [self.rows], _schema_of(plan, [name]), self.replaced)


class _Instant(datetime):
    """`{{ since }}` for a datetime field. It prints in ISO form, which is what an API expects."""

    def __str__(self) -> str:
        return str(json_value(datetime.combine(self.date(), self.timetz())))


def refuse_incompatible(pipeline: Pipeline, base: Base) -> None:
    if (stored := stored_schema(base.path)) is None:
        raise CannotMerge(pipeline, f"{base.name} was not written by Esker")
    found = schema_changes(json.loads(stored), json.loads(schema_json(pipeline.shape)))
    if breaking := [change.message for change in found if change.level == "major"]:
        raise CannotMerge(pipeline, f"the schema has changed too much to build on {base.name}", breaking)


def since(pipeline: Pipeline, base: Base | None) -> Any:
    """The base's newest value less `lookback`, else `start`; None if there is neither."""
    assert pipeline.incremental
    name, start, lookback = pipeline.incremental.field, pipeline.incremental.start, pipeline.incremental.lookback
    value = newest_value(pipeline, base.path, base.batches) if base else None
    field_type = type_of(pipeline.fields[name])
    if value is None:
        value = None if start is None else field_type.literal(start)
    elif lookback and isinstance(field_type, TemporalType):
        value = field_type.earlier(value, parse_duration(lookback))
    elif lookback:
        value -= field_type.literal(lookback)
    return _Instant.combine(value.date(), value.timetz()) if isinstance(value, datetime) else value


def write_rows(plan: Plan, sql: str, inputs: Sequence[Path], schema: pa.Schema, path: Path) -> None:
    """Writes a query's result to a working file."""
    with pq.ParquetWriter(path, schema) as writer:
        for batch in select_batches(plan.project, path.parent, sql, inputs):
            writer.write_batch(batch.cast(schema))


def _schema_of(plan: Plan, names: Sequence[str]) -> pa.Schema:
    return pa.schema(arrow_schema(plan.pipeline.shape).field(name).with_nullable(True) for name in names)


def _write_removed(plan: Plan, parts: Sequence[BuiltPart], fetched: Path, path: Path) -> None:
    """Writes the keys that `where` dropped. A key that also has a kept row stays, unless a later row is to win."""
    key = ", ".join(map(quoted, plan.pipeline.key))
    selects, files, kept = [], [], 0
    for part in parts:
        if (file := part.folder / DROPPED).exists():
            selects.append(f"SELECT {key}, {KEPT_BEFORE} + {kept} AS {KEPT_BEFORE} FROM {parquet_scan(file)}")
            files.append(file)
        kept += part.tally.kept
    schema = _schema_of(plan, plan.pipeline.key)
    same_key = " AND ".join(f"kept.{quoted(name)} = dropped.{quoted(name)}" for name in plan.pipeline.key)
    later = (
        f"AND kept.{POSITION} >= {KEPT_BEFORE}" if plan.pipeline.on_duplicate == "keep_last" and not plan.query else ""
    )
    if selects:
        sql = f"""SELECT DISTINCT {key} FROM ({" UNION ALL ".join(selects)}) dropped
                  ANTI JOIN {numbered(fetched)} kept ON {same_key} {later}"""
        write_rows(plan, sql, [*files, fetched], schema, path)
    else:
        pq.write_table(schema.empty_table(), path)


def _keys_to_remove(plan: Plan, base: Base | None, changes: Changes, path: Path) -> Path:
    """The removed keys, and with `replace_by` those of the base's rows that were replaced and not fetched again."""
    assert plan.pipeline.incremental
    name, key = plan.pipeline.incremental.replace_by, ", ".join(map(quoted, plan.pipeline.key))
    if not (base and name and {name, *plan.pipeline.key} <= set(pq.read_schema(base.path).names)):
        return changes.removed
    sql = f"""SELECT {key} FROM {parquet_scan(base.path)} old ANTI JOIN {parquet_scan(changes.rows)} new USING ({key})
              WHERE old.{quoted(name)} IN (FROM {parquet_scan(changes.replaced)})
              UNION FROM {parquet_scan(changes.removed)}"""
    inputs = [base.path, changes.rows, changes.removed, changes.replaced]
    write_rows(plan, sql, inputs, _schema_of(plan, plan.pipeline.key), path)
    return path


def merge(plan: Plan, base: Base | None, changes: Changes, path: Path) -> int:
    """A fetched row replaces the base's, unless the two are equal: then it keeps its old lineage."""
    removed = _keys_to_remove(plan, base, changes, path.with_name("gone.parquet"))
    old = _migrated_base(plan, base, changes.rows, removed, path.with_name("base.parquet")) if base else None
    return merge_files(plan, old, changes.rows, removed, path)


def _migrated_base(plan: Plan, base: Base, fetched: Path, removed: Path, path: Path) -> Path:
    """The base under the new schema: new fields null, and the rows that will stay validated again."""
    pipeline, text = plan.pipeline, schema_json(plan.pipeline.shape)
    if stored_schema(base.path) == text:
        return base.path
    if absent := set(pipeline.key) - set(pq.read_schema(base.path).names):
        raise CannotMerge(pipeline, f"{base.name} has no field {min(absent)!r}, which is part of the key")
    # Read back from schema.json, the fields have their constraints, but no parsing options or defaults.
    fields = shape_of(json.loads(text)).fields
    schema = pa.schema(field.with_nullable(True) for field in arrow_schema(pipeline.shape))
    key = ", ".join(map(quoted, pipeline.key))
    replaced_keys = " UNION ".join(
        f"SELECT {key}, true AS esker_replaced FROM {parquet_scan(file)}" for file in (fetched, removed)
    )
    sql = f"SELECT {POSITION}, esker_replaced FROM {numbered(base.path)} LEFT JOIN ({replaced_keys}) USING ({key})"
    marks = select_batches(plan.project, path.parent, sql, [base.path, fetched, removed])
    marked = rows_at(plan.project, path.parent, base.path, marks)
    with closing(RowEngine(plan.project, path.parent)) as engine, pq.ParquetWriter(path, schema) as writer:
        for rows in (batch for table in marked for batch in table.combine_chunks().to_batches()):
            columns = {name: rows[name] if name in rows.schema.names else pa.nulls(len(rows)) for name in schema.names}
            batches = pa.repeat(0, len(rows))
            for name, field in fields.items():
                context = ParseContext(engine, Evidence(), (), ParseFindings(), batches, name, plain=True)
                required = field.required or name in pipeline.key
                columns[name] = convert(columns[name], field.model_copy(update={"required": required}), context)
                for fault in context.findings.faults:
                    if len(values := fault.values.filter(rows["esker_replaced"].take(fault.positions).is_null())):
                        value = f"{values[0].as_py()!r} " if values[0].is_valid else ""
                        problem = f"{fault.field}  {value}{fault.rule}"
                        raise CannotMerge(pipeline, f"rows of {base.name} do not fit the new schema", [problem])
            writer.write_table(pa.table(columns).cast(schema))
    return path


def batches_in_use(base: Base | None, fetched: Sequence[Batch], path: Path) -> list[Batch]:
    """The base's batches that rows still point at, then the fetched ones. A batch seen before keeps its first fetch.

    All that were fetched together get the time of the first. Otherwise a row that changed before a later page was read
    would move `since` past a change to a page that had been read already.
    """
    began = min((batch.fetched_at for batch in fetched), default=None)
    fetched = [batch.model_copy(update={"fetched_at": began}) for batch in fetched]
    used = {id for table in read_batches(path, [LINEAGE_COLUMN]) for id in pc.unique(table[LINEAGE_COLUMN]).to_pylist()}
    older = list(base.batches) if base else []
    used |= {id for batch in older if batch.lineage_id in used for id in batch.inputs}
    kept = {batch.lineage_id: batch for batch in older if batch.lineage_id in used}
    return [*kept.values(), *(batch for batch in fetched if batch.lineage_id not in kept)]


def newest_value(pipeline: Pipeline, path: Path, batches: Sequence[Batch]) -> Any:
    """The cursor's highest value, or None. A time later than its row's fetch is ignored: it would hide newer rows."""
    assert pipeline.incremental
    name = pipeline.incremental.field
    field_type = type_of(pipeline.fields[name])
    if name not in pq.read_schema(path).names:
        return None
    ids = pa.array([batch.lineage_id for batch in batches], pa.string())
    fetch_times = pa.array([batch.fetched_at for batch in batches], pa.timestamp("us", "UTC"))
    highest = []
    for table in read_batches(path, [name, LINEAGE_COLUMN]):
        values = table[name]
        if isinstance(field_type, TemporalType):
            starts = field_type.starts(values)
            fetched = fetch_times.cast(starts.type).take(pc.index_in(table[LINEAGE_COLUMN], ids))
            values = values.filter(pc.less_equal(starts, fetched))
        highest.append(field_type.highest(values))
    return field_type.highest(pa.array(highest, field_type.arrow_type()))


def doubt_gaps(plan: Plan, base: Base | None, fetched: BuiltDataset, events: Events) -> None:
    """Raises `missed_changes` for rows that a later fetch may never bring."""
    assert plan.pipeline.incremental
    name = plan.pipeline.incremental.field
    if fetched.tally.rejected:
        events.doubt(
            "missed_changes",
            f"rejected rows leave any older row with their key in place, and are not fetched again once {name} has "
            "passed them",
            f"when they are repaired, {_full_refresh(plan.pipeline)}",
        )
    if any(table[name].null_count for table in read_batches(fetched.path, [name])):
        events.doubt(
            "missed_changes",
            f"some fetched rows have no {name}, so changes to them may not be fetched",
            f"give every row a value for {name}; if the source always sends such rows, accept this doubt",
        )
    if base and (limit := _filled_row_limit(plan, fetched.batches)):
        before, now = (newest_value(plan.pipeline, rows.path, rows.batches) for rows in (base, fetched))
        extent = type_of(plan.fields[name]).extent
        if now is None or (before is not None and extent(now) <= extent(before)):
            events.doubt(
                "missed_changes",
                f"the query's limit of {limit:,} rows is used up before {name} moves on, so newer rows never come",
                "raise or remove the limit, or spell `since` exactly as the column is, with since.strftime(...)",
            )


def _filled_row_limit(plan: Plan, batches: Sequence[Batch]) -> int | None:
    """The row limit of a database's query, if that many rows came."""
    for source in plan.pipeline.named_sources.values():
        if source.database and (limit := row_limit(source.database.query)):
            # A limit that depends on a `for_each` value cannot be filled in here.
            with suppress(ConfigError, ValueError):
                if (rows := int(plan.scope.render(limit))) in {batch.record_count for batch in batches}:
                    return rows
    return None


def doubt_older_rows(plan: Plan, base: Path, fetched: Path, scratch: Path, events: Events) -> None:
    """Raises `older_row` if a fetched row has an earlier cursor value than the row that it replaces."""
    assert plan.pipeline.incremental
    name, key = plan.pipeline.incremental.field, plan.pipeline.key
    if name not in pq.read_schema(base).names:
        return
    cursor, columns = quoted(name), ", ".join(map(quoted, key))
    order = type_of(plan.fields[name]).order_sql
    sql = f"""SELECT count(*) OVER (), old.{cursor}, new.{cursor}, {columns}
              FROM {parquet_scan(fetched)} new JOIN {parquet_scan(base)} old USING ({columns})
              WHERE {order(f"new.{cursor}")} < {order(f"old.{cursor}")} ORDER BY {columns} LIMIT 1"""
    with connect(plan.project, scratch, [base, fetched]) as connection:
        first = connection.execute(PERIOD_MACROS).sql(sql).to_arrow_reader().read_all()
    if first.num_rows:
        count, was, now, *values = (json_value(column[0].as_py()) for column in first.columns)
        row = ", ".join(f"{field} {value!r}" for field, value in zip(key, values, strict=True))
        others = f", and in {count - 1:,} more" if count > 1 else ""
        events.doubt(
            "older_row",
            f"a fetched row replaces a newer one: {name} goes back from {was} to {now} in the row with {row}{others}",
            "check that the source is not a stale copy; if it was corrected, accept this doubt or "
            + _full_refresh(plan.pipeline),
        )
