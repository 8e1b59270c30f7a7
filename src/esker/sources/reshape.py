"""`for_each` columns, `transform`, `explode` and `unpivot`, in that order."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from esker.config.source import Explode, Unpivot
from esker.config.user_code import UserCodeError, blaming_user_code
from esker.formats.errors import AmbiguousColumn, MissingColumn
from esker.formats.file import Column
from esker.formats.json_values import DECODER, dump, for_python, from_python
from esker.formats.names import listed, shortened
from esker.formats.nodes import Absent, Cells, Joined, KeyPath, NamedColumns, Node, Taken, Values, with_column
from esker.formats.parts import CHUNK_ROWS, PART_RECORDS, BadRow, Part, integers
from esker.formats.paths import dotted
from esker.sources.chunks import Reading
from esker.sources.column_finder import ColumnFinder

_UNPIVOTED_BYTES = 64 * 2**20


def with_values(part: Part, values: Mapping[str, Any]) -> Part:
    """The part with a column for each `for_each` value."""
    node = part.node
    for name, value in values.items():
        text = pa.scalar(None if value is None else str(value) or None, pa.string())
        node = with_column(node, (name,), Cells(pa.repeat(text, node.size)))
    return replace(part, node=node) if values else part


def records_of(part: Part, values: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Whole records, each with only its own keys, and the `for_each` values."""
    texts = {name: None if value is None else str(value) for name, value in values.items()}
    return [record | texts for record in part.node.values()]


