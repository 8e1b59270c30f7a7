"""The calendar dates that a text can mean when no `date_format` is given."""

import re
from datetime import date
from functools import lru_cache

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
MONTH_NUMBERS = {name[:length]: n for n, name in enumerate(_MONTHS, 1) for length in (3, len(name))} | {"sept": 9}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+")
_DAY, _NAME, _YEAR, _GAP = r"(?P<d>\d{1,2})(?:st|nd|rd|th)?", r"(?P<m>[a-z]{3,9})", r"(?P<y>\d{4})", r"[-/.,\s]{1,3}"
_ONE_ORDER = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"{_YEAR}(?P<mark>[-/.])(?P<m>\d{{1,2}})(?P=mark)(?P<d>\d{{1,2}})",
        # Read day or month first, these would have a month of 19 or 20, or a year before 1300.
        r"(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)",
        rf"{_DAY}(?:{_GAP})?{_NAME}(?:{_GAP})?{_YEAR}",
        rf"{_NAME}{_GAP}{_DAY}{_GAP}{_YEAR}",
        rf"{_YEAR}{_GAP}{_NAME}{_GAP}{_DAY}",
    )
]
_EITHER_ORDER = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4})", re.ASCII)
_STARTS_WITH_DAY_OR_MONTH = re.compile(r"\d{1,2}([-/.]) ?\d{1,2}\1 ?(?P<century>\d\d)?\d\d\b")


@lru_cache(maxsize=65_536)
def readings(text: str) -> tuple[date | None, date | None]:
    """The date read day first, and read month first. They are the same when the spelling settles the order."""
    text = _WEEKDAY.sub("", " ".join(text.lower().split()))
    if match := _EITHER_ORDER.fullmatch(text):
        first, second, year = int(match[1]), int(match[3]), int(match[4])
        return _date(year, second, first), _date(year, first, second)
    for pattern in _ONE_ORDER:
        if match := pattern.fullmatch(text):
            month = int(match["m"]) if match["m"].isdigit() else MONTH_NUMBERS.get(match["m"], 0)
            return (_date(int(match["y"]), month, int(match["d"])),) * 2
    return None, None


def candidate_formats(example: str) -> list[str]:
    """The day-first and the month-first `date_format` of a text such as 01/02/2024. Empty for other spellings."""
    forms = ("%d/%m/%Y", "%m/%d/%Y") if _STARTS_WITH_DAY_OR_MONTH.match(example) else ()
    return [spelt_like(form, example) for form in forms]


def has_two_digit_year(text: str) -> bool:
    match = _STARTS_WITH_DAY_OR_MONTH.fullmatch(text)
    return bool(match and not match["century"])


def spelt_like(form: str, example: str) -> str:
    """A date's format, with the example's separator and time of day."""
    form = form.replace("/", (re.findall(r"\d([-/.] ?)\d", example) or ["/"])[0])
    if clock := re.search(r"(?i)(T|,? +)\d{1,2}:\d\d(:\d\d)?(\.\d+)?( ?[ap]m)?( ?(?=Z|[+-]))?", example):
        gap, seconds, fraction, half, zone = clock.groups()
        form += f"{gap}{'%I' if half else '%H'}:%M{':%S' * bool(seconds)}{'.%f' * bool(fraction)}"
        form += (f"{half[:-2]}%p" if half else "") + ("" if zone is None else f"{zone}%z")
    return form


def _date(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day)
    except ValueError:
        return None
