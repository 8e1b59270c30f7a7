"""The fast reader of JSON Lines, and of the objects in a JSON array.

Arrow's and DuckDB's JSON readers lose the spelling of numbers. So regular expressions prove which lines are valid, and
cut them into the texts of their members, level by level.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json

from esker.formats.json_values import DECODER
from esker.formats.nodes import NO_TEXT, KeyPath, Node, Taken, Values, cleaned
from esker.formats.text import as_array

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


class _Spacing(NamedTuple):
    """An object's punctuation, each mark with the spaces beside it."""

    opening: str
    colon: str
    comma: str
    closing: str


_FIRST_MEMBER = rf"\A(?P<opening>\{{ *){_KEY}(?P<colon> *: *){_SCALAR}(?P<comma>, *)?"


def _spacing_of(objects: pa.Array) -> _Spacing | None:
    """That of the first object, if it starts with a scalar."""
    if not (marks := pc.extract_regex(objects[:1], _FIRST_MEMBER)[0].as_py()):
        return None
    inside = objects[0].as_py()[:-1]
    closing = inside[len(inside.rstrip(" ")) :] + "}"
    return _Spacing(
        marks["opening"], marks["colon"], marks["comma"] or marks["colon"].replace(":", ",").lstrip(), closing
    )


def _flat(spacing: _Spacing) -> str:
    """An object of scalars in which a comma and a quote can only be the start of a key."""
    opening, colon, comma, closing = spacing

    def string(escapes: str) -> str:
        """One that does not end in the last two characters of the comma."""
        some, last = _character("", escapes), _character(comma[-1], escapes)
        return (
            f'"(?:{some}*{last})?"' if comma == "," else f'"(?: |{some}*(?:{last}|{_character(comma[-2], escapes)} ))?"'
        )

    value = string(rf'{_ESCAPE}|\\"')
    member = f"{string(_ESCAPE)}{colon}(?:{value}|{_LITERAL})"
    return rf"\A\Q{opening}\E{member}(?:{comma}{member})*\Q{closing}\E\z"


def _inside(depth: int, string: str = _ANY_STRING) -> str:
    inner = rf"|[\[{{]{_inside(depth - 1, string)}[\]}}]" if depth else ""
    return rf'(?:{string}|[^"\[\]{{}}]{inner})*'


# In text that is known to be valid, the end of a value is all that must be found.
_VALUE = rf"(?:{_nested(0)}|[\[{{]{_inside(_DEEPEST)}[\]}}])"
_MEMBER = f"{_ANY_STRING} *: *{_VALUE}"
# An object of an array, up to the next item. No string in it holds a line end or a tab, so those can become spaces.
_ITEM = r"\{" + _inside(_DEEPEST, f'"{_character()}*"') + r"\}[ \t\r\n]*,[ \t\r\n]*"
_AS_SPACES = bytes.maketrans(b"\t\r\n", b"   ")


# A key as it is spelt, its values, and the places of the objects that have it.
_Column = tuple[bytes, pa.Array, pa.Array]


class _OddKeys(Exception):
    """The exact reader is needed: the keys are data, such as ids, or one has two spellings."""


def _matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts.view(pa.binary()), pattern)


def _parsed(texts: pa.Array) -> list[Any]:
    return list(DECODER.decode(f"[{','.join(texts.to_pylist())}]"))


def _unescaped(strings: pa.Array) -> pa.Array:
    """The values of JSON strings. Surrogates are left to Python, which has the error for half a pair."""
    if b"\\u" in bytes(strings.buffers()[2]) and _matches(strings, r"\\u[dD][89a-fA-F]").true_count:
        return Values(_parsed(strings), trim=False).cells()
    lines = pc.binary_join_element_wise('{"s":', strings, "}\n", "")
    size = pc.sum(pc.binary_length(lines)).as_py()
    reading = json.ReadOptions(use_threads=False, block_size=size + 1)
    parsing = json.ParseOptions(pa.schema({"s": pa.string()}))
    return json.read_json(pa.BufferReader(lines.buffers()[2][:size]), reading, parsing)["s"].combine_chunks()


def _cut(containers: pa.Array, pattern: str, first: str = "") -> pa.ListArray:
    """Each object or list as its matches of the pattern, without their `first` character and with what follows them."""
    marked = pc.replace_substring_regex(pc.binary_slice(containers.view(pa.binary()), 1, -1), pattern, "\x01\\0")
    return pc.list_slice(pc.split_pattern(marked, f"\x01{first}"), 1)


def _bare(pieces: pa.Array) -> pa.Array:
    return pc.ascii_trim(pieces.view(pa.string()), " :,")


def _in_one_order(members: pa.ListArray, places: pa.Array, colon: str) -> list[_Column] | None:
    """Splits members into columns if every object has the same keys in the same order; else None."""
    keys = [member.partition(b'"')[0] for member in members[0].as_py()]
    if not 0 < len(set(keys)) == len(keys) <= _FEW_KEYS or pc.equal(members.value_lengths(), len(keys)).false_count:
        return None
    pieces, found = members.flatten(), []
    for place, key in enumerate(keys):
        column = pieces.take(pa.arange(place, len(pieces), len(keys)))
        if pc.starts_with(column, key + b'"').false_count:
            return None
        found.append((key, pc.binary_slice(column, len(key) + 1 + len(colon), 2**31 - 1), places))
    return found


