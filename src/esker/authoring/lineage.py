"""Column lineage: where each field comes from, and what it feeds, worked out from the pipeline files."""

from collections.abc import Iterator

from esker.authoring.results import FieldLineage, Link
from esker.build.plan import make_plan
from esker.config.pipeline import Pipeline
from esker.config.registry import Registry
from esker.config.source import Source
from esker.config.source_rules import KINDS
from esker.formats.names import fold
from esker.support.errors import ConfigError, UnknownName, did_you_mean
from esker.support.masking import mask_address

# The direct links of each (pipeline, field).
Edges = dict[tuple[str, str], list[Link]]


def field_lineage(
    registry: Registry, id: str | None, column: str | None
) -> tuple[list[FieldLineage], list[ConfigError]]:
    """The lineage of each chosen field, and the errors of the pipelines whose links are missing from it."""
    if id:
        registry.get(id)
    datasets = {pipeline.id: pipeline for pipeline in registry.pipelines if pipeline.is_dataset}
    errors = [] if id else [broken.error for broken in registry.broken]
    sources: Edges = {}
    for pipeline in datasets.values():
        try:
            sources |= _sources(registry, pipeline, datasets)
        except ConfigError as error:
            if pipeline.id == id:
                raise
            errors += [] if id else [error]
    feeds: Edges = {}
    for (name, field), links in sources.items():
        for link in links:
            if link.kind == "pipeline":
                feeds.setdefault((link.name, link.column), []).append(Link(kind="pipeline", name=name, column=field))
    fields = [key for key in sources if id in (None, key[0])]
    chosen = [key for key in fields if column is None or column.lower() == key[1].lower()]
    if column and not chosen:
        remedy = did_you_mean(column, [field for _, field in fields])
        raise UnknownName(f"{id or 'the project'} has no field {column!r}", remedy=remedy)
    return [
        FieldLineage(
            pipeline=key[0], field=key[1], comes_from=tuple(_walk(sources, [key])), feeds=tuple(_walk(feeds, [key]))
        )
        for key in chosen
    ], errors


def _walk(edges: Edges, path: list[tuple[str, str]]) -> Iterator[Link]:
    for link in edges.get(path[-1], ()):
        yield link.model_copy(update={"distance": len(path)})
        if link.kind == "pipeline" and (link.name, link.column) not in path:
            yield from _walk(edges, [*path, (link.name, link.column)])


def _sources(registry: Registry, pipeline: Pipeline, datasets: dict[str, Pipeline]) -> Edges:
    plan, sources = make_plan(registry.project, pipeline, registry.project.scope()), pipeline.named_sources
    known = {
        name: list(datasets[s.pipeline].shape.columns()) if s.pipeline in datasets else None
        for name, s in sources.items()
    }
    return {
        (pipeline.id, field): [
            _link(sources[name], column, known[name] or []) for name, column in plan.origins(field, known)
        ]
        for field in pipeline.shape.fields
    }


def _link(source: Source, column: str, columns: list[str]) -> Link:
    kind = next(kind for kind in KINDS if getattr(source, kind))
    name = ", ".join(source.url) if source.url else source.database.url if source.database else getattr(source, kind)
    spelt = column if column in columns else next((c for c in columns if fold(c) == fold(column)), column)
    return Link.model_validate({"kind": kind, "name": mask_address(name), "column": spelt})
