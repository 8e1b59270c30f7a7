"""Rewrites comparisons of periods, which are stored as text, to compare their days."""

from collections.abc import Mapping
from copy import deepcopy

from esker.build.sql.tree import Node, nodes, parse

# Which end of each operand is compared: 0 is its start, and 1 its end. So `>=` and `<=` agree with `minimum` and
# `maximum`, while `<` and `>` mean wholly before and wholly after.
_ENDS = {
    "COMPARE_GREATERTHANOREQUALTO": {"left": 0, "right": 0},
    "COMPARE_LESSTHANOREQUALTO": {"left": 1, "right": 1},
    "COMPARE_GREATERTHAN": {"left": 0, "right": 1},
    "COMPARE_LESSTHAN": {"left": 1, "right": 0},
}


def compare_by_extent(expression: Node, functions: Mapping[str, tuple[str, str]]) -> None:
    """`functions` has, for each field in lower case that needs them, the SQL functions for its start and end."""

    def functions_of(*operands: Node) -> tuple[str, str] | None:
        names = (".".join(operand.get("column_names", ())).lower() for operand in operands)
        return next(filter(None, map(functions.get, names)), None)

    def rewrite(comparison: Node, ends: tuple[str, str]) -> None:
        for side, end in _ENDS.get(comparison["type"], {}).items():
            call = _parsed(f"{ends[end]}(x)")
            call["arguments"][0]["expression"] = comparison[side]
            comparison[side] = call

    for node in reversed(list(nodes(expression))):
        if node.get("class") == "BETWEEN" and (ends := functions_of(node["input"], node["lower"], node["upper"])):
            both = _parsed("x >= x AND x <= x")
            for comparison, bound in zip(both["children"], ("lower", "upper"), strict=True):
                comparison.update(left=deepcopy(node["input"]), right=node[bound])
                rewrite(comparison, ends)
            node.clear()
            node.update(both)
        elif node.get("class") == "COMPARISON" and (ends := functions_of(node["left"], node["right"])):
            rewrite(node, ends)


def _parsed(text: str) -> Node:
    node: Node = parse(f"SELECT {text}")["statements"][0]["node"]["select_list"][0]
    return deepcopy(node)
