"""Compares two schemas, and grades each change as patch, minor or major for readers of the older one."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from esker.contract.fields import Shape
from esker.contract.references import Version
from esker.contract.schema_json import Schema, shape_of
from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field
from esker.fieldtypes.values import enum_values, json_value, literal
from esker.support.models import Record

Level = Literal["patch", "minor", "major"]
LEVELS: tuple[Level, ...] = ("patch", "minor", "major")

_FLOORS = ("minimum", "min_length", "min_items")
_CEILINGS = ("maximum", "max_length", "max_items")


class Change(Record):
    """One difference between two schemas. `level` is the smallest bump that allows it."""

    level: Level
    message: str


def changes(old: Schema, new: Schema) -> list[Change]:
    found = _shape_changes(shape_of(old), shape_of(new))
    return [Change(level=level, message=message) for level, message in found]


def required_bump(found: Iterable[Change]) -> Level:
    return max((change.level for change in found), key=LEVELS.index, default="patch")


def bump(old: str, new: str) -> Level:
    before, after = Version.of(old), Version.of(new)
    return "major" if after.major != before.major else "minor" if after.minor != before.minor else "patch"


def exceeds(level: Level, allowed: Level) -> bool:
    return LEVELS.index(level) > LEVELS.index(allowed)


_Changes = Iterator[tuple[Level, str]]


def _shape_changes(old: Shape, new: Shape) -> _Changes:
    yield from _fields_changes(old.fields, new.fields, "")
    keys = [f"[{', '.join(shape.key)}]" if shape.key else None for shape in (old, new)]
    yield from _guarantee_changes("key", keys[0], keys[1])
    yield from _guarantee_changes("entity_type", _quoted(old.entity_type), _quoted(new.entity_type))


def _fields_changes(old: Mapping[str, Field], new: Mapping[str, Field], prefix: str) -> _Changes:
    for name, field in old.items():
        if name in new:
            yield from _field_changes(field, new[name], prefix + name)
        else:
            yield "major", f"field '{prefix}{name}' removed"
    for name in new:
        if name not in old:
            yield "minor", f"field '{prefix}{name}' added"
    if [name for name in old if name in new] != [name for name in new if name in old]:
        yield "patch", f"field '{prefix[:-1]}': field order changed" if prefix else "field order changed"


def _field_changes(old: Field, new: Field, path: str) -> _Changes:
    subject = f"field '{path}'"
    if old.required != new.required:
        yield ("minor", f"{subject} is now required") if new.required else ("major", f"{subject} is now optional")
    if (before := type_of(old).label) != (after := type_of(new).label):
        yield "major", f"{subject}: {before} → {after}"
        return
    for level, message in (*_constraint_changes(old, new), *_enum_changes(old, new)):
        yield level, f"{subject}: {message}"
    if old.items and new.items:
        yield from _field_changes(old.items, new.items, f"{path}[]")
    yield from _fields_changes(old.fields or {}, new.fields or {}, f"{path}.")


def _constraint_changes(old: Field, new: Field) -> _Changes:
    yield from _guarantee_changes("pattern", _quoted(old.pattern), _quoted(new.pattern))
    yield from _guarantee_changes("frequency", old.frequency, new.frequency)
    for name in (*_FLOORS, *_CEILINGS):
        before, after = _bound(old, name), _bound(new, name)
        if before is not None and after is not None and before != after:
            was, now = _limit(old, name), _limit(new, name)
            loosened = now < was if name in _FLOORS else now > was
            yield "major" if loosened else "minor", f"{name} {_shown(before)} → {_shown(after)}"
        elif before != after:
            yield from _guarantee_changes(name, _shown(before), _shown(after))
    if old.unique != new.unique:
        yield ("minor", "unique added") if new.unique else ("major", "unique removed")
    yield from _guarantee_changes("unit", _quoted(old.unit), _quoted(new.unit), when_added="patch")
    if old.description != new.description:
        yield "patch", "description changed"


def _enum_changes(old: Field, new: Field) -> _Changes:
    before, after = enum_values(old), enum_values(new)
    if bool(before) != bool(after):
        yield ("minor", "enum added") if after else ("major", "enum removed")
    elif (kept := set(before) & set(after)) == set(before) == set(after):
        if before != after:
            yield "patch", "enum order changed"
    else:
        yield from (("major", f"enum value {_quoted(value)} removed") for value in before if value not in kept)
        yield from (("minor", f"enum value {_quoted(value)} added") for value in after if value not in kept)


def _guarantee_changes(name: str, before: str | None, after: str | None, when_added: Level = "minor") -> _Changes:
    """A guarantee may be added, but changing or removing it is breaking."""
    if before == after:
        return
    if before is None:
        yield when_added, f"{name} {after} added"
    else:
        yield "major", f"{name} {before} removed" if after is None else f"{name} {before} → {after}"


def _bound(field: Field, name: str) -> Any:
    value = getattr(field, name)
    return literal(field, value) if isinstance(value, str) else value


def _limit(field: Field, name: str) -> Any:
    """A bound as it is compared: a period's first or last day, and not its text."""
    value = getattr(field, name)
    return type_of(field).bound(name) if isinstance(value, str) else value


def _shown(value: Any) -> str | None:
    if value is None:
        return None
    return str(value).removesuffix(".0") if isinstance(value, float) else str(json_value(value))


def _quoted(value: Any) -> str | None:
    return None if value is None else f"'{value}'" if isinstance(value, str) else json.dumps(value)
