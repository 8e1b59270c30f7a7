"""The copy of a pipeline that is kept: `defaults` merged in, and no comments, tasks, schedule or credentials."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from esker.config.definition import definition_of, variables_used
from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.templating import Scope, is_template, names_mentioned, texts_in
from esker.config.yaml_file import Plain
from esker.support.encoding import decode
from esker.support.errors import ConfigError
from esker.support.masking import (
    MASK,
    SHORTEST_GUESS,
    Secrets,
    is_secret_name,
    named_like_secrets,
    secret_parts,
    without_credentials,
)

_LEFT_OUT = {"tasks", "needs", "upstream_wait", "cadence", "sla", "active", "consumers", "keep_source", "rate_limit"}
# Any value of these may be a credential, whatever it is called.
_CREDENTIALS = ("headers", "auth", "storage_options")
_PARAMETERS = ("url_params", "json_body")
_CREDENTIAL_HEADER = re.compile(r"\bauth(orization)?\b|cookie|bearer", re.IGNORECASE)
# A header's credential is one part of it, as in "Bearer TOKEN" or "a=1; session=TOKEN".
_HEADER_PARTS = re.compile(r"[\s;]+(?:\w+=)?|^\w+=(?=[^=])")
_TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)


class PipelineCopy:
    """`files` holds the pipeline and its code, by their paths from the folder that they all lie under."""

    def __init__(self, project: Project, pipeline: Pipeline, scope: Scope, known: Secrets) -> None:
        self._project, self._pipeline, self._scope = project, pipeline, scope
        self._found: list[str] = []
        self._note(*named_like_secrets(scope.variables))
        keys = self._keys()
        # `known`, and the credentials that were found written in the pipeline.
        self.secrets = Secrets(known.forms | Secrets.of(self._found).forms)
        bare = pipeline.model_copy(update={"tasks": {}})
        paths = [Path(os.path.normpath(project.root / name)) for name in definition_of(project, bare).files]
        own = pipeline.folder / "pipeline.yaml"
        texts = {own: _yaml_text(self._masked(keys)), **{path: self._code(path) for path in paths}}
        top = os.path.commonpath([path.parent for path in texts])
        self.name = own.relative_to(top).as_posix()
        self.files = {path.relative_to(top).as_posix(): text for path, text in texts.items()}
        used = variables_used(project, list(texts.values()))
        self.variables = {name: self._variable(name, text) for name, text in used.items()}

    def _keys(self) -> dict[str, Any]:
        pipeline = self._pipeline
        keys = _worth_keeping({"id": pipeline.id, **self._project.settings.defaults, **pipeline.file.data})
        if path := pipeline.query_path:
            keys["query_file"] = self._relative(path)
        if pipeline.source:
            keys["source"] = self._source(keys["source"])
        else:
            keys["sources"] = {name: self._source(source) for name, source in keys["sources"].items()}
        return keys

    def _source(self, written: dict[str, Any]) -> dict[str, Any]:
        source, pipeline = _worth_keeping(written), self._pipeline
        for option, value in source.items():
            if option in ("python", "transform"):
                with suppress(ConfigError):
                    folder = pipeline.folder_of("source" if pipeline.source else "sources")
                    source[option] = self._relative(folder / self._scope.render(value))
            elif option in (*_CREDENTIALS, *_PARAMETERS, "url", "database"):
                source[option] = self._withheld(value, (option,))
        return source

    def _relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._pipeline.folder)).as_posix()

    def _withheld(self, value: Any, keys: tuple[str, ...]) -> Any:
        """An option of a request, with a mask in place of each credential."""
        if isinstance(value, dict):
            return {name: self._withheld(item, (*keys, name)) for name, item in value.items()}
        if isinstance(value, list):
            return [self._withheld(item, keys) for item in value]
        if not isinstance(value, str):
            return value
        if keys in (("url",), ("database", "url"), ("auth", "oauth2", "token_url")):
            return self._address(value)
        is_named = any(is_secret_name(name) or _CREDENTIAL_HEADER.search(name) for name in keys[-1:])
        for text in self._filled(value) if is_named else ():
            self._note(*(_HEADER_PARTS.split(text) if keys[0] == "headers" else [text]))
        return MASK + _run_values(value) if is_named or keys[0] in _CREDENTIALS else value

    def _address(self, template: str) -> str:
        tags = _TAG.findall(template)
        numbers = iter(range(len(tags)))
        written = _TAG.sub(lambda _: f"\0{next(numbers)}\0", template)
        public = without_credentials(written)
        self._note(*(part for part in secret_parts(written) if part not in public and "\0" not in part))
        for place, tag in enumerate(tags):
            if f"\0{place}\0" not in public:
                self._note(*self._filled(tag))
        return re.sub(r"\x00(\d+)\x00", lambda place: tags[int(place[1])], public)

    def _filled(self, template: str) -> list[str]:
        """Its value, unless it has none or differs between runs, as no credential does."""
        with suppress(ConfigError):
            return [] if _run_values(template) else [self._scope.render(template)]
        return []

    def _note(self, *secrets: str) -> None:
        """A name such as sort_key or keyword proves little, so a phrase or a field's name is not taken for one."""
        fields = repr(self._pipeline.fields)
        self._found += [
            text for text in secrets if len(text) >= SHORTEST_GUESS and " " not in text and text not in fields
        ]

    def _masked(self, value: Any) -> Any:
        """As `Secrets.mask_all`, but it keeps unquoted scalars so, and leaves the addresses in SQL alone."""
        if isinstance(value, dict):
            return {name: self._masked(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._masked(item) for item in value]
        return self._without_secrets(value) if isinstance(value, str) else value

    def _without_secrets(self, text: str) -> str:
        return self.secrets.mask(text) if self.secrets.forms and re.search(self.secrets.pattern, text) else text

    def _code(self, path: Path) -> str:
        content = path.read_bytes()
        # Python names its own encoding, so its bytes must stay as they are.
        return self._without_secrets(
            content.decode(errors="surrogateescape") if path.suffix == ".py" else decode(content)
        )

    def _variable(self, name: str, text: str) -> str:
        text = self._without_secrets(without_credentials(text) if "://" in text else text)
        if name in self._scope.verbatim and is_template(text):
            return text.replace("{", "{{ '{' }}")
        return str(text)


def options_reading_env(pipeline: Pipeline) -> Iterator[str]:
    """The options that decide how a file is read and use `env`, whose values are never kept."""
    request = {*_CREDENTIALS, *_PARAMETERS, "url", "database", "pipeline", "dataset", "rate_limit"}
    for source in pipeline.named_sources.values():
        for option, value in source:
            if option not in request and any("env" in names_mentioned(text) for _, text in texts_in(value, ())):
                yield option


def _worth_keeping(keys: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in keys.items()
        if name not in _LEFT_OUT and not name.startswith("x-") and value is not None
    }


def _run_values(template: str) -> str:
    """A tag for each of `since`, `run_date` and the `for_each` names that the template uses."""
    return "".join(f"{{{{ {name} }}}}" for name in sorted(names_mentioned(template) - {"env", "vars"}))


class _AsWritten(yaml.BaseDumper):
    """Quotes a scalar only if it was quoted, since that decides what some mean."""

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, dict):
            pairs = [(self.represent_data(_key(name)), self.represent_data(item)) for name, item in data.items()]
            return yaml.MappingNode(self.DEFAULT_MAPPING_TAG, pairs, flow_style=False)
        if isinstance(data, list):
            return yaml.SequenceNode(self.DEFAULT_SEQUENCE_TAG, list(map(self.represent_data, data)), flow_style=False)
        style = None if data is None or isinstance(data, Plain) else "|" if "\n" in data else '"'
        return yaml.ScalarNode(self.DEFAULT_SCALAR_TAG, "null" if data is None else str(data), style=style)


def _key(name: str) -> str:
    return name if name == "<<" else Plain(name)


def _yaml_text(keys: dict[str, Any]) -> str:
    return yaml.dump(keys, Dumper=_AsWritten, allow_unicode=True, width=2**30)
