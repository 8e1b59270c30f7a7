"""One column, from cells or computed values to a field's type: map, null_values, parse, default, constraints."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from esker.contract.arrow import arrow_type
from esker.fieldtypes.field import NUMERIC, TEMPORAL, Field
from esker.fieldtypes.parsing import json_text
from esker.fieldtypes.parsing.constraints import constrained
from esker.fieldtypes.parsing.context import ParseContext, cast_all, lost, without
from esker.fieldtypes.parsing.numbers import finite, parse_numbers, whole_enough
from esker.fieldtypes.parsing.times import instants_of, parse_times, within_calendar
from esker.fieldtypes.text import as_text
from esker.fieldtypes.values import FALSE_TEXTS, TRUE_TEXTS, literal
from esker.formats.nodes import Cells
from esker.formats.paths import all_matches

_NESTED = ("list", "object", "json")
_LIST_TESTS = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
_REQUIRED_REMEDY = "if it may be missing, add required: false or a default"


def convert(values: pa.Array, field: Field, context: ParseContext, excused: pa.Array | None = None) -> pa.Array:
    """Faults go to the context, and a value that does not parse is null. `excused` nulls are not missing values."""
    given = _replaced(values, field, context)
    if pa.types.is_null(given.type) or given.null_count == len(given):
        typed = pa.nulls(len(given), arrow_type(field))
    elif pa.types.is_string(given.type):
        context = context if pa.types.is_string(values.type) else replace(context, plain=True)
        typed = _from_text(given, field, context)
    else:
        typed = _from_typed(given, field, context)
    if typed.null_count and (field.required or field.default is not None):
        missing = given.is_null()
        if field.type in _NESTED and pa.types.is_string(given.type):
            missing = pc.or_(missing, pc.equal(given, "null").fill_null(False))
        missing = missing if excused is None else pc.and_not(missing, excused)
        if field.default is not None:
            typed = pc.if_else(missing, _default(field, context), typed)
        else:
            context.fault(missing, given, "rule", "is missing", _REQUIRED_REMEDY)
    return constrained(typed, field, context)


def _default(field: Field, context: ParseContext) -> pa.Scalar:
    if field.type not in _NESTED:
        return pa.scalar(literal(field, field.default or ""), arrow_type(field))
    return _from_text(pa.array([field.default]), field, context.inside("", pa.array([0])))[0]


def _replaced(values: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    """After `map` and `null_values`. Typed values are compared by their text, and become text only if mapped."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_large_string(values.type) or pa.types.is_string_view(values.type):
        values = values.cast(pa.string())
    is_text = pa.types.is_string(values.type)
    nulls = list(field.null_values or ())
    if not is_text and context.computed and "null_values" not in field.model_fields_set:
        nulls = []
    if field.type in _NESTED:
        # Inside a list or an object, a string still has its quotes.
        nulls += [f'"{text}"' for text in nulls] + ['""'] * (field.type != "json" and is_text)
    if field.map and not pa.types.is_nested(values.type):
        values, is_text = as_text(values, context.engine), True
        positions = pc.index_in(
            values.fill_null("") if "" in field.map else values, pa.array(list(field.map), pa.string())
        )
        replacements = pa.array([text or None for text in field.map.values()], pa.string())
        values = pc.if_else(positions.is_valid(), replacements.take(positions), values)
    # Only a typed source's string can be empty and still be a value.
    may_be_empty = is_text and (context.computed or field.type != "string")
    if may_be_empty and pc.min(pc.binary_length(values)).as_py() == 0:
        nulls.append("")
    if not nulls or pa.types.is_nested(values.type):
        return values
    texts = as_text(values, context.engine)
    if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        nulls += [text.lower() for text in nulls]
        listed = pc.is_in(pc.replace_substring_regex(texts, r"\.0*$", ""), pa.array(nulls))
        return without(values, pc.or_(listed, pc.is_in(texts, pa.array(nulls))))
    return without(values, pc.is_in(texts, pa.array(nulls)))


