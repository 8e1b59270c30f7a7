"""The one writer of values as text: for exports, JSON output, entity ids, messages and conversions to string."""

from collections.abc import Sequence
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from esker.support.errors import PermanentError

# Up to this scale, Arrow writes a decimal without an exponent.
_PLAIN_SCALE = 6


class RepeatedMapKey(PermanentError):
    """A Parquet map has two values for one key, which a JSON object cannot hold."""


class ColumnEngine(Protocol):
    """The operations on columns that a build supplies."""

    def apply(self, expression: str, values: pa.Array) -> pa.Array:
        """One DuckDB expression over the column `x`."""

    def members(self, objects: pa.Array, wanted: Sequence[Sequence[str]]) -> list[pa.Array]:
        """For each list of alternative names, that member of each struct or JSON object."""


def json_form(values: pa.Array) -> pa.Array:
    """The column with text in place of what JSON has no type for, at any depth."""
    kind = values.type
    if pa.types.is_list(kind):
        return with_items(values, json_form(values.flatten()))
    if pa.types.is_struct(kind):
        members = [json_form(member) for member in values.flatten()]
        return pa.StructArray.from_arrays(members, [member.name for member in kind], mask=values.is_null())
    if pa.types.is_decimal(kind):
        return _decimal_text(values)
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        return _time_text(values)
    return values.cast(pa.string()) if pa.types.is_date(kind) else values


def json_rows(rows: pa.Table | pa.RecordBatch) -> list[dict[str, Any]]:
    """The rows of a dataset in their JSON form."""
    return [row for batch in pa.table(rows).to_batches() for row in json_form(batch.to_struct_array()).to_pylist()]


def as_text(values: pa.Array, engine: ColumnEngine) -> pa.Array:
    """A column of any Arrow type as text. Null where a value has none, as for bytes that are not UTF-8."""
    if pa.types.is_nested(kind := values.type):
        if (spelt := _float32_as(pa.string(), kind)) != _float32_as(pa.float32(), kind):
            # Widened directly, as DuckDB would, 0.1 becomes 0.10000000149011612.
            values = values.cast(spelt).cast(_float32_as(pa.float64(), kind))
        return _as_json(values, engine)
    values = json_form(values)
    kind = values.type
    if pa.types.is_string(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind):
        return values.cast(pa.string())
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return engine.apply("TRY(decode(x))", values)
    return engine.apply("x::VARCHAR", values.cast(pa.float32()) if pa.types.is_float16(kind) else values)


def with_items(lists: pa.Array, items: pa.Array, kind: pa.DataType | None = None) -> pa.Array:
    """Lists of the same lengths, filled with other items."""
    lengths = pc.list_value_length(lists).fill_null(0).cast(pa.int32())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths)])
    return pa.ListArray.from_arrays(offsets, items, kind, mask=lists.is_null())


def _time_text(values: pa.Array) -> pa.Array:
    """ISO 8601, without trailing zeros in the fraction of a second."""
    kind = values.type
    zone = getattr(kind, "tz", None)
    if zone == "UTC":
        # Arrow formats a time with a zone many times more slowly.
        return pc.binary_join_element_wise(_time_text(values.cast(pa.timestamp(kind.unit))), "Z", "")
    text = pc.replace_substring(values.cast(pa.string()), " ", "T")
    if zone:
        return pc.replace_substring_regex(text, r"(?:(\.\d*[1-9])|\.)0*(Z|[+-]\d+)$", r"\1\2")
    return text if kind.unit == "s" else pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")


def _decimal_text(values: pa.Array) -> pa.Array:
    scale = values.type.scale
    if scale < 0:
        values = values.cast(pa.decimal256(76, 0))
    if scale <= _PLAIN_SCALE:
        return values.cast(pa.string())
    unscaled = values.cast(pa.decimal256(76, scale)).view(pa.decimal256(76, 0)).cast(pa.string())
    digits = pc.utf8_lpad(pc.utf8_ltrim(unscaled, "-"), scale + 1, "0")
    sign = pc.if_else(pc.starts_with(unscaled, "-"), "-", "")
    return pc.binary_join_element_wise(sign, pc.utf8_replace_slice(digits, -scale, -scale, "."), "")


def _float32_as(new: pa.DataType, kind: pa.DataType) -> pa.DataType:
    """The type with `new` for each float32, at any depth."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_float32_as(new, field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, _float32_as(new, kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(_float32_as(new, kind.value_type))
    return new if pa.types.is_float32(kind) else kind


def _as_json(values: pa.Array, engine: ColumnEngine) -> pa.Array:
    import duckdb

    try:
        return engine.apply("to_json(x)::VARCHAR", values)
    except duckdb.InvalidInputException as error:
        if "duplicate key" not in str(error):
            raise
        remedy = "repair the source, or read single keys, as in from: COLUMN.KEY, which takes the last value"
        raise RepeatedMapKey("a map in the source has two values for one key", remedy=remedy) from error
