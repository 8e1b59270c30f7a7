"""Compares the rows of two releases, or of a release and a local output.

DuckDB compares short stand-ins for the values, and only the rows that are shown are read whole.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from esker.build.sorting import rows_at
from esker.build.sql.engine import POSITION, Connection, connect, narrow, numbered, quoted
from esker.config.project import Project
from esker.config.registry import Registry
from esker.contract.references import Reference
from esker.contract.schema_json import Schema, parse_schema, schema_json
from esker.fieldtypes.values import json_value
from esker.hub.client.cache import CachedRelease
from esker.hub.client.reader import Reader
from esker.hub.errors import NotOnHub
from esker.hub.releases import newest_live
from esker.publishing.destination import destination
from esker.reading.describe import built_parquet
from esker.reading.findings import find_suspicious
from esker.reading.results import ChangedRow, Row, RowChanges, Samples
from esker.reading.rows import parquet_file
from esker.support.errors import UnknownName


@dataclass(frozen=True)
class Operand:
    """A release or a local output that is compared."""

    name: str
    data: Path
    schema: Schema

    @classmethod
    def of(cls, release: CachedRelease) -> "Operand":
        return cls(release.manifest.reference, release.data(), release.schema())


def diff_operands(reader: Reader, ref: str, other: str | None, owner: str | None) -> tuple[Operand, Operand]:
    """The old and the new: two releases, or without `other` a release and the pipeline's local output."""
    # Comparing with a superseded release is deliberate, so it needs no warning.
    reader.warns_of_superseded = False
    if other:
        return Operand.of(reader.find(ref)), Operand.of(reader.find(other))
    project = reader.project
    pipeline = Registry(project).get(Reference.parse(ref).dataset.id if "/" in ref else ref)
    if not pipeline.is_dataset:
        raise UnknownName(f"{pipeline.id} has no fields, so it has no rows to compare")
    data = built_parquet(project, pipeline, reader.events)
    local = Operand(project.shown(data), data, parse_schema(schema_json(pipeline.shape).encode()))
    if "/" in ref:
        return Operand.of(reader.find(ref)), local
    target = destination(project, pipeline, owner, reader.hub())
    if not (last := newest_live(target.hub, target.dataset, target.hub.state(target.dataset), pipeline.version)):
        raise NotOnHub(
            f"{target.dataset} has no live release to compare with", remedy=f"run 'esker push {pipeline.id}'"
        )
    return Operand.of(CachedRelease(last, reader.cache, reader.hub, reader.events)), local


@dataclass(frozen=True)
class ParquetSide:
    alias: str
    path: Path
    types: dict[str, pa.DataType]
    rows: int

    @classmethod
    def of(cls, alias: str, path: Path) -> "ParquetSide":
        with parquet_file(path) as file:
            types = {field.name: field.type for field in file.schema_arrow if not field.name.startswith("esker_")}
            return cls(alias, path, types, file.metadata.num_rows)

    def table(self, names: Sequence[str], other: "ParquetSide") -> str:
        """SQL for each row's POSITION, and short values of these fields that are equal where the other side's are."""
        columns = [POSITION]
        for name in names:
            own, theirs = self.types[name], other.types[name]
            # A value whose type changed is compared as text, or as a list or struct of texts.
            kind = own if own == theirs or _nest_alike(own, theirs) else pa.string()
            columns.append(f"{narrow(_comparable(quoted(name), own, theirs), kind)} AS {quoted(name)}")
        return f"(SELECT {', '.join(columns)} FROM {numbered(self.path)}) AS {self.alias}"


_Fetch = Callable[[ParquetSide, Sequence[int], Sequence[str]], list[Row]]


def _fetch(
    project: Project, scratch: Path, side: ParquetSide, positions: Sequence[int], names: Sequence[str]
) -> list[Row]:
    """These fields of the rows at these positions, in their JSON form."""
    tables = rows_at(project, scratch, side.path, [pa.record_batch({POSITION: pa.array(positions, pa.int64())})])
    found = {row.pop(POSITION): row for table in tables for row in table.select([POSITION, *names]).to_pylist()}
    return [json_value(found[position]) for position in positions]


