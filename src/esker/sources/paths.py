"""Finds the column that a name such as `height.meters` or `cores[0].id` stands for."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from esker.sources.names import fold
from esker.sources.nodes import KeyPath, Node

_STEP = re.compile(r"[./\[]")
_INDEX = re.compile(r"\[(-?[0-9]{1,9})\]")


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
