"""Lists and objects, from JSON text or from Arrow's own, with each member converted to its field."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field
from esker.fieldtypes.parsing import json_text
from esker.fieldtypes.parsing.context import ParseContext, without
from esker.fieldtypes.parsing.convert import convert
from esker.fieldtypes.text import with_items


def parse_lists(texts: pa.Array, item: Field, kind: pa.DataType, context: ParseContext) -> pa.Array:
    lists = json_text.items_of(_json_starting("[", "a list", texts, context), context.engine)
    return convert_items(lists, _cells(lists.flatten(), item, context), item, kind, context)


def parse_objects(texts: pa.Array, fields: Mapping[str, Field], kind: pa.DataType, context: ParseContext) -> pa.Array:
    return convert_members(_json_starting("{", "an object", texts, context), fields, kind, context)


def convert_items(lists: pa.Array, items: pa.Array, item: Field, kind: pa.DataType, context: ParseContext) -> pa.Array:
    parents = pc.list_parent_indices(with_items(lists, items))
    return with_items(lists, convert(items, item, context.inside("[]", parents)), kind)


def convert_members(
    objects: pa.Array, fields: Mapping[str, Field], kind: pa.DataType, context: ParseContext
) -> pa.Array:
    """`objects` are structs, or compact JSON texts."""
    wanted = [field.from_ or (name,) for name, field in fields.items()]
    if pa.types.is_struct(objects.type):
        members = context.engine.members(objects, wanted)
    else:
        texts = json_text.members_of(objects, wanted, context.engine)
        members = [_cells(member, field, context) for member, field in zip(texts, fields.values(), strict=True)]
    absent = objects.is_null()
    typed = [
        convert(member, field, context.inside(f".{name}"), may_be_null=absent)
        for member, (name, field) in zip(members, fields.items(), strict=True)
    ]
    return pa.StructArray.from_arrays(typed, fields=list(kind), mask=absent)


def _json_starting(bracket: str, expected: str, texts: pa.Array, context: ParseContext) -> pa.Array:
    compact = json_text.parse_json(texts, context)
    other = pc.invert(pc.starts_with(compact, bracket)).fill_null(False)
    context.fault(other, texts, "parse", f"is not {expected}", "use type: json")
    return without(compact, other)


def _cells(texts: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    if type_of(field).spec.cells == "json":
        return texts
    return json_text.as_cells(texts, context.engine, trim=context.trim)
