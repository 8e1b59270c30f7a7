"""`type: integer`, `number` and `decimal`."""

from __future__ import annotations

import math
import re
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation
from functools import partial
from typing import TYPE_CHECKING

from esker.fieldtypes.base import FieldKeys, FieldType, TypeSpec
from esker.fieldtypes.lazy import pa
from esker.fieldtypes.types.lazy_parsers import numbers

if TYPE_CHECKING:
    from esker.fieldtypes.parsing.context import ParseContext

_OPTIONS = ("decimal_mark", "thousands_mark", "marks", "negative", "minimum", "maximum", "enum")
_numeric_spec = partial(TypeSpec, options=_OPTIONS, cells="scalar", numeric=True, free_text=False)
_PLAIN_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?")


def _plain_number(text: str) -> Decimal:
    if not _PLAIN_NUMBER.fullmatch(text):
        raise ValueError(f"{text!r} is not a plain number such as 1234.5")
    return Decimal(text)


class IntegerType(FieldType):
    spec = _numeric_spec(
        json_schema={"type": "integer"},
        typescript="number",
        typescript_helper="integer",
        frictionless="integer",
        croissant="cr:Int64",
        odcs="integer",
        odcs_options={"format": "i64"},
        key="suggested",
        cursor=True,
    )

    def arrow_type(self) -> pa.DataType:
        return pa.int64()

    def literal(self, text: str) -> int:
        number = _plain_number(text)
        if number != number.to_integral_value() or not -(2**63) <= number < 2**63:
            raise ValueError(f"{text!r} is not a 64-bit integer")
        return int(number)

    def from_text(self, texts: pa.Array, context: ParseContext) -> pa.Array:
        return numbers.parse_integers(texts, self.field, context)

    def from_typed(self, values: pa.Array, context: ParseContext) -> pa.Array | None:
        return numbers.cast_integers(values, self.field, context)

    @classmethod
    def infer_from_text(cls, first: str) -> list[FieldKeys]:
        """A column is tried as a number, and narrowed once all its digits are known."""
        return []

    @classmethod
    def infer_from_arrow(cls, kind: pa.DataType) -> FieldKeys | None:
        return {"type": "integer"} if pa.types.is_integer(kind) else None


class NumberType(FieldType):
    spec = _numeric_spec(
        json_schema={"type": "number"},
        typescript="number",
        typescript_helper=None,
        frictionless="number",
        croissant="cr:Float64",
        odcs="number",
        odcs_options={"format": "f64"},
        compared_by_value=True,
        key="allowed",
    )

    def arrow_type(self) -> pa.DataType:
        return pa.float64()

    def literal(self, text: str) -> float:
        if not math.isfinite(number := float(_plain_number(text))):
            raise ValueError(f"{text!r} is too large for a number")
        return number

    def from_text(self, texts: pa.Array, context: ParseContext) -> pa.Array:
        return numbers.parse_floats(texts, self.field, context)

    def from_typed(self, values: pa.Array, context: ParseContext) -> pa.Array | None:
        if values.type == self.arrow_type():
            return numbers.finite(values, values, context)
        return numbers.cast_exactly(values, self.field)

    @classmethod
    def infer_from_text(cls, first: str) -> list[FieldKeys]:
        return [{"type": "number", "decimal_mark": mark} for mark in ".,"]

    @classmethod
    def infer_from_arrow(cls, kind: pa.DataType) -> FieldKeys | None:
        return {"type": "number"} if pa.types.is_floating(kind) else None


class DecimalType(FieldType):
    spec = _numeric_spec(
        options=("scale", "precision", "round", *_OPTIONS),
        needs="scale",
        parameters=("precision", "scale"),
        json_schema={"type": "string"},
        typescript="string",
        typescript_helper="decimal",
        spelling="A decimal with {scale} digits after the point.",
        frictionless="number",
        croissant="sc:Float",
        odcs="number",
        compared_by_value=True,
        key="allowed",
    )

    def arrow_type(self) -> pa.DataType:
        return pa.decimal128(self.field.precision, self.field.scale)

    def json_schema(self) -> dict[str, str]:
        fraction = rf"\.[0-9]{{{self.field.scale}}}" if self.field.scale else ""
        return super().json_schema() | {"pattern": f"^-?[0-9]+{fraction}$"}

    def literal(self, text: str) -> Decimal:
        precision, scale = self.field.precision, self.field.scale
        exact = Context(prec=precision, traps=[Inexact, InvalidOperation])
        try:
            return exact.plus(_plain_number(text).quantize(Decimal(1).scaleb(-(scale or 0)), context=exact))
        except DecimalException:
            raise ValueError(f"{text!r} does not fit precision {precision} and scale {scale}") from None

    def from_text(self, texts: pa.Array, context: ParseContext) -> pa.Array:
        return numbers.parse_decimals(texts, self.field, context)

    def from_typed(self, values: pa.Array, context: ParseContext) -> pa.Array | None:
        return numbers.cast_exactly(values, self.field)

    @classmethod
    def infer_from_text(cls, first: str) -> list[FieldKeys]:
        """A column is tried as a number, and narrowed once all its digits are known."""
        return []

    @classmethod
    def infer_from_arrow(cls, kind: pa.DataType) -> FieldKeys | None:
        if not pa.types.is_decimal128(kind) or kind.scale < 0:
            return None
        return {"type": "decimal", "scale": kind.scale} | ({"precision": kind.precision} if kind.precision > 18 else {})