def diff_rows(
    project: Project, old: Path, new: Path, keys: tuple[Sequence[str], Sequence[str]], samples: int = 5
) -> RowChanges:
    """`keys` are the old and the new side's own."""
    before, after = ParquetSide.of("old_rows", old), ParquetSide.of("new_rows", new)
    shared = [name for name in after.types if name in before.types]
    with tempfile.TemporaryDirectory(prefix="esker-") as scratch, connect(project, Path(scratch), [old, new]) as sql:
        fetch = partial(_fetch, project, Path(scratch))
        if key := shared_key(sql, before, after, keys):
            rows = _by_key(sql, fetch, before, after, key, [name for name in shared if name not in key], samples)
        else:
            rows = _by_whole_rows(sql, fetch, before, after, shared, samples)
        return rows.model_copy(update={"findings": find_suspicious(sql, old, new, rows)})


def shared_key(
    sql: Connection, old: ParquetSide, new: ParquetSide, keys: tuple[Sequence[str], Sequence[str]]
) -> tuple[str, ...]:
    """The first of the new and the old side's keys that is a key on both sides, if any."""
    for key in reversed(keys):
        sides = zip((old, new), (new, old), keys, strict=True)
        if key and set(key) <= old.types.keys() & new.types.keys() and all(_is_key(sql, key, *side) for side in sides):
            return tuple(key)
    return ()


def _is_key(sql: Connection, key: Sequence[str], side: ParquetSide, other: ParquetSide, own_key: Sequence[str]) -> bool:
    if own_key and set(own_key) <= set(key) and all(side.types[name] == other.types[name] for name in key):
        return True
    repeated = f"SELECT 1 FROM {side.table(key, other)} GROUP BY {', '.join(map(quoted, key))} HAVING count(*) > 1"
    return not sql.sql(f"{repeated} LIMIT 1").fetchall()


def _by_key(
    sql: Connection,
    fetch: _Fetch,
    old: ParquetSide,
    new: ParquetSide,
    key: tuple[str, ...],
    fields: list[str],
    samples: int,
) -> RowChanges:
    names = [*key, *fields]
    pairs = {name: [f"{side.alias}.{quoted(name)}" for side in (old, new)] for name in names}
    differs = [" IS DISTINCT FROM ".join(pairs[name]) for name in fields]
    was, now = f"{old.alias}.{POSITION}", f"{new.alias}.{POSITION}"
    query = f"""
        SELECT kind, count(*) AS n, arg_min(pair, place, {samples}) AS samples
            {"".join(f", count_if(pair.differs[{n + 1}])::BIGINT AS f{n}" for n in range(len(fields)))}
        FROM (
            SELECT
                CASE WHEN {was} IS NULL THEN 'added' WHEN {now} IS NULL THEN 'removed' ELSE 'changed' END AS kind,
                {_struct({name: f"coalesce({', '.join(pairs[name])})" for name in key})} AS place,
                {_struct({"old": was, "new": now, "differs": f"[{', '.join(differs)}]::BOOLEAN[]"})} AS pair
            FROM {old.table(names, new)} FULL JOIN {new.table(names, old)}
                ON {" AND ".join(" IS NOT DISTINCT FROM ".join(pairs[name]) for name in key)}
            WHERE {" OR ".join([f"{was} IS NULL", f"{now} IS NULL", *differs])}
        ) GROUP BY kind
    """
    added, removed, changed = _groups(sql, query, "added", "removed", "changed")

    def rows(side: ParquetSide, group: dict[str, Any]) -> list[Row]:
        return fetch(side, [pair["old" if side is old else "new"] for pair in group["samples"]], list(side.types))

    def sample(pair: dict[str, Any], old_row: Row, new_row: Row) -> ChangedRow:
        shown = [name for name, differs in zip(fields, pair["differs"], strict=True) if differs]
        before, after = ({name: row[name] for name in shown} for row in (old_row, new_row))
        return ChangedRow(key={name: new_row[name] for name in key}, before=before, after=after)

    return RowChanges(
        key=key,
        added=added["n"],
        removed=removed["n"],
        changed=changed["n"],
        unchanged=new.rows - added["n"] - changed["n"],
        changed_by_field={name: changed[f"f{n}"] for n, name in enumerate(fields) if changed.get(f"f{n}")},
        samples=Samples(
            added=tuple(rows(new, added)),
            removed=tuple(rows(old, removed)),
            changed=tuple(map(sample, changed["samples"], rows(old, changed), rows(new, changed))),
        ),
    )


