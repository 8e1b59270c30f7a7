"""The `columns_from_path` that tells the files of a glob or an archive apart."""

import re
from collections.abc import Callable, Sequence
from itertools import takewhile

from esker.authoring.new.cells import Look, look_of
from esker.authoring.new.patterns import escaped


def path_pattern(addresses: Sequence[str], free_name: Callable[[str], str]) -> str | None:
    """A named group for each folder or file name that differs, without the words that all of them share."""
    paths = [re.split(r"[/!]", address) for address in addresses]
    if len(set(map(len, paths))) > 1:
        shared = _shared_start(paths)
        return f"{escaped(shared[-1]) if shared else '^'}[/!]?(?P<{free_name('file')}>.+)$"
    pieces: list[str] = []
    names: list[str] = []
    for place, steps in enumerate(map(set, zip(*paths, strict=True)), 1):
        if len(steps) == 1:
            pieces += ["[^/]+"] * bool(pieces)
            continue
        before, values, after = _differing(sorted(steps))
        stem = _group_name(before, values, "file" if place == len(paths[0]) else "folder")
        names.append(free_name(f"{stem}_{place}" if stem in names else stem))
        pieces.append(f"{escaped(before)}(?P<{names[-1]}>[^/!]+){escaped(after)}")
    return f"{'[/!]'.join(pieces)}$" if pieces else None


def _shared_start(lists: Sequence[Sequence[str]]) -> list[str]:
    return [items[0] for items in takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False))]


def _differing(texts: Sequence[str]) -> tuple[str, list[str], str]:
    """What all the texts start with, the rest of each, and what they end with. A date stays whole."""
    words = [re.findall(r"\d+(?:[-_]?[QMW]?\d+)*|[^\W\d_]+|.", text) for text in texts]
    shortest = min(map(len, words))
    start = min(len(_shared_start(words)), shortest - 1)
    end = min(len(_shared_start([own[::-1] for own in words])), shortest - start - 1)
    first = words[0]
    return (
        "".join(first[:start]),
        ["".join(own[start : len(own) - end]) for own in words],
        "".join(first[len(first) - end :]),
    )


def _group_name(before: str, values: Sequence[str], default: str) -> str:
    if partition := re.fullmatch(r"([a-z][a-z0-9_]*)=", before.lower()):
        return partition[1]
    looks = set(map(look_of, values))
    return "year" if looks == {Look.YEAR} else "period" if looks == {Look.DATE} else default
