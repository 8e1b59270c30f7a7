"""Finds the secrets that a run could let slip, before any template has read them."""

import os

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.secrets import SHORTEST_GUESS, env_values, named_like_secrets
from esker.support.masking import remember


def remember_secrets(project: Project, pipeline: Pipeline) -> None:
    for value in (*env_values(project, pipeline), *named_like_secrets(project.overrides)):
        remember(value)


def also_hidden_in_logs(project: Project, pipeline: Pipeline) -> list[str]:
    """A child inherits the whole environment, and its output is masked a line at a time."""
    values = [*env_values(project, pipeline), *named_like_secrets(os.environ)]
    lines = {line.strip() for value in values for line in value.splitlines()}
    return sorted((line for line in lines if len(line) >= SHORTEST_GUESS), key=len, reverse=True)
