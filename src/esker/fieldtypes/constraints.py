"""Finds the values of a column that break their field's pattern, bounds or lengths."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field


class ConstraintTest(NamedTuple):
    """`broken` is true for each value that breaks `option`. `rule` ends a sentence about such a value."""

    broken: pa.Array
    rule: str
    option: str


def constraint_tests(values: pa.Array, field: Field) -> Iterator[ConstraintTest]:
    if field.pattern is not None:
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
