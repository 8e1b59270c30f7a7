"""How the catalog words things: a field's facts, a dataset's freshness, and the filters that write values."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import humanize

from esker.config.cadence import cadence_problem, next_instant
from esker.contract.fields import Shape
from esker.contract.manifest import Manifest
from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field
from esker.server.rows.query import is_sortable

_MAX_LISTED = 8
_WEB_ADDRESS = re.compile(r"https?://[^\s\x00-\x1f]+", re.IGNORECASE)


@dataclass(frozen=True)
class Freshness:
    """New data is due at the cadence's next instant, and late once the instant after that has passed too."""

    due_at: datetime
    late_at: datetime

    @property
    def due(self) -> bool:
        return datetime.now(UTC) >= self.due_at

    @property
    def late(self) -> bool:
        return datetime.now(UTC) >= self.late_at


def freshness_of(manifest: Manifest, checked_at: datetime | None) -> Freshness | None:
    if not manifest.cadence or cadence_problem(manifest.cadence):
        return None
    due_at = next_instant(manifest.cadence, ZoneInfo("UTC"), checked_at or manifest.published_at)
    late_at = next_instant(manifest.cadence, ZoneInfo("UTC"), due_at) if due_at else None
    return Freshness(due_at, late_at) if due_at and late_at else None


@dataclass(frozen=True)
class FieldFacts:
    """`allowed` has the values of an enum that is too long for `facts`, and `members` the fields of its objects."""

    name: str
    type: str
    key: bool
    numeric: bool
    sortable: bool
    unit: str | None
    description: str | None
    facts: tuple[str, ...]
    allowed: tuple[str, ...]
    members: tuple["FieldFacts", ...]


def fields_of(shape: Shape) -> list[FieldFacts]:
    return [_field_facts(name, field, name in shape.key) for name, field in shape.fields.items()]


def _field_facts(name: str, field: Field, key: bool = False) -> FieldFacts:
    levels = [field]
    while item := levels[-1].items:
        levels.append(item)
    of_items = [f"each item: {fact}" for item in levels[1:] for fact in (item.description, *_constraints(item)) if fact]
    enum = levels[-1].enum or ()
    return FieldFacts(
        name=name,
        type=_type(field),
        key=key,
        numeric=type_of(field).spec.numeric,
        sortable=is_sortable(field),
        unit=field.unit,
        description=field.description,
        facts=(*_constraints(field), *of_items),
        allowed=tuple(enum) if len(enum) > _MAX_LISTED else (),
        members=tuple(_field_facts(*member) for member in (levels[-1].fields or {}).items()),
    )


def _type(field: Field) -> str:
    return f"list of {_type(field.items)}" if field.items else type_of(field).label


def _constraints(field: Field) -> tuple[str, ...]:
    facts = (
        field.unit,
        not field.required and "optional",
        field.unique and "unique",
        field.enum and len(field.enum) <= _MAX_LISTED and f"one of {', '.join(field.enum)}",
        field.pattern and f"matches {field.pattern}",
        _range(field.minimum, field.maximum, ""),
        _range(field.min_length, field.max_length, " characters"),
        _range(field.min_items, field.max_items, " items"),
    )
    return tuple(fact for fact in facts if fact and isinstance(fact, str))


def _range(low: object, high: object, unit: str) -> str | None:
    if low is None:
        return None if high is None else f"at most {high}{unit}"
    return f"at least {low}{unit}" if high is None else f"{low} to {high}{unit}"


def number(value: int) -> str:
    return f"{value:,}"


def plural(value: int, noun: str) -> str:
    return f"{value:,} {noun}" + ("" if value == 1 else "s")


def size(value: float) -> str:
    return humanize.naturalsize(value)


def share(part: int, whole: int) -> str:
    """0% means none and 100% all: nothing is rounded to either."""
    if not part or not whole:
        return "0%"
    percent = 100 * part / whole
    return "<1%" if percent < 1 else ">99%" if 99 < percent < 100 else f"{percent:.0f}%"


def ago(moment: datetime) -> str:
    age = datetime.now(UTC) - moment
    return humanize.naturaltime(age) if age >= timedelta(minutes=1) else "just now"


def utc(moment: datetime, precision: str = "minutes") -> str:
    return f"{moment.astimezone(UTC).replace(tzinfo=None).isoformat(' ', precision)} UTC"


def web_address(text: str | None) -> str | None:
    """The text, if it is fit to be a link."""
    return text if text and _WEB_ADDRESS.fullmatch(text) else None


def clipped(text: str, length: int) -> str:
    """Shortened in the middle, since file names and ids differ most at their ends."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-(length - 1 - length // 2) :]}"


FILTERS = {each.__name__: each for each in (number, plural, size, share, ago, utc, web_address, clipped)}
