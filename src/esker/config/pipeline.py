"""The model of a pipeline file, with its `checks` and `incremental`."""

import os
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, NonNegativeInt, PrivateAttr

from esker.config.amounts import Allowance, Duration, Share
from esker.config.project import Timezone
from esker.config.source import Source
from esker.config.tasks import PipelineNeed, Task
from esker.config.yaml_file import YamlFile
from esker.contract.fields import Shape
from esker.contract.names import IDENTIFIER, Handle, Identifier, PipelineId, VersionText
from esker.fieldtypes.field import Field
from esker.support.errors import Location
from esker.support.events import DoubtName
from esker.support.models import Text, Texts, Written, as_list, rule
from esker.support.models import key as yaml_key

LONE_SOURCE = "source"
RULES = ("min_rows", "max_shrink", "max_changed", "max_nulls", "max_age", "references", "assert_", "sql")
FIELD_RULES = ("max_nulls", "max_age", "references")


class References(Written):
    pipeline: Text | None = yaml_key("The pipeline whose local output holds the values.")
    dataset: Text | None = yaml_key("The hub reference that holds the values.")
    field: Text = yaml_key("The field there.", ...)


class Check(Written):
    """A test of the whole dataset. It has one rule, and never affects the version."""

    name: Text | None = yaml_key("What messages call this check.")
    severity: Literal["error", "warn"] = yaml_key("With warn, a failure is only reported.", "error")
    field: Text | None = yaml_key("The field that max_nulls, max_age or references looks at.")
    min_rows: NonNegativeInt | None = yaml_key("The fewest rows. Replaces the implicit min_rows: 1.")
    max_shrink: Share | None = yaml_key("On push: how far the row count may fall below the last release's.")
    max_changed: Share | None = yaml_key("On push: how many of the last release's rows may change or go, by key.")
    max_nulls: Share | None = yaml_key("How many values of the field may be null.")
    max_age: Duration | None = yaml_key("How far the field's newest value may lie before the run date.")
    references: References | None = yaml_key("Every value of the field occurs in another dataset.")
    assert_: Text | None = yaml_key("An expression that no row makes false.", alias="assert")
    sql: Text | None = yaml_key("A SELECT over `this` that returns no rows.")

    @property
    def rules(self) -> list[str]:
        return [name.rstrip("_") for name in RULES if getattr(self, name) is not None]


class Incremental(Written):
    field: Text = yaml_key("The integer, date or datetime field whose maximum gives {{ since }}.", ...)
    start: Text | None = yaml_key("The value of {{ since }} when there is nothing to build on.")
    lookback: Text | None = yaml_key("How far {{ since }} is set back: a duration, or a number for an integer field.")
    replace_by: Text | None = yaml_key("A field: fetched rows replace all earlier rows that have one of its values.")


class Consumer(Written):
    """Something outside the project that depends on a dataset."""

    name: Text = yaml_key("What it is called, such as Finance dashboard.", ...)
    url: Text | None = yaml_key("Where it is.")


