"""Validation rules that span several keys of a dataset pipeline, or of one of its fields."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from esker.config.amounts import parse_duration
from esker.config.model_errors import Keys, Problems
from esker.config.pipeline import FIELD_RULES, RULES, Check, Pipeline
from esker.config.project import TIMEZONE_FORM, is_timezone
from esker.config.source_rules import source_problems
from esker.config.templating import names_mentioned, texts_in
from esker.contract.names import DATASET_ID, DATASET_ID_FORM, IDENTIFIER
from esker.fieldtypes.base import TemporalType, any_type, field_types, type_of
from esker.fieldtypes.field import Field
from esker.fieldtypes.values import literal
from esker.support.errors import did_you_mean

_DATASET_KEYS = ("source", "sources", "query", "query_file", "where", "key", "entity_type", "checks", "incremental")
_TOP_LEVEL_ONLY = ("expr", "hidden", "unique", "allow_absent", "mark_of")
# What RE2 and JavaScript do not both understand alike: lookaround, flags, backreferences, \A, \z, [:alpha:].
_NOT_PORTABLE = re.compile(r"\(\?(?!:|<[A-Za-z_])|\\[1-9AzZQECGkuU]|\[:\^?[a-z]+:\]|[*+?}]\+")
_ESCAPES_AND_CLASSES = re.compile(r"\\[^1-9AzZQECGkuU]|\[(?:\\[^1-9AzZQECGkuU]|[^\]\\\[])*\]")
_NUMBER_MARK = re.compile(r"[-+−eE.,]*\d[\d.,]*")
_STRPTIME = re.compile(r"(?:%[aAbBdfHIjmMpSuUVwWyYzZG%]|%-[dHIjmMSy]|[^%])+")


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
    yield from _fields_problems(pipeline.fields, ("fields",))
    yield from _mark_of_problems(pipeline.fields)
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
    elif pipeline.sources and not pipeline.has_query:
        yield ("sources",), "needs a query that selects from them"
    if pipeline.query and pipeline.query_file:
        yield ("query_file",), "a pipeline has query or query_file, not both"
    if len({name.lower() for name in pipeline.named_sources}) < len(pipeline.named_sources):
        yield ("sources",), "two names differ only in case"
    for name, source in pipeline.named_sources.items():
        for keys, message in source_problems(source):
            yield (*pipeline.source_keys(name), *keys), message


def _mark_of_problems(fields: Mapping[str, Field]) -> Problems:
    names = list(fields)
    for name, field in fields.items():
        if (marked := field.mark_of) is None:
            continue
        keys = ("fields", name, "mark_of")
        if marked not in fields:
            yield keys, f"no field is called {marked!r}; {did_you_mean(marked, names) or 'declare it under fields'}"
        elif not fields[marked].marks:
            yield keys, f"{marked!r} has no marks; list them there, as in marks: [p, e]"
        elif fields[marked].expr is not None and names.index(marked) > names.index(name):
            yield keys, f"{marked!r} has an expr, so it must be declared above"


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
    if name := incremental.replace_by:
        yield from _unknown_field(pipeline, [name], ("incremental", "replace_by"))
        if name != incremental.field and _uses_since(pipeline):
            problem = f"with since, a fetch may bring only some of the rows of one {name}, and would replace them all"
            yield ("incremental", "replace_by"), f"{problem}; name {incremental.field!r} here, or fetch without since"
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


def _uses_since(pipeline: Pipeline) -> bool:
    return any("since" in names_mentioned(text) for _, text in texts_in(pipeline.named_sources, ()))


def _fields_problems(fields: Mapping[str, Field], keys: Keys, *, nested: bool = False) -> Problems:
    seen: dict[str, str] = {}
    for name, field in fields.items():
        folded = name.lower()
        if not IDENTIFIER.fullmatch(name):
            yield (*keys, name), f"a field's name is letters, digits and _; name the column with from: {name!r}"
        elif not nested and (folded == "raw" or folded.startswith("esker_")):
            yield (*keys, name), "raw and names that start with esker_ are reserved"
        elif seen.setdefault(folded, name) != name:
            yield (*keys, name), f"differs from {seen[folded]!r} only in case"
        yield from _field_problems(field, (*keys, name), nested)


def _field_problems(field: Field, keys: Keys, nested: bool) -> Problems:
    faults = list(_misplaced(field, nested)) or [*_contradictions(field), *_bad_literals(field)]
    yield from (((*keys, name), message) for name, message in faults)
    if field.items:
        if field.items.from_:
            yield (*keys, "items", "from"), "the items of a list have no name to read"
        yield from _field_problems(field.items, (*keys, "items"), nested=True)
    if field.fields:
        yield from _fields_problems(field.fields, (*keys, "fields"), nested=True)


def _misplaced(field: Field, nested: bool) -> Iterator[tuple[str, str]]:
    for name in Field.model_fields:
        if name in field.model_fields_set and (types := _types_taking(name)) and field.type not in types:
            yield name, f"applies to {', '.join(types)}, not to {field.type}"
    if (needed := type_of(field).spec.needs) and getattr(field, needed) in (None, {}):
        yield needed, f"a field of type {field.type} needs {needed}"
    for name in _TOP_LEVEL_ONLY:
        if nested and getattr(field, name):
            yield name, "applies only to a top-level field"
    if not is_timezone(field.assume_timezone):
        yield "assume_timezone", f"{field.assume_timezone!r} is not {TIMEZONE_FORM}"
    if field.scale is not None and field.scale > field.precision:
        yield "scale", f"is larger than precision ({field.precision})"


@cache
def _types_taking(option: str) -> list[str]:
    """Empty for a key that every type takes."""
    return [name for name, field_type in field_types().items() if option in field_type.spec.options]


def _contradictions(field: Field) -> Iterator[tuple[str, str]]:
    if field.expr is not None and field.from_:
        yield "expr", "a field has expr or from, not both"
    if field.mark_of is not None and (field.expr is not None or field.from_):
        yield "mark_of", "a field with mark_of has no expr or from"
    yield from (("marks", problem) for mark in field.marks or () if (problem := _mark_problem(mark, field)))
    if field.date_format and not field.frequency and "frequency" in type_of(field).spec.options:
        yield "date_format", "needs a frequency, to say which period a date starts"
    lists = {"from": field.from_, "enum": field.enum, "date_format": field.date_format, "marks": field.marks}
    for name, values in lists.items():
        if values == ():
            yield name, "needs at least one value"
    if field.hidden and field.unique:
        yield "unique", "is checked on the published dataset, so the field cannot be hidden"
    if field.decimal_mark and field.decimal_mark == field.thousands_mark:
        yield "thousands_mark", "is the same as decimal_mark"
    if field.pattern is not None and (odd := _NOT_PORTABLE.search(_ESCAPES_AND_CLASSES.sub("x", field.pattern))):
        yield "pattern", f"{odd[0]!r} is not in the syntax that RE2 and JavaScript share"
    for form in field.date_format or ():
        if form not in ("excel", "unix", "unix_ms") and ("%" not in form or not _STRPTIME.fullmatch(form)):
            yield "date_format", f"{form!r} is not a strptime format such as %d/%m/%Y"
    for low, high in (("min_length", "max_length"), ("min_items", "max_items")):
        if getattr(field, high) is not None and (getattr(field, low) or 0) > getattr(field, high):
            yield low, f"is larger than {high}"


def _mark_problem(mark: str, field: Field) -> str | None:
    if not mark or mark != mark.strip():
        return f"{mark!r} is empty or has a blank at its end; blanks around a mark are taken off anyway"
    if _NUMBER_MARK.fullmatch(mark):
        return f"{mark!r} could be part of a number; if it means missing, list it in null_values"
    if field.negative == "parentheses" and re.fullmatch(r"[()]|\([\d.,]+\)", mark):
        return f"{mark!r} could be a negative number's; remove it, or negative: parentheses"
    return None


def _bad_literals(field: Field) -> Iterator[tuple[str, str]]:
    values = {}
    texts = [("minimum", field.minimum), ("maximum", field.maximum), ("default", field.default)]
    for name, text in [*texts, *(("enum", value) for value in field.enum or ())]:
        if text is None:
            continue
        try:
            values[name] = literal(field, text)
        except ValueError as error:
            yield name, str(error)
        else:
            if name in ("default", "enum") and field.frequency and values[name].frequency != field.frequency:
                yield name, f"{text!r} is not a {field.frequency}"
    bound = type_of(field).bound
    if "minimum" in values and "maximum" in values and bound("minimum") > bound("maximum"):
        yield "minimum", "is larger than maximum"
