"""A period of the calendar, and the texts that spell one."""

import re
from calendar import monthrange
from datetime import date
from functools import lru_cache

from esker.fieldtypes.field import Frequency
from esker.fieldtypes.parsing.date_spellings import MONTH_NUMBERS

STORED_PATTERN = "^[0-9]{4}(-(S[12]|Q[1-4]|0[1-9]|1[0-2]|W(0[1-9]|[1-4][0-9]|5[0-3])))?$"

_MONTHS_IN = {"year": 12, "half": 6, "quarter": 3, "month": 1}
_SUFFIXES = {"year": "", "half": "-S{}", "quarter": "-Q{}", "month": "-{:02}", "week": "-W{:02}"}
_WORDS: dict[str, Frequency] = {
    **dict.fromkeys(("a",), "year"),
    **dict.fromkeys(("h", "s", "half", "semester"), "half"),
    **dict.fromkeys(("q", "k", "qtr", "quarter"), "quarter"),
    **dict.fromkeys(("m", "month", "月"), "month"),
    **dict.fromkeys(("w", "wk", "week"), "week"),
}
_YEAR, _GAP = r"(?P<year>\d{4})", r"(?P<gap>[-–/.,:_ 年]{0,3})"
_PARTS = (
    r"(?P<word>[a-z]+)\.?[ -]?(?P<number>\d\d?)",
    r"(?P<number>\d\d?)(?:st|nd|rd|th|\.)? ?(?P<word>[a-z]+|月)",
    r"(?P<name>[a-z]{3,9})\.?",
    r"(?P<number>\d\d?)",
)
_SPELLINGS = [
    re.compile(pattern, re.ASCII)
    for part in _PARTS
    for pattern in (f"{_YEAR}{_GAP}{part}", f"{part}(?: of)?{_GAP}{_YEAR}")
]
# A float's text ends in .0.
_YEAR_ALONE = re.compile(rf"{_YEAR}(?:\.0|年)?", re.ASCII)


class Period(str):
    """A period's stored text, with its parts. As text, periods of different frequencies do not sort by time."""

    __slots__ = ("end", "frequency", "number", "start", "year")
    year: int
    frequency: Frequency
    # Its place in the year, from 1.
    number: int
    start: date
    end: date

    @classmethod
    def of(cls, year: int, frequency: Frequency, number: int = 1) -> "Period":
        """Raises ValueError if the year has no such period. Weeks are those of ISO 8601."""
        period = cls(f"{year:04}{_SUFFIXES[frequency].format(number)}")
        period.year, period.frequency, period.number = year, frequency, number
        if frequency == "week":
            period.start, period.end = (date.fromisocalendar(year, number, day) for day in (1, 7))
        else:
            last = number * _MONTHS_IN[frequency]
            period.start = date(year, last - _MONTHS_IN[frequency] + 1, 1)
            period.end = date(year, last, monthrange(year, last)[1])
        return period

    @classmethod
    def containing(cls, day: date, frequency: Frequency) -> "Period":
        if frequency == "week":
            return cls.of(day.isocalendar().year, frequency, day.isocalendar().week)
        return cls.of(day.year, frequency, (day.month - 1) // _MONTHS_IN[frequency] + 1)


@lru_cache(maxsize=65_536)
def read_period(text: str, expected: Frequency | None = None) -> Period | None:
    """The period that a text spells, of any frequency. `expected` settles spellings such as 2024-1 and 202401."""
    text = " ".join(text.lower().split())
    try:
        if match := _YEAR_ALONE.fullmatch(text):
            return Period.of(int(match["year"]), "year")
        for match in filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)):
            if frequency := _frequency(match, expected):
                name = match.groupdict().get("name")
                return Period.of(int(match["year"]), frequency, MONTH_NUMBERS[name] if name else int(match["number"]))
    except ValueError:
        pass
    return None


def _frequency(match: re.Match[str], expected: Frequency | None) -> Frequency | None:
    """None where the spelling is unknown, or leaves the frequency open."""
    parts = match.groupdict()
    if "name" in parts:
        return "month" if parts["name"] in MONTH_NUMBERS else None
    if parts.get("word") == "t":
        # A quarter in French and Spanish, but four months in SDMX.
        return "quarter" if expected == "quarter" else None
    if "word" in parts:
        return _WORDS.get(parts["word"])
    number, gap, year_first = parts["number"], parts["gap"], match.start("year") == 0
    if not gap:
        digits = {"half": 1, "quarter": 1, "month": 2, "week": 2}.get(expected or "")
        return expected if year_first and len(number) == digits else None
    if len(number) == 1:
        # As a number, 2024.10 loses its last digit.
        return None if expected == "year" or (gap in ".," and expected in ("month", "week")) else expected
    is_span_of_years = year_first and gap != "-" and int(number) == (int(parts["year"]) + 1) % 100
    return "month" if expected == "month" or not (is_span_of_years or gap in ".,") else None