class Pipeline(Written):
    """A dataset (source and fields), a graph of tasks, or both."""

    id: PipelineId = yaml_key("The pipeline's id. A dataset's is lower-case words joined by dots.", ...)
    schema_version: VersionText | None = yaml_key("MAJOR.MINOR.PATCH: names the schema that readers rely on.")
    pipeline_version: VersionText | None = yaml_key("The version of this file's logic. Default: schema_version.")
    title: Text | None = yaml_key("A short name for people.")
    description: Text | None = yaml_key("What the data is, and what one row stands for.")
    license: Text | None = yaml_key("The terms of use, such as CC-BY-4.0.")
    attribution: Text | None = yaml_key("Who must be credited.")
    homepage: Text | None = yaml_key("An address with more about the data.")
    deprecated: Text | None = yaml_key("A warning that readers of the dataset see.")
    owner: Handle | None = yaml_key("The handle to publish under. Default: the project's.")
    maintainer: Text | None = yaml_key("Who looks after this pipeline.")
    tags: Texts = yaml_key("Labels for --tag.", ())
    active: bool = yaml_key("False leaves the pipeline out of list, --all and tick.", True)
    publish: bool = yaml_key("False makes a model: it is built for other pipelines to read, and never published.", True)
    keep_source: bool = yaml_key("True stores with each release all that it was made from, for `reproduce`.", False)
    consumers: tuple[Consumer, ...] = yaml_key("Who depends on this dataset outside the project.", ())

    source: Source | None = yaml_key("Where the records come from.")
    sources: dict[Identifier, Source] | None = yaml_key("Several named sources, for `query`.")
    query: Text | None = yaml_key("One DuckDB SELECT over the sources; `fields` reads its result.")
    query_file: Text | None = yaml_key("A file with the SELECT, in place of `query`. It is a template over `vars`.")
    fields: dict[str, Field] = yaml_key("The dataset's columns, in order.", {})
    where: Text | None = yaml_key("An expression that is true for the rows to keep.")
    key: Texts = yaml_key("The fields that identify a row: unique together, and never null.", ())
    on_duplicate: Literal["fail", "keep_first", "keep_last"] = yaml_key("What a repeated key does.", "fail")
    entity_type: Annotated[str, rule(lambda t: IDENTIFIER.fullmatch(t.replace("-", "_")), "one word")] | None = (
        yaml_key("What a row describes, such as corp. Gives each row an esker_id.")
    )
    max_bad_rows: Share = yaml_key("How many bad rows are set aside instead of failing the build.", Allowance("0"))
    checks: tuple[Check, ...] = yaml_key("Tests of the whole dataset.", ())
    strict: bool = yaml_key("True makes a doubt fail the build, where it would only warn.", False)
    accept: Annotated[
        tuple[DoubtName, ...], BeforeValidator(as_list, json_schema_input_type=DoubtName | tuple[DoubtName, ...])
    ] = yaml_key("The doubts that are meant: they neither warn nor fail.", ())
    incremental: Incremental | None = yaml_key("Fetch only what is new, and merge it by key.")
    fixture_date: date = yaml_key("The run date of fixtures.", date(2100, 1, 1))

    cadence: Text | None = yaml_key("Five-field cron, or hourly, daily, weekly, monthly, quarterly or yearly.")
    timezone: Timezone | None = yaml_key("The time zone of the cadence and run dates. Default: the project's.")
    sla: Duration | None = yaml_key("How long a run should take at most.")
    needs: tuple[PipelineNeed, ...] = yaml_key("Pipelines whose newest run must have an outcome.", ())
    upstream_wait: Duration = yaml_key("How long a gate waits for a running upstream.", timedelta(minutes=60))
    tasks: dict[str, Task] = yaml_key("Further tasks, and options for `build` and `publish`.", {})

    _file: YamlFile = PrivateAttr()
    _defaults: YamlFile = PrivateAttr()

    def attach(self, file: YamlFile, project_file: YamlFile) -> None:
        self._file, self._defaults = file, project_file

    @property
    def file(self) -> YamlFile:
        return self._file

    @property
    def folder(self) -> Path:
        return self._file.path.parent

    def at(self, *keys: str | int) -> Location:
        """Where these keys are written: in the pipeline's file, or under the project's `defaults`."""
        return locate(self._file, self._defaults, *keys)

    def folder_of(self, top_key: str) -> Path:
        """The folder that paths under this key are relative to."""
        return self._defaults.path.parent if self.at(top_key).file == self._defaults.name else self.folder

    @property
    def is_dataset(self) -> bool:
        return bool(self.fields)

    @property
    def has_query(self) -> bool:
        return bool(self.query or self.query_file)

    @property
    def query_path(self) -> Path | None:
        return Path(os.path.normpath(self.folder_of("query_file") / self.query_file)) if self.query_file else None

    @property
    def version(self) -> str:
        """A dataset's schema version; for tasks alone, any version given, else the empty text."""
        return self.schema_version or self.pipeline_version or ""

    @property
    def shape(self) -> Shape:
        published = {name: field for name, field in self.fields.items() if not field.hidden}
        return Shape(self.id, published, self.key, self.entity_type)

    @property
    def named_sources(self) -> dict[str, Source]:
        return {LONE_SOURCE: self.source} if self.source else dict(self.sources or {})

    def source_keys(self, name: str) -> tuple[str, ...]:
        """The keys that lead to a source, for `at`."""
        return ("source",) if self.source else ("sources", name)

    @property
    def reads(self) -> dict[str, Location]:
        """The pipelines whose local output a build needs, each with the place that names it."""
        if self._defaults.data.get("replay"):
            return {}
        found = {
            source.pipeline: self.at(*self.source_keys(name), "pipeline")
            for name, source in self.named_sources.items()
            if source.pipeline
        }
        for name, source in self.named_sources.items():
            for each, id in source.for_each_pipelines.items():
                found.setdefault(id, self.at(*self.source_keys(name), "for_each", each, "pipeline"))
        for position, check in enumerate(self.checks):
            if check.references and check.references.pipeline and check.references.pipeline != self.id:
                found.setdefault(check.references.pipeline, self.at("checks", position, "references"))
        return found

    @property
    def fixtures_folder(self) -> Path:
        stem = self._file.path.stem
        return self.folder / ("fixtures" if stem == "pipeline" else f"{stem}_fixtures")


def locate(file: YamlFile, project_file: YamlFile, *keys: str | int) -> Location:
    if keys and keys[0] not in file.data and keys[0] in (project_file.data.get("defaults") or ()):
        return project_file.at("defaults", *keys)
    return file.at(*keys)
