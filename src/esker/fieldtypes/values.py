"""Single values: from the text in a YAML file, and to their JSON form."""

import math
import re
from datetime import UTC, date, datetime
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation
from typing import Any
from zoneinfo import ZoneInfo

from esker.fieldtypes.field import Field

TRUE_TEXTS = ("true", "yes", "y", "t", "1")
FALSE_TEXTS = ("false", "no", "n", "f", "0")
_PLAIN_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?")


def literal(field: Field, text: str) -> Any:
    """A `default`, bound or `enum` value as the field's type. Raises ValueError, saying what was expected."""
    match field.type:
        case "integer" | "number" | "decimal":
            if not _PLAIN_NUMBER.fullmatch(text):
                raise ValueError(f"{text!r} is not a plain number such as 1234.5")
            return _number(field, text)
        case "boolean":
            if text.lower() not in TRUE_TEXTS + FALSE_TEXTS:
                raise ValueError(f"{text!r} is not true or false")
            return text.lower() in TRUE_TEXTS
        case "date" | "datetime":
            moment = _moment(field, text)
            if field.type == "date":
                if moment.time() != datetime.min.time():
                    raise ValueError(f"{text!r} is not a date such as 2024-01-31")
                return moment.date()
            return (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(field.assume_timezone))).astimezone(UTC)
    return text


def _number(field: Field, text: str) -> int | float | Decimal:
    number = Decimal(text)
    if field.type == "number":
        if not math.isfinite(float(number)):
            raise ValueError(f"{text!r} is too large for a number")
        return float(number)
    if field.type == "integer":
        if number != number.to_integral_value() or not -(2**63) <= number < 2**63:
            raise ValueError(f"{text!r} is not a 64-bit integer")
        return int(number)
    exact = Context(prec=field.precision, traps=[Inexact, InvalidOperation])
    try:
        return exact.plus(number.quantize(Decimal(1).scaleb(-(field.scale or 0)), context=exact))
    except DecimalException:
        raise ValueError(f"{text!r} does not fit precision {field.precision} and scale {field.scale}") from None


def _moment(field: Field, text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        for form in field.date_format or ():
            try:
                return datetime.strptime(text, form)  # noqa: DTZ007
            except ValueError:
                continue
    example = "2024-01-31" if field.type == "date" else "2024-01-31T09:30:00Z"
    raise ValueError(f"{text!r} is not a {field.type} such as {example}")


def json_value(value: Any) -> Any:
    """A typed value, or a whole row, in its JSON form."""
    match value:
        case dict():
            return {name: json_value(item) for name, item in value.items()}
        case list() | tuple():
            return [json_value(item) for item in value]
        case Decimal():
            return f"{value:f}"
        case datetime():
            text = (value.astimezone(UTC) if value.tzinfo else value).replace(tzinfo=None).isoformat()
            return (text.rstrip("0") if value.microsecond else text) + "Z"
        case date():
            return value.isoformat()
    return value
