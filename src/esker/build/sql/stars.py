"""Finds a UNION, EXCEPT or INTERSECT of stars whose tables have the same columns in other places."""

from collections.abc import Iterator, Mapping, Sequence

from esker.build.sql.tree import Node, nodes, tables_read

ALIGN_STARS = "list the columns, or write UNION ALL BY NAME"
_TABLE_NAMES = ("table_name", "alias")


def misaligned_stars(tree: Node, columns: Mapping[str, Sequence[str]]) -> str | None:
    """What is wrong, if such a query would put one column's values under another's name. Tables are in lower case."""
    real = {id(table) for table in tables_read(tree)}
    for operation in filter(_is_positional, nodes(tree)):
        places: dict[str, tuple[int, str]] = {}
        for select in _branches(operation):
            if id(select.get("from_table")) not in real:
                continue
            table = select["from_table"]["table_name"]
            for place, name in _starred(select, columns[table.lower()]):
                first_place, first_table = places.setdefault(name.lower(), (place, table))
                if first_place != place:
                    return (
                        f"{operation['setop_type']} matches columns by position, and {name!r} is column "
                        f"{first_place + 1} from {first_table} but column {place + 1} from {table}"
                    )
    return None


def _is_positional(node: Node) -> bool:
    return node.get("setop_type") in ("UNION", "EXCEPT", "INTERSECT")


def _branches(node: Node) -> Iterator[Node]:
    if _is_positional(node):
        for child in node["children"]:
            yield from _branches(child)
    else:
        yield node


def _starred(select: Node, columns: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The position and name of each column of the first `*`, unless the query renames or picks them."""
    for before, item in enumerate(select["select_list"]):
        if item["class"] == "STAR":
            picks = any(item[key] for key in ("columns", "rename_list", "replace_list", "qualified_exclude_list"))
            own = item["relation_name"].lower() in ("", *(select["from_table"][k].lower() for k in _TABLE_NAMES))
            if own and not picks and not select["from_table"]["column_name_alias"]:
                excluded = {name.lower() for name in item["exclude_list"]}
                yield from enumerate((name for name in columns if name.lower() not in excluded), before)
            return
        if any(node.get("class") == "STAR" or node.get("function_name") == "unnest" for node in nodes(item)):
            return
