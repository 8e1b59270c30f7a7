"""JSON text, taken apart without changing the spelling of any number."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from esker.fieldtypes.parsing.context import ParseContext, lost, matches, without
from esker.fieldtypes.text import ColumnEngine

_STRING = r'"(?:[^"\\]|\\.)*"'
# DuckDB passes fractions through a double, so while it works each number is a string with this prefix of noncharacters.
_NUMBER_MARK = "\ufdd0\ufdef"


def parse_json(texts: pa.Array, context: ParseContext) -> pa.Array:
    """The texts as compact JSON. JSON's null becomes null."""
    compact = _compacted(texts, context.engine)
    context.fault(lost(texts, compact), texts, "parse", "is not valid JSON", "use type: string, or split it in an expr")
    return without(compact, pc.equal(compact, "null").fill_null(False))


def _compacted(texts: pa.Array, engine: ColumnEngine) -> pa.Array:
    """Without whitespace between tokens, and null where a text is not strictly JSON."""
    outside_strings = pc.replace_substring_regex(texts, _STRING, '""')
    # DuckDB lets these through.
    lenient = matches(outside_strings, r"(?i),\s*[\]}]|nan|inf")
    valid = pc.and_not(engine.apply("json_valid(x)", texts).fill_null(False), lenient)
    texts = without(texts, pc.invert(valid))
    if not matches(outside_strings, r"\s").true_count:
        return texts
    return pc.replace_substring_regex(texts, rf"({_STRING})|\s+", r"\1")


def _numbers_quoted(texts: pa.Array) -> pa.Array:
    # A replacement cannot depend on which alternative matched, so strings get an empty pair of marks that is removed.
    marked = pc.replace_substring_regex(texts, rf"({_STRING})|(-?\d[\d.eE+-]*)", "\\1\x01\\2\x02")
    for mark, text in (("\x01\x02", ""), ("\x01", f'"{_NUMBER_MARK}'), ("\x02", '"')):
        marked = pc.replace_substring(marked, mark, text)
    return marked


def _numbers_unquoted(texts: pa.Array) -> pa.Array:
    texts = pc.replace_substring_regex(texts, f'"{_NUMBER_MARK}([^"]*)"', r"\1")
    return without(texts, pc.equal(texts, "null").fill_null(False))


def items_of(arrays: pa.Array, engine: ColumnEngine) -> pa.Array:
    """Each JSON array as a list of its items' JSON texts."""
    lists = engine.apply("json_extract(x, '$[*]')::VARCHAR[]", _numbers_quoted(arrays))
    return pa.ListArray.from_arrays(lists.offsets, _numbers_unquoted(lists.values), mask=lists.is_null())


def members_of(objects: pa.Array, wanted: Sequence[Sequence[str]], engine: ColumnEngine) -> list[pa.Array]:
    """For each list of alternative names, the JSON text of that member of each object."""
    return [_numbers_unquoted(member) for member in engine.members(_numbers_quoted(objects), wanted)]


def as_cells(values: pa.Array, engine: ColumnEngine, *, trim: bool) -> pa.Array:
    """JSON texts as source cells: a string loses its quotes, and is null when empty."""
    strings = pc.starts_with(values, '"').fill_null(False)
    if not strings.true_count:
        return values
    texts = engine.apply("json_extract_string(x, '$')", without(values, pc.invert(strings)))
    texts = pc.utf8_trim_whitespace(texts) if trim else texts
    return pc.if_else(strings, without(texts, pc.equal(texts, "").fill_null(False)), values)
