"""The TypeScript types and escaped doc comments that the template of schema.d.ts is given."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field
from esker.fieldtypes.values import enum_values

_INDENT = "  "


@dataclass(frozen=True)
class Member:
    """A member of an interface. `type` and `comment` may have several lines, and `comment` may be empty."""

    name: str
    type: str
    comment: str


def members(fields: Mapping[str, Field]) -> list[Member]:
    return [Member(name, _type(field), comment(*_documentation(field))) for name, field in fields.items()]


def comment(*texts: str | None) -> str:
    """A doc comment of the texts, escaped so that none can end it early."""
    lines = [line.replace("*/", "*\\/") for text in texts if text for line in text.splitlines()]
    # On a comment's last line, @ts-expect-error and its kind are compiler directives.
    if len(lines) == 1 and "@" not in lines[0]:
        return f"/** {lines[0]} */"
    return "\n".join(["/**", *(f" * {line}".rstrip() for line in lines), " */"]) if lines else ""


def _documentation(field: Field) -> list[str | None]:
    field_type = type_of(field)
    spelling = (field_type.spec.spelling or "").format(**field_type.parameters)
    texts = [field.description, field.unit and f"Unit: {field.unit}", spelling]
    inner = _documentation(field.items) if field.items else []
    return [*texts, *(f"Each item: {text}" for text in inner if text)]


def _type(field: Field) -> str:
    if field.enum:
        text = " | ".join(json.dumps(value) for value in enum_values(field))
    elif field.items:
        item = _type(field.items)
        text = f"({item})[]" if field.items.enum or not field.items.required else f"{item}[]"
    elif field.fields:
        parts = [part for each in members(field.fields) for part in (each.comment, f"{each.name}: {each.type};")]
        body = "\n".join(filter(None, parts))
        text = "\n".join(["{", *(_INDENT + line for line in body.split("\n")), "}"])
    else:
        text = type_of(field).spec.typescript
    return text if field.required else f"{text} | null"
