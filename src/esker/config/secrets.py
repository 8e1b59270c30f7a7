"""Collects the secret values that one pipeline's files refer to, so that they can be masked."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.templating import Scope
from esker.support.errors import ConfigError
from esker.support.masking import Secrets, is_secret_name

_ENV_NAME = re.compile(r"""\benv\s*(?:\.\s*|\[\s*\\?["'])(\w+)""")
_URL_PASSWORD = re.compile(r"://[^/:]*:([^/]*)@")
# A name such as sort_key proves little, and hiding a short word everywhere would garble every message.
SHORTEST_GUESS = 8


def env_values(project: Project, pipeline: Pipeline) -> list[str]:
    names = _ENV_NAME.findall(repr([project.file.data, pipeline.file.data]))
    return [os.environ[name] for name in set(names) if name in os.environ]


def named_like_secrets(values: Mapping[str, str]) -> Iterator[str]:
    return (value for name, value in values.items() if is_secret_name(name) and len(value) >= SHORTEST_GUESS)


def own_secrets(project: Project, pipeline: Pipeline, scope: Scope) -> Secrets:
    """The values to mask in the pipeline's lineage. They do not depend on what else the process has read."""
    return Secrets.of(
        [*env_values(project, pipeline), *named_like_secrets(project.overrides), *_credentials(pipeline, scope)]
    )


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
            yield from map(unquote, _URL_PASSWORD.findall(filled(url)))
