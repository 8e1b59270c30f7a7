"""Collects the secret values that one pipeline's files refer to, so that they can be masked."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.templating import Scope
from esker.support.errors import ConfigError
from esker.support.masking import (
    DISTINCTIVE,
    SHORTEST_GUESS,
    Secrets,
    is_secret_name,
    issued_tokens,
    likely_secrets_in_environment,
    named_like_secrets,
    password_of,
    secret_parts,
)

# A long fetch may use many tokens of a kilobyte each, which whole would make too large a pattern.
_SEARCHED_END = 96
_DATE = re.compile(r"\d{4}-\d\d-\d\d[\dT :.+Z-]*")
_ENV_NAME = re.compile(r"""\benv\s*(?:\.\s*|\[\s*\\?["'])(\w+)""")


def env_values(project: Project, pipeline: Pipeline) -> list[str]:
    if project.settings.replay:
        return []
    names = _ENV_NAME.findall(repr([project.file.data, pipeline.file.data]))
    return [os.environ[name] for name in set(names) if name in os.environ]


def own_secrets(project: Project, pipeline: Pipeline, scope: Scope) -> Secrets:
    """The values to mask in the pipeline's lineage. They do not depend on what else the process has read."""
    return Secrets.of(_own_values(project, pipeline, scope))


def secrets_to_search_for(project: Project, pipeline: Pipeline, scope: Scope) -> Secrets:
    """What must not be in a published field."""
    return Secrets.of(value[-_SEARCHED_END:] for value in _echoed_values(project, pipeline, scope, DISTINCTIVE))


def secrets_to_withhold(project: Project, pipeline: Pipeline, scope: Scope) -> Secrets:
    """What is masked in source records that are written to a file, such as fixtures and rejected rows."""
    return Secrets.of(_echoed_values(project, pipeline, scope, SHORTEST_GUESS))


def _echoed_values(project: Project, pipeline: Pipeline, scope: Scope, shortest: int) -> list[str]:
    """The pipeline's secrets that a source may echo. Addresses, short values and dates are too often plain data."""
    values = _own_values(project, pipeline, scope)
    values += [token for client_secret, token in issued_tokens() if client_secret in values]
    if any(source.python or source.transform for source in pipeline.named_sources.values()):
        values += likely_secrets_in_environment()
    values += [part for value in values for part in secret_parts(value)]
    return [
        value
        for value in map(str.strip, values)
        if len(value) >= shortest and not ("://" in value or _DATE.fullmatch(value) or os.path.exists(value))  # noqa: PTH110
    ]


def _own_values(project: Project, pipeline: Pipeline, scope: Scope) -> list[str]:
    return [*env_values(project, pipeline), *named_like_secrets(project.overrides), *_credentials(pipeline, scope)]


def _credentials(pipeline: Pipeline, scope: Scope) -> Iterator[str]:
    def filled(text: str) -> str:
        # A template that cannot be filled in is reported where it is used.
        with suppress(ConfigError):
            return scope.render(text)
        return text

    for source in pipeline.named_sources.values():
        texts = [value for name, value in source.storage_options.items() if is_secret_name(name)]
        texts += [source.auth.bearer, source.auth.password] if source.auth else []
        texts += [source.auth.oauth2.client_secret] if source.auth and source.auth.oauth2 else []
        yield from (filled(text) for text in texts if isinstance(text, str))
        for url in [source.database.url] if source.database else source.url or ():
            yield password_of(filled(url))
