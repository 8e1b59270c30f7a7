"""`sections` and `fill_down`: the steps that carry a cell down into the records below it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from esker.formats.nodes import Absent, Cells, Joined, KeyPath, Node, Taken, Values, with_column
from esker.formats.parts import Part, integers


class FilledColumn:
    """Fills the empty cells of one column from above. It remembers the last value from one part to the next."""

    def __init__(self) -> None:
        self._above: Node = Absent(1)

    def filled(self, part: Part, column: Node, given: pa.Array) -> Node:
        """`given` says which records have a value of their own. None is carried past a bad row, which may have one."""
        # Place 0 is the value from earlier parts.
        pool, own = Joined([self._above, column]), pa.arange(1, column.size + 1)
        last = pa.nulls(1, pa.int64())
        places = pc.fill_null_forward(pa.concat_arrays([pc.if_else(given, own, None), last])).fill_null(0)
        if part.bad:
            bad_above = pc.search_sorted(integers(sorted(row.row for row in part.bad)), part.rows).cast(pa.int64())
            at_source = pa.concat_arrays([integers([0]), bad_above]).take(places)
            at_target = pa.concat_arrays([bad_above, integers([len(part.bad)])])
            places = pc.if_else(pc.equal(at_source, at_target), places, None)
        if (place := places[-1].as_py()) != 0:
            self._above = _copy_of(column, place - 1) if place else Absent(1)
        return Taken(pool, places[:-1])


def _copy_of(column: Node, place: int) -> Node:
    """One record's value, which does not keep its part in memory."""
    if isinstance(column, Values):
        return column.like([column.values()[place]], 1)
    return Cells(column.cells().take(integers([place])))


class Sections:
    """Drops the headings, and gives their text to the records below. The `made` columns are not the file's own."""

    def __init__(self, name: str, made: Iterable[str]) -> None:
        self._name, self._made = name, set(made)
        self._first: KeyPath | None = None
        self._headings = FilledColumn()

    @property
    def read(self) -> set[KeyPath]:
        return {self._first} if self._first else set()

    def apply(self, part: Part) -> Part:
        node = part.node
        paths = [path for path in node.columns() if path[0] not in self._made and not path[0].startswith("esker_")]
        self._first = self._first or next(iter(paths), None)
        first = node.at(self._first) if self._first and self._first in paths else Absent(node.size)
        # A captured record brings its section with it.
        own = node.children.get(self._name) or Absent(node.size)
        others = [own, *(node.at(path) for path in paths if path != self._first)]
        is_heading = reduce(pc.and_, (other.cells().is_null() for other in others), first.cells().is_valid())
        texts = pc.coalesce(
            own.cells().cast(pa.string()), pc.if_else(is_heading, first.cells(), None).cast(pa.string())
        )
        # A bad row has other cells too, so it is no heading.
        section = self._headings.filled(replace(part, bad=()), Cells(texts), texts.is_valid())
        named = replace(part, node=with_column(node, (self._name,), section))
        return named.take(pc.indices_nonzero(pc.invert(is_heading)))
