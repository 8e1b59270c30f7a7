"""Column names match exactly, else ignoring case, Unicode form, spaces, `_` and `-`."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from esker.formats.errors import MissingColumn
from esker.sources.chunks import Column
from esker.support.errors import close_matches

_IGNORED = re.compile(r"[\s_\-\u00ad\u200b\u2010\u2011\ufeff]+")
_LISTED = 20
_SHOWN_LENGTH = 80


@lru_cache(maxsize=65_536)
def fold(name: str) -> str:
    return _IGNORED.sub("", unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())) or name


def shortened(text: str) -> str:
    return text if len(text) <= _SHOWN_LENGTH else text[:_SHOWN_LENGTH] + "…"


def listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(repr(shortened(name)) for name in names[:_LISTED]) + more


def unique(names: Iterable[str]) -> list[str]:
    """The names, with `_2`, `_3` and so on after the repeats. Empty ones stay empty."""
    given = list(names)
    taken, counts = set(given), dict.fromkeys(given, 0)
    result = []
    for name in given:
        counts[name] += 1
        while name and counts[name] > 1 and f"{name}_{counts[name]}" in taken:
            counts[name] += 1
        result.append(f"{name}_{counts[name]}" if name and counts[name] > 1 else name)
    return result


def missing_columns(columns: Sequence[Column], label: str, known: Sequence[str], *notes: str) -> MissingColumn:
    def described(column: Column) -> str:
        return " or ".join(map(repr, column.names))

    details = [
        f"for {described(column)}, did you mean {' or '.join(repr(shortened(name)) for name in near)}?"
        for column in columns[:_LISTED]
        if (near := close_matches(column.names[0], known))
    ]
    return MissingColumn(
        f"{label} has no column {', '.join(map(described, columns))}",
        details=[*details, f"it has {listed(known) or 'none'}", *notes],
        remedy="name the right column (a field's `from`), or add allow_absent: true to a field that may be missing",
        where=columns[0].where,
    )
