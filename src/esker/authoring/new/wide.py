"""The `unpivot` of a table whose columns are periods, since next year brings another."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from esker.authoring.new.cells import Look, look_of
from esker.authoring.new.patterns import escaped, form_of

_PREFIX = re.compile(r"(FY ?|CY ?|YR?|X)?")
_NOTE = re.compile(r"(\s*(\*+|[†‡¹²³]|\[[^]]*\]|\(\w\w?\))|\s+\d\)|(?<=\d) ?[EPRepr])$")


class _PeriodName(NamedTuple):
    before: str
    period: str
    after: str
    note: str


@dataclass(frozen=True)
class WideColumns:
    """`moved` are the columns that become rows, and `made` the columns that they become."""

    unpivot: dict[str, Any]
    moved: set[str]
    made: list[str]
    # Whether the first that is made holds years, which are periods here and not counts.
    has_years: bool


def _parsed(name: str, stacked: bool) -> _PeriodName | None:
    """Words may come before the period only where they are from a higher row of the header."""
    note = _NOTE.search(name)
    words = (name[: note.start()] if note else name).split(" ")
    for size in (3, 2, 1):
        for start in reversed(range(len(words) - size + 1)):
            text = " ".join(words[start : start + size])
            period = _PREFIX.sub("", text, count=1)
            is_period = look_of(period) is Look.DATE or (look_of(period) is Look.YEAR and period.isdecimal())
            if is_period and (stacked or not start):
                before = " ".join([*words[:start], text.removesuffix(period)])
                return _PeriodName(before, period, " ".join(["", *words[start + size :]]), note[0] if note else "")
    return None


def wide_columns(names: Sequence[str], stacked: bool, free_name: Callable[[str], str]) -> WideColumns | None:
    """`free_name` gives a name like the one asked for that no column has."""
    parsed = {name: found for name in names if (found := _parsed(name, stacked))}
    periods = defaultdict(set)
    for found in parsed.values():
        periods[found.before, found.after].add(found.period)
    series = [around for around, own in periods.items() if len(own) > 1]
    wide = [found for found in parsed.values() if (found.before, found.after) in series]
    # A period that no series has, as in `2023 Actual, 2024 Actual, 2025 Forecast`, goes on with them.
    known = {found.period for found in wide}
    forms_known = set(map(form_of, known))
    wide += [found for found in parsed.values() if found.period not in known and form_of(found.period) in forms_known]
    numbers = [name for name in names if look_of(name) is Look.NUMBER]
    if not wide or numbers or len(set(names)) < len(names):
        return None
    has_years = all(found.period.isdecimal() for found in wide)
    are_days = all(len(re.findall(r"\d+|[^\W\d]{3,}", found.period)) > 2 for found in wide)
    made = [free_name("year" if has_years else "date" if are_days else "period")]

    def varying(texts: set[str], name: str, pattern: str) -> str:
        if len(texts) == 1:
            return escaped(min(texts))
        made.append(free_name(name))
        return pattern.format(f"(?P<{made[-1]}>.+?)", "?" if "" in texts else "")

    forms = "|".join(dict.fromkeys(form_of(found.period) for found in wide))
    before = varying({found.before for found in wide}, "series", "(?:{} ){}")
    after = varying({found.after for found in wide}, "measure", "(?: {}){}")
    note = ""
    if any(found.note and found.period not in found.note for found in wide):
        made.append(free_name(f"{made[0]}_mark"))
        note = rf"\s*(?P<{made[-1]}>[\[(*†‡¹²³].*|\d\)|[EPRepr])?"
    elif any(found.note for found in wide):
        note = r"(?:\s*\[.*\])?"
    value = free_name("value")
    if before or after or note:
        unpivot = {"match": f"{before}(?P<{made[0]}>{forms}){after}{note}"}
        unpivot |= {} if free_name("name") == "name" else {"name": free_name("heading")}
    else:
        unpivot = {"match": forms, "name": made[0]}
    moved = {name for name in names if re.fullmatch(unpivot["match"], name)}
    return WideColumns(unpivot | {"value": value}, moved, [*made, value], has_years)
