"""Compiles a pipeline into a plan: the source columns to read, and the checked SQL to run."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from esker.build.sql.engine import RowEngine
from esker.build.sql.expressions import Expression, Names, cell_input, compile_expression, evaluate, field_input
from esker.build.sql.lineage import Origin, origins
from esker.build.sql.tree import BadSql, Select, checked_select
from esker.config.model_errors import Keys, dotted
from esker.config.pipeline import LONE_SOURCE, Pipeline
from esker.config.project import Project
from esker.config.query_file import query_location, query_text
from esker.config.source_rules import may_be_typed_file
from esker.config.templating import Scope
from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field
from esker.formats.file import Column
from esker.support.errors import ConfigError, Finding


@dataclass(frozen=True)
class Plan:
    """A compiled pipeline, which can be pickled. `fields` have the source's marks and `null_values` filled in."""

    project: Project
    pipeline: Pipeline
    scope: Scope
    fields: Mapping[str, Field]
    columns: tuple[Column, ...]
    # The position in `columns` of each field that is read, and the expression of each that is computed.
    cells: Mapping[str, int]
    expressions: Mapping[str, Expression]
    where: Expression | None
    query: Select | None
    # By position in the pipeline's `checks`.
    check_sql: Mapping[int, Expression | Select]
    # Whether to work out `data_hash` while the rows are written, which saves a push from reading them again.
    hashing: bool = False

    @cached_property
    def levels(self) -> list[list[str]]:
        """The computed fields in groups, each of which needs only the groups before it."""
        depths: dict[str, int] = {}
        for name, expression in self.expressions.items():
            inputs = (self.fields[other].mark_of or other for other in expression.fields)
            depths[name] = max((depths.get(other, -1) + 1 for other in inputs), default=0)
        return [[name for name in depths if depths[name] == depth] for depth in sorted(set(depths.values()))]

    def mark_fields(self, name: str) -> list[str]:
        """The fields that hold this one's marks. They are filled when it is converted."""
        return [holder for holder, field in self.fields.items() if field.mark_of == name]

    def fields_behind(self, expression: Expression) -> set[str]:
        """The fields that an expression reads, directly or through other fields."""
        found, pending = set(), list(expression.fields)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self.expressions[name].fields if name in self.expressions else ()
                pending += filter(None, [self.fields[name].mark_of])
        return found

    def origins(self, name: str, known: Mapping[str, Collection[str] | None]) -> list[Origin]:
        """The sources and columns that a field's value depends on. `known` has each source's columns, if known."""
        name = self.fields[name].mark_of or name
        expression = self.expressions.get(name)
        behind = {name} | (self.fields_behind(expression) if expression else set())
        positions = {self.cells[other] for other in behind if other in self.cells}
        positions |= {cell for other in behind if other in self.expressions for cell in self.expressions[other].cells}
        columns = dict.fromkeys(alias for position in sorted(positions) for alias in self.columns[position].names)
        if self.query:
            found = [origin for column in columns for origin in origins(self.query.tree, column, known)]
        else:
            found = [(LONE_SOURCE, column) for column in columns]
        sources = self.pipeline.named_sources
        return list(dict.fromkeys((source, sources[source].column_behind(column)) for source, column in found))


def make_plan(project: Project, pipeline: Pipeline, scope: Scope) -> Plan:
    """Raises a ConfigError with every fault in the pipeline's SQL and patterns. Fetches nothing."""
    compiler = _Compiler(pipeline, scope)
    plan = compiler.plan(project)
    if compiler.findings:
        raise ConfigError.of(compiler.findings)
    return plan


def type_findings(plan: Plan, scratch: Path, cells: Sequence[pa.Array] | None = None) -> list[Finding]:
    """Expressions that cannot work with their inputs' types. `cells` has an empty array for each column, if known."""
    source = plan.pipeline.source
    typed = cells is None and (not source or plan.query or not source.url or may_be_typed_file(source))
    cells = cells or [pa.array([], pa.string())] * len(plan.columns)
    inputs = {field_input(name): pa.array([], type_of(field).arrow_type()) for name, field in plan.fields.items()}
    inputs |= {cell_input(position): column for position, column in enumerate(cells)}
    asserts = [sql for sql in plan.check_sql.values() if isinstance(sql, Expression)]
    findings: list[Finding] = []
    with closing(RowEngine(plan.project, scratch)) as engine:
        for expression in [*plan.expressions.values(), *([plan.where] if plan.where else []), *asserts]:
            try:
                evaluate(engine, [expression], inputs, pa.array([], pa.int64()))
            except ConfigError as error:
                if not (typed and expression.cells) or isinstance(error.__cause__, duckdb.CatalogException):
                    findings += error.as_findings()
    return findings


