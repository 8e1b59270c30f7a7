"""Finds what a name such as `height.meters` or `cores[0].id` stands for, in every format and inside object fields."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from esker.formats.names import fold
from esker.formats.nodes import KeyPath, Node

_STEP = re.compile(r"[./\[]")
_INDEX = re.compile(r"\[(-?[0-9]{1,9})\]")
_BARE_INDEX = re.compile(r"\.([0-9]{1,9})(?=[./\[]|$)")


class Match(NamedTuple):
    path: KeyPath
    node: Node


def dotted(path: KeyPath) -> str:
    return "".join(key if not place or _INDEX.fullmatch(key) else f".{key}" for place, key in enumerate(path))


def exact_match(node: Node, name: str) -> Match | None:
    """A key that holds a dot itself comes before a nested one."""
    return next(_below(node, name, (), loose=False), None)


def loose_matches(node: Node, name: str) -> list[Match]:
    return list(_below(node, name, (), loose=True))


def all_matches(node: Node, names: Sequence[str]) -> list[Node]:
    """What any of the names stands for, exact matches first."""
    exact = [match for name in names if (match := exact_match(node, name))]
    loose = sorted((match for name in names for match in loose_matches(node, name)), key=lambda match: match.path)
    return list({match.path: match.node for match in (*exact, *loose)}.values())


def _below(node: Node, name: str, path: KeyPath, loose: bool) -> Iterator[Match]:
    for cut in (len(name), *(step.start() for step in _STEP.finditer(name))):
        head = name[:cut]
        for key in node.keys_by_fold.get(fold(head), ()) if loose else [head] * (head in node.children):
            yield from _after(node.children[key], name[cut:], (*path, key), loose)


def _after(node: Node, rest: str, path: KeyPath, loose: bool) -> Iterator[Match]:
    if not rest:
        yield Match(path, node)
    elif index := _INDEX.match(rest):
        if item := node.item(int(index[1])):
            yield from _after(item, rest[index.end() :], (*path, index[0]), loose)
    elif rest[0] in "./":
        yield from _below(node, rest[1:], path, loose)
        # `tags.0` is another spelling of `tags[0]`.
        if (number := _BARE_INDEX.match(rest)) and number[1] not in node.children:
            yield from _after(node, f"[{number[1]}]{rest[number.end() :]}", path, loose)
