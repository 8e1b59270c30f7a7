"""The Arrow form of a schema."""

import pyarrow as pa

from esker.contract.fields import Shape
from esker.fieldtypes.field import Field

_SIMPLE = {
    "string": pa.string(),
    "json": pa.string(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "datetime": pa.timestamp("us", "UTC"),
}


def arrow_type(field: Field) -> pa.DataType:
    """Values inside lists and objects are nullable here; schema.json says which are never null."""
    if field.items:
        return pa.list_(pa.field("element", arrow_type(field.items), metadata=_documentation(field.items)))
    if field.fields:
        return pa.struct([pa.field(n, arrow_type(f), metadata=_documentation(f)) for n, f in field.fields.items()])
    return pa.decimal128(field.precision, field.scale) if field.type == "decimal" else _SIMPLE[field.type]


def arrow_schema(shape: Shape) -> pa.Schema:
    return pa.schema(
        pa.field(name, arrow_type(field), nullable=not field.required, metadata=_documentation(field))
        for name, field in shape.columns().items()
    )


def _documentation(field: Field) -> dict[str, str] | None:
    return {name: text for name, text in (("description", field.description), ("unit", field.unit)) if text} or None
