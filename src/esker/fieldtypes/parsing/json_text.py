"""JSON text, taken apart without changing the spelling of any number."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from esker.build.sql.engine import RowEngine, sql_text
from esker.fieldtypes.parsing.context import matches, without
from esker.formats.nodes import LazyChildren, Node
from esker.formats.paths import all_matches

_STRING = r'"(?:[^"\\]|\\.)*"'
# DuckDB passes fractions through a double, so while it works each number is a string with this prefix of noncharacters.
_NUMBER_MARK = "\ufdd0\ufdef"


def compacted(texts: pa.Array, engine: RowEngine) -> pa.Array:
    """Without whitespace between tokens, and null where a text is not strictly JSON."""
    outside_strings = pc.replace_substring_regex(texts, _STRING, '""')
    # DuckDB lets these through.
    lenient = matches(outside_strings, r"(?i),\s*[\]}]|nan|inf")
    valid = pc.and_not(engine.apply("json_valid(x)", texts).fill_null(False), lenient)
    texts = without(texts, pc.invert(valid))
    if not matches(outside_strings, r"\s").true_count:
        return texts
    return pc.replace_substring_regex(texts, rf"({_STRING})|\s+", r"\1")


def _protected(texts: pa.Array) -> pa.Array:
    # A replacement cannot depend on which alternative matched, so strings get an empty pair of marks that is removed.
    marked = pc.replace_substring_regex(texts, rf"({_STRING})|(-?\d[\d.eE+-]*)", "\\1\x01\\2\x02")
    for mark, text in (("\x01\x02", ""), ("\x01", f'"{_NUMBER_MARK}'), ("\x02", '"')):
        marked = pc.replace_substring(marked, mark, text)
    return marked


def _restored(texts: pa.Array) -> pa.Array:
    texts = pc.replace_substring_regex(texts, f'"{_NUMBER_MARK}([^"]*)"', r"\1")
    return without(texts, pc.equal(texts, "null").fill_null(False))


def items_of(arrays: pa.Array, engine: RowEngine) -> pa.Array:
    """Each JSON array as a list of its items' JSON texts."""
    lists = engine.apply("json_extract(x, '$[*]')::VARCHAR[]", _protected(arrays))
    return pa.ListArray.from_arrays(lists.offsets, _restored(lists.values), mask=lists.is_null())


class _JsonTexts(Node):
    """One JSON text a record, which DuckDB takes apart."""

    def __init__(self, texts: pa.Array, engine: RowEngine) -> None:
        self._texts, self._engine, self.size = texts, engine, len(texts)

    def cells(self) -> pa.Array:
        return self._texts

    def values(self) -> list[Any]:
        return list(self._texts.to_pylist())

    @cached_property
    def children(self) -> Mapping[str, Node]:
        keys = pc.unique(self._engine.apply("json_keys(x)", self._texts).flatten()).to_pylist()
        return LazyChildren(keys, cache(lambda key: self._extracted("/" + key.replace("~", "~0").replace("/", "~1"))))

    def item(self, position: int) -> Node:
        return self._extracted(f"$[{position}]" if position >= 0 else f"$[#{position}]")

    def _extracted(self, path: str) -> Node:
        return _JsonTexts(self._engine.apply(f"json_extract(x, {sql_text(path)})::VARCHAR", self._texts), self._engine)


def members_of(objects: pa.Array, wanted: Sequence[Sequence[str]], engine: RowEngine) -> list[pa.Array]:
    """For each list of alternative names, the JSON text of that member of each object."""
    node, absent = _JsonTexts(_protected(objects), engine), pa.nulls(len(objects), pa.string())
    return [_restored(pc.coalesce(*(found.cells() for found in all_matches(node, names)), absent)) for names in wanted]


def as_cells(values: pa.Array, engine: RowEngine, *, trim: bool) -> pa.Array:
    """JSON texts as source cells: a string loses its quotes, and is null when empty."""
    strings = pc.starts_with(values, '"').fill_null(False)
    if not strings.true_count:
        return values
    texts = engine.apply("json_extract_string(x, '$')", without(values, pc.invert(strings)))
    texts = pc.utf8_trim_whitespace(texts) if trim else texts
    return pc.if_else(strings, without(texts, pc.equal(texts, "").fill_null(False)), values)
