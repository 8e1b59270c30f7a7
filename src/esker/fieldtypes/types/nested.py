"""`type: list`, `object` and `json`, whose cells are JSON text."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from esker.fieldtypes.base import FieldKeys, FieldType, TypeSpec, infer_from_arrow, type_of
from esker.fieldtypes.field import Field
from esker.fieldtypes.lazy import pa, pc
from esker.fieldtypes.types.lazy_parsers import containers

if TYPE_CHECKING:
    from esker.fieldtypes.parsing.context import ParseContext


class _NestedType(FieldType):
    def literal(self, text: str) -> str:
        try:
            json.loads(text)
        except ValueError:
            raise ValueError(f"{text!r} is not JSON") from None
        return text


def _arrow_member(name: str, field: Field) -> pa.Field:
    """Values inside lists and objects are nullable in Arrow; schema.json says which are never null."""
    return pa.field(name, type_of(field).arrow_type(), metadata=field.documentation)


def _looks_like_json(text: str) -> bool:
    return text.startswith(("[", "{"))


class ListType(_NestedType):
    spec = TypeSpec(
        options=("items", "min_items", "max_items"),
        needs="items",
        cells="json",
        json_schema={"type": "array"},
        typescript="unknown[]",
        typescript_helper=None,
        frictionless="array",
        croissant=None,
        odcs="array",
        free_text=False,
        key="never",
    )

    @property
    def _item(self) -> Field:
        assert self.field.items
        return self.field.items

    def arrow_type(self) -> pa.DataType:
        return pa.list_(_arrow_member("element", self._item))

    def from_text(self, texts: pa.Array, context: ParseContext) -> pa.Array:
        return containers.parse_lists(texts, self._item, self.arrow_type(), context)

    def from_typed(self, values: pa.Array, context: ParseContext) -> pa.Array | None:
        kind = values.type
        if not (pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)):
            return None
        return containers.convert_items(values, values.flatten(), self._item, self.arrow_type(), context)

    @classmethod
    def infer_from_text(cls, first: str) -> list[FieldKeys]:
        return [{"type": "list", "items": "string"}] if _looks_like_json(first) else []

    @classmethod
    def infer_from_arrow(cls, kind: pa.DataType) -> FieldKeys | None:
        if not (pa.types.is_list(kind) or pa.types.is_large_list(kind)):
            return None
        return {"type": "list", "items": infer_from_arrow(kind.value_type) | {"required": False}}


class ObjectType(_NestedType):
    spec = TypeSpec(
        options=("fields",),
        needs="fields",
        cells="json",
        json_schema={"type": "object"},
        typescript="object",
        typescript_helper=None,
        frictionless="object",
        croissant=None,
        odcs="object",
        free_text=False,
        key="never",
    )

    @property
    def _members(self) -> dict[str, Field]:
        assert self.field.fields is not None
        return self.field.fields

    def arrow_type(self) -> pa.DataType:
        return pa.struct([_arrow_member(name, member) for name, member in self._members.items()])

    def from_text(self, texts: pa.Array, context: ParseContext) -> pa.Array:
        return containers.parse_objects(texts, self._members, self.arrow_type(), context)

    def from_typed(self, values: pa.Array, context: ParseContext) -> pa.Array | None:
        if not pa.types.is_struct(values.type):
            return None
        return containers.convert_members(values, self._members, self.arrow_type(), context)

    @classmethod
    def infer_from_text(cls, first: str) -> list[FieldKeys]:
        """An object is drafted as json, which drops no key."""
        return []

    @classmethod
    def infer_from_arrow(cls, kind: pa.DataType) -> None:
        return None


class JsonType(_NestedType):
    spec = TypeSpec(
        options=(),
        cells="json",
        json_schema={"type": "string", "contentMediaType": "application/json"},
        typescript="string",
        typescript_helper=None,
        spelling="JSON text.",
        frictionless="string",
        croissant="sc:Text",
        odcs="string",
        odcs_options={"format": "json"},
        free_text=True,
        key="allowed",
    )

    def arrow_type(self) -> pa.DataType:
        return pa.string()

    def from_text(self, texts: pa.Array, context: ParseContext) -> pa.Array:
        return containers.parse_json(texts, context)

    def from_typed(self, values: pa.Array, context: ParseContext) -> pa.Array | None:
        if not pa.types.is_temporal(values.type):
            return None
        return self.from_text(pc.binary_join_element_wise('"', context.text_of(values), '"', ""), context)

    @classmethod
    def infer_from_text(cls, first: str) -> list[FieldKeys]:
        return [{"type": "json"}] if _looks_like_json(first) else []

    @classmethod
    def infer_from_arrow(cls, kind: pa.DataType) -> FieldKeys | None:
        return {"type": "json"} if pa.types.is_nested(kind) else None
