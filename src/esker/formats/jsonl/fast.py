"""The fast reader of JSON Lines.

Arrow's and DuckDB's JSON readers lose the spelling of numbers. So regular expressions prove which lines are valid, and
cut them into the texts of their members, level by level.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from esker.formats.file import ReadLimits
from esker.formats.json_values import DECODER
from esker.formats.nodes import NO_TEXT, KeyPath, Node, Taken, Values, cleaned

# The patterns double in size with each level.
_DEEPEST = 6
# Each different key costs some work, so past a few hundred they must each be used often enough to repay it.
_FEW_KEYS, _USES_PER_KEY = 200, 50
# Below this many lines, compiling the patterns costs more than it saves.
_FEWEST_LINES = 64

_ESCAPE = r"\\[\\/bfnrt]|\\u[0-9a-fA-F]{4}"
_KEY = rf'"(?:[^"\\\x00-\x1f]|{_ESCAPE})*"'
_LITERAL = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|true|false|null"
_ANY_STRING = r'"(?:[^"\\]|\\.)*"'


def _character(but: str = "", escapes: str = rf'{_ESCAPE}|\\"') -> str:
    return rf'(?:[^"\\\x00-\x1f{but}]|{escapes})'


_SCALAR = rf'(?:"{_character()}*"|{_LITERAL})'
_TOKEN = rf"[\[{{ ]*(?:{_SCALAR}|\[ *\]|\{{ *\}})[\]}} ]*"
_PUNCTUATED = rf"\A{_TOKEN}(?:[,:]{_TOKEN})*\z"


@cache
def _nested(depth: int) -> str:
    """A value whose brackets and keys are right. Its commas are left to `_PUNCTUATED`, which halves the pattern."""
    if not depth:
        return rf'(?:{_ANY_STRING}|[^"\[\]{{}},: ]+)'
    return rf"(?:{_nested(0)}|\[[ ,]*(?:{_nested(depth - 1)}[ ,]*)*\]|{_object(depth)})"


def _object(depth: int) -> str:
    return rf"\{{ *(?:{_KEY} *: *{_nested(depth - 1)}[ ,]*)*\}}"


def _flat(comma: str) -> str:
    """An object of scalars in which a comma and a quote can only be the start of a key."""

    def string(escapes: str) -> str:
        some, no_comma, no_space = (_character(but, escapes) for but in ("", ",", " "))
        return f'"(?:{some}*{no_comma})?"' if comma == "," else f'"(?: |{some}*(?:{no_space}|{no_comma} ))?"'

    value = string(rf'{_ESCAPE}|\\"')
    member = f"{string(_ESCAPE)}: ?(?:{value}|{_LITERAL})"
    return rf"\A\{{{member}(?:{comma}{member})*\}}\z"


def _inside(depth: int) -> str:
    inner = rf"|[\[{{]{_inside(depth - 1)}[\]}}]" if depth else ""
    return rf'(?:{_ANY_STRING}|[^"\[\]{{}}]{inner})*'


# In text that is known to be valid, the end of a value is all that must be found.
_VALUE = rf"(?:{_nested(0)}|[\[{{]{_inside(_DEEPEST)}[\]}}])"
_MEMBER = f"{_ANY_STRING} *: *{_VALUE}"


# A key as it is spelt, its values, and the places of the objects that have it.
_Column = tuple[bytes, pa.Array, pa.Array]


class _OddKeys(Exception):
    """The exact reader is needed: the keys are data, such as ids, or one has two spellings."""


def _matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts.view(pa.binary()), pattern)


def _parsed(texts: pa.Array) -> list[Any]:
    return list(DECODER.decode(f"[{','.join(texts.to_pylist())}]"))


def _cut(containers: pa.Array, pattern: str, first: str = "") -> pa.ListArray:
    """Each object or list as its matches of the pattern, without their `first` character and with what follows them."""
    marked = pc.replace_substring_regex(pc.binary_slice(containers.view(pa.binary()), 1, -1), pattern, "\x01\\0")
    return pc.list_slice(pc.split_pattern(marked, f"\x01{first}"), 1)


def _bare(pieces: pa.Array) -> pa.Array:
    return pc.ascii_trim(pieces.view(pa.string()), " :,")


def _in_one_order(members: pa.ListArray, places: pa.Array) -> list[_Column] | None:
    """Splits members into columns if every object has the same keys in the same order; else None."""
    keys = [member.partition(b'"')[0] for member in members[0].as_py()]
    if not 0 < len(set(keys)) == len(keys) <= _FEW_KEYS or pc.equal(members.value_lengths(), len(keys)).false_count:
        return None
    pieces, found = members.flatten(), []
    for place, key in enumerate(keys):
        column = pieces.take(pa.arange(place, len(pieces), len(keys)))
        if pc.starts_with(column, key + b'"').false_count:
            return None
        found.append((key, pc.binary_slice(column, len(key) + 1, 2**31 - 1), places))
    return found


def _in_any_order(members: pa.ListArray, places: pa.Array) -> list[_Column]:
    halves = pc.split_pattern(members.flatten(), '"', max_splits=1).flatten()
    keys = halves.take(pa.arange(0, len(halves), 2)).dictionary_encode()
    if len(keys.dictionary) > max(_FEW_KEYS, len(keys) // _USES_PER_KEY):
        raise _OddKeys
    owners, order = places.take(pc.list_parent_indices(members)), pc.sort_indices(keys.indices).cast(pa.int64())
    counts, found, start = pc.value_counts(keys.indices).field("counts").to_pylist(), [], 0
    for key, count in zip(keys.dictionary.to_pylist(), counts, strict=True):
        own, start = order.slice(start, count), start + count
        found.append((key, halves.take(pc.add(pc.multiply(own, 2), 1)), owners.take(own)))
    return found


class _Texts(Node):
    """One valid JSON text for each record."""

    def __init__(self, texts: pa.Array, trim: bool) -> None:
        self._texts, self._trim, self.size = texts, trim, len(texts)

    def cells(self) -> pa.Array:
        texts = self._texts
        cells, plain = pc.ascii_trim(texts, '"'), pc.invert(pc.or_(self._is_object, self._is_list))
        if plain.false_count:
            compact = pc.replace_substring_regex(texts.filter(pc.invert(plain)), f"({_ANY_STRING})| +", r"\1")
            cells = pc.replace_with_mask(cells, pc.invert(plain), compact)
        if b"\\" in bytes(texts.buffers()[2]):
            escaped = pc.match_substring(texts, "\\")
            cells = pc.replace_with_mask(cells, escaped, Values(_parsed(texts.filter(escaped)), trim=False).cells())
        null = pc.equal(texts, "null")
        return cleaned(pc.if_else(null, NO_TEXT, cells) if null.true_count else cells, self._trim)

    def values(self) -> list[Any]:
        return _parsed(self._texts)

    @cached_property
    def children(self) -> Mapping[str, Node]:
        return {key: self._spread(values, owners) for key, (values, owners) in self._members.items()}

    def item(self, position: int) -> Node | None:
        lists, owners = self._lists
        lengths = pc.list_value_length(lists)
        reaches = pc.greater_equal(lengths, position + 1 if position >= 0 else -position)
        if not reaches.true_count:
            return None
        places = pc.add(lists.offsets[:-1] if position >= 0 else lists.offsets[1:], position).filter(reaches)
        return self._spread(_Texts(_bare(lists.values.take(places)), self._trim), owners.filter(reaches))

    def leaves(self) -> list[KeyPath]:
        paths = [(key, *path) for key, (values, _) in self._members.items() for path in values.leaves()]
        if paths and self._is_object.true_count + pc.equal(self._texts, "null").true_count == self.size:
            return paths
        return [(), *paths]

    def repeating(self) -> list[pa.Array]:
        """The places of the texts in which some object has a key twice."""
        found = []
        for values, owners in self._members.values():
            found.append(owners[1:].filter(pc.equal(owners[1:], owners[:-1])))
            found += map(owners.take, values.repeating())
        if self._is_list.true_count and b"{" in bytes(self._texts.buffers()[2]):
            lists, owners = self._lists
            items = _Texts(_bare(lists.flatten()), self._trim)
            found += map(owners.take(pc.list_parent_indices(lists)).take, items.repeating())
        return [places for places in found if len(places)]

    @cached_property
    def flat_comma(self) -> str | None:
        """What separates the members, if the texts are objects that can be cut there. It proves them valid too."""
        objects, _ = self._those(self._is_object)
        comma = ", " if objects.slice(0, 1).to_pylist()[0].partition(":")[2].startswith(" ") else ","
        pattern = _flat(comma)
        return None if _matches(objects[:1], pattern).false_count or _matches(objects, pattern).false_count else comma

    @cached_property
    def _is_object(self) -> pa.Array:
        return pc.starts_with(self._texts, "{")

    @cached_property
    def _is_list(self) -> pa.Array:
        return pc.starts_with(self._texts, "[")

    def _those(self, mask: pa.Array) -> tuple[pa.Array, pa.Array]:
        return self._texts.filter(mask) if mask.false_count else self._texts, pc.indices_nonzero(mask).cast(pa.int64())

    @cached_property
    def _lists(self) -> tuple[pa.ListArray, pa.Array]:
        lists, owners = self._those(self._is_list)
        return _cut(lists, _VALUE), owners

    @cached_property
    def _members(self) -> dict[str, tuple["_Texts", pa.Array]]:
        if not self._is_object.true_count:
            return {}
        objects, places = self._those(self._is_object)
        if comma := self.flat_comma:
            members = pc.split_pattern(pc.binary_slice(objects.view(pa.binary()), 2, -1), comma + '"')
        else:
            members = _cut(objects, _MEMBER, '"')
        found = _in_one_order(members, places) or _in_any_order(members, places)
        names = [DECODER.decode(f'"{key.decode()}"') for key, _, _ in found]
        if len(set(names)) < len(names):
            raise _OddKeys
        columns = [(_Texts(_bare(values), self._trim), owners) for _, values, owners in found]
        return dict(zip(names, columns, strict=True))

    def _spread(self, values: "_Texts", owners: pa.Array) -> Node:
        if values.size == self.size:
            return values
        return Taken(values, pc.inverse_permutation(owners, max_index=self.size - 1))


def fast_lines(lines: pa.Array, trim: bool, limits: ReadLimits) -> tuple[Node, pa.Array] | None:
    """The lines that can be read here, with their places. The others need the exact reader."""
    if len(lines) < _FEWEST_LINES or not (fit := pc.starts_with(lines, "{")).true_count:
        return None
    node, everything = _Texts(lines, trim), pa.arange(0, len(lines))
    if not node.flat_comma:
        fit = pc.and_(_matches(lines, _PUNCTUATED), _matches(lines, rf"\A{_object(min(_DEEPEST, limits.nesting))}\z"))
    places = everything.filter(fit)
    with suppress(_OddKeys):
        while len(places):
            node = node if len(places) == len(lines) else _Texts(lines.take(places), trim)
            if not (repeating := node.repeating()):
                return node, places
            places = places.filter(pc.invert(pc.is_in(pa.arange(0, len(places)), pa.concat_arrays(repeating))))
    return None