def _by_whole_rows(
    sql: Connection, fetch: _Fetch, old: ParquetSide, new: ParquetSide, fields: list[str], samples: int
) -> RowChanges:
    added: dict[str, Any] = {"n": new.rows, "samples": []}
    removed: dict[str, Any] = {"n": old.rows, "samples": []}
    if fields:
        sides = [
            f"SELECT *, {sign} AS esker_sign FROM {side.table(fields, other)}"
            for side, other, sign in ((old, new, -1), (new, old, 1))
        ]
        # A sample is any one of the equal rows, from the side that has more of them.
        query = f"""
            SELECT if(esker_surplus > 0, 'added', 'removed') AS kind, sum(abs(esker_surplus))::BIGINT AS n,
                arg_min(if(esker_surplus > 0, esker_new, esker_old), esker_row, {samples}) AS samples
            FROM (
                SELECT {_struct({name: quoted(name) for name in fields})} AS esker_row,
                    sum(esker_sign) AS esker_surplus,
                    min(if(esker_sign < 0, {POSITION}, NULL)) AS esker_old,
                    min(if(esker_sign > 0, {POSITION}, NULL)) AS esker_new
                FROM ({" UNION ALL ".join(sides)}) GROUP BY {", ".join(map(quoted, fields))}
            ) WHERE esker_surplus <> 0 GROUP BY 1
        """
        added, removed = _groups(sql, query, "added", "removed")
    return RowChanges(
        key=(),
        added=added["n"],
        removed=removed["n"],
        changed=0,
        unchanged=new.rows - added["n"],
        changed_by_field={},
        samples=Samples(
            added=tuple(fetch(new, added["samples"], fields)), removed=tuple(fetch(old, removed["samples"], fields))
        ),
    )


def _groups(sql: Connection, query: str, *kinds: str) -> list[dict[str, Any]]:
    found = {group["kind"]: group for group in sql.sql(query).to_arrow_table().to_pylist()}
    return [found.get(kind, {"n": 0, "samples": []}) for kind in kinds]


def _nest_alike(own: pa.DataType, other: pa.DataType) -> bool:
    return any(is_kind(own) and is_kind(other) for is_kind in (pa.types.is_struct, pa.types.is_list))


def _struct(members: dict[str, str]) -> str:
    return f"struct_pack({', '.join(f'{quoted(name)} := {value}' for name, value in members.items())})"


def _comparable(value: str, own: pa.DataType, other: pa.DataType, depth: int = 0) -> str:
    """A value in a form that is equal on both sides if only its type changed. The null type is a missing field."""
    if pa.types.is_null(own):
        return "NULL::VARCHAR"
    if own == other:
        return value
    if pa.types.is_struct(own) and pa.types.is_struct(other):
        members = {
            name: _comparable(f"({value}).{quoted(name)}", own.field(name).type, other.field(name).type, depth)
            for name in sorted(set(own.names) & set(other.names))
        }
        return f"CASE WHEN {value} IS NOT NULL THEN {_struct(members) if members else 'true'} END"
    if pa.types.is_list(own) and pa.types.is_list(other):
        item = f"esker_item_{depth}"
        return (
            f"list_transform({value}, lambda {item}: {_comparable(item, own.value_type, other.value_type, depth + 1)})"
        )
    if all(pa.types.is_integer(t) or pa.types.is_floating(t) or pa.types.is_decimal(t) for t in (own, other)):
        return rf"rtrim(regexp_replace(({value})::VARCHAR, '(\.\d*?)0+$', '\1'), '.')"
    return f"({value})::VARCHAR"
