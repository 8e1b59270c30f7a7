"""schema.json: writes the JSON Schema of one row, laid out as Pydantic would, and reads it back as a Shape.

A published version needs a byte-identical file for ever, so the document is built here and not by a library.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from esker.contract.fields import Shape
from esker.fieldtypes.base import field_types, type_of
from esker.fieldtypes.field import Field
from esker.fieldtypes.values import bounds, enum_values, literal
from esker.support.errors import PermanentError
from esker.support.models import json_text

Schema = dict[str, Any]

_OWN = "x-esker"
_DEFINITIONS = "#/$defs/"
_KEYWORDS = {
    "pattern": "pattern",
    "min_length": "minLength",
    "max_length": "maxLength",
    "min_items": "minItems",
    "max_items": "maxItems",
}
_OWN_KEYS = ("unit", "unique", "frequency")
_BOUNDS = ("minimum", "maximum")


class BadSchema(PermanentError):
    pass


def type_name(text: str) -> str:
    """An id or name in PascalCase: us.sec.companies gives UsSecCompanies."""
    return "".join(word[:1].upper() + word[1:] for word in re.split(r"[._]", text))


def schema_json(shape: Shape) -> str:
    definitions: Schema = {}
    schema = _object(shape.columns(), type_name(shape.id), definitions)
    schema |= {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        _OWN: {"entity_type": shape.entity_type, "id": shape.id, "key": list(shape.key)},
    }
    if definitions:
        schema["$defs"] = _sorted(definitions)
    return json_text(_sorted(schema))


def _sorted(schema: Schema) -> Schema:
    return dict(sorted(schema.items()))


def _object(fields: Mapping[str, Field], title: str, definitions: Schema) -> Schema:
    properties = {}
    for name, field in fields.items():
        schema = _property(field, title + type_name(name), definitions)
        schema["title"] = name.title().replace("_", " ").strip()
        properties[name] = _sorted(schema if field.required else schema | {"default": None})
    required = [name for name, field in fields.items() if field.required]
    return {"properties": properties, **({"required": required} if required else {}), "title": title, "type": "object"}


def _property(field: Field, title: str, definitions: Schema) -> Schema:
    value = _sorted(_value(field, title, definitions))
    schema: Schema = value if field.required else {"anyOf": [value, {"type": "null"}]}
    own: Schema = {name: stated for name in _OWN_KEYS if (stated := getattr(field, name))}
    own |= {name: value for name, value in type_of(field).parameters.items() if value is not None}
    # JSON Schema bounds only numbers.
    if not type_of(field).spec.is_json_number:
        own |= bounds(field)
    if own:
        schema[_OWN] = _sorted(own)
    if field.description:
        schema["description"] = field.description
    return _sorted(schema)


def _value(field: Field, title: str, definitions: Schema) -> Schema:
    if field.fields:
        while title in definitions:
            title += "_"
        # Reserves the name before nested objects choose theirs.
        definitions[title] = None
        definitions[title] = _object(field.fields, title, definitions)
        return {"$ref": _DEFINITIONS + title}
    schema = type_of(field).json_schema()
    schema |= {word: getattr(field, name) for name, word in _KEYWORDS.items() if getattr(field, name) is not None}
    if field.items:
        schema["items"] = _property(field.items, title + "Item", definitions)
    if field.enum:
        schema["enum"] = enum_values(field)
    return schema | bounds(field) if type_of(field).spec.is_json_number else schema


def parse_schema(content: bytes) -> Schema:
    try:
        schema: Schema = json.loads(content)
    except (RecursionError, ValueError) as error:
        raise BadSchema(f"schema.json is not JSON: {error}") from error
    return schema


def shape_of(schema: Schema) -> Shape:
    """The Shape that a schema.json describes. Raises BadSchema, since the document may come from anyone's hub."""
    try:
        own = schema.get(_OWN, {})
        columns = _fields(schema, dict(schema.get("$defs", {})))
        fields = {name: field for name, field in columns.items() if not name.startswith("esker_")}
        key, entity_type = tuple(own.get("key", ())), own.get("entity_type")
        if not set(key) <= set(fields):
            raise ValueError("its key names a field that it does not have")
        return Shape(str(own.get("id", "")), fields, key, None if entity_type is None else str(entity_type))
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        raise BadSchema("schema.json is not one that Esker writes", details=[reason]) from error


def _fields(schema: Schema, definitions: Schema) -> dict[str, Field]:
    return {name: _field(described, definitions) for name, described in schema["properties"].items()}


def _field(schema: Schema, definitions: Schema) -> Field:
    value = schema["anyOf"][0] if "anyOf" in schema else schema
    own = schema.get(_OWN, {})
    if "$ref" in value:
        # Each definition is used once, so a document cannot make this loop or multiply.
        value = definitions.pop(value["$ref"][len(_DEFINITIONS) :])
    found = _type_of_schema(value, own)
    spec = field_types()[found].spec
    keys: Schema = {name: own.get(name) for name in (*_OWN_KEYS, *spec.parameters)}
    keys |= {"type": found, "required": "anyOf" not in schema, "description": schema.get("description")}
    keys |= {name: value.get(word) for name, word in _KEYWORDS.items() if name in spec.options}
    if "fields" in spec.options:
        keys["fields"] = _fields(value, definitions)
    if "items" in spec.options:
        keys["items"] = _field(value["items"], definitions)
    if "enum" in value:
        keys["enum"] = [_text(item) for item in value["enum"]]
    keys |= {name: _text(place[name]) for name in _BOUNDS for place in (value, own) if name in place}
    field = Field.model_validate(keys)
    # Raise now for a literal that is not of the field's type.
    for text in (field.minimum, field.maximum, *(field.enum or ())):
        if text is not None:
            literal(field, text)
    return field


def _type_of_schema(value: Schema, own: Schema) -> str:
    """The most specific type that fits: a date's schema, or a decimal's, fits a string too."""
    fits = {
        name: len(spec.json_schema) + len(own.keys() & spec.parameters)
        for name, field_type in field_types().items()
        if (spec := field_type.spec).json_schema.items() <= value.items()
        and (spec.needs not in spec.parameters or spec.needs in own)
    }
    return max(fits, key=fits.__getitem__)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
