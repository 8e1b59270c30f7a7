"""The fast reader of JSON Lines.

Arrow's and DuckDB's JSON readers lose the spelling of numbers. Instead, one line gives a shape: its keys, in order.
A regular expression proves which lines have that shape, and those can be cut at their commas.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from esker.config.limits import Limits
from esker.sources.json_values import DECODER, Values, deeper_than, text_array
from esker.sources.nodes import NO_TEXT, KeyPath, Node, cleaned

_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_SCALAR = rf"(?:{_STRING}|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|true|false|null)"
_LIST = rf"\[(?:{_SCALAR}(?:, ?{_SCALAR})*)?\]"
# A string that ends in a comma would pass for the start of a key.
_MISLEADING = r', ?"[,}\]]'
_PLAIN_KEY = re.compile(r'[^"\\\x00-\x1f,}\]\ud800-\udfff][^"\\\x00-\x1f\ud800-\udfff]*(?<![, ])')
_MOST_SHAPES = 16
_MOST_LEAVES = 300
_DEEPEST = 8
# Below this many lines, making a shape costs more than it saves.
_FEWEST_LINES = 64


class _Leaf(NamedTuple):
    """A value, with the fixed text between it and the commas on either side."""

    path: KeyPath
    before: str
    after: str
    is_list: bool


class _Shapeless(Exception):
    pass


def _leaves(record: dict[str, Any], colon: str, path: KeyPath = ()) -> list[_Leaf]:
    leaves: list[_Leaf] = []
    for key, value in record.items():
        if not _PLAIN_KEY.fullmatch(key):
            raise _Shapeless
        inner = _leaves(value, colon, (*path, key)) if isinstance(value, dict) else None
        first, *others = inner or [_Leaf((*path, key), "", "", isinstance(value, list))]
        leaves += [first._replace(before=f'"{key}"{colon}{first.before}'), *others]
    if not 0 < len(leaves) <= _MOST_LEAVES:
        raise _Shapeless
    leaves[0] = leaves[0]._replace(before="{" + leaves[0].before)
    leaves[-1] = leaves[-1]._replace(after=leaves[-1].after + "}")
    return leaves


def _literal(text: str) -> str:
    return "".join(rf"\x{byte:02x}" for byte in text.encode())


class _Shape:
    def __init__(self, line: str, limits: Limits) -> None:
        try:
            record = DECODER.decode(line)
        except (ValueError, RecursionError):
            raise _Shapeless from None
        if not isinstance(record, dict) or deeper_than(record, min(_DEEPEST, limits.nesting)):
            raise _Shapeless
        space = " " if re.match(r'\{"[^"]*": ', line) else ""
        self._comma, self._leaves = f",{space}", _leaves(record, f":{space}")

    def fits(self, lines: pa.Array) -> pa.Array:
        pattern = self._comma.join(
            _literal(leaf.before) + (f"(?:{_LIST}|null)" if leaf.is_list else _SCALAR) + _literal(leaf.after)
            for leaf in self._leaves
        )
        return pc.match_substring_regex(lines.view(pa.binary()), rf"\A{pattern}\z")

    def split(self, lines: pa.Array, trim: bool) -> Node:
        data, separator = lines.view(pa.binary()), self._comma + '"'
        if any(leaf.is_list for leaf in self._leaves):
            data, separator = pc.replace_substring_regex(data, self._comma + r'("[^"]*":)', "\x01\\1"), '\x01"'
        pieces = pc.split_pattern(data, separator).flatten()
        count = len(self._leaves)
        columns = {
            leaf.path: _Texts(pieces, pa.arange(place, len(pieces), count), leaf, trim)
            for place, leaf in enumerate(self._leaves)
        }
        return _Objects(columns, Values(lambda: _parsed(lines), trim=trim, size=len(lines)), ())


def _parsed(texts: pa.Array) -> list[Any]:
    return list(DECODER.decode(f"[{','.join(texts.to_pylist())}]"))


class _Texts(Node):
    """A scalar or a list in each line, as its JSON text."""

    def __init__(self, pieces: pa.Array, places: pa.Array, leaf: _Leaf, trim: bool) -> None:
        self._pieces, self._places, self._leaf, self._trim = pieces, places, leaf, trim
        self.size = len(places)

    @cached_property
    def _texts(self) -> pa.Array:
        before, after = self._leaf.before, self._leaf.after
        # The split took the opening quote of every key but the first.
        start = len(before.encode()) - (not before.startswith("{"))
        return pc.binary_slice(self._pieces.take(self._places), start, -len(after) or 2**31 - 1).view(pa.string())

    @cached_property
    def _exact(self) -> Values:
        return Values(lambda: _parsed(self._texts), trim=self._trim, size=self.size)

    def cells(self) -> pa.Array:
        texts = self._texts
        if self._leaf.is_list:
            if pc.match_substring_regex(texts, r"\\|, ").true_count:
                return self._exact.cells()
            return _without_nulls(texts, texts)
        cells = pc.ascii_trim(texts, '"')
        if b"\\" in texts.buffers()[2].to_pybytes():
            escaped = pc.match_substring(texts, "\\")
            cells = pc.replace_with_mask(cells, escaped, text_array(_parsed(texts.filter(escaped))))
        return cleaned(_without_nulls(texts, cells), self._trim)

    def values(self) -> list[Any]:
        return self._exact.values()

    def item(self, position: int) -> Node | None:
        return self._exact.item(position)


def _without_nulls(texts: pa.Array, cells: pa.Array) -> pa.Array:
    null = pc.equal(texts, "null")
    return pc.if_else(null, NO_TEXT, cells) if null.true_count else cells


class _Objects(Node):
    """The objects at one path. Only to give them whole are the lines parsed."""

    def __init__(self, columns: Mapping[KeyPath, Node], lines: Node, path: KeyPath) -> None:
        self._columns, self._lines, self._path, self.size = columns, lines, path, lines.size

    def cells(self) -> pa.Array:
        return self._lines.at(self._path).cells()

    def values(self) -> list[Any]:
        return self._lines.at(self._path).values()

    @cached_property
    def children(self) -> Mapping[str, Node]:
        depth = len(self._path)
        paths = dict.fromkeys(path[: depth + 1] for path in self._columns if path[:depth] == self._path)
        return {path[-1]: self._columns.get(path) or _Objects(self._columns, self._lines, path) for path in paths}


def shaped_groups(lines: pa.Array, trim: bool, limits: Limits) -> tuple[list[tuple[Node, pa.Array]], pa.Array]:
    """Groups of lines, each with their places; and the places of the lines that are in none."""
    everything = pa.arange(0, len(lines))
    groups = list(_groups(lines, everything, trim, limits))
    if not groups:
        return groups, everything
    taken = pa.concat_arrays([places for _, places in groups])
    return groups, everything[:0] if len(taken) == len(lines) else everything.filter(
        pc.invert(pc.is_in(everything, taken))
    )


def _groups(lines: pa.Array, places: pa.Array, trim: bool, limits: Limits) -> Iterator[tuple[Node, pa.Array]]:
    if (misleading := pc.match_substring_regex(lines.view(pa.binary()), _MISLEADING)).true_count:
        lines, places = lines.filter(pc.invert(misleading)), places.filter(pc.invert(misleading))
    for _ in range(_MOST_SHAPES):
        if len(lines) < _FEWEST_LINES:
            return
        try:
            shape = _Shape(lines[0].as_py(), limits)
        except _Shapeless:
            lines, places = lines[1:], places[1:]
            continue
        fits = shape.fits(lines)
        if not fits.false_count:
            yield shape.split(lines, trim), places
            return
        if fits.true_count:
            yield shape.split(lines.filter(fits), trim), places.filter(fits)
        others = pc.invert(fits)[1:]
        lines, places = lines[1:].filter(others), places[1:].filter(others)
