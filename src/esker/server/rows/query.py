"""What a visitor asks of the rows, as it is written in an address and checked against the schema."""

import re
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Self
from urllib.parse import urlencode

import pyarrow as pa

from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field
from esker.support.errors import PermanentError, did_you_mean
from esker.support.models import Record

# Each test's name in an address, and its words on the page.
TESTS = {
    "eq": "is",
    "ne": "is not",
    "has": "contains",
    "ge": "is at least",
    "le": "is at most",
    "gt": "is above",
    "lt": "is below",
    "null": "is null",
    "set": "is not null",
}
WITHOUT_VALUE = ("null", "set")
MOST_FILTERS = 10


class BadRowQuery(PermanentError):
    """A filter, sort or page that these rows cannot have."""


class RowFilter(Record):
    field: str
    test: str
    value: str


class RowQuery(Record):
    """`sort` is a field, after a minus for descending order. `row` asks for the one row of that number."""

    filters: tuple[RowFilter, ...] = ()
    sort: str = ""
    page: str = "1"
    row: str = ""

    @classmethod
    def parse(cls, parameters: Iterable[tuple[str, str]]) -> Self:
        """Keeps whatever was typed, so that the form can show it beside what `check` says of it."""
        pairs = list(parameters)
        columns = ([text for name, text in pairs if name == part] for part in ("field", "test", "value"))
        filters = tuple(
            RowFilter(field=field, test=test or "eq", value=value)
            for field, test, value in zip_longest(*columns, fillvalue="")
            if field or value
        )
        return cls(filters=filters, **{name: text for name, text in pairs if name in ("sort", "page", "row") and text})

    @property
    def sort_field(self) -> str:
        return self.sort.removeprefix("-")

    @property
    def descending(self) -> bool:
        return self.sort.startswith("-")

    def check(self, fields: Mapping[str, Field]) -> None:
        for name, text in (("page", self.page), ("row", self.row or "1")):
            if not re.fullmatch("[1-9][0-9]{0,14}", text):
                raise BadRowQuery(f"a {name} is a number from 1, not {text!r}")
        if len(self.filters) > MOST_FILTERS:
            raise BadRowQuery(f"there can be up to {MOST_FILTERS} filters")
        if self.sort and not is_sortable(_field(self.sort_field, fields)):
            raise BadRowQuery(f"rows cannot be sorted by {self.sort_field}, which holds lists or objects")
        for each in self.filters:
            _check_filter(each, _field(each.field, fields))

    def address(self, *, sort: str | None = None, page: int = 1, without: int | None = None) -> str:
        """The query string of another page or order of these rows, or with one filter less."""
        kept = [each for index, each in enumerate(self.filters) if index != without]
        pairs = [pair for each in kept for pair in each.model_dump().items()]
        others = {"sort": self.sort if sort is None else sort, "page": str(page) if page > 1 else ""}
        text = urlencode([*pairs, *((name, value) for name, value in others.items() if value)])
        return text and f"?{text}"


def is_sortable(field: Field) -> bool:
    return not (field.items or field.fields)


def _field(name: str, fields: Mapping[str, Field]) -> Field:
    if not name:
        raise BadRowQuery("choose the field to filter or sort by")
    if name not in fields:
        raise BadRowQuery(f"there is no field {name!r}", remedy=did_you_mean(name, list(fields)))
    return fields[name]


def _check_filter(wanted: RowFilter, field: Field) -> None:
    if wanted.test not in TESTS:
        raise BadRowQuery(f"there is no test {wanted.test!r}", remedy=f"the tests are {', '.join(TESTS)}")
    if wanted.test in WITHOUT_VALUE:
        return
    if wanted.test == "has":
        if type_of(field).arrow_type() != pa.string() and not (field.items and type_of(field.items).spec.free_text):
            raise BadRowQuery(f"'contains' is for text and lists of text, and {wanted.field} is neither")
    elif not is_sortable(field):
        raise BadRowQuery(f"{wanted.field} holds lists or objects, which cannot be compared with a value")
    else:
        try:
            typed_value(wanted, field)
        except (ValueError, OverflowError) as error:
            raise BadRowQuery(f"{wanted.field}: {error}") from None


def typed_value(wanted: RowFilter, field: Field) -> pa.Array:
    """The filter's value in the field's own type, so that nothing is rounded when they are compared."""
    kind = type_of(field)
    if wanted.test == "has" or kind.spec.free_text:
        return pa.array([wanted.value], pa.string())
    return pa.array([kind.literal(wanted.value.strip())], kind.arrow_type())
