"""Checks a field's constraints on its typed values."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from esker.fieldtypes.field import Field
from esker.fieldtypes.parsing.context import ParseContext
from esker.fieldtypes.values import literal

_LISTED_ENUM_VALUES = 8


def check_constraints(values: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    """Reports the values that break a constraint. Returns them all, with `enum` values in their declared case."""

    def refuse(where: pa.Array, rule: str, option: str) -> None:
        context.fault(where, values, "rule", rule, f"if the value is right, change {option}")

    if field.enum:
        values, unlisted = _match_enum(values, field)
        listed = ", ".join(field.enum[:_LISTED_ENUM_VALUES]) + (", …" if len(field.enum) > _LISTED_ENUM_VALUES else "")
        context.fault(
            unlisted, values, "rule", f"is not one of {listed}", "add {value} to enum, or replace it with map"
        )
    if field.pattern is not None:
        refuse(pc.invert(pc.match_substring_regex(values, field.pattern)), f"does not match {field.pattern}", "pattern")
    for option, beyond, word in (("minimum", pc.less, "below"), ("maximum", pc.greater, "above")):
        if (bound := getattr(field, option)) is not None:
            refuse(beyond(values, pa.scalar(literal(field, bound), values.type)), f"is {word} {option} {bound}", option)
    for option, measure, beyond, word in (
        ("min_length", pc.utf8_length, pc.less, "shorter"),
        ("max_length", pc.utf8_length, pc.greater, "longer"),
        ("min_items", pc.list_value_length, pc.less, "shorter"),
        ("max_items", pc.list_value_length, pc.greater, "longer"),
    ):
        if (bound := getattr(field, option)) is not None:
            refuse(beyond(measure(values), bound), f"is {word} than {option} {bound}", option)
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
