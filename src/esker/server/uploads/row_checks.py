"""Holds the rows of an upload to its schema.json and its lineage, a batch at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from esker.build.sql.engine import parquet_scan, quoted
from esker.contract.fields import LINEAGE_COLUMN, Shape
from esker.contract.lineage import Lineage
from esker.contract.manifest import LINEAGE
from esker.fieldtypes.base import type_of
from esker.fieldtypes.constraints import constraint_tests
from esker.fieldtypes.field import Field
from esker.fieldtypes.values import literal
from esker.server.uploads.engine import inspection_engine
from esker.support.batches import ParquetBatches


def row_faults(parquet: Path, shape: Shape, lineage: Lineage, scratch: Path) -> Iterator[str]:
    """What is wrong, as sentences about the file. Only the first can be relied on. They quote no values."""
    known = {batch.lineage_id for batch in lineage.batches}
    with ParquetBatches(parquet) as reader:
        for name, field in shape.columns().items():
            for batch in reader.batches([name]):
                values = batch.column(0)
                yield from _value_faults(name, values, field)
                if name in shape.key and values.null_count:
                    yield f"a value of the key field {name} is missing"
                if name == LINEAGE_COLUMN and not known.issuperset(pc.unique(values).to_pylist()):
                    yield f"a value of {name} is not a batch in {LINEAGE}"
    if shape.key and _has_repeats(parquet, shape.key, scratch):
        yield f"the key ({', '.join(shape.key)}) has repeated values"
    for name, field in shape.fields.items():
        if field.unique and _has_repeats(parquet, [name], scratch):
            yield f"the unique field {name} has repeated values"


def _value_faults(path: str, values: pa.Array, field: Field) -> Iterator[str]:
    if field.required and values.null_count:
        yield f"a value of {path} is missing"
    values = values.drop_null()
    if not (field.fields or field.items) and (fault := _type_fault(values, field)):
        yield f"a value of {path} {fault}"
    if field.enum:
        allowed = pa.array([literal(field, text) for text in field.enum], values.type)
        if pc.is_in(values, allowed).false_count:
            yield f"a value of {path} is not in its enum"
    for test in constraint_tests(values, field):
        if test.broken.true_count:
            yield f"a value of {path} {test.rule}"
    if field.items:
        yield from _value_faults(f"{path}[]", values.flatten(), field.items)
    for name, member in (field.fields or {}).items():
        yield from _value_faults(f"{path}.{name}", values.field(name), member)


def _type_fault(values: pa.Array, field: Field) -> str | None:
    """Parquet can store what the type does not allow: bytes that are not UTF-8, too many digits, NaN."""
    field_type = type_of(field)
    try:
        values.validate(full=True)
    except pa.ArrowInvalid:
        return "is not UTF-8 text" if pa.types.is_string(values.type) else f"is not a valid {field_type.label}"
    if pa.types.is_floating(values.type) and pc.is_finite(values).false_count:
        return "is not a finite number"
    if pattern := pa.types.is_string(values.type) and field_type.spec.json_schema.get("pattern"):
        try:
            for text in pc.unique(values).to_pylist():
                field_type.literal(text)
        except ValueError:
            return f"is not a valid {field_type.label}"
        if pc.match_substring_regex(values, pattern).false_count:
            return f"is not a valid {field_type.label}"
    return None


def _has_repeats(parquet: Path, names: Sequence[str], scratch: Path) -> bool:
    """Groups by hashes, so that long values take no room: first by a quick one, then by one that does not collide."""
    columns = [quoted(name) for name in names]
    rows = f"{parquet_scan(parquet)} WHERE {' AND '.join(f'{column} IS NOT NULL' for column in columns)}"
    quick, exact = f"hash({', '.join(columns)})", ", ".join(f"md5_number({column}::VARCHAR)" for column in columns)
    with inspection_engine(scratch, parquet) as engine:
        return all(
            engine.execute(f"SELECT 1 FROM {rows} GROUP BY {hashes} HAVING count(*) > 1 LIMIT 1").fetchall()
            for hashes in (quick, exact)
        )
