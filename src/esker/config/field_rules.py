"""Validates a field's keys against its type and against each other."""

import re
from collections.abc import Iterator, Mapping
from functools import cache

from esker.config.model_errors import Keys
from esker.config.project import TIMEZONE_FORM, is_timezone
from esker.contract.names import IDENTIFIER
from esker.fieldtypes.base import field_types, type_of
from esker.fieldtypes.field import Field
from esker.fieldtypes.values import literal

Problems = Iterator[tuple[Keys, str]]

_TOP_LEVEL_ONLY = ("expr", "hidden", "unique", "allow_absent")
# What RE2 and JavaScript do not both understand alike: lookaround, flags, backreferences, \A, \z, [:alpha:].
_NOT_PORTABLE = re.compile(r"\(\?(?!:|<[A-Za-z_])|\\[1-9AzZQECGkuU]|\[:\^?[a-z]+:\]|[*+?}]\+")
_ESCAPES_AND_CLASSES = re.compile(r"\\[^1-9AzZQECGkuU]|\[(?:\\[^1-9AzZQECGkuU]|[^\]\\\[])*\]")
_STRPTIME = re.compile(r"(?:%[aAbBdfHIjmMpSuUVwWyYzZG%]|%-[dHIjmMSy]|[^%])+")


def fields_problems(fields: Mapping[str, Field], keys: Keys, *, nested: bool = False) -> Problems:
    seen: dict[str, str] = {}
    for name, field in fields.items():
        folded = name.lower()
        if not IDENTIFIER.fullmatch(name):
            yield (*keys, name), f"a field's name is letters, digits and _; name the column with from: {name!r}"
        elif not nested and (folded == "raw" or folded.startswith("esker_")):
            yield (*keys, name), "raw and names that start with esker_ are reserved"
        elif seen.setdefault(folded, name) != name:
            yield (*keys, name), f"differs from {seen[folded]!r} only in case"
        yield from _field_problems(field, (*keys, name), nested)


def _field_problems(field: Field, keys: Keys, nested: bool) -> Problems:
    faults = list(_misplaced(field, nested)) or [*_contradictions(field), *_bad_literals(field)]
    yield from (((*keys, name), message) for name, message in faults)
    if field.items:
        if field.items.from_:
            yield (*keys, "items", "from"), "the items of a list have no name to read"
        yield from _field_problems(field.items, (*keys, "items"), nested=True)
    if field.fields:
        yield from fields_problems(field.fields, (*keys, "fields"), nested=True)


def _misplaced(field: Field, nested: bool) -> Iterator[tuple[str, str]]:
    for name in Field.model_fields:
        if name in field.model_fields_set and (types := _types_taking(name)) and field.type not in types:
            yield name, f"applies to {', '.join(types)}, not to {field.type}"
    if (needed := type_of(field).spec.needs) and getattr(field, needed) in (None, {}):
        yield needed, f"a field of type {field.type} needs {needed}"
    for name in _TOP_LEVEL_ONLY:
        if nested and getattr(field, name):
            yield name, "applies only to a top-level field"
    if not is_timezone(field.assume_timezone):
        yield "assume_timezone", f"{field.assume_timezone!r} is not {TIMEZONE_FORM}"
    if field.scale is not None and field.scale > field.precision:
        yield "scale", f"is larger than precision ({field.precision})"


@cache
def _types_taking(option: str) -> list[str]:
    """Empty for a key that every type takes."""
    return [name for name, field_type in field_types().items() if option in field_type.spec.options]


def _contradictions(field: Field) -> Iterator[tuple[str, str]]:
    if field.expr is not None and field.from_:
        yield "expr", "a field has expr or from, not both"
    for name, values in (("from", field.from_), ("enum", field.enum), ("date_format", field.date_format)):
        if values == ():
            yield name, "needs at least one value"
    if field.hidden and field.unique:
        yield "unique", "is checked on the published dataset, so the field cannot be hidden"
    if field.decimal_mark and field.decimal_mark == field.thousands_mark:
        yield "thousands_mark", "is the same as decimal_mark"
    if field.pattern is not None and (odd := _NOT_PORTABLE.search(_ESCAPES_AND_CLASSES.sub("x", field.pattern))):
        yield "pattern", f"{odd[0]!r} is not in the syntax that RE2 and JavaScript share"
    for form in field.date_format or ():
        if form not in ("unix", "unix_ms") and ("%" not in form or not _STRPTIME.fullmatch(form)):
            yield "date_format", f"{form!r} is not a strptime format such as %d/%m/%Y"
    for low, high in (("min_length", "max_length"), ("min_items", "max_items")):
        if getattr(field, high) is not None and (getattr(field, low) or 0) > getattr(field, high):
            yield low, f"is larger than {high}"


def _bad_literals(field: Field) -> Iterator[tuple[str, str]]:
    values = {}
    texts = [("minimum", field.minimum), ("maximum", field.maximum), ("default", field.default)]
    for name, text in [*texts, *(("enum", value) for value in field.enum or ())]:
        if text is None:
            continue
        try:
            values[name] = literal(field, text)
        except ValueError as error:
            yield name, str(error)
    if "minimum" in values and "maximum" in values and values["minimum"] > values["maximum"]:
        yield "minimum", "is larger than maximum"
