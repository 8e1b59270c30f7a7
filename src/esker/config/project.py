"""The model of esker.yaml, and a project's folders and addresses. Flags override the environment, and it the YAML."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator

from esker.config.amounts import Size
from esker.config.limits import Limits
from esker.config.model_errors import validated
from esker.config.templating import BODY_NAMES, Scope, is_template, names_used, undefined_names
from esker.config.yaml_file import YamlFile, YamlMap, free_form, read_yaml
from esker.contract.names import HANDLE, HANDLE_FORM, Handle, Identifier
from esker.support.errors import ConfigError, Finding, Location, PermanentError, UsageError, did_you_mean
from esker.support.models import Text, Written, key, rule
from esker.support.waiting import Timeouts

PROJECT_FILE = "esker.yaml"
FreeForm = Annotated[dict[str, Any], BeforeValidator(free_form)]


def is_timezone(name: str) -> bool:
    try:
        return bool(ZoneInfo(name))
    except (KeyError, ValueError, OSError):
        return False


TIMEZONE_FORM = "a time zone such as UTC or Europe/Madrid"
Timezone = Annotated[str, rule(is_timezone, TIMEZONE_FORM)]


class NoProject(PermanentError):
    pass


class Owner(Written):
    name: Text | None = key("The name of the person or team.")
    email: Text | None = key("Where to reach them.")


class OnFailure(Written):
    webhook: Text = key("An address that gets a POST for every failed run, refused push and breached sla.", ...)
    body: FreeForm | None = key("The JSON to post instead of the run's status. Its texts are templates over that.")


class Cluster(Written):
    address: Text = key("The Dask scheduler, such as tcp://host:8786.", ...)
    scratch: Text = key("A folder or fsspec URL that the workers and this machine share.", ...)


class Settings(Written):
    """An Esker project. Every key is optional."""

    esker: Annotated[int, rule(lambda n: n == 1, "a format that this Esker reads (1); upgrade Esker")] = key(
        "The version of this file's format.", 1
    )
    owner: Text | None = key("The handle that datasets are published under.")
    owners: dict[Handle, Owner] | None = key("If present, every `owner` and `maintainer` must be listed here.")
    hub: Text = key("A folder, an fsspec URL, or the http(s) address of a hub server or static site.", "hub")
    hub_options: FreeForm = key("fsspec storage options for the hub.", {})
    hub_single_writer: bool = key("Publish to a store that cannot refuse a second create of one name.", False)
    heartbeat: bool = key("Every successful push leaves its time on the hub, for the catalog and for tick.", False)
    pipelines: Text = key("The folder of pipeline files.", "pipelines")
    output: Text = key("The folder that builds are written to.", "output")
    state: Text = key("The state database: a SQLite file or a postgresql:// URL.", ".esker/state.db")
    timezone: Text = key("The time zone of cadences and run dates.", "UTC")
    memory_limit: Size = key("The SQL engine spills to disk past this.", 512_000_000)
    vars: dict[Identifier, Text] = key("Text values for templates and SQL; --var NAME=VALUE overrides one.", {})
    defaults: dict[str, Any] = key("Top-level pipeline keys, for pipelines that omit them.", {})
    on_failure: OnFailure | None = key("Who is told of failures.")
    cluster: Cluster | None = key("A Dask cluster that builds the files of a many-file source.")
    replay: Text | None = key("A folder of kept sources that builds read in place of all others. `reproduce` sets it.")
    limits: Limits = key("Limits on sizes and counts.", Limits.model_construct())


@dataclass(frozen=True)
class Project:
    """A project's settings, with this invocation's `--var` values. Templates are filled in only when used."""

    root: Path
    settings: Settings
    file: YamlFile
    overrides: Mapping[str, str] = field(default_factory=dict)

    @property
    def exists(self) -> bool:
        """False for the empty project that lets readers work outside any project."""
        return self.file.path.is_file()

    def scope(self, run_date: date | None = None) -> Scope:
        day = run_date or datetime.now(self.timezone).date()
        variables = {**self.settings.vars, **self.overrides}
        return Scope(variables, day, verbatim=frozenset(self.overrides), has_env=not self.settings.replay)

    def setting(self, *keys: str) -> Any:
        """The value at these keys, with its templates filled in."""
        value: Any = self.settings
        for name in keys:
            value = getattr(value, name)
        # The time zone decides the run date, so it cannot depend on it.
        return self.scope(date.min if keys == ("timezone",) else None).render_all(value, self.file.at(*keys))

    @property
    def timezone(self) -> ZoneInfo:
        if not is_timezone(name := self.setting("timezone")):
            raise ConfigError(f"timezone: {name!r} is not {TIMEZONE_FORM}", where=self.file.at("timezone"))
        return ZoneInfo(name)

    @property
    def owner(self) -> str | None:
        handle: str | None = self.setting("owner")
        if handle and (problem := self.owner_problem(handle)):
            raise ConfigError(f"owner: {problem}", where=self.file.at("owner"))
        return handle

    def owner_problem(self, handle: str) -> str | None:
        return self.unlisted(handle) if HANDLE.fullmatch(handle) else f"{handle!r} is not {HANDLE_FORM}"

    def unlisted(self, handle: str) -> str | None:
        owners = self.settings.owners
        if owners is None or handle in owners:
            return None
        return f"{handle!r} is not listed under owners in esker.yaml; {did_you_mean(handle, owners) or 'add it there'}"

    def hub_url(self, flag: str | None = None) -> str:
        """A URL, or a folder's absolute path."""
        if override := flag or os.environ.get("ESKER_HUB_URL"):
            return _address(override, Path.cwd())
        return _address(self.setting("hub"), self.root)

    def output_folder(self, flag: str | os.PathLike[str] | None = None) -> Path:
        if override := flag or os.environ.get("ESKER_OUTPUT_DIR"):
            return _path(override, Path.cwd())
        return _path(self.setting("output"), self.root)

    @property
    def state_url(self) -> str:
        """A database URL, or a SQLite file's absolute path."""
        if override := os.environ.get("ESKER_STATE_URL"):
            return _address(override, Path.cwd())
        return _address(self.setting("state"), self.root)

    @property
    def timeouts(self) -> Timeouts:
        return Timeouts(http_timeout(), self.settings.limits.min_bytes_per_second)

    @property
    def pipelines_folder(self) -> Path:
        return _path(self.setting("pipelines"), self.root)

    @property
    def private_folder(self) -> Path:
        """Where Esker keeps its own working files."""
        return self.root / ".esker"

    @property
    def source_cache(self) -> Path:
        override = os.environ.get("ESKER_CACHE_DIR")
        return _path(override, Path.cwd()) if override else self.private_folder / "cache"

    @property
    def consumer_cache(self) -> Path:
        return _path(os.environ.get("ESKER_CONSUMER_CACHE_DIR") or "~/.esker/cache", Path.cwd())

    def shown(self, path: Path) -> str:
        """A path as messages give it: relative to the project when it is inside."""
        return path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else str(path)


