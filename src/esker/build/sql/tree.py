"""Parses users' SQL into a syntax tree, and refuses SQL that reads files, settings, the clock or random numbers."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from esker.build.sql.engine import call_parser
from esker.config.templating import Scope
from esker.support.errors import did_you_mean

Node = dict[str, Any]
SHARED = "*"

_CLOCK = re.compile(
    r"now|today|ago|transaction_timestamp|get_current_time(stamp)?|(current_)?localtime(stamp)?"
    r"|current_(date|time|timestamp)|pg_conf_load_time|pg_postmaster_start_time"
)
_CLOCK_WORDS = ("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")
_RANDOM = re.compile(r"random|uuid|uuidv[47]|gen_random_uuid|reservoir_quantile")
_OUTSIDE = re.compile(
    r"setseed|current_\w+|txid_current|(curr|next|set)val"
    r"|getvariable|getenv|version|in_search_path|stats|vector_type|write_log|sleep_ms|pg_\w+|format_type"
    r"|get_block_size|json_(de)?serialize_(sql|plan)"
)
_TABLE_FUNCTIONS = ("range", "generate_series", "unnest", "json_each", "json_tree")


class BadSql(ValueError):
    """What is wrong with a piece of SQL. The caller knows where it is written."""


@dataclass(frozen=True)
class Select:
    """A checked SELECT, the values to bind, and the names that it mentions."""

    sql: str
    values: Mapping[str, Any]
    names: tuple[str, ...]
    tree: Node


def parse(sql: str) -> Node:
    """The serialised form of exactly one SELECT."""
    tree: Node = json.loads(call_parser("json_serialize_sql", sql))
    if tree["error"] and tree["error_type"] == "parser":
        raise BadSql(tree["error_message"])
    if tree["error"] or len(tree["statements"]) != 1:
        hint = "; a PIVOT must list its values with IN (...)" if "pivot" in sql.lower() else ""
        raise BadSql(f"only one SELECT is allowed{hint}")
    return tree


def unparse(tree: Node) -> str:
    return call_parser("json_deserialize_sql", json.dumps(tree))


def nodes(tree: Any) -> Iterator[Node]:
    """Every node of a tree."""
    pending = [tree]
    while pending:
        if isinstance(item := pending.pop(), dict):
            yield item
            pending.extend(reversed(item.values()))
        elif isinstance(item, list):
            pending.extend(reversed(item))


def refuse_impure(tree: Node) -> None:
    for node in nodes(tree):
        name = str(node.get("function_name", "")).lower()
        words = [word.lower() for word in node.get("column_names", ())] if node.get("class") == "COLUMN_REF" else []
        # With one argument, age() counts from today.
        implicit_today = name == "age" and len(node["arguments"]) + len(node["qualified_name"]["path"]) < 3
        if _CLOCK.fullmatch(name) or implicit_today or (len(words) == 1 and words[0] in _CLOCK_WORDS):
            raise BadSql(f"{name or words[0]} reads the clock, so builds would not repeat; use $run_date")
        qualified_age = name == "age" and node.get("schema") and len(node["arguments"]) < 2
        if _RANDOM.fullmatch(name) or _OUTSIDE.fullmatch(name) or qualified_age:
            raise BadSql(f"{name}() is not allowed: SQL cannot read settings, files or random numbers")
        if node.get("sample"):
            raise BadSql("sampling is not allowed: it is random")


def refuse_outside(tree: Node) -> None:
    """For a query that need not repeat: it may read the clock and random numbers, but no setting."""
    for node in nodes(tree):
        name = str(node.get("function_name", "")).lower()
        if _OUTSIDE.fullmatch(name) and not _CLOCK.fullmatch(name):
            raise BadSql(f"{name}() is not allowed: SQL cannot read settings, files or the network")


def bound_values(tree: Node, scope: Scope) -> dict[str, Any]:
    """`$run_date` and the vars that the tree uses."""
    values: dict[str, Any] = {}
    for name in (node["identifier"] for node in nodes(tree) if node.get("class") == "PARAMETER"):
        if name != "run_date" and name not in scope.variables:
            hint = did_you_mean(name, ["run_date", *scope.variables]) or "add it to vars in esker.yaml"
            raise BadSql(f"${name} is not run_date or a var; {hint}")
        values[name] = scope.run_date if name == "run_date" else scope.variable(name)
    return values


def checked_select(sql: str, tables: Collection[str], scope: Scope) -> Select:
    tree = parse(sql)
    refuse_impure(tree)
    known = {table.lower() for table in tables}
    for node in tables_read(tree):
        if (name := ".".join(node["qualified_name"]["path"])).lower() not in known:
            known |= {cte["key"].lower() for node in nodes(tree) for cte in _ctes(node)} - {name.lower()}
            raise BadSql(f"there is no table {name!r}; the tables are {', '.join(sorted(known))}")
    names = [node["column_names"][-1] for node in nodes(tree) if node.get("class") == "COLUMN_REF"]
    names += [name for node in nodes(tree) for name in node.get("using_columns", ())]
    select = tree["statements"][0]["node"]
    return Select(unparse(tree), bound_values(tree, scope), tuple(dict.fromkeys(names)), select)


def columns_named(select: Node) -> Iterator[tuple[str, str]]:
    """Each column that a query reads, with its table: SHARED in a join's USING, and "" where the query does not say."""
    tables = {
        (node["alias"] or node["table_name"]).lower(): node["table_name"].lower()
        for node in nodes(select)
        if node.get("type") == "BASE_TABLE"
    }
    aliases = {node["alias"].lower() for node in nodes(select) if "class" in node and node.get("alias")}
    aliases -= {
        inner["column_names"][-1].lower()
        for node in nodes(select)
        if "class" in node and node.get("alias")
        for inner in nodes(node)
        if inner.get("class") == "COLUMN_REF" and inner["column_names"][-1].lower() == node["alias"].lower()
    }
    for node in nodes(select):
        yield from ((SHARED, name) for name in node.get("using_columns", ()))
        if node.get("class") == "COLUMN_REF":
            first, *rest = node["column_names"]
            if rest and first.lower() in tables:
                yield tables[first.lower()], rest[0]
            elif not rest and first.lower() not in aliases:
                yield "", first


def tables_read(node: Any, ctes: frozenset[str] = frozenset()) -> Iterator[Node]:
    """The tables that a query names, other than its own CTEs. Raises BadSql for any other way to read or write."""
    if isinstance(node, list):
        for item in node:
            yield from tables_read(item, ctes)
    if not isinstance(node, dict):
        return
    for cte in _ctes(node):
        yield from tables_read(cte["value"], ctes)
        ctes |= {cte["key"].lower()}
    kind = node.get("type")
    if kind == "RECURSIVE_CTE_NODE":
        yield from tables_read(node["left"], ctes)
        ctes |= {node["cte_name"].lower()}
    elif kind == "BASE_TABLE" and (len(path := node["qualified_name"]["path"]) > 1 or path[0].lower() not in ctes):
        yield node
    elif kind == "TABLE_FUNCTION" and (name := node["function"]["function_name"]).lower() not in _TABLE_FUNCTIONS:
        raise BadSql(f"{name}() is not allowed: SQL cannot read settings, files or the network")
    elif kind == "SHOW_REF" or kind in ("INSERT_QUERY_NODE", "UPDATE_QUERY_NODE", "DELETE_QUERY_NODE"):
        raise BadSql("only one SELECT is allowed")
    yield from tables_read([child for key, child in node.items() if key != "cte_map"], ctes)


def _ctes(node: Node) -> list[Node]:
    return list((node.get("cte_map") or {}).get("map", ()))
