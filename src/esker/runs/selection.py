"""Chooses the pipelines that a command works on."""

from collections.abc import Sequence
from dataclasses import dataclass

from esker.config.pipeline import Pipeline
from esker.config.registry import Registry
from esker.runs.upstreams import graph_errors, upstreams_of
from esker.support.errors import ConfigError, UnknownName, did_you_mean


@dataclass(frozen=True)
class SelectedPipelines:
    """The valid pipelines that were asked for, and the errors of the others by id (or file, where that is unknown)."""

    pipelines: list[Pipeline]
    invalid: dict[str, ConfigError]


def select_one(registry: Registry, id: str, *, with_upstream: bool = False) -> SelectedPipelines:
    """Raises if the pipeline itself is unknown or invalid. Only its own and its upstreams' files are parsed."""
    found, broken = {id: registry.get(id)}, {}
    names = [id]
    for name in names:
        try:
            found[name] = found.get(name) or registry.get(name)
            names += sorted(upstreams_of(found[name]).difference(names))
        except ConfigError as error:
            broken[name] = error
        except UnknownName:
            pass  # graph_errors reports it, at the line that names it
    errors = graph_errors(registry, found, broken)
    invalid = broken | {name: ConfigError.of(findings) for name, findings in errors.items()}
    if id in invalid:
        raise invalid[id]
    if not with_upstream:
        return SelectedPipelines([found[id]], {})
    return SelectedPipelines([pipeline for name, pipeline in found.items() if name not in invalid], invalid)


def select_many(registry: Registry, tags: Sequence[str] = (), *, with_upstream: bool = False) -> SelectedPipelines:
    """The active pipelines, or those of them with any of these tags."""
    every = {pipeline.id: pipeline for pipeline in registry.pipelines}
    known_tags = {tag for pipeline in every.values() for tag in pipeline.tags}
    for tag in tags:
        if tag not in known_tags and not registry.broken:
            raise UnknownName(f"No pipeline has the tag {tag!r}", remedy=did_you_mean(tag, known_tags))
    names = [id for id, p in every.items() if p.active and (not tags or set(tags).intersection(p.tags))]
    for name in names if with_upstream else ():
        names += sorted((upstreams_of(every[name]) & every.keys()).difference(names))
    invalid: dict[str, ConfigError] = {}
    for broken in registry.broken:
        invalid[broken.id if broken.id and broken.id not in invalid else str(broken.path)] = broken.error
    errors = graph_errors(registry, every, invalid)
    invalid |= {name: ConfigError.of(errors[name]) for name in names if name in errors}
    return SelectedPipelines([every[name] for name in names if name not in errors], invalid)
