"""Finds the secrets that a run could let slip, before any template has read them."""

import os
import re
from collections.abc import Iterator

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.masking import is_secret_name, remember

_ENV_NAME = re.compile(r"""\benv\s*(?:\.\s*|\[\s*\\?["'])(\w+)""")
# A name such as sort_key proves little, and hiding a short word everywhere would garble every message.
_SHORTEST_GUESS = 8


def remember_secrets(project: Project, pipeline: Pipeline) -> None:
    for value in (*_from_env(project, pipeline), *_named_like_secrets(dict(project.overrides))):
        remember(value)


def also_hidden_in_logs(project: Project, pipeline: Pipeline) -> list[str]:
    """A child inherits the whole environment, and its output is masked a line at a time."""
    values = [*_from_env(project, pipeline), *_named_like_secrets(dict(os.environ))]
    lines = {line.strip() for value in values for line in value.splitlines()}
    return sorted((line for line in lines if len(line) >= _SHORTEST_GUESS), key=len, reverse=True)


def _from_env(project: Project, pipeline: Pipeline) -> list[str]:
    names = _ENV_NAME.findall(repr([project.file.data, pipeline.file.data]))
    return [os.environ[name] for name in set(names) if name in os.environ]


def _named_like_secrets(values: dict[str, str]) -> Iterator[str]:
    return (value for name, value in values.items() if is_secret_name(name) and len(value) >= _SHORTEST_GUESS)
