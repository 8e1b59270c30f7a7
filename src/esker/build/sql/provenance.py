"""Carries each row's provenance through a query that only selects, renames and filters the rows of one source."""

from copy import deepcopy
from dataclasses import replace

from esker.build.sql.tree import Node, Select, nodes, parse, unparse
from esker.contract.fields import LINEAGE_COLUMN, ROW_COLUMN

PROVENANCE = (LINEAGE_COLUMN, ROW_COLUMN)
_MIXES_ROWS = ("group_expressions", "group_sets", "having", "qualify")


def names_provenance(query: Select) -> bool:
    return any(name.lower() in PROVENANCE for name in query.names)


def with_provenance(query: Select) -> Select | None:
    """The query with the lineage columns selected too, or None if that could change its other columns.

    An aggregate looks like any other function here. The result then fails to bind, and the caller keeps the original.
    """
    statement = parse(f"SELECT {', '.join(PROVENANCE)}")
    columns, tree = statement["statements"][0]["node"]["select_list"], deepcopy(query.tree)
    steps = [node for node in nodes(tree) if str(node.get("type")).endswith("_NODE")]
    if names_provenance(query) or not all(map(_keeps_rows, steps)) or _sees_whole_rows(tree, steps):
        return None
    for step in steps:
        if not any(item["class"] == "STAR" for item in step["select_list"]):
            step["select_list"] += columns
    statement["statements"][0]["node"] = tree
    return replace(query, sql=unparse(statement))


def _keeps_rows(step: Node) -> bool:
    return (
        step["type"] == "SELECT_NODE"
        and step["from_table"]["type"] in ("BASE_TABLE", "SUBQUERY")
        and step["aggregate_handling"] == "STANDARD_HANDLING"
        and not any(step.get(clause) for clause in _MIXES_ROWS)
        and all(modifier["type"] == "ORDER_MODIFIER" for modifier in step["modifiers"])
    )


def _sees_whole_rows(tree: Node, steps: list[Node]) -> bool:
    """Whether a value depends on other rows, or on all columns at once, as with COLUMNS(*) or a table as a value."""
    tables = {str(step["from_table"].get(key)).lower() for step in steps for key in ("alias", "table_name")}
    selected = {id(item) for step in steps for item in step["select_list"]}
    return any(
        node.get("class") in ("WINDOW", "SUBQUERY")
        or (node.get("class") == "STAR" and (node["columns"] or id(node) not in selected))
        or (node.get("class") == "COLUMN_REF" and node["column_names"][-1].lower() in tables)
        for node in nodes(tree)
    )
