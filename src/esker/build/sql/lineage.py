"""Column lineage for `query`: the source columns that each result column is computed from."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from esker.build.sql.tree import Node, nodes

Origin = tuple[str, str]


@dataclass(frozen=True)
class _Tables:
    """`known` has the columns of the sources whose columns are known. Any other source may hold any column."""

    known: Mapping[str, Collection[str] | None]
    ctes: Mapping[str, tuple[Node, "_Tables"]] = field(default_factory=dict)


def origins(query: Node, column: str, sources: Mapping[str, Collection[str] | None]) -> list[Origin]:
    return list(dict.fromkeys(_of_query(query, column, _Tables(sources)) or ()))


def _name(item: Node) -> str:
    return str(item.get("alias") or (item.get("column_names") or [""])[-1])


def _of_query(query: Node, column: str, tables: _Tables) -> list[Origin] | None:
    """None if the query has no such column."""
    for cte in (query.get("cte_map") or {}).get("map", ()):
        tables = replace(tables, ctes={**tables.ctes, cte["key"].lower(): (cte["value"]["query_node"], tables)})
    if query["type"] != "SELECT_NODE":
        branches = query.get("children") or [query["left"]]
        first = [_name(item).lower() for item in branches[0].get("select_list", ())]
        found = []
        for branch in branches:
            items = branch.get("select_list", ())
            by_position = (
                query.get("setop_type") != "UNION_BY_NAME" and column.lower() in first and len(items) == len(first)
            )
            found.append(
                _of_item(items[first.index(column.lower())], branch, tables)
                if by_position
                else _of_query(branch, column, tables)
            )
        return _merged(found)
    for item in query["select_list"]:
        if _name(item).lower() == column.lower():
            return _of_item(item, query, tables)
    stars = [item for item in query["select_list"] if item["class"] == "STAR"]
    return _merged([_of_reference([star["relation_name"], column], query, tables) for star in stars])


def _of_item(item: Node, query: Node, tables: _Tables) -> list[Origin]:
    references = (node["column_names"] for node in nodes(item) if node.get("class") == "COLUMN_REF")
    return _merged([_of_reference(path, query, tables) for path in references]) or []


def _of_reference(path: list[str], query: Node, tables: _Tables) -> list[Origin] | None:
    relations = list(_relations(query["from_table"]))
    named = [
        r for r in relations if len(path) > 1 and (r.get("alias") or r.get("table_name", "")).lower() == path[0].lower()
    ]
    column = path[1] if named or not path[0] else path[0]
    return _merged([_of_relation(relation, column, tables) for relation in named or relations])


def _relations(table: Node) -> Iterator[Node]:
    if table["type"] == "JOIN":
        yield from _relations(table["left"])
        yield from _relations(table["right"])
    else:
        yield table["source"] if table["type"] == "PIVOT" else table


def _of_relation(relation: Node, column: str, tables: _Tables) -> list[Origin] | None:
    if relation["type"] == "SUBQUERY":
        return _of_query(relation["subquery"]["node"], column, tables)
    name = str(relation.get("table_name", "")).lower()
    if name in tables.ctes:
        query, outer = tables.ctes[name]
        return _of_query(query, column, outer)
    for source, columns in tables.known.items():
        if source.lower() == name and (columns is None or column.lower() in map(str.lower, columns)):
            return [(source, column)]
    return None


def _merged(found: list[list[Origin] | None]) -> list[Origin] | None:
    present = [some for some in found if some is not None]
    return [origin for some in present for origin in some] if present else None
