"""Finds the members of object values by name, with the rules that find a source's columns."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from esker.formats.nodes import Cells, LazyChildren, Node
from esker.formats.paths import all_matches
from esker.support.sql import sql_text

_Apply = Callable[[str, pa.Array], pa.Array]


def find_members(objects: pa.Array, wanted: Sequence[Sequence[str]], apply: _Apply) -> list[pa.Array]:
    """For each list of alternative names, that member of each struct, or its JSON text from each JSON object."""
    if pa.types.is_struct(objects.type):
        found = [all_matches(Cells(objects), names) for names in wanted]
        return [nodes[0].cells() if nodes else pa.nulls(len(objects)) for nodes in found]
    root, absent = _JsonTexts(objects, apply), pa.nulls(len(objects), pa.string())
    return [pc.coalesce(*(node.cells() for node in all_matches(root, names)), absent) for names in wanted]


class _JsonTexts(Node):
    """One JSON text a record, which DuckDB takes apart."""

    def __init__(self, texts: pa.Array, apply: _Apply) -> None:
        self._texts, self._apply, self.size = texts, apply, len(texts)

    def cells(self) -> pa.Array:
        return self._texts

    def values(self) -> list[Any]:
        return list(self._texts.to_pylist())

    @cached_property
    def children(self) -> Mapping[str, Node]:
        keys = pc.unique(self._apply("json_keys(x)", self._texts).flatten()).to_pylist()
        return LazyChildren(keys, cache(lambda key: self._extracted("/" + key.replace("~", "~0").replace("/", "~1"))))

    def item(self, position: int) -> Node:
        return self._extracted(f"$[{position}]" if position >= 0 else f"$[#{position}]")

    def _extracted(self, path: str) -> Node:
        return _JsonTexts(self._apply(f"json_extract(x, {sql_text(path)})::VARCHAR", self._texts), self._apply)
