"""The Arrow form of a schema."""

import pyarrow as pa

from esker.contract.fields import Shape
from esker.fieldtypes.base import type_of


def arrow_schema(shape: Shape) -> pa.Schema:
    return pa.schema(
        pa.field(name, type_of(field).arrow_type(), nullable=not field.required, metadata=field.documentation)
        for name, field in shape.columns().items()
    )
