"""Finds the values of a column that break their field's pattern, bounds or lengths."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field
from esker.fieldtypes.parsing.context import raw_bytes

# An anchored pattern that cannot match a line end: letters, digits and ranges of them, each with a small count.
_CODE_PATTERN = re.compile(
    r"\^(?:(?:[A-Za-z0-9_ /:-]|\\[d.]|\[(?:[A-Za-z0-9_](?:-[A-Za-z0-9])?)+\])(?:[?*+]|\{\d\d?(?:,\d\d?)?\})?){1,32}\$"
)
_MANY_VALUES = 4096


class ConstraintTest(NamedTuple):
    """`broken` is true for each value that breaks `option`. `rule` ends a sentence about such a value."""

    broken: pa.Array
    rule: str
    option: str


def _all_match(values: pa.Array, pattern: str) -> bool:
    """A quick test of many codes in one pass, as the lines of one text. False proves nothing."""
    if len(values) < _MANY_VALUES or not isinstance(values, pa.StringArray) or not _CODE_PATTERN.fullmatch(pattern):
        return False
    values, code = values.drop_null(), pattern[1:-1]
    if b"\n" in raw_bytes(values):
        return False
    lines = pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values), "\n")
    return bool(pc.match_substring_regex(lines, rf"\A{code}(?:\n{code})*\z").true_count)


def constraint_tests(values: pa.Array, field: Field) -> Iterator[ConstraintTest]:
    if field.pattern is not None and not _all_match(values, field.pattern):
        unmatched = pc.invert(pc.match_substring_regex(values, field.pattern))
        yield ConstraintTest(unmatched, f"does not match {field.pattern}", "pattern")
    for end, (option, beyond, word) in enumerate((("minimum", pc.less, "below"), ("maximum", pc.greater, "above"))):
        if (bound := getattr(field, option)) is not None:
            points = type_of(field).extents(values)[end]
            outside = beyond(points, pa.scalar(type_of(field).bound(option), points.type))
            yield ConstraintTest(outside, f"is {word} {option} {bound}", option)
    for option, measure, beyond, word in (
        ("min_length", pc.utf8_length, pc.less, "shorter"),
        ("max_length", pc.utf8_length, pc.greater, "longer"),
        ("min_items", pc.list_value_length, pc.less, "shorter"),
        ("max_items", pc.list_value_length, pc.greater, "longer"),
    ):
        if (bound := getattr(field, option)) is not None:
            yield ConstraintTest(beyond(measure(values), bound), f"is {word} than {option} {bound}", option)
