"""`split` and `explode`: the steps that make several columns, or several rows, of one cell."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from esker.config.source import Explode, Split
from esker.formats.json_values import DECODER, dump, from_python
from esker.formats.nodes import Cells, KeyPath, Node, Taken, Values, cleaned, with_column
from esker.formats.parts import BadRow, Part, integers


class _Items(NamedTuple):
    """The items of all the records, how many each record has, and by place the text of the cells that have none."""

    node: Node
    lengths: pa.Array
    faults: Mapping[int, str]


def split_cells(part: Part, column: Node, split: Split, batch: int, trim: bool) -> Part:
    """The part with a column for each piece of the cells. An empty cell gives nulls."""
    texts, faults = _texts(column)
    pieces, wanted = pc.split_pattern(texts, split.separator), len(split.into)
    counts = pc.list_value_length(pieces)
    uneven = pc.not_equal(counts, wanted).fill_null(False)
    places = pc.indices_nonzero(uneven).to_pylist()
    bad = _bad_rows(part, batch, faults, f"{split.column} is not a text")
    bad += _bad_rows(
        part,
        batch,
        dict(zip(places, texts.filter(uneven).to_pylist(), strict=True)),
        f"{split.column} does not have {wanted} parts separated by {split.separator!r}",
        "check split's `separator` and `into`",
    )
    node, even = part.node, pc.if_else(uneven, None, pieces)
    for place, name in enumerate(split.into):
        node = with_column(node, (name,), Cells(cleaned(pc.list_element(even, place), trim)))
    result = replace(part, node=node, bad=(*part.bad, *bad))
    return result.take(pc.indices_nonzero(_outside([*places, *faults], node.size))) if bad else result


def exploded(part: Part, path: KeyPath, lists: Node, explode: Explode, batch: int, trim: bool) -> tuple[Part, Node]:
    """A row for each item, which takes the list's place at `path`; and each row's position in its list."""
    items = _text_items(lists, explode.separator, trim) if explode.separator else _list_items(lists, trim)
    lengths = counts = items.lengths.cast(pa.int64())
    if explode.keep_empty:
        counts = pc.max_element_wise(lengths, _outside(list(items.faults), len(lengths)).cast(pa.int64()))
    ends = pa.concat_arrays([integers([0]), pc.cumulative_sum(counts)])
    rows = pa.arange(0, ends[-1].as_py())
    parents = pc.list_parent_indices(pa.LargeListArray.from_arrays(ends, rows))
    within = pc.if_else(pc.greater(lengths, 0).take(parents), pc.subtract(rows, ends.take(parents)), None)
    places = pc.add(pc.subtract(pc.cumulative_sum(lengths), lengths).take(parents), within)
    result = part.take(parents)
    bad = _bad_rows(part, batch, items.faults, f"{explode.path} is not a {'text' if explode.separator else 'list'}")
    node = with_column(result.node, path, Taken(items.node, places))
    return replace(result, node=node, bad=(*part.bad, *bad), complete=False), Cells(pc.add(within, 1).cast(pa.string()))


def _outside(places: list[int], size: int) -> pa.Array:
    return pc.invert(pc.is_in(pa.arange(0, size), integers(places)))


def _bad_rows(part: Part, batch: int, texts: Mapping[int, str], reason: str, remedy: str | None = None) -> list[BadRow]:
    lines = part.lines() if texts else integers([])
    return [BadRow(batch, part.rows[at].as_py(), lines[at].as_py(), reason, remedy, texts[at]) for at in texts]


def _plain(node: Node) -> Node:
    return node.node if isinstance(node, Taken) else node


def _texts(column: Node) -> tuple[pa.Array, dict[int, str]]:
    """A column as text. A list or an object is null there, and its JSON is given by place."""
    cells = column.cells()
    nested = pa.types.is_nested(cells.type)
    texts = pa.nulls(len(cells), pa.string()) if nested else cells.cast(pa.string())
    if not nested and not pc.match_substring_regex(texts, r"^[\[{]").true_count:
        return cleaned(texts, trim=False), {}
    faults = {
        at: dump(from_python(value)) for at, value in enumerate(column.values()) if isinstance(value, list | dict)
    }
    return cleaned(pc.if_else(_outside(list(faults), len(texts)), texts, None), trim=False), faults


def _text_items(column: Node, separator: str, trim: bool) -> _Items:
    """Empty parts are left out, so that `a;b;` has two."""
    texts, faults = _texts(column)
    lists = pc.split_pattern(texts.fill_null(""), separator)
    pieces = cleaned(lists.flatten(), trim)
    filled = pa.concat_arrays([integers([0]), pc.cumulative_sum(pieces.is_valid().cast(pa.int64()))])
    bounds = filled.take(lists.offsets)
    return _Items(Cells(pieces.drop_null()), pc.subtract(bounds[1:], bounds[:-1]), faults)


def _list_items(lists: Node, trim: bool) -> _Items:
    plain = _plain(lists)
    if isinstance(plain, Cells) and pa.types.is_list(plain.array.type):
        array = lists.cells()
        return _Items(Cells(array.flatten()), pc.list_value_length(array).fill_null(0), {})
    items: list[Any] = []
    lengths, faults = [], {}
    for place, value in enumerate(lists.values()):
        if not isinstance(plain, Values) or type(value) is str:
            value = _from_cell(value)
        if value is not None and value != "" and not isinstance(value, list):
            faults[place] = dump(value)
        items += value if isinstance(value, list) else ()
        lengths.append(len(value) if isinstance(value, list) else 0)
    node = plain.like(items, len(items)) if isinstance(plain, Values) else Values(items, trim=trim)
    return _Items(node, integers(lengths), faults)


def _from_cell(value: Any) -> Any:
    try:
        return DECODER.decode(value) if isinstance(value, str) else from_python(value)
    except (ValueError, RecursionError):
        return value
