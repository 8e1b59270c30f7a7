"""`type: string`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from esker.fieldtypes.base import FieldKeys, FieldType, TypeSpec
from esker.fieldtypes.lazy import pa

if TYPE_CHECKING:
    from esker.fieldtypes.parsing.context import ParseContext


class StringType(FieldType):
    spec = TypeSpec(
        options=("pattern", "min_length", "max_length", "enum", "mark_of"),
        cells="text",
        json_schema={"type": "string"},
        typescript="string",
        typescript_helper=None,
        frictionless="string",
        croissant="sc:Text",
        odcs="string",
        free_text=True,
        key="suggested",
    )

    def arrow_type(self) -> pa.DataType:
        return pa.string()

    def literal(self, text: str) -> str:
        return text

    def from_text(self, texts: pa.Array, context: ParseContext) -> pa.Array:
        return texts

    def from_typed(self, values: pa.Array, context: ParseContext) -> None:
        return None

    @classmethod
    def infer_from_text(cls, first: str) -> list[FieldKeys]:
        """Every column fits, so a string is drafted only when nothing else does."""
        return []

    @classmethod
    def infer_from_arrow(cls, kind: pa.DataType) -> None:
        return None
