"""The pipeline file that `new` writes."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from esker.authoring.new.fields import DraftField
from esker.authoring.new.patterns import END_MEANINGS
from esker.authoring.results import RowRange, Table
from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.registry import Broken, pipeline_from
from esker.config.yaml_file import read_yaml
from esker.publishing.job import Doubt
from esker.support.files import replace_text
from esker.support.templates import TemplateFiles


@dataclass
class Draft:
    project: Project
    path: Path
    id: str
    source: dict[str, Any]
    # The author's flags.
    table: str | None = None
    keep_wide: bool = False

    fields: dict[str, DraftField] = field(default_factory=lambda: {"unknown": DraftField({"type": "string"})})
    where: str | None = None
    accept: Sequence[str] = ()
    key: Sequence[str] = ()

    # What the draft gives.
    rows: int = 0
    account: Sequence[RowRange] = ()
    preview: Table | None = None
    doubts: tuple[Doubt, ...] = ()

    def save(self) -> Pipeline:
        """Writes the file, and reads it back as any other command would."""
        schema = self.project.root / "schemas" / "pipeline.json"
        has_schema = schema.exists() and self.path.is_relative_to(self.project.root)
        text = TemplateFiles(self.project.root).render(
            "scaffold/pipeline.yaml",
            draft=self,
            yaml=_inline_yaml,
            meanings=END_MEANINGS,
            schema=Path(os.path.relpath(schema, self.path.parent)).as_posix() if has_schema else None,
        )
        replace_text(self.path, text)
        file = read_yaml(self.path, self.project.shown(self.path), self.project.settings.limits)
        if isinstance(pipeline := pipeline_from(file, self.project), Broken):
            raise pipeline.error
        return pipeline


class _InlineDumper(yaml.SafeDumper):
    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, dict) and list(data) == ["type"]:
            data = data["type"]
        if isinstance(data, str) and not data.isprintable():
            # Only double quotes can hold a line break without starting a new line.
            return self.represent_scalar("tag:yaml.org,2002:str", data, style='"')
        return super().represent_data(data)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _inline_yaml(value: Any) -> str:
    """A value on one line. It is dumped inside a list, whose brackets are cut off, to get no document markers."""
    text = yaml.dump(
        [value], Dumper=_InlineDumper, default_flow_style=True, width=sys.maxsize, allow_unicode=True, sort_keys=False
    )
    return text.strip()[1:-1]
