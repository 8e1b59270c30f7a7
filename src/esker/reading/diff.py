"""Compares the rows of two releases, or of a release and a local output, in DuckDB, which spills to disk."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from esker.build.sql.engine import Connection, connect, parquet_scan, quoted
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
from esker.reading.results import ChangedRow, RowChanges, Samples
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
    data = built_parquet(project, pipeline)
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
class _ParquetSide:
    alias: str
    path: Path
    types: dict[str, pa.DataType]
    rows: int

    @classmethod
    def of(cls, alias: str, path: Path) -> "_ParquetSide":
        with parquet_file(path) as file:
            types = {field.name: field.type for field in file.schema_arrow if not field.name.startswith("esker_")}
            return cls(alias, path, types, file.metadata.num_rows)

    def column(self, name: str) -> str:
        return f"{self.alias}.{quoted(name)}"

    def comparable(self, name: str, other: "_ParquetSide") -> str:
        return _comparable(self.column(name), self.types[name], other.types[name])

    @property
    def row(self) -> str:
        return _struct({name: self.column(name) for name in self.types})

    @property
    def table(self) -> str:
        return f"(SELECT *, true AS esker_present FROM {parquet_scan(self.path)}) AS {self.alias}"


def diff_rows(
    project: Project, old: Path, new: Path, keys: tuple[Sequence[str], Sequence[str]], samples: int = 5
) -> RowChanges:
    """`keys` are the old and the new side's own. The first of new and old that is a key on both sides is used."""
    before, after = _ParquetSide.of("old_rows", old), _ParquetSide.of("new_rows", new)
    shared = [name for name in after.types if name in before.types]
    with tempfile.TemporaryDirectory(prefix="esker-") as scratch, connect(project, Path(scratch), [old, new]) as sql:
        for key in reversed(keys):
            sides = zip((before, after), (after, before), keys, strict=True)
            if key and set(key) <= set(shared) and all(_is_key(sql, key, *side) for side in sides):
                rows = _by_key(sql, before, after, tuple(key), [name for name in shared if name not in key], samples)
                break
        else:
            rows = _by_whole_rows(sql, before, after, shared, samples)
        return rows.model_copy(update={"findings": find_suspicious(sql, old, new, rows)})


def _is_key(
    sql: Connection, key: Sequence[str], side: _ParquetSide, other: _ParquetSide, own_key: Sequence[str]
) -> bool:
    if own_key and set(own_key) <= set(key) and all(side.types[name] == other.types[name] for name in key):
        return True
    columns = ", ".join(side.comparable(name, other) for name in key)
    return not sql.sql(f"SELECT 1 FROM {side.table} GROUP BY {columns} HAVING count(*) > 1 LIMIT 1").fetchall()


def _by_key(
    sql: Connection, old: _ParquetSide, new: _ParquetSide, key: tuple[str, ...], fields: list[str], samples: int
) -> RowChanges:
    pairs = {name: (old.comparable(name, new), new.comparable(name, old)) for name in (*key, *fields)}
    differs = [f"{pairs[name][0]} IS DISTINCT FROM {pairs[name][1]}" for name in fields]
    query = f"""
        SELECT kind, count(*) AS n, arg_min(pair, position, {samples}) AS samples
            {"".join(f", count_if(pair.differs[{n + 1}])::BIGINT AS f{n}" for n in range(len(fields)))}
        FROM (
            SELECT
                CASE WHEN {old.alias}.esker_present IS NULL THEN 'added'
                     WHEN {new.alias}.esker_present IS NULL THEN 'removed' ELSE 'changed' END AS kind,
                {_struct({name: f"coalesce({', '.join(pairs[name])})" for name in key})} AS position,
                {_struct({"old": old.row, "new": new.row, "differs": f"[{', '.join(differs)}]::BOOLEAN[]"})} AS pair
            FROM {old.table} FULL JOIN {new.table}
                ON {" AND ".join(" IS NOT DISTINCT FROM ".join(pairs[name]) for name in key)}
            WHERE {" OR ".join([f"{old.alias}.esker_present IS NULL", f"{new.alias}.esker_present IS NULL", *differs])}
        ) GROUP BY kind
    """
    added, removed, changed = _groups(sql, query, "added", "removed", "changed")

    def sample(pair: dict[str, Any]) -> ChangedRow:
        names = [name for name, differs in zip(fields, pair["differs"], strict=True) if differs]
        before, after = ({name: pair[side][name] for name in names} for side in ("old", "new"))
        return ChangedRow(key={name: pair["new"][name] for name in key}, before=before, after=after)

    return RowChanges(
        key=key,
        added=added["n"],
        removed=removed["n"],
        changed=changed["n"],
        unchanged=new.rows - added["n"] - changed["n"],
        changed_by_field={name: changed[f"f{n}"] for n, name in enumerate(fields) if changed.get(f"f{n}")},
        samples=Samples(
            added=tuple(pair["new"] for pair in added["samples"]),
            removed=tuple(pair["old"] for pair in removed["samples"]),
            changed=tuple(map(sample, changed["samples"])),
        ),
    )


def _by_whole_rows(
    sql: Connection, old: _ParquetSide, new: _ParquetSide, fields: list[str], samples: int
) -> RowChanges:
    added: dict[str, Any] = {"n": new.rows, "samples": []}
    removed: dict[str, Any] = {"n": old.rows, "samples": []}
    if fields:
        sides = [
            f"SELECT {', '.join(f'{side.comparable(name, other)} AS {quoted(name)}' for name in fields)}, "
            f"{sign} AS esker_sign FROM {side.table}"
            for side, other, sign in ((old, new, -1), (new, old, 1))
        ]
        row = _struct({name: quoted(name) for name in fields})
        query = f"""
            SELECT if(esker_surplus > 0, 'added', 'removed') AS kind, sum(abs(esker_surplus))::BIGINT AS n,
                min(esker_row, {samples}) AS samples
            FROM (
                SELECT {row} AS esker_row, sum(esker_sign) AS esker_surplus FROM ({" UNION ALL ".join(sides)})
                GROUP BY {", ".join(map(quoted, fields))}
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
        samples=Samples(added=added["samples"], removed=removed["samples"]),
    )


def _groups(sql: Connection, query: str, *kinds: str) -> list[dict[str, Any]]:
    found = {group["kind"]: json_value(group) for group in sql.sql(query).to_arrow_table().to_pylist()}
    return [found.get(kind, {"n": 0, "samples": []}) for kind in kinds]


def _struct(members: dict[str, str]) -> str:
    return f"struct_pack({', '.join(f'{quoted(name)} := {value}' for name, value in members.items())})"


def _comparable(value: str, own: pa.DataType, other: pa.DataType, depth: int = 0) -> str:
    """A value in a form that is equal on both sides if only its type changed."""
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
