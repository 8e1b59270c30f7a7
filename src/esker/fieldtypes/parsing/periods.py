"""Periods from text. A column has few distinct periods, and only those pass through Python."""

from collections.abc import Callable
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from esker.fieldtypes.field import Field, Frequency
from esker.fieldtypes.parsing.context import ParseContext, lost, matches, per_distinct, without
from esker.fieldtypes.parsing.period_spellings import Period, read_period
from esker.fieldtypes.parsing.remedies import report_unreadable
from esker.fieldtypes.parsing.times import dates_in_format

# Keeps a column of other texts away from Python.
_MAY_BE_PERIOD = r"^\D{0,12}(?:\d\d?\D{0,15})?\d{4}(?:\D{0,12}\d\d?)?\D{0,12}$"


def read_periods(texts: pa.Array, expected: Frequency | None = None) -> pa.Array:
    """The stored form of each text that spells a period, and null for any other."""
    encoded = texts.dictionary_encode()
    likely = without(encoded.dictionary, pc.invert(matches(encoded.dictionary, _MAY_BE_PERIOD)))
    return per_distinct(likely, lambda text: read_period(text, expected), pa.string()).take(encoded.indices)


def per_period(periods: pa.Array, read: Callable[[Period], object], kind: pa.DataType) -> pa.Array:
    """A function over a column of stored periods."""
    return per_distinct(periods, lambda text: (period := read_period(text)) and read(period), kind)


def parse_periods(texts: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    frequency = field.frequency
    periods = read_periods(texts, frequency)
    if frequency and (field.date_format or periods.null_count > texts.null_count):
        by_date = _starting_on(dates_in_format(texts, field, context), frequency)
        periods = pc.coalesce(by_date, periods)
    remedy = "respell it with map or an expr, as 2024, 2024-S1, 2024-Q1, 2024-01 or 2024-W05"
    report_unreadable(lost(texts, periods), texts, field, context, "is not a period", remedy)
    if not frequency:
        return periods
    other = per_period(periods, lambda period: period.frequency != frequency, pa.bool_())
    remedy = f"remove frequency, or drop such rows with where: period_frequency({context.field}) = '{frequency}'"
    context.fault(other, texts, "rule", f"is not a {frequency}", remedy)
    return periods


def _starting_on(days: pa.Array, frequency: Frequency) -> pa.Array:
    """The period that starts on each day, which is how workbooks and databases hold one."""

    def read(day: date) -> Period | None:
        try:
            period = Period.containing(day, frequency)
        except ValueError:
            return None
        return period if period.start == day else None

    return per_distinct(days, read, pa.string())
