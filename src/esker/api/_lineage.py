"""`lineage`: where each field comes from, and what it feeds."""

from collections.abc import Iterator
from typing import Literal

from esker.api._document import Document, Folder, Problem
from esker.build.plan import make_plan
from esker.config.pipeline import Pipeline
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.config.source import Source
from esker.config.source_rules import KINDS
from esker.contract.model import Record
from esker.sources.names import fold
from esker.support.errors import ConfigError, UnknownName, did_you_mean
from esker.support.masking import mask_address


class Link(Record):
    """A column elsewhere. `distance` is 1 for a direct link, and more through other pipelines of the project."""

    kind: Literal["url", "pipeline", "dataset", "database", "python"]
    name: str
    column: str
    distance: int = 1


class FieldLineage(Record):
    pipeline: str
    field: str
    comes_from: tuple[Link, ...]
    feeds: tuple[Link, ...]


class LineageDocument(Document):
    """`problems` are the pipeline files that could not be read, whose links are therefore missing."""

    document: Literal["esker/lineage/1"] = "esker/lineage/1"
    fields: tuple[FieldLineage, ...]
    problems: tuple[Problem, ...]

    @property
    def exit_code(self) -> int:
        return max((problem.exit_code for problem in self.problems), default=0)


Edges = dict[tuple[str, str], list[Link]]


def lineage(id: str | None = None, *, column: str | None = None, project: Folder = None) -> LineageDocument:
    """Column lineage of one pipeline or of all, from their files alone. `column` picks one field."""
    registry = Registry(find_project(project))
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
    return LineageDocument(
        fields=tuple(
            FieldLineage(
                pipeline=key[0], field=key[1], comes_from=tuple(_walk(sources, [key])), feeds=tuple(_walk(feeds, [key]))
            )
            for key in chosen
        ),
        problems=tuple(map(Problem.of, errors)),
    )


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
