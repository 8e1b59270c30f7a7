"""The records of a `raw_` fixture, as the source that they stand for would give them."""

from dataclasses import replace
from decimal import Decimal
from typing import Any

import pyarrow as pa

from esker.config.source_rules import known_formats
from esker.formats.csv import CSV
from esker.formats.json import JSON
from esker.formats.json_values import TEXT_KEY, Element, Number, as_cell, from_python, text_array
from esker.formats.nodes import Cells, NamedColumns, Values
from esker.formats.parts import Part, record_part
from esker.formats.spec import FormatSpec
from esker.sources.inputs import Input

_DECIMAL_DIGITS = (18, 38)


def raw_part(file: Input, records: list[Any]) -> tuple[FormatSpec, Part]:
    """The format that the records stand for, and their one part."""
    source = file.options
    absent = dict.fromkeys(source.file_columns)
    records = [record | absent | record if isinstance(record, dict) else record for record in from_python(records)]
    formats = sorted(known_formats(source), key=lambda spec: spec.name)
    shapes = {spec.record for spec in formats}
    flat = all(type(value) is str or value is None for r in records if isinstance(r, dict) for value in r.values())
    # Where only a fetch would tell the format, records of nothing but text are taken for a table's.
    is_json = "object" in shapes if formats else not flat or bool(source.paginate)
    if not is_json:
        records = [_with_elements(record, is_record=True) for record in records]
    part = record_part(file, records, [None] * len(records), 1)
    node = part.node
    if shapes == {"typed row"}:
        node = NamedColumns(node.size, {key: Cells(_typed(child.values())) for key, child in node.children.items()})
    elif not is_json and (shapes == {"text row"} if formats else flat):
        node = NamedColumns(node.size, {key.strip(): Cells(child.cells()) for key, child in node.children.items()})
    format = formats[0] if formats else JSON if is_json else CSV
    return format, replace(part, node=node)


def _with_elements(value: Any, is_record: bool = False) -> Any:
    if isinstance(value, list):
        return [_with_elements(item) for item in value]
    if not isinstance(value, dict):
        return value
    copy = {key: _with_elements(item) for key, item in value.items()}
    return Element(copy) if TEXT_KEY in copy and not is_record else copy


def _typed(values: list[Any]) -> pa.Array:
    """An array of the values' JSON type, or of text if they have several."""
    kinds = set(map(type, values)) - {type(None)}
    mask = pa.array([value is None for value in values], pa.bool_())
    if kinds == {bool}:
        return pa.array(values, pa.bool_())
    if kinds == {Number}:
        return _numbers(values)
    if kinds == {list}:
        offsets = [0]
        for value in values:
            offsets.append(offsets[-1] + len(value or ()))
        items = _typed([item for value in values for item in value or ()])
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items, mask=mask)
    if kinds == {dict} and (keys := Values(values, trim=False).children):
        return pa.StructArray.from_arrays([_typed(child.values()) for child in keys.values()], list(keys), mask=mask)
    return text_array(list(map(as_cell, values)))


def _numbers(values: list[Number | None]) -> pa.Array:
    """Fractions become decimals, which are exact for a decimal column and as good for a float one."""
    texts = text_array(values)
    spelled = [value for value in values if value is not None]
    if all(value.lstrip("-").replace(".", "").isdigit() for value in spelled):
        scale = max(len(value.partition(".")[2]) for value in spelled)
        largest = max(abs(int(Decimal(value))) for value in spelled)
        if not scale and largest < 2**63:
            return texts.cast(pa.int64())
        for digits in _DECIMAL_DIGITS:
            if largest < 10 ** (digits - scale) and scale < digits:
                return texts.cast(pa.decimal128(digits, scale))
    return texts.cast(pa.float64())
