"""Converts a column to a field's type, in this order: map, null_values, marks, parse, default, constraints."""

from collections import Counter
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from esker.fieldtypes.base import TemporalType, type_of
from esker.fieldtypes.constraints import constraint_tests
from esker.fieldtypes.field import Field
from esker.fieldtypes.parsing.context import ParseContext, lost, without
from esker.fieldtypes.parsing.full_width import narrowed
from esker.fieldtypes.parsing.marks import take_marks_off
from esker.fieldtypes.values import literal

_LISTED_ENUM_VALUES = 8
_REQUIRED_REMEDY = "if it may be missing, add required: false or a default"


def convert(values: pa.Array, field: Field, context: ParseContext, may_be_null: pa.Array | None = None) -> pa.Array:
    """Faults go to the context, and a value that does not parse is null. A null at `may_be_null` is no fault."""
    field_type = type_of(field)
    cells = _replaced(values, field, context)
    if pa.types.is_null(cells.type) or cells.null_count == len(cells):
        typed = pa.nulls(len(cells), field_type.arrow_type())
    elif pa.types.is_string(cells.type):
        context = context if pa.types.is_string(values.type) else replace(context, plain=True)
        written, cells = cells, _tidied(cells, field, context)
        typed = field_type.from_text(
            cells, replace(context, written=written) if field_type.spec.cells == "scalar" else context
        )
    elif (typed := field_type.from_typed(cells, context)) is None:
        typed = parse_text_of(cells, field, context)
    if typed.null_count and (field.required or field.default is not None):
        missing = cells.is_null()
        if field_type.spec.cells == "json" and pa.types.is_string(cells.type):
            missing = pc.or_(missing, pc.equal(cells, "null").fill_null(False))
        missing = missing if may_be_null is None else pc.and_not(missing, may_be_null)
        if field.default is not None:
            typed = pc.if_else(missing, _default(field, context), typed)
        else:
            context.fault(missing, cells, "rule", "is missing", _REQUIRED_REMEDY)
    return _check_constraints(typed, field, context)


def parse_text_of(values: pa.Array, field: Field, context: ParseContext, *, plain: bool = True) -> pa.Array:
    """Converts typed values through their text. If `plain`, the field's marks and formats do not apply to it."""
    texts = context.text_of(values)
    context.fault(lost(values, texts), texts, "parse", "is not UTF-8 text", "an expr such as hex(raw.COLUMN) spells it")
    context = replace(context, plain=plain)
    return type_of(field).from_text(_tidied(texts, field, context), context)


def _tidied(texts: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    """Texts ready to parse: trimmed, with ASCII digits, and without their marks, which go to the context."""
    field_type = type_of(field)
    if field_type.spec.cells != "scalar":
        return texts
    if context.computed or not context.trim or (not context.plain and context.has_typed_cells):
        texts = pc.utf8_trim_whitespace(texts)
    texts = narrowed(texts)
    if not field.marks:
        return texts
    unmarked = take_marks_off(texts, field.marks, calendar=isinstance(field_type, TemporalType))
    context.findings.marks[context.field] = unmarked.marks
    # As in ": c", where a placeholder has a mark.
    placeholders = pc.is_in(unmarked.values, pa.array(field.null_values or (), pa.string()))
    return without(unmarked.values, pc.and_(placeholders, unmarked.marks.is_valid()))


def _default(field: Field, context: ParseContext) -> pa.Scalar:
    field_type = type_of(field)
    if field_type.spec.cells == "json":
        return field_type.from_text(pa.array([field.default]), context.inside("", pa.array([0])))[0]
    return pa.scalar(field_type.literal(field.default or ""), field_type.arrow_type())


def _replaced(values: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    """After `map` and `null_values`. Typed values are compared by their text, and become text only if mapped."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_large_string(values.type) or pa.types.is_string_view(values.type):
        values = values.cast(pa.string())
    spec, is_text = type_of(field).spec, pa.types.is_string(values.type)
    nulls = list(field.null_values or ())
    if not is_text and context.computed and "null_values" not in field.model_fields_set:
        nulls = []
    if spec.cells == "json":
        # Inside a list or an object, a string still has its quotes.
        nulls += [f'"{text}"' for text in nulls] + ['""'] * (not spec.free_text and is_text)
    if field.map and not pa.types.is_nested(values.type):
        values, is_text = context.text_of(values), True
        positions = pc.index_in(
            values.fill_null("") if "" in field.map else values, pa.array(list(field.map), pa.string())
        )
        replacements = pa.array([text or None for text in field.map.values()], pa.string())
        values = pc.if_else(positions.is_valid(), replacements.take(positions), values)
    # Only a typed source's string can be empty and still be a value.
    may_be_empty = is_text and (context.computed or spec.cells != "text")
    if may_be_empty and pc.min(pc.binary_length(values)).as_py() == 0:
        nulls.append("")
    if not nulls or pa.types.is_nested(values.type):
        return values
    texts = context.text_of(values)
    if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        nulls += [text.lower() for text in nulls]
        listed = pc.is_in(pc.replace_substring_regex(texts, r"\.0*$", ""), pa.array(nulls))
        return without(values, pc.or_(listed, pc.is_in(texts, pa.array(nulls))))
    return without(values, pc.is_in(texts, pa.array(nulls)))


def _check_constraints(values: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    """Reports the values that break a constraint. Returns them all, with `enum` values in their declared case."""
    if field.enum:
        values, unlisted = _match_enum(values, field)
        listed = ", ".join(field.enum[:_LISTED_ENUM_VALUES]) + (", …" if len(field.enum) > _LISTED_ENUM_VALUES else "")
        context.fault(
            unlisted, values, "rule", f"is not one of {listed}", "add {value} to enum, or replace it with map"
        )
    for test in constraint_tests(values, field):
        context.fault(test.broken, values, "rule", test.rule, f"if the value is right, change {test.option}")
    return values


def _match_enum(values: pa.Array, field: Field) -> tuple[pa.Array, pa.Array]:
    """The values in their declared case, and where one is not in `enum`."""
    allowed = pa.array([literal(field, text) for text in field.enum or ()], values.type)
    unlisted = pc.and_not(values.is_valid(), pc.is_in(values, allowed))
    if not pa.types.is_string(values.type) or not unlisted.true_count:
        return values, unlisted
    lowered = pc.utf8_lower(allowed)
    counts = Counter(lowered.to_pylist())
    single = pa.array([counts[text] == 1 for text in lowered.to_pylist()])
    respelt = allowed.filter(single).take(pc.index_in(pc.utf8_lower(values), lowered.filter(single)))
    return pc.coalesce(respelt, values), pc.and_(unlisted, respelt.is_null())
