"""`type: time`: a time of day, with no date or zone."""

from __future__ import annotations

import re
from datetime import time
from typing import TYPE_CHECKING

from esker.fieldtypes.base import FieldKeys, FieldType, TypeSpec
from esker.fieldtypes.lazy import pa
from esker.fieldtypes.types.lazy_parsers import times

if TYPE_CHECKING:
    from esker.fieldtypes.parsing.context import ParseContext

_LITERAL = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:\.(\d{1,6}))?)?", re.ASCII)
# 12:30 alone may as well be a duration or a score.
_SURELY_A_TIME = re.compile(r"(?i)\d\d:\d\d:\d\d|\d\d?:\d\d(:\d\d)? ?[ap]m")


class TimeType(FieldType):
    spec = TypeSpec(
        options=("date_format", "minimum", "maximum", "enum"),
        cells="scalar",
        # JSON Schema's own format "time" demands an offset from UTC.
        json_schema={"type": "string", "format": "time-local"},
        typescript="string",
        typescript_helper="time",
        spelling="A time of day, as HH:MM:SS with any fraction of a second.",
        frictionless="time",
        croissant="sc:Time",
        odcs="time",
        odcs_options={"timezone": False},
        free_text=False,
        compared_by_value=True,
        key="suggested",
    )

    def arrow_type(self) -> pa.DataType:
        return pa.time64("us")

    def literal(self, text: str) -> time:
        if not (match := _LITERAL.fullmatch(text)):
            raise ValueError(f"{text!r} is not a time such as 09:30:00")
        hour, minute, second, fraction = match.groups("0")
        return time(int(hour), int(minute), int(second), int(fraction.ljust(6, "0")))

    def from_text(self, texts: pa.Array, context: ParseContext) -> pa.Array:
        return times.parse_times(texts, self.field, context)

    def from_typed(self, values: pa.Array, context: ParseContext) -> pa.Array:
        return times.cast_times(values, self.field, context)

    @classmethod
    def infer_from_text(cls, first: str) -> list[FieldKeys]:
        return [{"type": "time"}] if _SURELY_A_TIME.match(first) else []

    @classmethod
    def infer_from_arrow(cls, kind: pa.DataType) -> FieldKeys | None:
        return {"type": "time"} if pa.types.is_time(kind) and kind.unit != "ns" else None
