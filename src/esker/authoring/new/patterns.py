"""Regular expressions that find a table's first and last rows in next month's file as well as in today's."""

import re
from collections.abc import Sequence

from esker.authoring.new.cells import FIGURES, look_of

# How notes start, whether or not today's file has one of the kind.
_FOOTNOTE, _NO_FIGURE = r"^\d\d?[.)]? +\D\S* \S", r"^\D"
_NOTE_STARTS = {
    r"^(Note|Source)s?\b": "Note or Source",
    "^[*†‡©]": "a footnote's sign, or a copyright",
    r"^[(\[]?\w[)\]] ": "a footnote such as (a) or [1]",
    _FOOTNOTE: "a footnote such as 1. Without ferries",
    ": ": "a label and a colon",
    " (is|are) ": "a sentence",
    r"^(\S+ ){7}": "eight words or more",
}
# What a draft says beside each pattern.
END_MEANINGS = _NOTE_STARTS | {_NO_FIGURE: "words in place of a date", "^$": "an empty first cell"}


def escaped(text: str) -> str:
    """Like `re.escape`, but it leaves blanks and hyphens readable."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text).replace("\n", r"\n").replace("\r", r"\r")


def form_of(figure: str) -> str:
    """A pattern for every date, period or number that is written like this one."""

    def general(part: re.Match[str]) -> str:
        if part[0].isdecimal():
            return r"\d{4}" if len(part[0]) == 4 else r"\d+"
        return r"\w+" if len(part[0]) > 2 else escaped(part[0])

    return re.sub(r"\d+|[^\W\d]+|.", general, figure)


def start_pattern(or_any_label: bool, above: Sequence[str], firsts: Sequence[str]) -> str | None:
    """For `data_from`, given the first cells of the rows above the records and of the records.

    Labels have no form. With `or_any_label` the first that is not among those above will do.
    """
    if look_of(firsts[0]) not in FIGURES:
        others = "|".join(dict.fromkeys(re.sub(r"\d+", r"\\d+", escaped(cell)) for cell in above if cell))
        pattern = f"^(?!({others})$)." if others else "."
        return pattern if or_any_label and re.match(pattern, firsts[0]) else None
    forms = "|".join(dict.fromkeys(form_of(cell) for cell in firsts if look_of(cell) in FIGURES))
    options = (r"^\d", r"^-?\d", f"^({forms})$")
    fitting = [option for option in options if re.match(option, firsts[0]) and not _fits_any(option, above)]
    return next((option for option in fitting if all(re.match(option, cell) for cell in firsts)), [*fitting, None][0])


def end_patterns(firsts: Sequence[str], below: Sequence[str], are_dated: bool) -> list[str]:
    """For `data_until`, given the first cells of the records and of the rows below. None if they start alike."""
    options = [_NO_FIGURE, _FOOTNOTE] if are_dated and not _fits_any(_NO_FIGURE, firsts) else list(_NOTE_STARTS)
    starts = [option for option in options if not _fits_any(option, firsts)]
    for place, cell in enumerate(below):
        if not any(re.search(start, cell) for start in starts):
            own = (f"^{start}" for start in _own_starts(cell))
            if found := next((option for option in own if not _fits_any(option, firsts)), None):
                starts.append(found)
            elif not place:
                return []
    return starts


def _own_starts(cell: str) -> list[str]:
    """The cell's first word, its first two or three, and all of it. The digits may change."""
    words = [re.sub(r"\d+", r"\\d+", escaped(word)) for word in cell.split()]
    some = [r"\s+".join(words[:count]) for count in (1, 2, 3) if count < len(words) and len("".join(words[:count])) > 3]
    return [*(start + (r"\b" if start[-1].isalpha() else "") for start in some), f"{escaped(cell)}$"]


def _fits_any(pattern: str, cells: Sequence[str]) -> bool:
    return any(map(re.compile(pattern).search, cells))
