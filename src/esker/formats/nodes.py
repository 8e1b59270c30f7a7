"""Records held by column, as a tree, so that the same code reshapes and selects from every format.

A node is one place in each of many records: the records themselves, a column, or a key inside a column.
Nothing is converted or copied until cells are asked for.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from esker.formats.json_values import TEXT_KEY, Element, Number, as_cell, text_array
from esker.formats.names import fold
from esker.support.errors import EskerError

KeyPath = tuple[str, ...]
NO_TEXT = pa.scalar(None, pa.string())


def cleaned(texts: pa.Array, trim: bool) -> pa.Array:
    """Text as source cells: trimmed, and null when empty."""
    if trim:
        texts = pc.utf8_trim_whitespace(texts)
    filled = pc.binary_length(texts).cast(pa.bool_())
    return pc.if_else(filled, texts, NO_TEXT) if filled.false_count else texts


def common_type(types: Sequence[pa.DataType]) -> pa.DataType:
    """A type that holds them all; text if no other does."""
    schemas = [pa.schema([("cell", kind)]) for kind in dict.fromkeys(types)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return pa.string()


class Node(ABC):
    size: int

    @abstractmethod
    def cells(self) -> pa.Array: ...

    @abstractmethod
    def values(self) -> list[Any]:
        """The Python value at this place in each record."""

    @cached_property
    def children(self) -> Mapping[str, "Node"]:
        return {}

    def copied_bytes(self) -> pa.Array | None:
        """The size of each cell, if `cells` would copy them from elsewhere and so could take any amount of memory."""
        return None

    def item(self, position: int) -> "Node | None":
        """The item at this position of the lists here, if any has one."""
        return None

    def leaves(self) -> list[KeyPath]:
        """The paths of the columns at and below this place. The empty path is the place itself."""
        return [(key, *path) for key, child in self.children.items() for path in child.leaves()] or [()]

    def columns(self) -> list[KeyPath]:
        return [path for path in self.leaves() if path]

    def at(self, path: KeyPath) -> "Node":
        return self.children[path[0]].at(path[1:]) if path else self

    @cached_property
    def keys_by_fold(self) -> dict[str, list[str]]:
        keys: dict[str, list[str]] = {}
        for key in self.children:
            keys.setdefault(fold(key), []).append(key)
        return keys


class LazyChildren(Mapping[str, Node]):
    """Children that are made when asked for, since there may be a key for each record."""

    def __init__(self, keys: Iterable[str], child: Callable[[str], Node]) -> None:
        self._keys, self._child = dict.fromkeys(keys), child

    def __getitem__(self, key: str) -> Node:
        if key not in self._keys:
            raise KeyError(key)
        return self._child(key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


class Cells(Node):
    """A column held as an Arrow array."""

    def __init__(self, array: pa.Array) -> None:
        self.array, self.size = array, len(array)

    def cells(self) -> pa.Array:
        return self.array

    def values(self) -> list[Any]:
        array = self.array
        if pa.types.is_timestamp(array.type):
            array = array.cast(pa.timestamp("us", array.type.tz), safe=False)
        return list(array.to_pylist(maps_as_pydicts="lossy"))

    @cached_property
    def children(self) -> Mapping[str, Node]:
        if pa.types.is_map(self.array.type) and pa.types.is_string(self.array.type.key_type):
            keys = pc.unique(self.array.keys).to_pylist()
            return LazyChildren(keys, lambda key: Cells(pc.map_lookup(self.array, key, "last")))
        if not pa.types.is_struct(self.array.type):
            return {}
        return {field.name: Cells(array) for field, array in zip(self.array.type, self.array.flatten(), strict=True)}

    def item(self, position: int) -> Node | None:
        lists = self.array
        if not (pa.types.is_list(lists.type) or pa.types.is_large_list(lists.type)):
            return None
        reaches = pc.greater(pc.list_value_length(lists), position if position >= 0 else -position - 1)
        places = pc.add(lists.offsets[:-1] if position >= 0 else lists.offsets[1:], position)
        return Cells(lists.values.take(pc.if_else(reaches, places, None)))

    def leaves(self) -> list[KeyPath]:
        return [()]


class Unusable(Node):
    """A column that has a name, but that must not be read."""

    def __init__(self, size: int, error: EskerError) -> None:
        self.size, self.error = size, error

    def cells(self) -> pa.Array:
        raise self.error

    def values(self) -> list[Any]:
        raise self.error


class NamedColumns(Node):
    """A table: child nodes by name."""

    def __init__(self, size: int, columns: Mapping[str, Node]) -> None:
        self.size, self.children = size, columns

    def cells(self) -> pa.Array:
        return Values(self.values(), trim=False).cells()

    def values(self) -> list[Any]:
        columns = [child.values() for child in self.children.values()]
        rows = zip(*columns, strict=True) if columns else [()] * self.size
        return [dict(zip(self.children, row, strict=True)) for row in rows]


class Taken(Node):
    """Some records of another node, in any order and any number of times. A null index gives a null."""

    def __init__(self, node: Node, indices: pa.Array) -> None:
        # The inner node's copies are never made, since they may be far larger than these.
        if isinstance(node, Taken):
            indices = node.indices.take(indices)
            node = node.node
        self.node: Node = node
        self.indices: pa.Array = indices
        self.size = len(indices)

    def cells(self) -> pa.Array:
        return self.node.cells().take(self.indices)

    def copied_bytes(self) -> pa.Array:
        cells = self.node.cells()
        if cells.type not in (pa.string(), pa.binary()):
            return pa.repeat(cells.nbytes // max(len(cells), 1), self.size)
        return pc.binary_length(cells).take(self.indices).fill_null(0).cast(pa.int64())

    def values(self) -> list[Any]:
        values = self.node.values()
        return [None if index is None else values[index] for index in self.indices.to_pylist()]

    @cached_property
    def children(self) -> Mapping[str, Node]:
        return LazyChildren(self.node.children, cache(lambda key: Taken(self.node.children[key], self.indices)))

    def item(self, position: int) -> Node | None:
        item = self.node.item(position)
        return item and Taken(item, self.indices)

    def leaves(self) -> list[KeyPath]:
        return self.node.leaves()


class Joined(Node):
    """The records of several nodes, one after another."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes, self.size = nodes, sum(node.size for node in nodes)

    def cells(self) -> pa.Array:
        return self._cells

    @cached_property
    def _cells(self) -> pa.Array:
        arrays = [node.cells() for node in self.nodes]
        kind = common_type([array.type for array in arrays if array.null_count < len(array)] or [arrays[0].type])
        return pa.concat_arrays([_as_type(array, kind) for array in arrays])

    def values(self) -> list[Any]:
        return [value for node in self.nodes for value in node.values()]

    @cached_property
    def children(self) -> Mapping[str, Node]:
        keys = dict.fromkeys(key for node in self.nodes for key in node.children)
        return {key: self._joining([node.children.get(key) for node in self.nodes]) for key in keys}

    def item(self, position: int) -> Node | None:
        items = [node.item(position) for node in self.nodes]
        return self._joining(items) if any(items) else None

    def leaves(self) -> list[KeyPath]:
        found = [(node, path) for node in self.nodes for path in node.leaves()]
        objects = {path[:length] for _, path in found for length in range(1, len(path))}
        # A null in place of an object does not make it a column.
        kept = (path for node, path in found if path not in objects or node.at(path).cells().null_count < node.size)
        return list(dict.fromkeys(kept))

    def _joining(self, found: Sequence[Node | None]) -> Node:
        return Joined([new or Absent(old.size) for new, old in zip(found, self.nodes, strict=True)])


