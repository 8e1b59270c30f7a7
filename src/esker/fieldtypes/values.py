"""Single Python values, from YAML and to their JSON form. Light to import, unlike the column writer that it calls."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field
from esker.fieldtypes.lazy import pa


def literal(field: Field, text: str) -> Any:
    """A text from YAML or the command line as a value of the field's type. Raises ValueError."""
    return type_of(field).literal(text)


def json_value(value: Any) -> Any:
    """A typed value, or a whole row, in its JSON form. A datetime without a zone is in UTC."""
    if isinstance(value, dict):
        return {name: json_value(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_value(item) for item in value]
    if not isinstance(value, Decimal | date | time):
        return value
    from esker.fieldtypes.text import json_form

    if isinstance(value, datetime):
        value = value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)
    return json_form(pa.array([value]))[0].as_py()


def enum_values(field: Field) -> list[Any]:
    """The allowed values in their JSON form, each once."""
    return list(dict.fromkeys(json_value(literal(field, text)) for text in field.enum or ()))


def bounds(field: Field) -> dict[str, Any]:
    """`minimum` and `maximum` in their JSON form, if the field has them."""
    texts = {"minimum": field.minimum, "maximum": field.maximum}
    return {name: json_value(literal(field, text)) for name, text in texts.items() if text is not None}
