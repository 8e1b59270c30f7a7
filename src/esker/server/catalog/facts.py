"""What the catalog says about a field, and about a dataset's freshness."""

from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from esker.config.cadence import cadence_problem, next_instant
from esker.contract.fields import Shape
from esker.contract.manifest import Manifest
from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field

_MAX_LISTED = 8


@dataclass(frozen=True)
class Freshness:
    """New data is due at the cadence's next instant, and late once the instant after that has passed too."""

    due_at: datetime
    late_at: datetime

    @property
    def late(self) -> bool:
        return datetime.now(UTC) >= self.late_at


def freshness_of(manifest: Manifest) -> Freshness | None:
    if not manifest.cadence or cadence_problem(manifest.cadence):
        return None
    due_at = next_instant(manifest.cadence, ZoneInfo("UTC"), manifest.published_at)
    late_at = next_instant(manifest.cadence, ZoneInfo("UTC"), due_at) if due_at else None
    return Freshness(due_at, late_at) if due_at and late_at else None


@dataclass(frozen=True)
class FieldFacts:
    name: str
    type: str
    key: bool
    numeric: bool
    description: str | None
    facts: tuple[str, ...]


def fields_of(shape: Shape) -> list[FieldFacts]:
    return [
        FieldFacts(
            name, _type(field), name in shape.key, type_of(field).spec.numeric, field.description, _constraints(field)
        )
        for name, field in shape.fields.items()
    ]


def _type(field: Field) -> str:
    return f"list of {_type(field.items)}" if field.items else type_of(field).label


def _constraints(field: Field) -> tuple[str, ...]:
    innermost = field
    while innermost.items:
        innermost = innermost.items
    inside = [f"{name} ({_type(each)})" for name, each in (innermost.fields or {}).items()]
    facts = (
        field.unit,
        not field.required and "optional",
        field.unique and "unique",
        inside and f"holds {_listed(inside)}",
        field.enum and f"one of {_listed(list(field.enum))}",
        field.pattern and f"matches {field.pattern}",
        _range(field.minimum, field.maximum, ""),
        _range(field.min_length, field.max_length, " characters"),
        _range(field.min_items, field.max_items, " items"),
    )
    return tuple(fact for fact in facts if fact and isinstance(fact, str))


def _listed(texts: list[str]) -> str:
    return ", ".join(texts[:_MAX_LISTED]) + (f" and {len(texts) - _MAX_LISTED:,} more" * (len(texts) > _MAX_LISTED))


def _range(low: object, high: object, unit: str) -> str | None:
    if low is None:
        return None if high is None else f"at most {high}{unit}"
    return f"at least {low}{unit}" if high is None else f"{low} to {high}{unit}"