class Absent(Node):
    """A column that these records lack."""

    def __init__(self, size: int) -> None:
        self.size = size

    def cells(self) -> pa.Array:
        return pa.nulls(self.size, pa.string())

    def values(self) -> list[Any]:
        return [None] * self.size

    def leaves(self) -> list[KeyPath]:
        return []


def _as_type(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if array.type == kind:
        return array
    return pa.nulls(len(array), kind) if array.null_count == len(array) else array.cast(kind)


def with_column(node: Node, path: KeyPath, column: Node) -> Node:
    """The node with this column added, or put in place of the one at its path."""
    if not path:
        return column
    inner = with_column(node.children.get(path[0]) or Absent(node.size), path[1:], column)
    return NamedColumns(node.size, {**node.children, path[0]: inner})


class Values(Node):
    """Parsed JSON, one value a record. Given their `size`, the values may be a function that is called when needed."""

    def __init__(self, values: list[Any] | Callable[[], list[Any]], *, trim: bool, size: int | None = None) -> None:
        self._values, self._trim = values, trim
        self.size = len(self.values()) if size is None else size

    def values(self) -> list[Any]:
        if callable(self._values):
            self._values = self._values()
        return self._values

    def like(self, values: list[Any] | Callable[[], list[Any]], size: int) -> "Values":
        return Values(values, trim=self._trim, size=size)

    def cells(self) -> pa.Array:
        return self._cells

    @cached_property
    def _cells(self) -> pa.Array:
        values = self.values()
        plain = set(map(type, values)) <= {str, Number, type(None)}
        return cleaned(text_array(values if plain else list(map(as_cell, values))), self._trim)

    @cached_property
    def children(self) -> Mapping[str, Node]:
        nothing: dict[str, Any] = {}
        objects = [value if isinstance(value, dict) else nothing for value in self.values()]
        keys = dict.fromkeys(chain.from_iterable(objects))
        return {key: self.like(partial(_column, objects, key), self.size) for key in keys}

    def item(self, position: int) -> Node | None:
        reach = position + 1 if position >= 0 else -position
        lists = [value if isinstance(value, list) and len(value) >= reach else None for value in self.values()]
        return self.like([items and items[position] for items in lists], self.size) if any(lists) else None

    def leaves(self) -> list[KeyPath]:
        return self._leaves

    @cached_property
    def _leaves(self) -> list[KeyPath]:
        return _leaves(self.values())


def _column(objects: list[dict[str, Any]], key: str) -> list[Any]:
    return [record.get(key) for record in objects]


def _leaves(values: list[Any]) -> list[KeyPath]:
    """The column paths in these values. Linear in their size, even if every record has different keys."""
    objects = [value for value in values if isinstance(value, dict)]
    inner: dict[str, list[Any]] = defaultdict(list)
    if {dict, Element} & set(map(type, chain.from_iterable(map(dict.values, objects)))):
        for record in objects:
            for key, value in record.items():
                inner[key].append(value)
    keys = dict.fromkeys(chain.from_iterable(objects))
    kinds = set(map(type, values))
    if Element in kinds:
        keys.pop(TEXT_KEY, None)
    paths = [(key, *path) for key in keys for path in (_leaves(inner[key]) if inner else [()])]
    return [(), *paths] if not paths or kinds - {dict, type(None)} else paths
