"""What can be found wrong with a valid pipeline file without fetching anything."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from esker.build.plan import make_plan, type_findings
from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.registry import Registry
from esker.config.shape_errors import Keys, dotted
from esker.config.templating import NAMES, names_used
from esker.config.user_code import FUNCTION
from esker.errors import ConfigError, EskerError, Finding, did_you_mean


def texts_in(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, str]]:
    if isinstance(value, str):
        yield keys, value
    elif isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not str(name).startswith("x-"):
                yield from texts_in(item, (*keys, name))


def templated_texts(project: Project, pipeline: Pipeline) -> Iterator[tuple[Keys, str]]:
    written = {**project.settings.defaults, **pipeline.file.data}
    return texts_in({name: written[name] for name in ("source", "sources", "tasks") if name in written})


def pipeline_findings(registry: Registry, pipeline: Pipeline, scratch: Path) -> Iterator[Finding]:
    project = registry.project
    yield from _template_findings(project, pipeline)
    yield from _missing_code(pipeline)
    yield from _reference_findings(registry, pipeline)
    if pipeline.is_dataset:
        try:
            yield from type_findings(make_plan(project, pipeline, project.scope()), scratch)
        except ConfigError as error:
            yield from error.as_findings()


def _template_findings(project: Project, pipeline: Pipeline) -> Iterator[Finding]:
    variables = project.scope().variables
    for keys, text in templated_texts(project, pipeline):
        known = {*NAMES, *(name for source in pipeline.named_sources.values() for name in source.for_each)}
        known -= set() if pipeline.incremental else {"since"}
        try:
            used = sorted(names_used(text))
        except ValueError as error:
            yield Finding(pipeline.at(*keys), f"{dotted(keys)}: {error}")
            continue
        for name in used:
            space, _, member = name.partition(".")
            if space == "vars" and member and member not in variables:
                hint = did_you_mean(member, variables) or "add it to vars in esker.yaml"
                yield Finding(pipeline.at(*keys), f"{dotted(keys)}: {name} is not defined; {hint}")
            elif space not in known and not member:
                hint = did_you_mean(name, known | {f"vars.{other}" for other in variables})
                yield Finding(
                    pipeline.at(*keys), f"{dotted(keys)}: {name} is not defined; {hint or 'write vars.NAME for a var'}"
                )


def _missing_code(pipeline: Pipeline) -> Iterator[Finding]:
    named = [(("tasks", name, "python"), task.python) for name, task in pipeline.tasks.items() if task.active]
    for name, source in pipeline.named_sources.items():
        named += [((*pipeline.source_keys(name), key), getattr(source, key)) for key in ("python", "transform")]
    for keys, reference in named:
        if reference and "{" not in reference and (match := FUNCTION.fullmatch(reference)):
            if not (pipeline.folder_of(keys[0]) / match[1]).is_file():
                yield Finding(pipeline.at(*keys), f"{dotted(keys)}: {match[1]} is not beside the pipeline")


def _reference_findings(registry: Registry, pipeline: Pipeline) -> Iterator[Finding]:
    for position, check in enumerate(pipeline.checks):
        if not (target := check.references) or not target.pipeline:
            continue
        try:
            columns = registry.get(target.pipeline).shape.columns()
        except EskerError:
            continue  # reported with that pipeline, or with the graph
        if target.field not in columns:
            hint = did_you_mean(target.field, columns) or f"its fields are {', '.join(columns)}"
            where = pipeline.at("checks", position, "references")
            yield Finding(where, f"checks[{position}]: {target.pipeline} has no field {target.field!r}; {hint}")
