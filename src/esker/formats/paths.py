"""The path resolver: what `height.meters` or `cores[0].id` stands for, as a column, in `records` or in `paginate`."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from esker.formats.names import fold
from esker.formats.nodes import KeyPath, Node, Values

ABSENT: Any = object()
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


def value_at(document: Any, path: str) -> Any:
    """The value at a path in parsed JSON or XML; ABSENT if there is none, or several."""
    if not path:
        return document
    if isinstance(document, list):
        document, path = {"": document}, re.sub(r"^([0-9]+)", r"[\1]", path)
    node = Values([document], trim=False)
    matches = [exact] if (exact := exact_match(node, path)) else loose_matches(node, path)
    return matches[0].node.values()[0] if len(matches) == 1 else ABSENT


def path_steps(path: str) -> list[str]:
    """The keys, positions and stars of a path such as `results.*.rows`."""
    return [step for step in re.split(r"[.\[\]]", path.removeprefix("$.")) if step]


def values_along(document: Any, steps: Sequence[str]) -> list[Any]:
    """The document, and the value or ABSENT after each of the steps before any star."""
    plain = steps.index("*") if "*" in steps else len(steps)
    return [value_at(document, ".".join(steps[:length])) for length in range(plain + 1)]


def ends_with(path: list[str], steps: list[str]) -> bool:
    """Whether the steps name the end of a path. A streamed document has no tree in which to look them up."""
    tail = path[-len(steps) :]
    return tail == steps or (
        len(tail) == len(steps)
        and all(step == "*" or fold(step) == fold(name) for name, step in zip(tail, steps, strict=True))
    )


def _below(node: Node, name: str, path: KeyPath, loose: bool) -> Iterator[Match]:
    for cut in (len(name), *(step.start() for step in _STEP.finditer(name))):
        head = name[:cut]
        for key in node.keys_by_fold.get(fold(head), ()) if loose else [head] * (head in node.children):
            yield from _after(node.children[key], name[cut:], (*path, key), loose)


def _after(node: Node, rest: str, path: KeyPath, loose: bool) -> Iterator[Match]:
    if not rest:
        yield Match(path, node)
    elif index := _INDEX.match(rest):
        # A key that is spelled like a position is listed like one.
        if item := node.children.get(index[0]) or node.item(int(index[1])):
            yield from _after(item, rest[index.end() :], (*path, index[0]), loose)
    elif rest[0] in "./":
        yield from _below(node, rest[1:], path, loose)
        # `tags.0` is another spelling of `tags[0]`.
        if (number := _BARE_INDEX.match(rest)) and number[1] not in node.children:
            yield from _after(node, f"[{number[1]}]{rest[number.end() :]}", path, loose)