class _Compiler:
    def __init__(self, pipeline: Pipeline, scope: Scope) -> None:
        self.pipeline, self.scope = pipeline, scope
        self.findings: list[Finding] = []
        self.columns: dict[tuple[tuple[str, ...], bool], Column] = {}

    def plan(self, project: Project) -> Plan:
        pipeline, inherited = self.pipeline, self.source_options()
        cells, expressions, above = {}, {}, list[str]()
        for name, field in pipeline.fields.items():
            keys = ("fields", name)
            self.check_patterns(field, keys)
            if field.expr is not None:
                if expression := self.row_expression(field.expr, (*keys, "expr"), above, field.allow_absent):
                    expressions[name] = expression
            elif field.mark_of is None:
                cells[name] = self.column(field.from_ or (name,), keys, field.allow_absent)
            above.append(name)
        where = self.row_expression(pipeline.where, ("where",), above, False) if pipeline.where else None
        query = self.query(project)
        fields = {name: _inheriting(field, inherited) for name, field in pipeline.fields.items()}
        columns = tuple(self.columns.values())
        return Plan(project, pipeline, self.scope, fields, columns, cells, expressions, where, query, self.checks())

    def query(self, project: Project) -> Select | None:
        pipeline = self.pipeline
        if not pipeline.has_query:
            return None
        try:
            text = query_text(project, pipeline, self.scope) or ""
            return checked_select(text, list(pipeline.named_sources), self.scope)
        except ConfigError as error:
            self.findings += error.as_findings()
        except BadSql as error:
            self.findings.append(Finding(query_location(project, pipeline, str(error)), f"query: {error}"))
        return None

    @contextmanager
    def reporting(self, keys: Keys) -> Iterator[None]:
        try:
            yield
        except BadSql as error:
            self.findings.append(Finding(self.pipeline.at(*keys), f"{dotted(keys)}: {error}"))

    def column(self, names: tuple[str, ...], keys: Keys, allow_absent: bool) -> int:
        # A column that one field lets be absent may be so for the expressions that read it too.
        if not allow_absent and keys[-1] in ("expr", "where") and (names, True) in self.columns:
            allow_absent = True
        identity = (names, allow_absent)
        self.columns.setdefault(identity, Column(names, self.pipeline.at(*keys), allow_absent))
        return list(self.columns).index(identity)

    def row_expression(self, text: str, keys: Keys, fields: list[str], allow_absent: bool) -> Expression | None:
        def cell(name: str) -> int:
            return self.column((name,), keys, allow_absent)

        for_each = self.pipeline.source.for_each if self.pipeline.source else ()
        return self.expression(text, keys, Names(self.scope, list(fields), self.pipeline.fields, cell, for_each))

    def expression(self, text: str, keys: Keys, names: Names) -> Expression | None:
        fields = self.pipeline.fields.items()
        extents = {name.lower(): ends for name, field in fields if (ends := type_of(field).spec.extent_sql)}
        with self.reporting(keys):
            return compile_expression(text, names, self.pipeline.at(*keys), extents)
        return None

    def select(self, text: str, keys: Keys, tables: list[str]) -> Select | None:
        with self.reporting(keys):
            return checked_select(text, tables, self.scope)
        return None

    def checks(self) -> dict[int, Expression | Select]:
        compiled: dict[int, Expression | Select | None] = {}
        for position, check in enumerate(self.pipeline.checks):
            if check.assert_ is not None:
                names = Names(self.scope, list(self.pipeline.shape.columns()))
                compiled[position] = self.expression(check.assert_, ("checks", position, "assert"), names)
            elif check.sql is not None:
                compiled[position] = self.select(check.sql, ("checks", position, "sql"), ["this"])
        return {position: sql for position, sql in compiled.items() if sql}

    def check_patterns(self, field: Field, keys: Keys) -> None:
        if field.pattern is not None:
            with self.reporting((*keys, "pattern")):
                try:
                    pc.match_substring_regex(pa.array([""]), field.pattern)
                except pa.ArrowInvalid as error:
                    raise BadSql(str(error)) from error
        if field.items:
            self.check_patterns(field.items, (*keys, "items"))
        for name, inner in (field.fields or {}).items():
            self.check_patterns(inner, (*keys, "fields", name))

    def source_options(self) -> dict[str, Any]:
        """The options that a source sets for all fields. Several sources apply their `null_values` themselves."""
        pipeline = self.pipeline
        options: dict[str, Any] = {
            "null_values": null_values(pipeline, self.scope, LONE_SOURCE) if pipeline.source else ()
        }
        texts = [source for source in pipeline.named_sources.values() if not (source.pipeline or source.dataset)]
        for mark in ("decimal_mark", "thousands_mark"):
            marks = {getattr(source, mark) for source in texts or pipeline.named_sources.values()}
            if len(marks) > 1:
                message = f"sources: {mark} is for all fields, but the sources differ; set it on the fields instead"
                self.findings.append(Finding(pipeline.at("sources"), message))
            options[mark] = marks.pop()
        return options


def null_values(pipeline: Pipeline, scope: Scope, source: str) -> tuple[str, ...]:
    where = pipeline.at(*pipeline.source_keys(source), "null_values")
    return tuple(scope.render(text, where) for text in pipeline.named_sources[source].null_values)


def _inheriting(field: Field, options: Mapping[str, Any]) -> Field:
    update: dict[str, Any] = {}
    if field.null_values is None:
        update["null_values"] = options["null_values"]
    if "decimal_mark" in type_of(field).spec.options:
        for mark, other in (("decimal_mark", field.thousands_mark), ("thousands_mark", field.decimal_mark)):
            if getattr(field, mark) is None and options[mark] != other:
                update[mark] = options[mark]
    if field.items:
        update["items"] = _inheriting(field.items, options)
    if field.fields:
        update["fields"] = {name: _inheriting(inner, options) for name, inner in field.fields.items()}
    # What is inherited does not count as set: a source's null_values do not apply to computed numbers.
    return Field.model_construct(set(field.model_fields_set), **(dict(field) | update))
