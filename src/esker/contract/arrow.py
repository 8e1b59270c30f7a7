"""The Arrow form of a schema."""

import pyarrow as pa

from esker.contract.fields import Shape
from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field


def arrow_type(field: Field) -> pa.DataType:
    return type_of(field).arrow_type()


def arrow_schema(shape: Shape) -> pa.Schema:
    return pa.schema(
        pa.field(name, arrow_type(field), nullable=not field.required, metadata=field.documentation)
        for name, field in shape.columns().items()
    )
