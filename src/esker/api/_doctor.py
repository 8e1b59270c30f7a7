"""`doctor`: whether this machine can run and publish the project."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from typing import Literal

from esker.api._document import Document, Folder
from esker.authoring.doctor import probe_credentials, probe_hub
from esker.authoring.validate import templated_texts
from esker.config.addresses import extra_for, scheme_of
from esker.config.project import Project, find_project
from esker.config.registry import Registry
from esker.config.source_rules import texts_in
from esker.config.templating import names_used
from esker.contract.model import Record
from esker.runs.state.database import probe_state
from esker.support.errors import Location, MissingExtra, explain
from esker.support.events import DEFAULT_EVENTS, Events
from esker.support.masking import mask

Result = tuple[str, bool, str]


class Probe(Record):
    name: str
    ok: bool
    detail: str


class DoctorDocument(Document):
    document: Literal["esker/doctor/1"] = "esker/doctor/1"
    checks: tuple[Probe, ...]

    @property
    def exit_code(self) -> int:
        return int(not all(check.ok for check in self.checks))


def doctor(*, project: Folder = None, events: Events = DEFAULT_EVENTS) -> DoctorDocument:
    """Check the pipeline files, variables, extras, hub, credentials and state database."""
    found = find_project(project)
    registry = Registry(found)
    probes: dict[str, Callable[[], Iterable[Result]]] = {
        "pipelines": lambda: [_pipelines(registry)],
        "variables": lambda: _variables(registry),
        "extras": lambda: _extras(registry),
        "hub": lambda: probe_hub(found, events),
        "credentials": lambda: _credentials(found),
        "state": lambda: [("state", *probe_state(found))],
    }
    results: list[Result] = []
    for name, probe in probes.items():
        try:
            results += probe()
        except Exception as error:
            results.append((name, False, "; ".join(explain(error).lines())))
    return DoctorDocument(checks=tuple(Probe(name=name, ok=ok, detail=mask(detail)) for name, ok, detail in results))


def _pipelines(registry: Registry) -> Result:
    if broken := [registry.project.shown(entry.path) for entry in registry.broken]:
        return "pipelines", False, f"invalid: {', '.join(broken)}; run 'esker validate'"
    return "pipelines", True, f"{len(registry.pipelines):,} found"


def _credentials(project: Project) -> list[Result]:
    return [("credentials", *(probe_credentials(project) or (True, "not needed: the hub is not a server")))]


def _texts(registry: Registry) -> Iterator[tuple[Location, str]]:
    project = registry.project
    yield from (
        (project.file.at(*keys), text) for keys, text in texts_in(project.settings, ()) if keys[0] != "defaults"
    )
    for pipeline in registry.pipelines:
        if pipeline.active:
            yield from ((pipeline.at(*keys), text) for keys, text in templated_texts(pipeline))


def _variables(registry: Registry) -> list[Result]:
    needed: dict[str, Location] = {}
    for where, text in _texts(registry):
        with suppress(ValueError):
            needed |= {name[4:]: where for name in sorted(names_used(text)) if name.startswith("env.")}
    unset = [
        ("variables", False, f"{name} is not set ({where})") for name, where in needed.items() if name not in os.environ
    ]
    return unset or [("variables", True, f"set: {', '.join(needed)}" if needed else "none needed")]


def _extras(registry: Registry) -> list[Result]:
    texts = [text for _, text in _texts(registry)]
    texts += [os.environ.get(name, "") for name in ("ESKER_HUB_URL", "ESKER_STATE_URL")]
    needed = {extra: f"{scheme_of(text)}://" for text in texts if (extra := extra_for(text))}
    missing = [MissingExtra(scheme, extra.name) for extra, scheme in needed.items() if not find_spec(extra.module)]
    results = [("extras", False, f"{error.message}; {error.remedy}") for error in missing]
    return results or [("extras", True, "none missing")]
