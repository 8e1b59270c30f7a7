"""Parses and writes JSON while keeping the spelling of every number."""

import base64
import json
import sys
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from itertools import chain
from json.encoder import encode_basestring
from typing import Any

import pyarrow as pa

from esker.formats.errors import UnreadableSource
from esker.formats.names import shortened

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
    """A copy with Python's own numbers, for a user's function."""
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
