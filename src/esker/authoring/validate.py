"""Finds every fault in a project's YAML, SQL and task graph without fetching anything, for `validate`."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from esker.authoring.binding import binding_findings
from esker.authoring.results import Found
from esker.build.plan import make_plan
from esker.config.model_errors import Keys, dotted
from esker.config.pipeline import Pipeline
from esker.config.project import Project, find_project
from esker.config.registry import Broken, Registry
from esker.config.templating import is_template, names_used, texts_in
from esker.config.user_code import FUNCTION
from esker.config.yaml_file import YamlFile, free_form
from esker.publishing.scratch import traceless_folder
from esker.runs.upstreams import graph_findings
from esker.support.errors import ConfigError, EskerError, Finding, did_you_mean
from esker.support.files import shipped


def validate_project(
    folder: str | os.PathLike[str] | None, variables: Mapping[str, str] | None, id: str | None
) -> tuple[int, list[Found]]:
    """How many pipelines were checked, and the findings in order of file and line."""
    try:
        count, findings = _findings(Registry(find_project(folder, variables)), id)
    except ConfigError as error:
        count, findings = int(id is not None), list(error.as_findings())
    return count, sorted(dict.fromkeys(map(_as_record, findings)), key=lambda found: (found.file, found.line))


def _as_record(finding: Finding) -> Found:
    where = finding.where
    return Found(
        file=where.file,
        line=where.line or 1,
        severity="warning" if finding.warning else "error",
        message=finding.message,
    )


def _findings(registry: Registry, id: str | None) -> tuple[int, list[Finding]]:
    broken = [entry for entry in registry.broken if id in (None, entry.id)]
    pipelines = registry.pipelines if id is None else [] if broken else [registry.get(id)]
    findings = [finding for entry in broken for finding in _broken_findings(registry.project, entry)]
    findings += _schema_findings("project.json", [registry.project.file])
    findings += _schema_findings("pipeline.json", [pipeline.file for pipeline in pipelines])
    of_graph = graph_findings(registry)
    with traceless_folder() as scratch:
        for pipeline in pipelines:
            findings += [*of_graph.get(pipeline.id, ()), *_pipeline_findings(registry, pipeline, scratch)]
    findings += [finding for entry in broken for finding in of_graph.get(entry.id or "", ())]
    return len(pipelines) + len(broken), findings


def _schema_findings(schema_name: str, files: Iterable[YamlFile]) -> Iterator[Finding]:
    """What an editor would mark in files that Esker accepts. They do run, so these are warnings."""
    validator = Draft202012Validator(json.loads((shipped("schemas") / schema_name).read_bytes()))
    for file in files:
        for outermost in validator.iter_errors(free_form(file.data)):
            error = best_match([outermost])
            keys = tuple(error.absolute_path)
            message = f"{error.message}, by schemas/{schema_name}; an editor will mark it"
            yield Finding(file.at(*keys), f"{dotted(keys)}: {message}" if keys else message, warning=True)


def _pipeline_findings(registry: Registry, pipeline: Pipeline, scratch: Path) -> Iterator[Finding]:
    project = registry.project
    yield from _template_findings(project, pipeline)
    yield from _missing_code(pipeline)
    yield from _reference_findings(registry, pipeline)
    if pipeline.is_dataset:
        try:
            yield from binding_findings(registry, make_plan(project, pipeline, project.scope()), scratch)
        except ConfigError as error:
            yield from error.as_findings()


def _broken_findings(project: Project, broken: Broken) -> Iterator[Finding]:
    """A broken file's faults, and those in the SQL of what remains of it."""
    yield from (known := broken.error.as_findings())
    if broken.remainder and broken.remainder.is_dataset and broken.remainder.named_sources:
        try:
            make_plan(project, broken.remainder, project.scope())
        except ConfigError as error:
            yield from (finding for finding in error.as_findings() if all(finding.where != one.where for one in known))


def templated_texts(pipeline: Pipeline) -> Iterator[tuple[Keys, str]]:
    for name, source in pipeline.named_sources.items():
        yield from texts_in(source, pipeline.source_keys(name))
    yield from texts_in({name: task for name, task in pipeline.tasks.items() if task.active}, ("tasks",))


def _template_findings(project: Project, pipeline: Pipeline) -> Iterator[Finding]:
    variables = project.scope().variables
    for keys, text in templated_texts(pipeline):
        for name in sorted(names_used(text)):
            if name.startswith("vars.") and name[5:] not in variables:
                hint = did_you_mean(name[5:], variables) or "add it to vars in esker.yaml"
            elif name == "since" and not pipeline.incremental:
                hint = "it needs `incremental`"
            else:
                continue
            yield Finding(pipeline.at(*keys), f"{dotted(keys)}: {name} is not defined; {hint}")


def _missing_code(pipeline: Pipeline) -> Iterator[Finding]:
    for name, source in pipeline.named_sources.items():
        for key, reference in (("python", source.python), ("transform", source.transform)):
            keys, match = (*pipeline.source_keys(name), key), FUNCTION.fullmatch(reference or "")
            if match and not is_template(match[1]) and not (pipeline.folder_of(keys[0]) / match[1]).is_file():
                yield Finding(pipeline.at(*keys), f"{dotted(keys)}: {match[1]} is not beside the pipeline")


def _fields_of_others(pipeline: Pipeline) -> Iterator[tuple[Keys, str, str]]:
    """Each place that names a field of another pipeline, with that pipeline's id and the field."""
    for position, check in enumerate(pipeline.checks):
        if (target := check.references) and target.pipeline:
            yield ("checks", position, "references"), target.pipeline, target.field
    for name, source in pipeline.named_sources.items():
        for each, span in source.for_each.items():
            if span.pipeline and span.field and not is_template(span.field):
                yield (*pipeline.source_keys(name), "for_each", each, "field"), span.pipeline, span.field


def _reference_findings(registry: Registry, pipeline: Pipeline) -> Iterator[Finding]:
    for keys, id, field in _fields_of_others(pipeline):
        try:
            columns = registry.get(id).shape.columns()
        except EskerError:
            continue  # reported with that pipeline, or with the graph
        if field not in columns:
            hint = did_you_mean(field, columns) or f"its fields are {', '.join(columns)}"
            yield Finding(pipeline.at(*keys), f"{dotted(keys[:-1])}: {id} has no field {field!r}; {hint}")
