"""Generates the files of schemas/ from the models."""

import pkgutil
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from esker.api._document import Document
from esker.config.amounts import Allowance, duration_text
from esker.config.pipeline import Pipeline
from esker.config.project import Settings
from esker.contract.heartbeat import Heartbeat
from esker.contract.lineage import Lineage
from esker.contract.log import Entry
from esker.contract.manifest import Manifest
from esker.contract.recipe import Recipe
from esker.support.models import Written, as_list, json_text

_BOOLEAN_WORDS = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n")


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        if isinstance(dft, timedelta):
            return duration_text(dft)
        return str(dft) if isinstance(dft, Allowance) else super().encode_default(dft)


class _YamlGenerator(_Generator):
    """For the files that users write. Esker reads each scalar as text, so `"3"` and `yes` are valid, as is no value."""

    def bool_schema(self, schema: Any) -> JsonSchemaValue:
        # A JSON Schema pattern has no flag for ignoring case.
        words = "|".join("".join(f"[{letter.upper()}{letter}]" for letter in word) for word in _BOOLEAN_WORDS)
        return {"type": ["boolean", "string", "integer"], "pattern": f"^({words}|0|1)$", "minimum": 0, "maximum": 1}

    def int_schema(self, schema: Any) -> JsonSchemaValue:
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": r"^[-+]?[0-9_]+(\.0+)?$"}

    def float_schema(self, schema: Any) -> JsonSchemaValue:
        return super().float_schema(schema) | {"type": ["number", "string"], "pattern": "^[-+0-9_.eE]+$"}

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        optional = super().default_schema(schema)
        if "type" in optional and "enum" not in optional:
            return optional | {"type": list(dict.fromkeys([*as_list(optional["type"]), "null"]))}
        if schema.get("default", ...) is None:
            return optional
        return super().default_schema(schema | {"schema": core_schema.nullable_schema(schema["schema"])})


def _text(model: type[BaseModel], mode: Literal["validation", "serialization"]) -> str:
    generator = _YamlGenerator if issubclass(model, Written) else _Generator
    schema = model.model_json_schema(mode=mode, schema_generator=generator)
    return json_text({"$schema": generator.schema_dialect, **schema})


def _documents(base: type[Document]) -> dict[str, type[Document]]:
    found = {}
    for model in base.__subclasses__():
        if isinstance(name := model.model_fields["document"].default, str):
            found[name.replace("/", "-") + ".json"] = model
        found |= _documents(model)
    return found


def json_schemas() -> dict[str, str]:
    """Each file's name and text. The document `esker/list/1` is described by `esker-list-1.json`."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        import_module(f"esker.api.{module.name}")
    stored: dict[str, type[BaseModel]] = {
        "project.json": Settings,
        "pipeline.json": Pipeline,
        "lineage.json": Lineage,
        "manifest.json": Manifest,
        "log-entry.json": Entry,
        "heartbeat.json": Heartbeat,
        "recipe.json": Recipe,
    }
    return {name: _text(model, "validation") for name, model in stored.items()} | {
        name: _text(model, "serialization") for name, model in _documents(Document).items()
    }
