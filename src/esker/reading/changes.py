"""The rows that turn one release into another, in bounded memory.

They must carry the values of new fields, which `diff` does not count, so a field that the old side lacks is null there.
"""

import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from esker.build.sorting import rows_at
from esker.build.sql.engine import POSITION, RowEngine, connect, quoted
from esker.config.project import Project
from esker.contract.schema_json import shape_of
from esker.fieldtypes.text import as_text, with_items
from esker.reading.diff import Operand, ParquetSide, shared_key
from esker.reading.export import export_file
from esker.reading.results import ChangeFile
from esker.reading.rows import read_table
from esker.support.batches import read_batches
from esker.support.events import Events

CHANGE_COLUMN = "esker_change"
# The file's metadata holds, under this name, a JSON list of the fields that rows were matched by.
_KEY_METADATA = "esker:key"
_OCCURRENCE = "esker_occurrence"


def read_changes(project: Project, old: Operand, new: Operand) -> pa.Table:
    with _changes_parquet(project, old, new) as data:
        return read_table(data)


def write_changes(project: Project, old: Operand, new: Operand, path: Path, events: Events) -> ChangeFile:
    with _changes_parquet(project, old, new) as data:
        guarded_cells = export_file(project, data, path, events)
        return ChangeFile(path=path, record_count=pq.read_metadata(data).num_rows, guarded_cells=guarded_cells)


@contextmanager
def _changes_parquet(project: Project, old: Operand, new: Operand) -> Iterator[Path]:
    """A temporary file of the removed rows in the old side's order, then the others in the new side's."""
    before, after = ParquetSide.of("old_rows", old.data), ParquetSide.of("new_rows", new.data)
    with tempfile.TemporaryDirectory(prefix="esker-") as folder:
        scratch = Path(folder)
        picks, data = _Picks(project, scratch, scratch / "picks.parquet"), scratch / "changes.parquet"
        with connect(project, scratch, [old.data, new.data]) as sql:
            key = shared_key(sql, before, after, (shape_of(old.schema).key, shape_of(new.schema).key))
            sql.sql(_changed_positions(before, after, key)).write_parquet(str(picks.path))
        schema = _schema(before, after, picks.rows(before, "removed")).with_metadata({_KEY_METADATA: json.dumps(key)})
        with closing(RowEngine(project, scratch)) as engine, pq.ParquetWriter(data, schema, compression="zstd") as file:
            for side, kinds in ((before, ["removed"]), (after, ["added", "changed"])):
                for rows in picks.rows(side, *kinds):
                    file.write_table(_conformed(rows, schema, engine))
        yield data


@dataclass(frozen=True)
class _Picks:
    """A file with the kind of each change, and the POSITION of its row."""

    project: Project
    scratch: Path
    path: Path

    def rows(self, side: ParquetSide, *kinds: str) -> Iterator[pa.Table]:
        picks = (batch.filter(pc.is_in(batch[CHANGE_COLUMN], pa.array(kinds))) for batch in read_batches(self.path))
        return rows_at(self.project, self.scratch, side.path, picks)


def _changed_positions(old: ParquetSide, new: ParquetSide, key: Sequence[str]) -> str:
    """SQL for the picks. Without a key, equal rows are paired off in order, and those left over are the changes."""
    old = replace(old, types={name: _padded(old.types.get(name, pa.null()), kind) for name, kind in new.types.items()})
    names = list(new.types)

    def table(side: ParquetSide, other: ParquetSide) -> str:
        if key:
            return side.table(names, other)
        occurrence = f"row_number() OVER (PARTITION BY {', '.join(map(quoted, names))} ORDER BY {POSITION})"
        return f"(SELECT *, {occurrence} AS {_OCCURRENCE} FROM {side.table(names, other)}) AS {side.alias}"

    def all_equal(columns: Iterable[str]) -> str:
        return " AND ".join(f"{old.alias}.{c} IS NOT DISTINCT FROM {new.alias}.{c}" for c in map(quoted, columns))

    was, now = f"{old.alias}.{POSITION}", f"{new.alias}.{POSITION}"
    return f"""
        SELECT coalesce({now}, {was}) AS {POSITION},
            CASE WHEN {was} IS NULL THEN 'added' WHEN {now} IS NULL THEN 'removed' ELSE 'changed' END AS {CHANGE_COLUMN}
        FROM {table(old, new)} FULL JOIN {table(new, old)} ON {all_equal(key or [*names, _OCCURRENCE])}
        WHERE {was} IS NULL OR {now} IS NULL OR NOT ({all_equal(names)})
    """


def _padded(own: pa.DataType, other: pa.DataType, *, typed: bool = False) -> pa.DataType:
    """`own` with the members that only `other` has, at any depth: of the null type, or if `typed` of their own."""
    if own != other and pa.types.is_list(own) and pa.types.is_list(other):
        return pa.list_(_padded(own.value_type, other.value_type, typed=typed))
    if own != other and pa.types.is_struct(own) and pa.types.is_struct(other):
        members = {member.name: member.type for member in own}
        for member in other:
            absent = member.type if typed else pa.null()
            members[member.name] = _padded(members.get(member.name, absent), member.type, typed=typed)
        return pa.struct(members)
    return own


def _schema(old: ParquetSide, new: ParquetSide, removed: Iterable[pa.Table]) -> pa.Schema:
    """The new side's fields, then the dropped ones. A field is text if its new type cannot hold the removed values."""
    retyped = [name for name, kind in new.types.items() if old.types.get(name, kind) != kind]
    types = new.types | {name: kind for name, kind in old.types.items() if name not in new.types}
    types |= {name: _padded(new.types[name], old.types[name], typed=True) for name in retyped}
    for rows in removed if retyped else ():
        types |= {name: pa.string() for name in retyped if not _fits(rows[name].combine_chunks(), types[name])}
    return pa.schema({**types, CHANGE_COLUMN: pa.string()})


def _fits(values: pa.Array, kind: pa.DataType) -> bool:
    try:
        return kind == pa.string() or bool(_cast(_cast(values, kind), values.type).equals(values))
    except pa.ArrowException:
        return False


def _cast(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """A cast that matches an object's members by name, and fills in the missing ones."""
    if values.type == kind:
        return values
    if pa.types.is_list(kind) and pa.types.is_list(values.type):
        return with_items(values, _cast(values.flatten(), kind.value_type), kind)
    if pa.types.is_struct(kind) and pa.types.is_struct(values.type):
        own = dict(zip(values.type.names, values.flatten(), strict=True))
        members = [_cast(own[m.name], m.type) if m.name in own else pa.nulls(len(values), m.type) for m in kind]
        return pa.StructArray.from_arrays(members, fields=list(kind), mask=values.is_null())
    # Arrow refuses an integer for a decimal of few digits by its type, and a text only by its value.
    if pa.types.is_decimal(kind) and pa.types.is_integer(values.type):
        values = values.cast(pa.string())
    return values.cast(kind)


def _conformed(rows: pa.Table, schema: pa.Schema, engine: RowEngine) -> pa.Table:
    def column(field: pa.Field) -> pa.Array:
        if field.name not in rows.column_names:
            return pa.nulls(len(rows), field.type)
        values = rows[field.name].combine_chunks()
        return as_text(values, engine) if field.type == pa.string() else _cast(values, field.type)

    return pa.table(list(map(column, schema)), schema=schema)
