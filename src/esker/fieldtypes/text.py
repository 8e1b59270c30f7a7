"""Typed values as text, spelt as in their JSON form."""

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from esker.build.sql.engine import RowEngine
from esker.support.errors import PermanentError


def _float32_as(new: pa.DataType, kind: pa.DataType) -> pa.DataType:
    """The type with `new` for each float32, at any depth."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_float32_as(new, field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, _float32_as(new, kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(_float32_as(new, kind.value_type))
    return new if pa.types.is_float32(kind) else kind


class RepeatedMapKey(PermanentError):
    """A Parquet map has two values for one key, which a JSON object cannot hold."""


def _as_json(values: pa.Array, engine: RowEngine) -> pa.Array:
    try:
        return engine.apply("to_json(x)::VARCHAR", values)
    except duckdb.InvalidInputException as error:
        if "duplicate key" not in str(error):
            raise
        remedy = "mend the source, or read single keys, as in from: COLUMN.KEY, which takes the last value"
        raise RepeatedMapKey("a map in the source has two values for one key", remedy=remedy) from error


def as_text(values: pa.Array, engine: RowEngine) -> pa.Array:
    """Null where a value has no text, as for bytes that are not UTF-8."""
    kind = values.type
    if pa.types.is_string(kind):
        return values
    if pa.types.is_timestamp(kind):
        text = pc.replace_substring(values.cast(pa.string()), " ", "T")
        return pc.replace_substring_regex(text, r"(?:(\.\d*[1-9])|\.)0*(Z|[+-]\d+|)$", r"\1\2")
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_date(kind) or pa.types.is_null(kind):
        return values.cast(pa.string())
    if pa.types.is_nested(kind):
        if (spelt := _float32_as(pa.string(), kind)) != _float32_as(pa.float32(), kind):
            # Widened directly, as DuckDB would, 0.1 becomes 0.10000000149011612.
            values = values.cast(spelt).cast(_float32_as(pa.float64(), kind))
        return _as_json(values, engine)
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return engine.apply("TRY(decode(x))", values)
    if pa.types.is_decimal256(kind):
        return values.cast(pa.string())
    if pa.types.is_decimal(kind):
        # DuckDB leaves out the zero before the point when all digits come after it.
        return pc.replace_substring_regex(engine.apply("x::VARCHAR", values), r"^(-?)\.", r"\10.")
    return engine.apply("x::VARCHAR", values.cast(pa.float32()) if pa.types.is_float16(kind) else values)
