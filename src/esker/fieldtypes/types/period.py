"""`type: period`: a year, half, quarter, month or week."""

from __future__ import annotations

from datetime import date, timedelta, tzinfo
from typing import TYPE_CHECKING

from esker.fieldtypes.base import FieldKeys, TemporalType, TypeSpec
from esker.fieldtypes.lazy import pa, pc
from esker.fieldtypes.parsing.period_spellings import STORED_PATTERN, Period, read_period
from esker.fieldtypes.types.lazy_parsers import periods, times

if TYPE_CHECKING:
    from esker.fieldtypes.parsing.context import ParseContext


class PeriodType(TemporalType):
    """Stored as text, but always compared by its days."""

    spec = TypeSpec(
        options=("frequency", "date_format", "marks", "minimum", "maximum", "enum"),
        cells="scalar",
        json_schema={"type": "string", "format": "period", "pattern": STORED_PATTERN},
        typescript="string",
        typescript_helper=None,
        spelling="A period, as 2024, 2024-S1, 2024-Q1, 2024-01 or 2024-W05.",
        frictionless="string",
        croissant="sc:Text",
        odcs="string",
        odcs_options={"pattern": STORED_PATTERN},
        free_text=False,
        compared_by_value=True,
        key="suggested",
        cursor=True,
        extent_sql=("period_start", "period_end"),
    )

    def arrow_type(self) -> pa.DataType:
        return pa.string()

    def literal(self, text: str) -> Period:
        if (period := read_period(text, self.field.frequency)) is None:
            raise ValueError(f"{text!r} is not a period such as 2024, 2024-Q1 or 2024-01")
        return period

    def from_text(self, texts: pa.Array, context: ParseContext) -> pa.Array:
        return periods.parse_periods(texts, self.field, context)

    def from_typed(self, values: pa.Array, context: ParseContext) -> pa.Array:
        return times.parse_by_format(values, self.field, context)

    @classmethod
    def infer_from_text(cls, first: str) -> list[FieldKeys]:
        """A year alone is drafted as an integer."""
        return [{"type": "period"}] if (period := read_period(first)) and period.frequency != "year" else []

    @classmethod
    def infer_from_arrow(cls, kind: pa.DataType) -> None:
        return None

    def extent(self, value: str) -> tuple[date, date]:
        period = self.literal(value)
        return period.start, period.end

    def extents(self, values: pa.Array) -> tuple[pa.Array, pa.Array]:
        """A week counts as its Thursday, so that 2025-W01 lies in 2025 though it starts in December."""

        def inset(period: Period) -> timedelta:
            return timedelta(days=3 if period.frequency == "week" else 0)

        return (
            periods.per_period(values, lambda period: period.start + inset(period), pa.date32()),
            periods.per_period(values, lambda period: period.end - inset(period), pa.date32()),
        )

    def highest(self, values: pa.Array) -> Period | None:
        """The one that ends last and, of those, the shortest."""
        distinct = map(self.literal, pc.unique(values).drop_null().to_pylist())
        return max(distinct, key=lambda period: (period.end, period.start), default=None)

    def starts(self, values: pa.Array) -> pa.Array:
        return periods.per_period(values, lambda period: period.start, pa.date32())

    def age(self, value: str, day: date, zone: tzinfo) -> timedelta:
        return day - self.literal(value).end

    def earlier(self, value: Period, duration: timedelta) -> Period:
        return Period.containing(value.start + timedelta(days=-duration // timedelta(days=1)), value.frequency)
