"""JSON text, taken apart without changing the spelling of any number."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from esker.build.engine import RowEngine, sql_text
from esker.build.values.context import matches, without
from esker.sources.names import fold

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


def members_of(objects: pa.Array, wanted: Sequence[Sequence[str]], engine: RowEngine) -> list[pa.Array]:
    """For each list of alternative names, the JSON text of that member of each object."""
    keys = pc.unique(engine.apply("json_keys(x)", objects).flatten()).to_pylist()
    lookups = []
    for names in wanted:
        loose = sorted(key for key in keys if fold(key) in map(fold, names))
        paths = [[name] for name in (*names, *loose)] + [re.findall(r"[^.\[\]]+", name) for name in names]
        pointers = ("".join("/" + step.replace("~", "~0").replace("/", "~1") for step in path) for path in paths)
        found = (f"json_extract(x, {sql_text(pointer)})" for pointer in dict.fromkeys(pointers))
        lookups.append(f"coalesce({', '.join(found)})::VARCHAR")
    return [_restored(member) for member in engine.select(lookups, {"x": _protected(objects)})]


def as_cells(values: pa.Array, engine: RowEngine, *, trim: bool) -> pa.Array:
    """JSON texts as source cells: a string loses its quotes, and is null when empty."""
    strings = pc.starts_with(values, '"').fill_null(False)
    if not strings.true_count:
        return values
    texts = engine.apply("json_extract_string(x, '$')", without(values, pc.invert(strings)))
    texts = pc.utf8_trim_whitespace(texts) if trim else texts
    return pc.if_else(strings, without(texts, pc.equal(texts, "").fill_null(False)), values)
