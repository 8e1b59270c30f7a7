"""JSON in Python with every number's spelling kept, and its values as source cells."""

import base64
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from functools import cached_property, partial
from itertools import chain
from json.encoder import encode_basestring
from typing import Any

import pyarrow as pa

from esker.formats.errors import UnreadableSource
from esker.formats.names import shortened
from esker.formats.nodes import KeyPath, Node, cleaned

TEXT_KEY = "#text"
# Deeper than this, Python's own stack would overflow.
_DEEPEST = 2_000


class Number(str):
    """A JSON number, as it was spelled."""

    __slots__ = ()


class Element(dict[str, Any]):
    """An XML element with attributes or children, whose cell is its own text."""


class RepeatedKey(ValueError):
    pass


class _Float(float):
    """A number for a user's function, which keeps its spelling if it comes back untouched."""

    spelling: str


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        for key, value in pairs:
            if result[key] != value:
                raise RepeatedKey(f"an object has two values for the key {shortened(key)!r}")
    return result


DECODER = json.JSONDecoder(
    parse_float=Number, parse_int=Number, parse_constant=Number, object_pairs_hook=_object, strict=False
)


def allow_nesting(depth: int) -> None:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 4 * min(depth, _DEEPEST) + 500))


def deeper_than(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit + 1):
        if not (containers := [item for item in level if isinstance(item, (dict, list))]):
            return False
        level = list(chain.from_iterable(item.values() if isinstance(item, dict) else item for item in containers))
    return True


def for_python(value: Any) -> Any:
    """A copy whose numbers can be reckoned with."""
    if isinstance(value, Number):
        if value.lstrip("-").isdigit() and len(value) < sys.int_info.str_digits_check_threshold:
            return int(value)
        number = _Float(value)
        number.spelling = str(value)
        return number
    if isinstance(value, dict):
        copy = {key: for_python(item) for key, item in value.items()}
        return Element(copy) if isinstance(value, Element) else copy
    return [for_python(item) for item in value] if isinstance(value, list) else value


def from_python(value: Any) -> Any:
    """What a user's function or a database gave, as if it had been read from JSON."""
    if value is None or isinstance(value, bool) or type(value) in (str, Number):
        return value
    if isinstance(value, Mapping):
        copy = {str(key): from_python(item) for key, item in value.items()}
        return Element(copy) if isinstance(value, Element) else copy
    if isinstance(value, (list, tuple)):
        return [from_python(item) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted(map(from_python, value), key=dump)
    return _scalar_from_python(value)


def _scalar_from_python(value: Any) -> Any:
    if isinstance(value, Enum):
        return from_python(value.value)
    if isinstance(value, _Float):
        return Number(value.spelling)
    if isinstance(value, (int, float)):
        return Number(json.dumps(value))
    if isinstance(value, Decimal):
        return Number(f"{value:f}")
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, (bytes, bytearray, memoryview)):
        return base64.b64encode(value).decode()
    if " at 0x" in str(value):
        raise TypeError(f"a {type(value).__name__} cannot be a cell")
    return str(value)


def dump(value: Any, indent: str | None = None) -> str:
    """Compact JSON; or, given the indentation of the current line, one value a line."""
    if isinstance(value, str):
        return str(value) if isinstance(value, Number) else encode_basestring(value)
    inner = None if indent is None else indent + "  "
    if isinstance(value, dict):
        colon = ":" if indent is None else ": "
        items, ends = [encode_basestring(key) + colon + dump(item, inner) for key, item in value.items()], "{}"
    elif isinstance(value, list):
        items, ends = [dump(item, inner) for item in value], "[]"
    else:
        return "null" if value is None else "true" if value else "false"
    if indent is None or not items:
        return ends[0] + ",".join(items) + ends[1]
    return f"{ends[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{ends[1]}"


def as_cell(value: Any) -> str | None:
    if isinstance(value, Element):
        value = value.get(TEXT_KEY)
    return value if value is None or isinstance(value, str) else dump(value)


def text_array(texts: list[Any]) -> pa.Array:
    try:
        return pa.array(texts, pa.string())
    except UnicodeEncodeError as error:
        near = error.object[max(error.start - 30, 0) : error.end + 30]
        raise UnreadableSource(f"the text {near!a} holds half of a surrogate pair, which is no character") from None


class Values(Node):
    """Parsed JSON, one value a record. Given their `size`, the values may be a function that is called when needed."""

    def __init__(self, values: list[Any] | Callable[[], list[Any]], *, trim: bool, size: int | None = None) -> None:
        self._given, self._trim = values, trim
        self.size = len(self.values()) if size is None else size

    def values(self) -> list[Any]:
        if callable(self._given):
            self._given = self._given()
        return self._given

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
    def _objects(self) -> list[dict[str, Any]]:
        nothing: dict[str, Any] = {}
        return [value if isinstance(value, dict) else nothing for value in self.values()]

    @cached_property
    def children(self) -> Mapping[str, Node]:
        objects = self._objects
        return {
            key: self.like(partial(_column, objects, key), self.size)
            for key in dict.fromkeys(chain.from_iterable(objects))
        }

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
    """Takes time by the values present, even where every record has keys of its own."""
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