def in_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false")


def http_timeout() -> float:
    text = os.environ.get("ESKER_HTTP_TIMEOUT") or "60"
    try:
        if (seconds := float(text.removesuffix("s"))) > 0:
            return seconds
    except ValueError:
        pass
    raise UsageError(f"ESKER_HTTP_TIMEOUT is {text!r}", remedy="set it to a number of seconds")


def _path(text: str | os.PathLike[str], base: Path) -> Path:
    return Path(os.path.normpath(base / Path(text).expanduser()))


def _address(text: str, base: Path) -> str:
    return text if "://" in text else str(_path(text, base))


def find_project(
    start: str | os.PathLike[str] | None = None, variables: Mapping[str, str] | None = None, *, required: bool = True
) -> Project:
    """The nearest project from `start` (default: the working directory) upward.

    With `required=False`, a folder outside any project counts as one with an empty esker.yaml.
    """
    folder = _path(start or ".", Path.cwd())
    for root in (folder, *folder.parents):
        if (root / PROJECT_FILE).is_file():
            return _load(root, variables or {})
    if required:
        raise NoProject(f"no {PROJECT_FILE} in this folder or above it", remedy="run 'esker init' to start a project")
    return Project(folder, Settings(), YamlFile(folder / PROJECT_FILE, PROJECT_FILE, YamlMap()), variables or {})


def _load(root: Path, variables: Mapping[str, str]) -> Project:
    file = read_yaml(root / PROJECT_FILE, PROJECT_FILE, Limits.model_construct())
    findings = list(file.findings)
    settings = validated(Settings, file.data, file.at, findings)
    project = Project(root, settings, file, variables)

    def add(where: Location, message: str) -> None:
        findings.append(Finding(where, message))

    if settings.owner and not is_template(settings.owner) and (problem := project.owner_problem(settings.owner)):
        add(file.at("owner"), f"owner: {problem}")
    if not is_template(settings.timezone) and not is_timezone(settings.timezone):
        add(file.at("timezone"), f"timezone: {settings.timezone!r} is not {TIMEZONE_FORM}")
    for name, text in settings.vars.items():
        try:
            if "env" in names_used(text):
                add(file.at("vars", name), f"vars.{name}: env holds secrets, so it cannot be used in vars")
        except ValueError as error:
            add(file.at("vars", name), f"vars.{name}: {error}")
    if settings.on_failure:
        for keys, problem in undefined_names(settings.on_failure.body, ("on_failure", "body"), BODY_NAMES):
            add(file.at(*keys), f"on_failure.body: {problem}")
    if findings:
        raise ConfigError.of(findings)
    return project
