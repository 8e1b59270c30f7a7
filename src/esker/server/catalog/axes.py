"""The ticks of a chart's axes: round numbers, and round dates or times."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal, localcontext

_MOST_STEPS, _MOST_TIMES = 5, 7
_SUFFIXES = {12: "T", 9: "B", 6: "M"}
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_SECOND, DAY = 10**6, 86_400 * 10**6
_CLOCK_STEPS = [
    *(digit * 10**power for power in range(6) for digit in (1, 2, 5)),
    *(count * unit * _SECOND for unit in (1, 60) for count in (1, 2, 5, 10, 15, 30)),
    *(hours * 3600 * _SECOND for hours in (1, 2, 3, 6, 12)),
]
_DAY_STEPS = [days * DAY for days in (1, 2, 4, 7, 14)]
_MONTH_STEPS = [1, 2, 3, 6, *(12 * years for years in (1, 2, 5, 10, 20, 25, 50, 100, 200, 250, 500, 1000, 2000, 5000))]


def value_ticks(low: Decimal, high: Decimal) -> list[tuple[Decimal, str]]:
    """Round values from `low` or below to `high` or above. They start at zero if that is near."""
    # Two decimals of 38 digits may differ only in the last.
    with localcontext(prec=60):
        if low == high or 0 < low < high / 3 or low / 3 < high < 0:
            low, high = min(low, Decimal(0)), max(high, Decimal(0 if low else 1))
        least = (high - low) / _MOST_STEPS
        step = next(each for digit in (1, 2, 5, 10) if (each := Decimal(digit).scaleb(least.adjusted())) >= least)
        first, last = (low / step).to_integral_value(ROUND_FLOOR), (high / step).to_integral_value(ROUND_CEILING)
        values = [step * number for number in range(int(first), int(last) + 1)]
        size = max(abs(values[0]), abs(values[-1])).adjusted()
        power = next((each for each in _SUFFIXES if size >= each and step.adjusted() >= each - 2), 0)
        is_extreme = not -7 < step.adjusted() < 15
        return [(value, _number(value, power, is_extreme)) for value in values]


def _number(value: Decimal, power: int, is_extreme: bool) -> str:
    if not value:
        return "0"
    text = (
        f"{value.normalize():e}" if is_extreme else f"{value.scaleb(-power).normalize():,f}{_SUFFIXES.get(power, '')}"
    )
    return text.replace("-", "−")


def time_ticks(start: int, end: int, least_step: int) -> list[tuple[int, str]]:
    """Round instants between two others, in microseconds since 1970 and in UTC, at least `least_step` apart."""
    least = max((end - start) / _MOST_TIMES, least_step)
    if step := next((each for each in (*_CLOCK_STEPS, *_DAY_STEPS) if each >= least), None):
        instants = range(-(-start // step) * step, end + 1, step)
        return [(instant, _clock_label(_moment(instant), step, instant == instants[0])) for instant in instants]
    months = next(each for each in _MONTH_STEPS if each * 31 * DAY >= least)
    return [(instant, label) for instant, label in _months(start, end, months) if start <= instant <= end]


def _moment(instant: int) -> datetime:
    return _EPOCH + instant * _MICROSECOND


def _clock_label(moment: datetime, step: int, is_first: bool) -> str:
    day = f"{moment.day} {moment:%b}"
    if step >= DAY:
        return f"{day} {moment.year}" if is_first else day
    if step >= 60 * _SECOND:
        return f"{moment:%H:%M}" if moment.hour or moment.minute else day
    return f"{moment:%H:%M:%S}" if step >= _SECOND else f"{moment:%S.%f}".rstrip("0").rstrip(".") + " s"


def _months(start: int, end: int, step: int) -> Iterator[tuple[int, str]]:
    for count in range(_moment(start).year * 12, (_moment(end).year + 1) * 12):
        if not count % step:
            moment = datetime(count // 12, count % 12 + 1, 1, tzinfo=UTC)
            yield (moment - _EPOCH) // _MICROSECOND, f"{moment:%b} {moment.year}" if step < 12 else str(moment.year)
