"""A pipeline's definition: its keys after `defaults`, the vars that it uses, and its SQL and Python files.

Comments, layout and the project's place on disk are no part of it. Nor are the files that its sources read.
"""

import ast
import hashlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.secrets import own_secrets
from esker.config.templating import texts_in
from esker.config.user_code import FUNCTION
from esker.contract.manifest import DESCRIPTIVE
from esker.support.errors import ConfigError
from esker.support.masking import MASK, is_secret_name

NO_EFFECT_ON_ROWS = {
    *DESCRIPTIVE,
    *("pipeline_version", "owner", "tags", "active", "publish", "keep_source", "consumers", "sla"),
}
_SQL_KEYS = ("query", "where", "expr", "sql", "assert")
# The names below these are a service's, so a `query` there need not be SQL.
_REQUEST_KEYS = ("url_params", "json_body", "headers", "storage_options")
_SQL_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/|\{\#.*?\#\})
    |\{\{.*?\}\}|\{%.*?%\}|[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|"(?:[^"]|"")*"|\$(?P<tag>\w*)\$.*?\$(?P=tag)\$
    |\$?\w+|\S""",
    re.DOTALL | re.VERBOSE,
)
_NAMED_VAR = re.compile(r"(?:\bvars\.|\$)(\w+)")
# As in vars[name], or in Python, where any of them may be read.
_ANY_VAR = re.compile(r"\bvars\b(?!\.)")


@dataclass(frozen=True)
class Definition:
    """Two are equal if the pipelines are. `files` holds the code, normalised, by its path in the project."""

    keys: dict[str, Any]
    variables: dict[str, str]
    files: dict[str, str]

    @property
    def digest(self) -> str:
        return f"sha256:{hashlib.sha256(self._text.encode()).hexdigest()}"

    @property
    def uses_run_date(self) -> bool:
        return "run_date" in self._text

    @property
    def _text(self) -> str:
        return json.dumps([self.keys, self.variables, self.files], sort_keys=True)


def definition_of(project: Project, pipeline: Pipeline, *, rows_only: bool = False) -> Definition:
    """`rows_only` leaves out the keys that cannot change a row, such as `title` and `cadence`."""
    left_out = NO_EFFECT_ON_ROWS if rows_only else set()
    keys = _normalised(pipeline.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude=left_out))
    files = {project.shown(path): code for path, code in _code_files(project, pipeline)}
    texts = [text for _, text in texts_in(keys, ())]
    variables = variables_used(project, [*texts, *files.values()])
    # The digest is published with a release, and would let a weak secret be guessed. A model's stays on this machine.
    if pipeline.publish and variables.keys() & project.overrides:
        variables |= dict.fromkeys(secret_overrides(project, pipeline) & variables.keys(), MASK)
    return Definition(keys, variables, files)


def secret_overrides(project: Project, pipeline: Pipeline) -> set[str]:
    """The names of the `--var` values that are named like secrets, however short, or serve as credentials."""
    secrets = own_secrets(project, pipeline, project.scope())
    return {name for name, value in project.overrides.items() if is_secret_name(name) or secrets.mask(value) != value}


def _normalised(value: Any, key: str = "") -> Any:
    if key in _REQUEST_KEYS:
        return value
    if isinstance(value, dict):
        items = {name: _normalised(item, name) for name, item in value.items()}
        # The order of these decides the order of columns and rows.
        return [list(item) for item in items.items()] if key in ("fields", "for_each") else items
    if isinstance(value, list):
        return [_normalised(item) for item in value]
    return _normalised_sql(value) if key in _SQL_KEYS and isinstance(value, str) else value


def _normalised_sql(sql: str) -> str:
    return " ".join(token[0] for token in _SQL_TOKEN.finditer(sql) if not token["comment"])


def variables_used(project: Project, texts: list[str]) -> dict[str, str]:
    """The vars that the texts name, and those that these name in turn, as they are written."""
    known = {**project.settings.vars, **project.overrides}
    used: dict[str, str] = {}
    for text in texts:
        for name in known if _ANY_VAR.search(text) else _NAMED_VAR.findall(text):
            if name in known and name not in used:
                used[name] = known[name]
                texts.append(known[name])
    return used


def _code_files(project: Project, pipeline: Pipeline) -> Iterator[tuple[Path, str]]:
    """The query file, the Python files that the pipeline names, and the project's modules that those import."""
    if (query := pipeline.query_path) and query.is_file():
        yield query, _normalised_sql(query.read_text("utf-8-sig", "replace"))
    paths = [path for path in dict.fromkeys(_python_files(project, pipeline)) if path.is_file()]
    folders = [*(path.parent for path in paths), project.pipelines_folder, project.root]
    for path in paths:
        try:
            tree = ast.parse(path.read_bytes())
        except (SyntaxError, ValueError):
            yield path, path.read_text("utf-8", "replace")
            continue
        yield path, ast.unparse(tree)
        imported = dict.fromkeys(_imported_files(tree, [path.parent, *folders]))
        paths += [module for module in imported if module not in paths]


def _python_files(project: Project, pipeline: Pipeline) -> Iterator[Path]:
    top = "source" if pipeline.source else "sources"
    named = [(top, text) for source in pipeline.named_sources.values() for text in (source.python, source.transform)]
    for key, text in [*named, *(("tasks", task.python) for task in pipeline.tasks.values())]:
        try:
            match = FUNCTION.fullmatch(project.scope().render(text or ""))
        except ConfigError:
            continue  # the build reports it
        if match:
            yield Path(os.path.normpath(pipeline.folder_of(key) / match[1]))


def _imported_files(tree: ast.AST, folders: list[Path]) -> Iterator[Path]:
    """The files in these folders that an import statement may load."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = (node.module or "").split(".") if isinstance(node, ast.ImportFrom) else []
            for parts in ([*filter(None, package), *alias.name.split(".")] for alias in node.names):
                stems = (folder.joinpath(*parts[: end + 1]) for folder in folders for end in range(len(parts)))
                files = (file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py"))
                yield from filter(Path.is_file, files)
