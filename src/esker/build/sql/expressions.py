"""Compiles and evaluates row expressions: `expr`, `where` and `assert`."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from esker.build.sql.comparisons import compare_by_extent
from esker.build.sql.engine import RowEngine, complaint
from esker.build.sql.tree import BadSql, Node, bound_values, nodes, parse, refuse_impure, unparse
from esker.config.templating import Scope
from esker.support.errors import ConfigError, Location, did_you_mean

_TAKES_LAMBDA = re.compile(r"((list|array)_)?(transform|apply|filter|reduce)")
_RAISED = re.compile(r"Could not convert string 'error: (.*)' to BOOL")
_EXPLAINED_ROWS = 10
_BINDING_ERRORS = (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException)


def field_input(name: str) -> str:
    """What a field is called inside compiled SQL, where it cannot be mistaken for a source column."""
    return f"field:{name}"


def cell_input(position: int) -> str:
    return f"raw:{position}"


@dataclass(frozen=True)
class Expression:
    """SQL over `field_input` and `cell_input` names. `fields` and `cells` are those that it reads."""

    sql: str
    fields: tuple[str, ...]
    cells: tuple[int, ...]
    values: Mapping[str, Any]
    where: Location

    @property
    def inputs(self) -> list[str]:
        return [*map(field_input, self.fields), *map(cell_input, self.cells)]


@dataclass
class Names:
    """What an expression may refer to. `cell` gives a source column's position; without it there is no `raw`."""

    scope: Scope
    fields: Sequence[str]
    later_fields: Collection[str] = ()
    cell: Callable[[str], int] | None = None
    for_each: Collection[str] = ()
    used_fields: dict[str, None] = field(default_factory=dict)
    used_cells: dict[int, None] = field(default_factory=dict)

    def resolve(self, path: list[str]) -> list[str]:
        first, *rest = path
        if first.lower() == "raw" and rest and self.cell:
            position = self.cell(".".join(rest))
            self.used_cells[position] = None
            return [cell_input(position)]
        for name in self.fields:
            if name.lower() == first.lower():
                self.used_fields[name] = None
                return [field_input(name), *rest]
        column = first if first.isidentifier() else f'"{first}"'
        hints = [did_you_mean(first, self.fields), self.cell and f"for the source's column write raw.{column}"]
        problem = "is not declared above" if first.lower() in map(str.lower, self.later_fields) else "is not a field"
        raise BadSql("; ".join([f"{first!r} {problem}", *(hint for hint in hints if isinstance(hint, str))]))


def compile_expression(text: str, names: Names, where: Location, extents: Mapping[str, tuple[str, str]]) -> Expression:
    """`extents` has the fields that are compared by their start and end: see `compare_by_extent`."""
    tree = parse(f"SELECT {text}\n")
    select = tree["statements"][0]["node"]
    empty = parse("SELECT 1")["statements"][0]["node"]
    clauses = [key for key in empty if key not in ("select_list", "from_table") and select.get(key) != empty[key]]
    if clauses or len(select["select_list"]) != 1 or select["from_table"]["type"] != "EMPTY":
        raise BadSql("expected one expression")
    if alias := select["select_list"][0].get("alias"):
        raise BadSql(f"syntax error at or near {alias!r}")
    refuse_impure(tree)
    for node in nodes(select["select_list"]):
        many_rows = node.get("class") in ("SUBQUERY", "WINDOW", "STAR", "POSITIONAL_REFERENCE")
        if many_rows or str(node.get("function_name")).lower() in ("unnest", "unlist", "generate_subscripts"):
            raise BadSql("an expression sees only its own row; use `query` for subqueries and windows")
    compare_by_extent(select, extents)
    _rename(select["select_list"], names, frozenset())
    sql = unparse(tree).removeprefix("SELECT ")
    return Expression(sql, tuple(names.used_fields), tuple(names.used_cells), bound_values(tree, names.scope), where)


def _column(path: list[str]) -> Node:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": "", "column_names": path}