def _from_text(texts: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    if field.type == "string":
        return texts
    if field.type in _NESTED:
        return _from_json(texts, field, context)
    if context.computed or not context.trim or (not context.plain and context.has_typed_cells):
        texts = pc.utf8_trim_whitespace(texts)
    if field.type in NUMERIC:
        return parse_numbers(texts, field, context)
    if field.type in TEMPORAL:
        return parse_times(texts, field, context)
    spellings = pa.array(TRUE_TEXTS + FALSE_TEXTS)
    values = pc.less(pc.index_in(pc.ascii_lower(texts), spellings), len(TRUE_TEXTS))
    remedy = "say what it means with map: {{value}: true}, or list it in null_values"
    context.fault(lost(texts, values), texts, "parse", "is not true or false", remedy)
    return values


def _from_typed(values: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    kind, target = values.type, arrow_type(field)
    if field.items and any(test(kind) for test in _LIST_TESTS):
        return _list_of(values, values.flatten(), field.items, context)
    if field.fields and pa.types.is_struct(kind):
        members = [_member(values, inner.from_ or (name,)) for name, inner in field.fields.items()]
        return _object_of(values, members, field, context)
    if (cast := _without_text(values, field, target, context)) is not None:
        return cast
    if field.type == "integer" and pa.types.is_floating(kind):
        values = whole_enough(values, context)
    texts = as_text(values, context.engine)
    context.fault(lost(values, texts), texts, "parse", "is not UTF-8 text", "an expr such as hex(raw.COLUMN) spells it")
    if field.type == "json" and pa.types.is_temporal(kind):
        texts = pc.binary_join_element_wise('"', texts, '"', "")
    # A number can be a date only through its date_format, as with unix or %Y.
    plain = field.type not in TEMPORAL or pa.types.is_temporal(kind)
    return _from_text(texts, field, replace(context, plain=plain))


def _without_text(values: pa.Array, field: Field, target: pa.DataType, context: ParseContext) -> pa.Array | None:
    """The conversions that Arrow does exactly, or None."""
    kind = values.type
    if field.type == "number" and kind == target:
        return finite(values, values, context)
    if field.type == "date" and kind == target:
        return within_calendar(values, values, context)
    if field.type == "datetime" and pa.types.is_timestamp(kind):
        if (cast := cast_all(values, target if kind.tz else pa.timestamp("us"))) is None:
            return None
        return within_calendar(cast if kind.tz else instants_of(cast, values, field, context), values, context)
    exact = pa.types.is_integer(kind) or (pa.types.is_decimal128(kind) and kind.scale <= (field.scale or 0))
    if (field.type in NUMERIC and exact) or (field.type == "boolean" and kind == target):
        return cast_all(values, target)
    return None


def _from_json(texts: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    compact = json_text.compacted(texts, context.engine)
    context.fault(lost(texts, compact), texts, "parse", "is not valid JSON", "use type: string, or split it in an expr")
    compact = without(compact, pc.equal(compact, "null").fill_null(False))
    if field.type == "json":
        return compact
    misfit = pc.invert(pc.starts_with(compact, "[" if field.items else "{")).fill_null(False)
    context.fault(misfit, texts, "parse", f"is not {'a list' if field.items else 'an object'}", "use type: json")
    compact = without(compact, misfit)

    def cells(parts: pa.Array, inner: Field) -> pa.Array:
        return parts if inner.type in _NESTED else json_text.as_cells(parts, context.engine, trim=context.trim)

    if field.items:
        lists = json_text.items_of(compact, context.engine)
        return _list_of(lists, cells(lists.flatten(), field.items), field.items, context)
    inners = field.fields or {}
    members = json_text.members_of(compact, [inner.from_ or (name,) for name, inner in inners.items()], context.engine)
    return _object_of(compact, list(map(cells, members, inners.values())), field, context)


def _list_of(lists: pa.Array, items: pa.Array, item: Field, context: ParseContext) -> pa.Array:
    lengths = pc.list_value_length(lists).fill_null(0).cast(pa.int32())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths)])
    parents = pc.list_parent_indices(pa.ListArray.from_arrays(offsets, items))
    typed = convert(items, item, context.inside("[]", parents))
    return pa.ListArray.from_arrays(offsets, typed, arrow_type(Field(type="list", items=item)), mask=lists.is_null())


def _member(structs: pa.Array, names: tuple[str, ...]) -> pa.Array:
    found = all_matches(Cells(structs), names)
    return found[0].cells() if found else pa.nulls(len(structs))


def _object_of(objects: pa.Array, members: list[pa.Array], field: Field, context: ParseContext) -> pa.Array:
    absent = objects.is_null()
    typed = [
        convert(member, inner, context.inside(f".{name}"), excused=absent)
        for member, (name, inner) in zip(members, (field.fields or {}).items(), strict=True)
    ]
    return pa.StructArray.from_arrays(typed, fields=list(arrow_type(field)), mask=absent)
