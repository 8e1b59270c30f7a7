"""Integers, numbers and decimals from text. Only `number` ever passes through a float."""

from decimal import ROUND_HALF_UP, Decimal, InvalidOperation
from decimal import Context as DecimalContext
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field
from esker.fieldtypes.parsing.context import (
    MISSING_REMEDY,
    ParseContext,
    cast_all,
    lost,
    matches,
    per_distinct,
    without,
)
from esker.fieldtypes.parsing.convert import parse_text_of
from esker.fieldtypes.parsing.number_marks import holds_any, plain_numbers, reads_plainly
from esker.fieldtypes.values import literal

# Arrow's casts are strict, except that they read hexadecimal. A comma is a quick sign that one would fail.
_NOT_PLAIN = b"xX,"


def parse_integers(texts: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    if not holds_any(texts, _NOT_PLAIN) and (values := cast_all(texts, pa.int64())) is not None:
        return values
    return _integers(plain_numbers(texts, field, context, whole=True), texts, field, context)


def parse_floats(texts: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    values = _cast_plain(texts, field, context)
    if values is not None and not pc.is_finite(values).false_count:
        return values
    return finite(plain_numbers(texts, field, context).cast(pa.float64()), texts, context)


def parse_decimals(texts: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    # Arrow's cast does not notice when a decimal overflows.
    is_short = not holds_any(texts, b"eE") and (pc.max(pc.binary_length(texts)).as_py() or 0) + (field.scale or 0) <= 38
    if is_short and (values := _cast_plain(texts, field, context)) is not None:
        return values
    return _decimals(plain_numbers(texts, field, context), texts, field, context)


def cast_exactly(values: pa.Array, field: Field) -> pa.Array | None:
    """Integers and decimals as the field's type, or None unless every digit is kept."""
    kind = values.type
    exact = pa.types.is_integer(kind) or (pa.types.is_decimal128(kind) and kind.scale <= (field.scale or 0))
    return cast_all(values, type_of(field).arrow_type()) if exact else None


def finite(numbers: pa.Array, shown: pa.Array, context: ParseContext) -> pa.Array:
    infinite = pc.invert(pc.is_finite(numbers)).fill_null(False)
    context.fault(infinite, shown, "parse", "is not a finite number", MISSING_REMEDY)
    return without(numbers, infinite)


def cast_integers(values: pa.Array, field: Field, context: ParseContext) -> pa.Array | None:
    """Typed values as integers. A float past its mantissa stands for many integers, so it is a fault."""
    if not pa.types.is_floating(values.type):
        return cast_exactly(values, field)
    beyond = pc.greater_equal(pc.abs(values), 2.0 ** (53 if values.type == pa.float64() else 24)).fill_null(False)
    remedy = "keep it an integer all the way (in SQL, divide with //), or use type: number"
    context.fault(beyond, values, "parse", "is a float too large to be an exact integer", remedy)
    return parse_text_of(without(values, beyond), field, context)


def _cast_plain(texts: pa.Array, field: Field, context: ParseContext) -> pa.Array | None:
    """The fast path, for a column of plain numbers whose dot is surely a decimal point."""
    values = None if holds_any(texts, _NOT_PLAIN) else cast_all(texts, type_of(field).arrow_type())
    return values if values is not None and (not holds_any(texts, b".") or reads_plainly(field, context)) else None


def _integers(plain: pa.Array, shown: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    if holds_any(plain, b".+"):
        plain = pc.replace_substring_regex(plain, r"^\+|(\d)\.0*$", r"\1")
    values = without(plain, pc.invert(matches(plain, r"^-?\d{1,18}$"))).cast(pa.int64())
    values = _with_rare_spellings(values, plain, r"[eE]|\d{19}|^-?\.", field, rounding=False)
    remedy = "round it in the expr, or use type: decimal" if context.computed else "use type: decimal or number"
    context.fault(lost(plain, values), shown, "parse", "is not a 64-bit integer", remedy)
    return values


def _decimals(plain: pa.Array, shown: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    scale, whole = field.scale or 0, field.precision - (field.scale or 0)
    rounding = field.round or (context.computed and context.plain)
    if rounding:
        simple = without(plain, matches(plain, "[eE]"))
        values = context.engine.apply(f"TRY_CAST(x AS DECIMAL({field.precision}, {scale}))", simple)
        values = without(values, _too_long(values, field))
    else:
        fits = matches(plain, rf"^[+-]?0?\d{{0,{whole}}}(?:\.\d{{0,{scale}}})?$")
        values = without(plain, pc.invert(fits)).cast(type_of(field).arrow_type())
    values = _with_rare_spellings(values, plain, r"[eE]|^[+-]?00|0$", field, rounding=rounding)
    if (failed := lost(plain, values)).true_count:
        too_fine = pc.and_(failed, matches(plain, "$^" if rounding else rf"\.\d{{{scale}}}\d*[1-9]|[eE]-"))
        rule = f"has more than {scale} decimal places"
        context.fault(too_fine, shown, "parse", rule, "raise scale, or add round: true")
        rule = f"has more than {whole} digits before the point"
        context.fault(pc.and_not(failed, too_fine), shown, "parse", rule, "raise precision (at most 38)")
    return values


def _too_long(values: pa.Array, field: Field) -> pa.Array:
    """Rounding up can add a digit, which DuckDB's cast does not notice."""
    largest = pa.scalar(Decimal((0, (9,) * field.precision, -(field.scale or 0))), values.type)
    return pc.greater(pc.abs(values), largest).fill_null(False)


def _with_rare_spellings(values: pa.Array, plain: pa.Array, pattern: str, field: Field, *, rounding: bool) -> pa.Array:
    """Fills in, exactly, the unread texts that fit the pattern: exponents, padding zeros, 19 digits."""
    if not (unread := lost(plain, values)).true_count:
        return values
    candidates = without(plain, pc.invert(unread))

    def exact(text: str) -> Any:
        try:
            if rounding:
                step = Decimal(1).scaleb(-(field.scale or 0))
                text = str(Decimal(text).quantize(step, ROUND_HALF_UP, DecimalContext(prec=field.precision)))
            return literal(field, text)
        except (ValueError, InvalidOperation):
            return None

    rare = without(candidates, pc.invert(matches(candidates, pattern)))
    return pc.coalesce(values, per_distinct(rare, exact, values.type))
