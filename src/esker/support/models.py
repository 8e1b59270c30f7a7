"""The bases of all models, and the ways in which YAML lets a value be written short."""

import json
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, TypeVar

import pydantic
from pydantic import BaseModel, BeforeValidator, ConfigDict, WithJsonSchema, model_validator

T = TypeVar("T")


class Record(BaseModel):
    """Data that Esker writes. Unknown fields are ignored, so that what a later version adds does no harm."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Written(BaseModel):
    """Data that a user writes. An unknown key is an error, and a key with no value counts as absent."""

    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid")
    # The key that a text stands for when it is written in place of the mapping.
    short_key: ClassVar[str | None] = None

    @model_validator(mode="before")
    @classmethod
    def _drop_unset(cls, value: Any) -> Any:
        value = cls.expand(value)
        if not isinstance(value, dict):
            return value
        known = cls.key_names()
        return {k: v for k, v in value.items() if not k.startswith("x-") and (v is not None or k not in known)}

    @classmethod
    def expand(cls, value: Any) -> Any:
        """The mapping that a short form stands for."""
        return {cls.short_key: value} if cls.short_key and isinstance(value, str) else value

    @classmethod
    def key_names(cls) -> list[str]:
        return [info.alias or name for name, info in cls.model_fields.items()]

    @classmethod
    def short_form(cls) -> dict[str, Any] | None:
        """The JSON Schema of what `expand` accepts besides a mapping."""
        return {"type": "string"} if cls.short_key else None

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: Any) -> Any:
        schema = handler(core_schema)
        target = handler.resolve_ref_schema(schema)
        if "properties" in target:
            target["patternProperties"] = {"^x-": {}}
            if short := cls.short_form():
                mapping = dict(target)
                target.clear()
                target["anyOf"] = [short, mapping]
        return schema


def key(description: str, default: Any = None, **options: Any) -> Any:
    """A YAML key, with the description that editors show. A default of `...` makes it required."""
    return pydantic.Field(default, description=description, **options)


def rule(test: Callable[[Any], object], expected: str) -> pydantic.AfterValidator:
    """A validator that says what was expected in the user's terms."""

    def check(value: Any) -> Any:
        if not test(value):
            raise ValueError(f"{value!r} is not {expected}")
        return value

    return pydantic.AfterValidator(check)


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


# Esker reads every scalar as text, but an editor's YAML parser sees numbers, booleans and null.
SCALAR: dict[str, Any] = {"type": ["string", "number", "boolean", "null"]}
Text = Annotated[str, WithJsonSchema(SCALAR)]
Texts = Annotated[
    tuple[Text, ...], BeforeValidator(as_list), WithJsonSchema({"anyOf": [SCALAR, {"type": "array", "items": SCALAR}]})
]


def json_text(document: object) -> str:
    """A JSON file as Esker writes it. Published files are hashed, so these bytes must not change."""
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
