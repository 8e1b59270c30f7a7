"""What every field type must say and do, and how to find the type of a field."""

from __future__ import annotations

import dataclasses
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta, tzinfo
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from esker.fieldtypes.field import Field
from esker.fieldtypes.lazy import pa, pc
from esker.fieldtypes.table import FIELD_TYPES

if TYPE_CHECKING:
    from esker.fieldtypes.parsing.context import ParseContext

# A field as it is written in YAML.
FieldKeys = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class TypeSpec:
    """The constant facts of a field type. Only opt-in features have a default; a new type must decide the rest."""

    # The keys of `Field` that it takes, besides those that all types take. With `minimum`, a type is ordered.
    options: tuple[str, ...]
    # The option that a field cannot be without.
    needs: str | None = None
    # The options that are part of the type, as in decimal(18,2). schema.json records them, and a change is breaking.
    parameters: tuple[str, ...] = ()
    # A source cell is taken as it is, trimmed and parsed, or read as JSON.
    cells: Literal["text", "scalar", "json"]
    # The JSON Schema keywords that, with `parameters`, tell it from every other type.
    json_schema: Mapping[str, str]
    # The type in schema.d.ts, unless `enum`, `items` or `fields` give a narrower one.
    typescript: str
    # The function of the catalog's TypeScript snippet that gives that type, unless hyparquet already reads it so.
    typescript_helper: str | None
    # A sentence for schema.d.ts on how values are spelt. `{scale}` stands for that option.
    spelling: str | None = None
    frictionless: str
    # The `dataType` in Croissant. A list or an object has none, only its parts do.
    croissant: str | None
    # The `logicalType` in ODCS, and the `logicalTypeOptions` that all fields of the type have.
    odcs: str
    odcs_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    numeric: bool = False
    # Values are arbitrary text, which may be empty or look like a spreadsheet formula.
    free_text: bool
    # A fixture may spell a value in several ways, as 1.5 and 1.50.
    compared_by_value: bool = False
    # Whether it can be part of a key, and whether `esker new` tries it as one.
    key: Literal["never", "allowed", "suggested"]
    # Whether it can be the field of `incremental`. Unless it is a TemporalType, `lookback` is subtracted from it.
    cursor: bool = False
    # The SQL functions for a value's first and last day, if what is stored does not sort as the values do.
    extent_sql: tuple[str, str] | None = None

    @property
    def is_json_number(self) -> bool:
        return self.json_schema["type"] in ("integer", "number")


class FieldType(ABC):
    """The behaviour of one field's type. Its text, JSON and SQL forms follow from its Arrow type: see `text.py`."""

    spec: ClassVar[TypeSpec]

    def __init__(self, field: Field) -> None:
        self.field = field

    @abstractmethod
    def arrow_type(self) -> pa.DataType:
        """How the values are stored."""

    @abstractmethod
    def literal(self, text: str) -> Any:
        """A `default`, bound or `enum` value from YAML. Raises ValueError, saying what was expected."""

    @abstractmethod
    def from_text(self, texts: pa.Array, context: ParseContext) -> pa.Array:
        """Parses a column of cells. One that does not parse becomes null, and is reported to the context."""

    @abstractmethod
    def from_typed(self, values: pa.Array, context: ParseContext) -> pa.Array | None:
        """Converts a column of any other Arrow type. None asks for its text to be parsed instead."""

    @classmethod
    @abstractmethod
    def infer_from_text(cls, first: str) -> list[FieldKeys]:
        """The fields of this type that `esker new` tries on a text column that starts with this value."""

    @classmethod
    @abstractmethod
    def infer_from_arrow(cls, kind: pa.DataType) -> FieldKeys | None:
        """The field that `esker new` drafts for a typed column, if it is of this type."""

    def json_schema(self) -> dict[str, Any]:
        """The JSON Schema of a value, before the field's constraints."""
        return dict(self.spec.json_schema)

    def extent(self, value: Any) -> tuple[Any, Any]:
        """The lowest and highest points that a value covers, by which it is compared. Most values are one point."""
        return value, value

    def extents(self, values: pa.Array) -> tuple[pa.Array, pa.Array]:
        """The points of a column that are held against `minimum`, and against `maximum`."""
        return values, values

    def bound(self, option: str) -> Any:
        """The lowest point that `minimum` allows, or the highest that `maximum` does."""
        lowest, highest = self.extent(self.literal(getattr(self.field, option)))
        return lowest if option == "minimum" else highest

    def highest(self, values: pa.Array) -> Any:
        """The column's highest value, or None."""
        return pc.max(values).as_py()

    def order_sql(self, column: str) -> str:
        """SQL that compares as the column's values do."""
        if not self.spec.extent_sql:
            return column
        start, end = self.spec.extent_sql
        return f"[{end}({column}), {start}({column})]"

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self.field, name) for name in self.spec.parameters}

    @property
    def label(self) -> str:
        """The type as messages name it: `integer`, `decimal(18,2)`."""
        values = ",".join(str(value) for value in self.parameters.values() if value is not None)
        return f"{self.field.type}({values})" if values else self.field.type


class TemporalType(FieldType):
    """A type whose values lie on the calendar, so that `max_age` and a `lookback` duration apply."""

    def starts(self, values: pa.Array) -> pa.Array:
        """The date or instant at which each value begins."""
        return values

    @abstractmethod
    def age(self, value: Any, day: date, zone: tzinfo) -> timedelta:
        """The time from the value to the start of the day."""

    @abstractmethod
    def earlier(self, value: Any, duration: timedelta) -> Any:
        """The value that lies at least this long before the given one."""


@cache
def field_types() -> Mapping[str, type[FieldType]]:
    return {name: pkgutil.resolve_name(f"esker.fieldtypes.types.{place}") for name, place in FIELD_TYPES.items()}


def type_of(field: Field) -> FieldType:
    return field_types()[field.type](field)


def any_type(test: Callable[[type[FieldType]], bool]) -> str:
    """The types that pass the test, for a message: "an integer, date or datetime"."""
    *others, last = [name for name, field_type in field_types().items() if test(field_type)]
    listed = f"{', '.join(others)} or {last}" if others else last
    return f"{'an' if listed[0] in 'aeiou' else 'a'} {listed}"


def infer_from_arrow(kind: pa.DataType) -> FieldKeys:
    """The field for a typed column. Whatever no type claims, such as bytes or a duration, can be kept as text."""
    claims = (field_type.infer_from_arrow(kind) for field_type in field_types().values())
    return next(filter(None, claims), {"type": "string"})
