"""Validation rules that span several keys of a dataset pipeline."""

from collections.abc import Iterable

from esker.config.amounts import parse_duration
from esker.config.field_rules import Problems, fields_problems
from esker.config.model_errors import Keys
from esker.config.pipeline import FIELD_RULES, RULES, Check, Pipeline
from esker.config.source_rules import source_problems
from esker.contract.names import DATASET_ID, DATASET_ID_FORM
from esker.fieldtypes.base import TemporalType, any_type, type_of
from esker.fieldtypes.values import literal
from esker.support.errors import did_you_mean

_DATASET_KEYS = ("source", "sources", "query", "where", "key", "entity_type", "checks", "incremental")


def dataset_problems(pipeline: Pipeline) -> Problems:
    if not pipeline.is_dataset:
        if not pipeline.tasks or any(name in pipeline.file.data for name in _DATASET_KEYS):
            yield (), "missing key 'fields' (a pipeline has fields, tasks or both)"
        return
    if not DATASET_ID.fullmatch(pipeline.id):
        yield ("id",), f"{pipeline.id!r} is not {DATASET_ID_FORM}"
    if pipeline.schema_version is None:
        yield (), "missing key 'schema_version'; start with 1.0.0"
    if not pipeline.shape.fields:
        yield ("fields",), "every field is hidden"
    yield from _source_problems(pipeline)
    yield from fields_problems(pipeline.fields, ("fields",))
    yield from _key_problems(pipeline)
    for position, check in enumerate(pipeline.checks):
        yield from _check_problems(pipeline, check, ("checks", position))
    yield from _incremental_problems(pipeline)


def _unknown_field(pipeline: Pipeline, names: Iterable[str], keys: Keys) -> Problems:
    published = pipeline.shape.fields
    for name in names:
        if name in pipeline.fields and name not in published:
            yield keys, f"{name!r} is hidden, so it is not in the dataset"
        elif name not in published:
            yield keys, f"no field is called {name!r}; {did_you_mean(name, published) or 'declare it under fields'}"


def _source_problems(pipeline: Pipeline) -> Problems:
    if pipeline.source and pipeline.sources:
        yield ("sources",), "a pipeline has source or sources, not both"
    elif not pipeline.named_sources:
        yield (), "missing key 'source'"
    elif pipeline.sources and not pipeline.query:
        yield ("sources",), "needs a query that selects from them"
    if len({name.lower() for name in pipeline.named_sources}) < len(pipeline.named_sources):
        yield ("sources",), "two names differ only in case"
    for name, source in pipeline.named_sources.items():
        for keys, message in source_problems(source):
            yield (*pipeline.source_keys(name), *keys), message


def _key_problems(pipeline: Pipeline) -> Problems:
    yield from _unknown_field(pipeline, pipeline.key, ("key",))
    if len(set(pipeline.key)) < len(pipeline.key):
        yield ("key",), "names a field twice"
    for name in pipeline.key:
        if (field := pipeline.fields.get(name)) and type_of(field).spec.key == "never":
            yield ("key",), f"{name!r} is a {field.type}, which cannot be part of a key"
    for name in ("entity_type", "incremental"):
        if getattr(pipeline, name) and not pipeline.key:
            yield (name,), "needs a key"
    if pipeline.on_duplicate != "fail" and not pipeline.key and "on_duplicate" in pipeline.file.data:
        yield ("on_duplicate",), "needs a key"


def _check_problems(pipeline: Pipeline, check: Check, keys: Keys) -> Problems:
    if len(check.rules) != 1:
        yield keys, f"a check has exactly one of {', '.join(name.rstrip('_') for name in RULES)}"
        return
    (rule,) = check.rules
    if (rule in FIELD_RULES) != (check.field is not None):
        yield keys, f"{rule} {'takes no' if check.field else 'needs a'} field"
    elif check.field:
        yield from _unknown_field(pipeline, [check.field], (*keys, "field"))
        field = pipeline.fields.get(check.field)
        if rule == "max_age" and field and not isinstance(type_of(field), TemporalType):
            yield keys, f"max_age needs {any_type(lambda each: issubclass(each, TemporalType))} field"
    if check.references and bool(check.references.pipeline) == bool(check.references.dataset):
        yield (*keys, "references"), "has exactly one of pipeline and dataset"
    if rule == "max_changed" and not pipeline.key:
        yield keys, "max_changed needs the pipeline to have a key"


def _incremental_problems(pipeline: Pipeline) -> Problems:
    if not (incremental := pipeline.incremental):
        return
    yield from _unknown_field(pipeline, [incremental.field], ("incremental", "field"))
    if not (field := pipeline.fields.get(incremental.field)):
        return
    if not type_of(field).spec.cursor:
        cursors = any_type(lambda each: each.spec.cursor)
        yield ("incremental", "field"), f"{incremental.field!r} is a {field.type}, not {cursors}"
        return
    for name in ("start", "lookback"):
        if (text := getattr(incremental, name)) is None:
            continue
        try:
            is_duration = name == "lookback" and isinstance(type_of(field), TemporalType)
            parse_duration(text) if is_duration else literal(field, text)
        except ValueError as error:
            yield ("incremental", name), str(error)
