"""Checks that this machine can run and publish the project, for `doctor`."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec

from esker.authoring.results import Probe
from esker.authoring.validate import templated_texts
from esker.config.addresses import extra_for, is_http, scheme_of
from esker.config.credentials import credentials_path
from esker.config.project import Project
from esker.config.registry import Registry
from esker.config.templating import names_used, texts_in
from esker.contract.references import Dataset
from esker.hub.backends.table import open_hub
from esker.hub.errors import Refused
from esker.hub.protocol import Hub
from esker.runs.state.database import probe_state
from esker.support.errors import EskerError, Location, MissingExtra, explain
from esker.support.events import Events
from esker.support.masking import mask

# What was checked, whether it passed, and a detail.
_Outcome = tuple[str, bool, str]
_NO_SERVER = True, "not needed: the hub is not a server"
_PLACEHOLDER_OWNER = "esker-doctor"


def run_checks(project: Project, events: Events) -> list[Probe]:
    """A check that raises counts as failed, and does not stop the others."""
    registry = Registry(project)
    probes: dict[str, Callable[[], Iterable[_Outcome]]] = {
        "pipelines": lambda: [_pipelines(registry)],
        "variables": lambda: _variables(registry),
        "extras": lambda: _extras(registry),
        "hub": lambda: _hub(project, events),
        "credentials": lambda: [("credentials", *_credentials(project))],
        "state": lambda: [("state", *probe_state(project))],
    }
    results: list[_Outcome] = []
    for name, probe in probes.items():
        try:
            results += probe()
        except Exception as error:
            results.append((name, False, "; ".join(explain(error).lines())))
    return [Probe(name=name, ok=ok, detail=mask(detail)) for name, ok, detail in results]


def _pipelines(registry: Registry) -> _Outcome:
    if broken := [registry.project.shown(entry.path) for entry in registry.broken]:
        return "pipelines", False, f"invalid: {', '.join(broken)}; run 'esker validate'"
    return "pipelines", True, f"{len(registry.pipelines):,} found"


def _templated_texts(registry: Registry) -> Iterator[tuple[Location, str]]:
    project = registry.project
    yield from (
        (project.file.at(*keys), text) for keys, text in texts_in(project.settings, ()) if keys[0] != "defaults"
    )
    for pipeline in registry.pipelines:
        if pipeline.active:
            yield from ((pipeline.at(*keys), text) for keys, text in templated_texts(pipeline))


def _variables(registry: Registry) -> list[_Outcome]:
    needed: dict[str, Location] = {}
    for where, text in _templated_texts(registry):
        with suppress(ValueError):
            needed |= {name[4:]: where for name in sorted(names_used(text)) if name.startswith("env.")}
    unset = [
        ("variables", False, f"{name} is not set ({where})") for name, where in needed.items() if name not in os.environ
    ]
    return unset or [("variables", True, f"set: {', '.join(needed)}" if needed else "none needed")]


def _extras(registry: Registry) -> list[_Outcome]:
    texts = [text for _, text in _templated_texts(registry)]
    texts += [os.environ.get(name, "") for name in ("ESKER_HUB_URL", "ESKER_STATE_URL")]
    needed = {extra: f"{scheme_of(text)}://" for text in texts if (extra := extra_for(text))}
    missing = [MissingExtra(scheme, extra.name) for extra, scheme in needed.items() if not find_spec(extra.module)]
    results = [("extras", False, f"{error.message}; {error.remedy}") for error in missing]
    return results or [("extras", True, "none missing")]


def _hub(project: Project, events: Events) -> list[_Outcome]:
    """Whether the hub can be read and written. It is left as it was."""
    try:
        hub = open_hub(project, may_be_new=True)
        owner = project.owner
        if hub.store:
            hub.state(Dataset(owner or _PLACEHOLDER_OWNER, "esker.doctor"))
    except Exception as error:
        return [("hub reachable", False, _reason(error))]
    folder = hub.folder
    place = project.shown(folder) if folder else hub.url
    detail = f"{place} (the first push creates it)" if folder and not folder.exists() else place
    return [("hub reachable", True, detail), *_write_checks(project, hub, owner)]


def _write_checks(project: Project, hub: Hub, owner: str | None) -> Iterator[_Outcome]:
    is_storage = hub.store is not None
    try:
        owner = owner or hub.handle() or _PLACEHOLDER_OWNER
        hub.authenticate(owner)
        hub.probe(owner)
    except Exception as error:
        if is_storage and isinstance(error, Refused):
            yield "hub writable", True, "a test file was written and deleted"
            yield "hub refuses a second create", False, _reason(error)
        else:
            yield "hub writable", False, _reason(error)
        return
    yield "hub writable", True, "a test file was written and deleted" if is_storage else f"as {owner}"
    if is_storage:
        detail = "not needed: hub_single_writer" if project.settings.hub_single_writer else "pushes may run at once"
        yield "hub refuses a second create", True, detail


def _reason(error: Exception) -> str:
    explained = explain(error)
    return "; ".join(filter(None, [explained.message, explained.remedy]))


def _credentials(project: Project) -> tuple[bool, str]:
    """Whether the token works, and for the project's owner too."""
    if not is_http(project.hub_url()):
        return _NO_SERVER
    try:
        hub = open_hub(project)
        if not (identity := hub.signed_in_as()):
            return _NO_SERVER
        if owner := project.owner:
            hub.authenticate(owner)
    except EskerError as error:
        return False, _reason(error)
    path = credentials_path()
    # CI mounts its own file, with a mode that is not the user's to choose.
    if not os.environ.get("ESKER_CREDENTIALS_PATH") and path.exists() and path.stat().st_mode & 0o077:
        return False, f"other users can read {path}; run: chmod 600 {path}"
    return True, f"signed in as {identity.email} · publishing as {owner or identity.handle}"