class Reshaper:
    """Reshapes the parts of one file, or of all the pages from one address."""

    def __init__(self, reading: Reading, label: str, transform: Callable[..., Any] | None) -> None:
        self._reading, self._source, self._transform = reading, reading.source, transform
        self._finder = ColumnFinder(label)
        self._known: dict[KeyPath, None] = {}
        self._matched = False
        self.has_items = False

    @property
    def read(self) -> set[KeyPath]:
        return self._finder.read

    def reshape(self, part: Part, values: Mapping[str, Any], batch: int) -> Iterator[Part]:
        part = self._transformed(part, values, self._transform) if self._transform else with_values(part, values)
        explode, unpivot = self._source.explode, self._source.unpivot
        for piece in _pieces(self._exploded(part, explode, batch)) if explode else [part]:
            yield from self._unpivoted(piece, unpivot) if unpivot and (piece.node.size or piece.complete) else [piece]

    def check(self) -> None:
        """Raises if a column that reshaping needs was never there."""
        self._finder.check(self._known)
        unpivot = self._source.unpivot
        if unpivot and self._known and not self._matched:
            what = f"whose name fits {unpivot.match!r}" if unpivot.match else "besides those that are kept"
            raise MissingColumn(
                f"{self._finder.label} has no column to unpivot {what}",
                details=[f"it has {listed(map(dotted, self._known))}"],
                remedy="check unpivot's `match` and `keep`",
                where=self._reading.at("unpivot", "match"),
            )

    def _transformed(self, part: Part, values: Mapping[str, Any], transform: Callable[..., Any]) -> Part:
        where, results, parents = self._reading.at("transform"), [], []
        records = records_of(part, values)
        place = 0
        try:
            with blaming_user_code(self._reading.project.root, where):
                for place, record in enumerate(records):
                    carried = {name: record.get(name) for name in self._source.for_each}
                    for result in _results(transform(for_python(record))):
                        results.append(from_python(result | {k: v for k, v in carried.items() if k not in result}))
                        parents.append(place)
        except UserCodeError as error:
            detail = f"while transforming record {part.rows[place]} of {self._finder.label}"
            raise UserCodeError(error.message, details=[detail], where=error.where) from error.__cause__
        return replace(part.take(integers(parents)), node=Values(results, trim=self._source.trim), complete=False)

    def _exploded(self, part: Part, explode: Explode, batch: int) -> Part:
        if not part.node.size:
            return replace(part, complete=False)
        matches = self._finder.find(part.node, Column((explode.path,), self._reading.at("explode")))
        path, lists = matches[0] if matches else (tuple(explode.path.split(".")), Absent(part.node.size))
        if not matches:
            self._known |= dict.fromkeys(part.node.columns())
        self.read.discard(path)
        items, lengths, faults = _items(lists, self._source.trim)
        self.has_items |= bool(items.size)
        parents: list[int] = []
        places: list[int | None] = []
        numbers: list[int | None] = []
        for parent, (length, end) in enumerate(zip(lengths, accumulate(lengths), strict=True)):
            if length or (explode.keep_empty and parent not in faults):
                parents += [parent] * (length or 1)
                places += range(end - length, end) or [None]
                numbers += range(1, length + 1) or [None]
        result = part.take(integers(parents))
        node = with_column(result.node, path, Taken(items, integers(places)))
        if explode.index:
            self._refuse_duplicate(node, explode.index, "explode", "index")
            node = with_column(node, (explode.index,), Cells(integers(numbers).cast(pa.string())))
        lines = part.lines() if faults else integers([])
        reason = f"{explode.path} is not a list"
        bad = [BadRow(batch, part.rows[at].as_py(), lines[at].as_py(), reason, None, faults[at]) for at in faults]
        return replace(result, node=node, bad=(*part.bad, *bad), complete=False)

    def _refuse_duplicate(self, node: Node, name: str, *keys: str) -> None:
        if name in node.children:
            raise AmbiguousColumn(
                f"{self._finder.label} already has a column {name!r}",
                remedy=f"choose another `{keys[-1]}` for {keys[0]}",
                where=self._reading.at(*keys),
            )

    def _unpivoted(self, part: Part, unpivot: Unpivot) -> Iterator[Part]:
        node, paths = part.node, part.node.columns()
        self._known |= dict.fromkeys(paths)
        wanted = self._reading.columns_before_unpivot()
        kept = {match.path for column in wanted for match in self._finder.find(node, column, first_only=False)}
        kept |= {(name,) for name in self._source.made_columns if name not in (unpivot.name, unpivot.value)}
        moved = [path for path in paths if _moves(path, kept, unpivot)]
        self._matched |= bool(moved)
        gone = {path[0] for path in moved if len(path) == 1}
        rest = NamedColumns(node.size, {key: child for key, child in node.children.items() if key not in gone})
        self.read.update(moved)
        self._refuse_duplicate(rest, unpivot.name, "unpivot", "name")
        self._refuse_duplicate(rest, unpivot.value, "unpivot", "value")

        cells = Joined([node.at(path) for path in moved] or [Absent(0)])
        names = Cells(pa.array([dotted(path).strip() for path in moved], pa.string()))
        filled = None if unpivot.keep_nulls else self._filled(cells.cells())
        # A kept cell is copied into every row that its record gives.
        row_bytes = sum(node.at(path).cells().nbytes for path in kept & set(paths)) // max(node.size, 1)
        step = max(1, min(CHUNK_ROWS, _UNPIVOTED_BYTES // max(row_bytes, 1)))
        for start in range(0, cells.size or 1, step):
            order = pa.arange(start, min(start + step, cells.size))
            records = pc.divide(order, len(moved) or 1)
            columns = pc.subtract(order, pc.multiply(records, len(moved)))
            places = pc.add(pc.multiply(columns, node.size), records)
            if filled is not None:
                records, columns, places = (array.filter(filled.take(places)) for array in (records, columns, places))
            made = {unpivot.name: Taken(names, columns), unpivot.value: Taken(cells, places)}
            table = NamedColumns(len(records), {**Taken(rest, records).children, **made})
            yield replace(part.take(records), node=table, bad=() if start else part.bad)

    def _filled(self, cells: pa.Array) -> pa.Array:
        if not self._source.null_values or pa.types.is_nested(cells.type):
            return cells.is_valid()
        nulls = pa.array(self._source.null_values, pa.string())
        return pc.and_not(cells.is_valid(), pc.is_in(cells.cast(pa.string()), nulls))


def _pieces(part: Part) -> Iterator[Part]:
    """Splits an exploded part to bound memory, since a record's cells are copied into each of its rows."""
    for start in range(0, part.node.size or 1, PART_RECORDS):
        piece = part.take(pa.arange(start, min(start + PART_RECORDS, part.node.size)))
        yield replace(piece, bad=()) if start else piece


def _moves(path: KeyPath, kept: set[KeyPath], unpivot: Unpivot) -> bool:
    if path[0].startswith("esker_") or any(path[:length] in kept for length in range(1, len(path) + 1)):
        return False
    return not unpivot.match or bool(re.fullmatch(unpivot.match, dotted(path).strip()))


def _results(result: Any) -> list[dict[str, Any]]:
    if result is None:
        return []
    results = list(result) if isinstance(result, list | tuple | Iterator) else [result]
    if wrong := [item for item in results if not isinstance(item, Mapping)]:
        raise TypeError(f"a transform returns a dict, a list of dicts or None, not {shortened(repr(wrong[0]))}")
    return [dict(item) for item in results]


def _items(lists: Node, trim: bool) -> tuple[Node, list[int], dict[int, str]]:
    """The items of all the lists, each list's length, and the text of the values that are not lists."""
    plain = lists
    while isinstance(plain, Taken):
        plain = plain.node
    if isinstance(plain, Cells) and pa.types.is_list(plain.array.type):
        array = lists.cells()
        return Cells(array.flatten()), pc.list_value_length(array).fill_null(0).to_pylist(), {}
    items: list[Any] = []
    lengths, faults = [], {}
    for place, value in enumerate(lists.values()):
        if isinstance(plain, Cells) or type(value) is str:
            value = _from_cell(value)
        if value is not None and value != "" and not isinstance(value, list):
            faults[place] = dump(value)
        items += value if isinstance(value, list) else ()
        lengths.append(len(value) if isinstance(value, list) else 0)
    return plain.like(items, len(items)) if isinstance(plain, Values) else Values(items, trim=trim), lengths, faults


def _from_cell(value: Any) -> Any:
    try:
        return DECODER.decode(value) if isinstance(value, str) else from_python(value)
    except (ValueError, RecursionError):
        return value
