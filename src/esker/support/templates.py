"""The Jinja files in templates/. A project's own templates/ overrides the built-in ones by name."""

import traceback
from pathlib import Path
from typing import Any

import jinja2
from jinja2.bccache import Bucket
from jinja2.sandbox import SandboxedEnvironment

from esker.support.errors import ConfigError, Location
from esker.support.files import shipped


class _CompiledTemplates(jinja2.BytecodeCache):
    """Keeps compiled templates for the whole process. Jinja compares each with the checksum of today's text."""

    def __init__(self) -> None:
        self._code: dict[str, bytes] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.bytecode_from_string(self._code.get(bucket.key, b""))

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._code[bucket.key] = bucket.bytecode_to_string()


_COMPILED = _CompiledTemplates()


class TemplateFiles:
    def __init__(self, project_root: Path | None = None) -> None:
        self._own = project_root / "templates" if project_root else None
        self.environment = SandboxedEnvironment(
            loader=jinja2.FileSystemLoader([*([self._own] if self._own else []), shipped("templates")]),
            autoescape=jinja2.select_autoescape(["html", "svg"]),
            bytecode_cache=_COMPILED,
            undefined=jinja2.StrictUndefined,
            keep_trailing_newline=True,
            trim_blocks=True,
            lstrip_blocks=True,
        )

    def render(self, template: str, /, **values: Any) -> str:
        try:
            return self.environment.get_template(template).render(values)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if self._own and Path(frame.filename).is_relative_to(self._own)]
            if not own or not self._own:
                raise
            where = Location(Path(own[-1].filename).relative_to(self._own.parent).as_posix(), own[-1].lineno)
            raise ConfigError(f"the template failed: {error}", where=where) from error
