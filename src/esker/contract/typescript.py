"""The pieces of schema.d.ts that a template must not get wrong: types and comments."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from esker.contract.schema_json import enum_values
from esker.fieldtypes.field import Field

_TYPES = {"integer": "number", "number": "number", "boolean": "boolean"}
_FORMS = {"date": "A date, as YYYY-MM-DD.", "datetime": "An ISO 8601 time in UTC.", "json": "JSON text."}
_INDENT = "  "


@dataclass(frozen=True)
class Member:
    """`type` and `comment` may have several lines. `comment` is empty when there is nothing to say."""

    name: str
    type: str
    comment: str


def members(fields: Mapping[str, Field]) -> list[Member]:
    return [Member(name, _type(field), comment(*_documentation(field))) for name, field in fields.items()]


def comment(*texts: str | None) -> str:
    """A doc comment that nothing in the texts can end early."""
    lines = [line.replace("*/", "*\\/") for text in texts if text for line in text.splitlines()]
    # On a comment's last line, @ts-expect-error and its kind are orders to the compiler.
    if len(lines) == 1 and "@" not in lines[0]:
        return f"/** {lines[0]} */"
    return "\n".join(["/**", *(f" * {line}".rstrip() for line in lines), " */"]) if lines else ""


def _documentation(field: Field) -> list[str | None]:
    form = f"A decimal with {field.scale} digits after the point." if field.type == "decimal" else None
    texts = [field.description, field.unit and f"Unit: {field.unit}", form or _FORMS.get(field.type)]
    inner = _documentation(field.items) if field.items else []
    return [*texts, *(f"Each item: {text}" for text in inner if text)]


def _type(field: Field) -> str:
    if field.enum:
        text = " | ".join(json.dumps(value) for value in enum_values(field))
    elif field.items:
        text = (
            f"({_type(field.items)})[]" if field.items.enum or not field.items.required else f"{_type(field.items)}[]"
        )
    elif field.fields:
        body = "\n".join(filter(None, [part for m in members(field.fields) for part in _declaration(m)]))
        text = "\n".join(["{", *(_INDENT + line for line in body.split("\n")), "}"])
    else:
        text = _TYPES.get(field.type, "string")
    return text if field.required else f"{text} | null"


def _declaration(member: Member) -> tuple[str, str]:
    return member.comment, f"{member.name}: {member.type};"