def _rename(node: Any, names: Names, parameters: frozenset[str]) -> None:
    if isinstance(node, list):
        for item in node:
            _rename(item, names, parameters)
    elif isinstance(node, dict):
        kind = node.get("class")
        if kind == "PARAMETER" and node["identifier"] in set(names.for_each) - set(names.scope.variables):
            replacement = _column(["raw", node["identifier"]])
            node.clear()
            node.update(replacement)
            kind = "COLUMN_REF"
        if kind == "FUNCTION":
            _normalise_call(node, names)
        if kind == "COLUMN_REF" and node["column_names"][0].lower() not in parameters:
            node["column_names"] = names.resolve(node["column_names"])
        elif kind == "LAMBDA" and node["syntax_type"] == "LAMBDA_KEYWORD":
            own = {part["column_names"][0].lower() for part in nodes(node["lhs"]) if "column_names" in part}
            _rename(node["expr"], names, parameters | own)
        else:
            _rename(list(node.values()), names, parameters)


def _normalise_call(call: Node, names: Names) -> None:
    """`raw.x.trim()` parses as a function in a schema, and `x -> x + 1` as a JSON lookup."""
    *receiver, function = call["qualified_name"]["path"]
    if receiver and (receiver != ["main"] or "main" in names.fields):
        call["arguments"] = [{"name": "", "expression": _column(receiver)}, *call.get("arguments", ())]
        call.update(schema="", catalog="", qualified_name={"path": [function]})
    if _TAKES_LAMBDA.fullmatch(function.lower()):
        for argument in call["arguments"][1:2]:
            if argument["expression"]["class"] == "LAMBDA":
                argument["expression"]["syntax_type"] = "LAMBDA_KEYWORD"


@dataclass(frozen=True)
class Evaluated:
    """An expression's values. `raised` marks the rows on which it failed, and `messages` says why for the first."""

    values: pa.Array
    raised: pa.Array | None = None
    messages: pa.Array | None = None


def evaluate(
    engine: RowEngine, expressions: Sequence[Expression], inputs: Mapping[str, pa.Array], rows: pa.Array
) -> list[Evaluated]:
    """Raises ConfigError if an expression does not fit the types of its inputs."""
    columns = {"row": rows} | {name: inputs[name] for expression in expressions for name in expression.inputs}
    values = {name: value for expression in expressions for name, value in expression.values.items()}
    try:
        # Selecting a plain column too makes an aggregate an error.
        *results, _ = engine.select([*(expression.sql for expression in expressions), '"row"'], columns, values)
        return [Evaluated(result) for result in results]
    except duckdb.InterruptException:
        raise
    except duckdb.Error as error:
        if len(expressions) > 1:
            return [evaluate(engine, [expression], inputs, rows)[0] for expression in expressions]
        if isinstance(error, _BINDING_ERRORS) or not len(rows):
            raise _does_not_fit(expressions[0], error) from error
    return [_row_by_row(engine, expressions[0], columns)]


def _does_not_fit(expression: Expression, error: Exception) -> ConfigError:
    message = complaint(error).replace("field:", "")
    if "GROUP BY" in message:
        message = "an expression sees only its own row; use `query` for aggregates"
    remedy = None
    if expression.cells and "VARCHAR" in message:
        remedy = "source cells are text: cast them, as in raw.n::integer"
    elif (variables := expression.values.keys() - {"run_date"}) and re.search("VARCHAR|STRING_LITERAL", message):
        remedy = f"a var is text: cast it, as in ${min(variables)}::integer"
    return ConfigError(message, remedy=remedy, where=expression.where)


def _row_by_row(engine: RowEngine, expression: Expression, columns: Mapping[str, pa.Array]) -> Evaluated:
    sql = expression.sql
    try:
        values, raised = engine.select([f"TRY({sql})", f"TRY([{sql}]) IS NULL"], columns, expression.values)
    except duckdb.Error as error:
        raise _does_not_fit(expression, error) from error
    positions = pc.indices_nonzero(raised)
    messages: list[str | None] = [None] * len(values)
    for position in positions[:_EXPLAINED_ROWS].to_pylist():
        try:
            engine.select([sql], {name: cells.slice(position, 1) for name, cells in columns.items()}, expression.values)
        except duckdb.Error as error:
            message = complaint(error).split(" when casting from source column")[0].replace("field:", "")
            messages[position] = _RAISED.sub(r"\1", message)
    return Evaluated(values, raised, pa.array(messages, pa.string()))
