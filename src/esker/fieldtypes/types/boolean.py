"""`type: boolean`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from esker.fieldtypes.base import FieldKeys, FieldType, TypeSpec
from esker.fieldtypes.lazy import pa, pc

if TYPE_CHECKING:
    from esker.fieldtypes.parsing.context import ParseContext

_TRUE = ("true", "yes", "y", "t", "1")
_FALSE = ("false", "no", "n", "f", "0")


class BooleanType(FieldType):
    spec = TypeSpec(
        options=("enum",),
        cells="scalar",
        json_schema={"type": "boolean"},
        typescript="boolean",
        typescript_helper=None,
        frictionless="boolean",
        croissant="sc:Boolean",
        odcs="boolean",
        free_text=False,
        key="allowed",
    )

    def arrow_type(self) -> pa.DataType:
        return pa.bool_()

    def literal(self, text: str) -> bool:
        if text.lower() not in _TRUE + _FALSE:
            raise ValueError(f"{text!r} is not true or false")
        return text.lower() in _TRUE

    def from_text(self, texts: pa.Array, context: ParseContext) -> pa.Array:
        values = pc.less(pc.index_in(pc.ascii_lower(texts), pa.array(_TRUE + _FALSE)), len(_TRUE))
        remedy = "say what it means with map: {{value}: true}, or list it in null_values"
        context.fault(pc.and_(texts.is_valid(), values.is_null()), texts, "parse", "is not true or false", remedy)
        return values

    def from_typed(self, values: pa.Array, context: ParseContext) -> pa.Array | None:
        return values if values.type == self.arrow_type() else None

    @classmethod
    def infer_from_text(cls, first: str) -> list[FieldKeys]:
        return [{"type": "boolean"}]

    @classmethod
    def infer_from_arrow(cls, kind: pa.DataType) -> FieldKeys | None:
        return {"type": "boolean"} if pa.types.is_boolean(kind) else None
