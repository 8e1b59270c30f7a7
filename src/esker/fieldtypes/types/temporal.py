"""`type: date` and `datetime`."""

from __future__ import annotations

import math
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import partial
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from esker.fieldtypes.base import FieldKeys, TemporalType, TypeSpec
from esker.fieldtypes.field import Field
from esker.fieldtypes.lazy import pa
from esker.fieldtypes.parsing.date_spellings import candidate_formats
from esker.fieldtypes.types.lazy_parsers import times

if TYPE_CHECKING:
    from esker.fieldtypes.parsing.context import ParseContext

_OPTIONS = ("date_format", "minimum", "maximum", "enum")
_temporal_spec = partial(TypeSpec, cells="scalar", typescript="string", free_text=False, key="suggested", cursor=True)


def _parse_literal(text: str, field: Field, example: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        for form in field.date_format or ():
            try:
                return datetime.strptime(text, form)  # noqa: DTZ007
            except ValueError:
                continue
    raise ValueError(f"{text!r} is not a {field.type} such as {example}")


def _candidates(name: str, first: str) -> list[FieldKeys]:
    return [{"type": name, "date_format": form} for form in candidate_formats(first)] or [{"type": name}]


class DateType(TemporalType):
    spec = _temporal_spec(
        options=(*_OPTIONS, "marks"),
        json_schema={"type": "string", "format": "date"},
        typescript_helper="date",
        spelling="A date, as YYYY-MM-DD.",
        frictionless="date",
        croissant="sc:Date",
        odcs="date",
    )

    def arrow_type(self) -> pa.DataType:
        return pa.date32()

    def literal(self, text: str) -> date:
        moment = _parse_literal(text, self.field, "2024-01-31")
        if moment.time() != time.min:
            raise ValueError(f"{text!r} is not a date such as 2024-01-31")
        return moment.date()

    def from_text(self, texts: pa.Array, context: ParseContext) -> pa.Array:
        return times.parse_dates(texts, self.field, context)

    def from_typed(self, values: pa.Array, context: ParseContext) -> pa.Array | None:
        if values.type == self.arrow_type():
            return times.within_calendar(values, values, context)
        return times.parse_by_format(values, self.field, context)

    @classmethod
    def infer_from_text(cls, first: str) -> list[FieldKeys]:
        return _candidates("date", first)

    @classmethod
    def infer_from_arrow(cls, kind: pa.DataType) -> FieldKeys | None:
        return {"type": "date"} if pa.types.is_date(kind) else None

    def age(self, value: date, day: date, zone: tzinfo) -> timedelta:
        return day - value

    def earlier(self, value: date, duration: timedelta) -> date:
        return value - timedelta(days=math.ceil(duration / timedelta(days=1)))


class DatetimeType(TemporalType):
    spec = _temporal_spec(
        options=(*_OPTIONS, "assume_timezone"),
        json_schema={"type": "string", "format": "date-time"},
        typescript_helper="datetime",
        spelling="An ISO 8601 time in UTC.",
        frictionless="datetime",
        croissant="sc:DateTime",
        odcs="timestamp",
        odcs_options={"timezone": True},
        compared_by_value=True,
    )

    def arrow_type(self) -> pa.DataType:
        return pa.timestamp("us", "UTC")

    def literal(self, text: str) -> datetime:
        moment = _parse_literal(text, self.field, "2024-01-31T09:30:00Z")
        return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(self.field.assume_timezone)).astimezone(UTC)

    def from_text(self, texts: pa.Array, context: ParseContext) -> pa.Array:
        return times.parse_datetimes(texts, self.field, context)

    def from_typed(self, values: pa.Array, context: ParseContext) -> pa.Array | None:
        convert = times.cast_timestamps if pa.types.is_timestamp(values.type) else times.parse_by_format
        return convert(values, self.field, context)

    @classmethod
    def infer_from_text(cls, first: str) -> list[FieldKeys]:
        return _candidates("datetime", first)

    @classmethod
    def infer_from_arrow(cls, kind: pa.DataType) -> FieldKeys | None:
        return {"type": "datetime"} if pa.types.is_timestamp(kind) else None

    def age(self, value: datetime, day: date, zone: tzinfo) -> timedelta:
        return datetime.combine(day, time.min, zone) - value

    def earlier(self, value: datetime, duration: timedelta) -> datetime:
        return value - duration
