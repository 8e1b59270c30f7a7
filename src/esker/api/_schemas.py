"""Generates the files of schemas/ from the models."""

import json
import pkgutil
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from esker.api._document import Document
from esker.config.pipeline import Pipeline
from esker.config.project import Settings
from esker.contract.lineage import Lineage
from esker.contract.log import Entry
from esker.contract.manifest import Manifest


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        from datetime import timedelta

        from esker.config.amounts import Allowance, duration_text

        if isinstance(dft, timedelta | Allowance):
            return duration_text(dft) if isinstance(dft, timedelta) else str(dft)
        return super().encode_default(dft)


def _text(model: type[BaseModel], mode: Literal["validation", "serialization"]) -> str:
    schema = model.model_json_schema(mode=mode, schema_generator=_Generator)
    return json.dumps({"$schema": _Generator.schema_dialect, **schema}, indent=2, ensure_ascii=False) + "\n"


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
    }
    return {name: _text(model, "validation") for name, model in stored.items()} | {
        name: _text(model, "serialization") for name, model in _documents(Document).items()
    }
