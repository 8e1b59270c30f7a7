"""Parses JSON, lists and objects, and converts each member to its field. Numbers keep their spelling."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field
from esker.fieldtypes.parsing.context import ParseContext, lost, matches, without
from esker.fieldtypes.parsing.convert import convert
from esker.fieldtypes.text import ColumnEngine, with_items

_STRING = r'"(?:[^"\\]|\\.)*"'
# DuckDB passes fractions through a double, so while it works each number is a string with this prefix of noncharacters.
_NUMBER_MARK = "\ufdd0\ufdef"


def parse_json(texts: pa.Array, context: ParseContext) -> pa.Array:
    """The texts as compact JSON. JSON's null becomes null."""
    compact = _compacted(texts, context.engine)
    context.fault(lost(texts, compact), texts, "parse", "is not valid JSON", "use type: string, or split it in an expr")
    return without(compact, pc.equal(compact, "null").fill_null(False))


def parse_lists(texts: pa.Array, item: Field, kind: pa.DataType, context: ParseContext) -> pa.Array:
    arrays = _numbers_quoted(_json_starting("[", "a list", texts, context))
    lists = context.engine.apply("json_extract(x, '$[*]')::VARCHAR[]", arrays)
    return convert_items(lists, _cells(_numbers_unquoted(lists.flatten()), item, context), item, kind, context)


def parse_objects(texts: pa.Array, fields: Mapping[str, Field], kind: pa.DataType, context: ParseContext) -> pa.Array:
    return convert_members(_json_starting("{", "an object", texts, context), fields, kind, context)


def convert_items(lists: pa.Array, items: pa.Array, item: Field, kind: pa.DataType, context: ParseContext) -> pa.Array:
    parents = pc.list_parent_indices(with_items(lists, items))
    return with_items(lists, convert(items, item, context.inside("[]", parents)), kind)


def convert_members(
    objects: pa.Array, fields: Mapping[str, Field], kind: pa.DataType, context: ParseContext
) -> pa.Array:
    """`objects` are structs, or compact JSON texts."""
    wanted = [field.from_ or (name,) for name, field in fields.items()]
    if pa.types.is_struct(objects.type):
        members = context.engine.members(objects, wanted)
    else:
        texts = map(_numbers_unquoted, context.engine.members(_numbers_quoted(objects), wanted))
        members = [_cells(member, field, context) for member, field in zip(texts, fields.values(), strict=True)]
    absent = objects.is_null()
    typed = [
        convert(member, field, context.inside(f".{name}"), may_be_null=absent)
        for member, (name, field) in zip(members, fields.items(), strict=True)
    ]
    return pa.StructArray.from_arrays(typed, fields=list(kind), mask=absent)


def _json_starting(bracket: str, expected: str, texts: pa.Array, context: ParseContext) -> pa.Array:
    compact = parse_json(texts, context)
    other = pc.invert(pc.starts_with(compact, bracket)).fill_null(False)
    context.fault(other, texts, "parse", f"is not {expected}", "use type: json")
    return without(compact, other)


def _cells(values: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    """JSON texts as the field's cells. Unless it reads JSON, a string loses its quotes, and is null when empty."""
    strings = pc.starts_with(values, '"').fill_null(False)
    if type_of(field).spec.cells == "json" or not strings.true_count:
        return values
    texts = context.engine.apply("json_extract_string(x, '$')", without(values, pc.invert(strings)))
    texts = pc.utf8_trim_whitespace(texts) if context.trim else texts
    return pc.if_else(strings, without(texts, pc.equal(texts, "").fill_null(False)), values)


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
