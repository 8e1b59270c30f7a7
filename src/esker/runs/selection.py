"""Chooses the pipelines that a command works on."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from esker.config.pipeline import Pipeline
from esker.config.registry import Registry
from esker.publishing.choice import PipelineChoice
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
            above = _dependencies_of(registry, [found[name]])[name] if with_upstream else upstreams_of(found[name])
            names += sorted(above.difference(names))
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


def select_many(
    registry: Registry, tags: Sequence[str] = (), *, with_upstream: bool = False, among: Collection[str] | None = None
) -> SelectedPipelines:
    """The active pipelines, or those of them with any of these tags, or only those `among` these names."""
    every = {pipeline.id: pipeline for pipeline in registry.pipelines}
    names = [id for id in _tagged(registry, tags) if every[id].active and (among is None or id in among)]
    wanted = _closure(names, _dependencies_of(registry, registry.pipelines)) if with_upstream else set(names)
    names += sorted((wanted & every.keys()).difference(names))
    broken: dict[str, ConfigError] = {}
    for entry in registry.broken:
        broken[entry.name if entry.name not in broken else str(entry.path)] = entry.error
    errors = graph_errors(registry, every, broken)
    invalid = {name: error for name, error in broken.items() if among is None or name in among or name in wanted}
    invalid |= {name: ConfigError.of(errors[name]) for name in names if name in errors}
    return SelectedPipelines([every[name] for name in names if name not in errors], invalid)


def select(
    registry: Registry, choice: PipelineChoice, tags: Sequence[str] = (), *, with_upstream: bool = False
) -> SelectedPipelines:
    """Applies the filters, then adds what is downstream of the result, and then what is upstream of all that."""
    if choice.id is not None:
        named = select_one(registry, choice.id, with_upstream=with_upstream)
        if not choice.with_downstream:
            return named
        below = with_dependents([choice.id], dependencies(registry))
        others = select_many(registry, among=below, with_upstream=with_upstream)
        pipelines = {pipeline.id: pipeline for pipeline in (*named.pipelines, *others.pipelines)}
        return SelectedPipelines(list(pipelines.values()), named.invalid | others.invalid)
    if not (choice.has_filter or choice.with_downstream):
        return select_many(registry, tags, with_upstream=with_upstream)
    names = _filtered(registry, choice, tags)
    if choice.with_downstream:
        names = with_dependents(names, dependencies(registry))
    return select_many(registry, among=names, with_upstream=with_upstream)


def chosen_pipelines(
    registry: Registry, choice: PipelineChoice, *, active_only: bool = True
) -> tuple[list[Pipeline], list[ConfigError]]:
    """For commands that look at each pipeline alone, and so need no valid graph unless they choose along it."""
    choice.validate()
    if choice.has_filter or choice.with_downstream:
        selection = select(registry, choice)
        return selection.pipelines, list(selection.invalid.values())
    if choice.id:
        return [registry.get(choice.id)], []
    pipelines = [pipeline for pipeline in registry.pipelines if pipeline.active or not active_only]
    return pipelines, [broken.error for broken in registry.broken]


def _filtered(registry: Registry, choice: PipelineChoice, tags: Sequence[str]) -> set[str]:
    """An invalid file passes any filter that cannot be applied to it."""
    names = {*_tagged(registry, tags), *(entry.name for entry in registry.broken)}
    if choice.changed is not None:
        from esker.runs.changes import changes_since

        with changes_since(registry, choice.changed) as changes:
            # A deleted pipeline counts, for the sake of those that still read it.
            names = changes.changed() & names if tags else changes.changed()
    if choice.select:
        unnamed = {str(entry.path) for entry in registry.broken if not entry.id}
        names = {name for name in names if name in unnamed or any(fnmatchcase(name, glob) for glob in choice.select)}
    return names


def _tagged(registry: Registry, tags: Sequence[str]) -> list[str]:
    known_tags = {tag for pipeline in registry.pipelines for tag in pipeline.tags}
    for tag in tags:
        if tag not in known_tags and not registry.broken:
            raise UnknownName(f"No pipeline has the tag {tag!r}", remedy=did_you_mean(tag, known_tags))
    return [pipeline.id for pipeline in registry.pipelines if not tags or set(tags).intersection(pipeline.tags)]


def dependencies(registry: Registry, *, gates: bool = True) -> dict[str, set[str]]:
    """By id, the pipelines that each one reads or, with `gates`, needs. Invalid ones count as far as they parse."""
    invalid = [entry.remainder for entry in registry.broken if entry.remainder]
    named = {p.id: {*p.reads, *(upstreams_of(p) if gates else ())} for p in invalid}
    return named | _dependencies_of(registry, registry.pipelines, gates=gates)


def _dependencies_of(registry: Registry, pipelines: Sequence[Pipeline], *, gates: bool = True) -> dict[str, set[str]]:
    from esker.runs.input_order import InputOrder

    order = InputOrder(registry, pipelines)
    return {p.id: {*order.read_by(p.id), *(upstreams_of(p) if gates else ())} for p in pipelines}


def with_dependents(names: Iterable[str], upstreams: Mapping[str, set[str]]) -> set[str]:
    dependents = defaultdict(set)
    for id, needed in upstreams.items():
        for upstream in needed:
            dependents[upstream].add(id)
    return _closure(names, dependents)


def _closure(start: Iterable[str], edges: Mapping[str, set[str]]) -> set[str]:
    found = list(start)
    for name in found:
        found += edges.get(name, set()).difference(found)
    return set(found)