def _in_any_order(members: pa.ListArray, places: pa.Array, colon: str) -> list[_Column]:
    halves = pc.split_pattern(members.flatten(), '"' + colon, max_splits=1).flatten()
    keys = halves.take(pa.arange(0, len(halves), 2)).dictionary_encode()
    if len(keys.dictionary) > max(_FEW_KEYS, len(keys) // _USES_PER_KEY):
        raise _OddKeys
    owners, order = places.take(pc.list_parent_indices(members)), pc.sort_indices(keys.indices).cast(pa.int64())
    counts, found, start = pc.value_counts(keys.indices).field("counts").to_pylist(), [], 0
    for key, count in zip(keys.dictionary.to_pylist(), counts, strict=True):
        own, start = order.slice(start, count), start + count
        found.append((key, halves.take(pc.add(pc.multiply(own, 2), 1)), owners.take(own)))
    return found


class _Scalars(Node):
    """One valid JSON string, number, boolean or null for each record."""

    def __init__(self, texts: pa.Array, trim: bool) -> None:
        self._texts, self._trim, self.size = texts, trim, len(texts)

    def cells(self) -> pa.Array:
        cells = texts = self._texts
        content = bytes(texts.buffers()[2])
        if b'"' in content:
            cells = pc.ascii_trim(texts, '"')
            if b"\\" in content and (escaped := pc.match_substring(texts, "\\")).true_count:
                cells = pc.replace_with_mask(cells, escaped, _unescaped(texts.filter(escaped)))
            cells = cleaned(cells, self._trim)
        if b"u" in content and (null := pc.equal(texts, "null")).true_count:
            return pc.if_else(null, NO_TEXT, cells)
        return cells

    def values(self) -> list[Any]:
        return _parsed(self._texts)

    def repeating(self) -> list[pa.Array]:
        """The places of the texts in which some object has a key twice."""
        return []


class _Texts(_Scalars):
    """One valid JSON text of any kind for each record."""

    def cells(self) -> pa.Array:
        nested = pc.or_(self._is_object, self._is_list)
        if not nested.true_count:
            return super().cells()
        texts = self._texts.filter(nested)
        compact = pc.replace_substring_regex(texts, f"({_ANY_STRING})| +", r"\1")
        if (escaped := pc.match_substring(texts, "\\")).true_count:
            compact = pc.replace_with_mask(compact, escaped, Values(_parsed(texts.filter(escaped)), trim=False).cells())
        return pc.replace_with_mask(
            _Scalars(pc.if_else(nested, "null", self._texts), self._trim).cells(), nested, compact
        )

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
    def flat(self) -> _Spacing | None:
        """The objects' spacing, if all have the same and they can be cut at its commas. It proves them valid too."""
        objects, _ = self._those(self._is_object)
        if not (spacing := _spacing_of(objects)):
            return None
        pattern = _flat(spacing)
        return None if _matches(objects[:1], pattern).false_count or _matches(objects, pattern).false_count else spacing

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
    def _members(self) -> dict[str, tuple[_Scalars, pa.Array]]:
        if not self._is_object.true_count:
            return {}
        objects, places = self._those(self._is_object)
        if flat := self.flat:
            insides = pc.binary_slice(objects.view(pa.binary()), len(flat.opening) + 1, -len(flat.closing))
            members, colon = pc.split_pattern(insides, flat.comma + '"'), flat.colon
        else:
            members, colon = _cut(objects, _MEMBER, '"'), ""
        found = _in_one_order(members, places, colon) or _in_any_order(members, places, colon)
        names = [DECODER.decode(f'"{key.decode()}"') for key, _, _ in found]
        if len(set(names)) < len(names):
            raise _OddKeys
        columns = [
            (_Scalars(values.view(pa.string()), self._trim) if flat else _Texts(_bare(values), self._trim), owners)
            for _, values, owners in found
        ]
        return dict(zip(names, columns, strict=True))

    def _spread(self, values: Node, owners: pa.Array) -> Node:
        if values.size == self.size:
            return values
        return Taken(values, pc.inverse_permutation(owners, max_index=self.size - 1))


def fast_lines(lines: pa.Array, trim: bool, nesting: int) -> tuple[Node, pa.Array] | None:
    """The lines that can be read here, with their places. The others need the exact reader."""
    if len(lines) < _FEWEST_LINES or not (fit := pc.starts_with(lines, "{")).true_count:
        return None
    node, everything = _Texts(lines, trim), pa.arange(0, len(lines))
    if not node.flat:
        fit = pc.and_(_matches(lines, _PUNCTUATED), _matches(lines, rf"\A{_object(min(_DEEPEST, nesting))}\z"))
    places = everything.filter(fit)
    with suppress(_OddKeys):
        while len(places):
            node = node if len(places) == len(lines) else _Texts(lines.take(places), trim)
            if not (repeating := node.repeating()):
                return node, places
            places = places.filter(pc.invert(pc.is_in(pa.arange(0, len(places)), pa.concat_arrays(repeating))))
    return None


def fast_items(data: bytes, trim: bool, nesting: int) -> tuple[Node, bytes] | None:
    """The objects with which the rest of an array starts, and what follows them. None if they need the exact reader."""
    if 1 in data or nesting < 1:
        return None
    # Whatever is no item takes all the rest with it, so each piece starts where the one before it ends.
    marked = pc.replace_substring_regex(as_array(data + b"]"), f"{_ITEM}|(?s:.+)", "\x01\\0")[0].as_py()
    pieces = pc.split_pattern(as_array(marked.translate(_AS_SPACES)).cast(pa.binary()), "\x01").flatten()
    items = pc.ascii_rtrim(pieces[1:-1].view(pa.string()), " ,")
    if (fast := fast_lines(items, trim, nesting)) and len(fast[1]) == len(items):
        return fast[0], marked[marked.rindex(1) + 1 : -1]
    return None
