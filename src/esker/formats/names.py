"""Column names match exactly, else ignoring case, Unicode form, spaces, `_` and `-`."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_IGNORED = re.compile(r"[\s_\-\u00ad\u200b\u2010\u2011\ufeff]+")
MOST_LISTED = 20
_SHOWN_LENGTH = 80


@lru_cache(maxsize=65_536)
def fold(name: str) -> str:
    return _IGNORED.sub("", unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())) or name


def shortened(text: str) -> str:
    return text if len(text) <= _SHOWN_LENGTH else text[:_SHOWN_LENGTH] + "…"


def listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else ""
    return ", ".join(repr(shortened(name)) for name in names[:MOST_LISTED]) + more


def unique(names: Iterable[str]) -> list[str]:
    """The names, with `_2`, `_3` and so on after the repeats. Empty ones stay empty."""
    originals = list(names)
    taken, counts = set(originals), dict.fromkeys(originals, 0)
    result = []
    for name in originals:
        counts[name] += 1
        while name and counts[name] > 1 and f"{name}_{counts[name]}" in taken:
            counts[name] += 1
        result.append(f"{name}_{counts[name]}" if name and counts[name] > 1 else name)
    return result
