"""Runs the reshaping steps in order: `transform`, `sections`, `fill_down`, `split`, `explode`, `unpivot`."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from esker.config.source import Explode, Split, Unpivot
from esker.config.user_code import UserCodeError, blaming_user_code
from esker.formats.errors import AmbiguousColumn, MissingColumn
from esker.formats.file import Column
from esker.formats.json_values import for_python, from_python
from esker.formats.names import listed, shortened
from esker.formats.nodes import Absent, Cells, Joined, KeyPath, NamedColumns, Node, Taken, Values, cleaned, with_column
from esker.formats.parts import CHUNK_ROWS, PART_RECORDS, Part, integers
from esker.formats.paths import Match, dotted
from esker.sources.carry_down import FilledColumn, Sections
from esker.sources.chunks import Reading
from esker.sources.column_finder import ColumnFinder
from esker.sources.splitting import exploded, split_cells


def with_values(part: Part, values: Mapping[str, Any]) -> Part:
    """The part with a column for each value of `for_each` and `columns_from_path`."""
    node = part.node
    for name, value in values.items():
        text = pa.scalar(None if value is None else str(value) or None, pa.string())
        node = with_column(node, (name,), Cells(pa.repeat(text, node.size)))
    return replace(part, node=node) if values else part


def records_of(part: Part, values: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Whole records, each with only its own keys, and the values of their file."""
    texts = {name: None if value is None else str(value) for name, value in values.items()}
    return [record | texts for record in part.node.values()]


class Reshaper:
    """Reshapes the parts of one file, or of all the pages from one address."""

    def __init__(self, reading: Reading, label: str, transform: Callable[..., Any] | None) -> None:
        self._reading, self._source, self._transform = reading, reading.source, transform
        self._finder = ColumnFinder(label)
        self._known: dict[KeyPath, None] = {}
        self._paths: dict[str, KeyPath] = {}
        source = self._source
        self._sections = Sections(source.sections, [*source.file_columns, source.sections]) if source.sections else None
        self._filled_columns = {name: FilledColumn() for name in source.fill_down}
        self._matched = False
        self.has_items = False

    @property
    def read(self) -> set[KeyPath]:
        return self._finder.read

    def reshape(self, part: Part, values: Mapping[str, Any], batch: int) -> Iterator[Part]:
        part = self._transformed(part, values, self._transform) if self._transform else with_values(part, values)
        part = self.carried_down(part)
        for span in part.spans(self._carried_columns(part.node)):
            yield from self._spread(part.slice(span), batch)

    def _carried_columns(self, node: Node) -> list[Node]:
        paths = [self._paths[name] for name in self._filled_columns if name in self._paths]
        paths += [(self._source.sections,)] if self._source.sections else []
        return [node.at(path) for path in paths] if node.size else []

    def _spread(self, part: Part, batch: int) -> Iterator[Part]:
        """The part after `split`, `explode` and `unpivot`."""
        split, explode, unpivot = self._source.split, self._source.explode, self._source.unpivot
        part = self._split(part, split, batch) if split else part
        for piece in _pieces(self._exploded(part, explode, batch)) if explode else [part]:
            yield from self._unpivoted(piece, unpivot) if unpivot and (piece.node.size or piece.complete) else [piece]

    def carried_down(self, part: Part) -> Part:
        """The part after `sections` and `fill_down`."""
        if self._sections:
            part = self._sections.apply(part)
            self.read.update(self._sections.read)
        for name, filler in self._filled_columns.items():
            path, column = self._column(part.node, name, "fill_down") if part.node.size else ((), Absent(0))
            filled = filler.filled(part, column, column.cells().is_valid())
            if name in self._paths and part.node.size:
                part = replace(part, node=with_column(part.node, path, filled))
        return part

    def refuse_taken_names(self, node: Node) -> None:
        """Raises if a file has a column of its own under a name that `columns_from_path` or `sections` gives."""
        for option in ("columns_from_path", "sections"):
            for name in self._source.made_by[option]:
                self._refuse_duplicate(node, name, option)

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
        own, place = [*self._source.file_columns, *self._source.made_by["sections"]], 0
        try:
            with blaming_user_code(self._reading.project.root, where):
                for place, record in enumerate(records):
                    carried = {name: record[name] for name in own if name in record}
                    for result in _results(transform(for_python(record))):
                        results.append(from_python(result | {k: v for k, v in carried.items() if k not in result}))
                        parents.append(place)
        except UserCodeError as error:
            detail = f"while transforming record {part.rows[place]} of {self._finder.label}"
            raise UserCodeError(error.message, details=[detail], where=error.where) from error.__cause__
        return replace(part.take(integers(parents)), node=Values(results, trim=self._source.trim), complete=False)

    def _column(self, node: Node, name: str, *keys: str) -> Match:
        """The column that a step reads. If these records lack it, `check` reports that unless later ones have it."""
        if matches := self._finder.find(node, Column((name,), self._reading.at(*keys))):
            self._paths[name] = matches[0].path
            return matches[0]
        self._known |= dict.fromkeys(node.columns())
        return Match(self._paths.get(name) or tuple(name.split(".")), Absent(node.size))

    def _split(self, part: Part, split: Split, batch: int) -> Part:
        if not (part.node.size or part.complete):
            return part
        path, column = self._column(part.node, split.column, "split", "column")
        for name in split.into:
            if (name,) != path:
                self._refuse_duplicate(part.node, name, "split", "into")
        return split_cells(part, column, split, batch, self._source.trim)

    def _exploded(self, part: Part, explode: Explode, batch: int) -> Part:
        if not part.node.size:
            return replace(part, complete=False)
        path, lists = self._column(part.node, explode.path, "explode")
        self.read.discard(path)
        result, positions = exploded(part, path, lists, explode, batch, self._source.trim)
        self.has_items |= positions.cells().null_count < positions.size
        if not explode.index:
            return result
        self._refuse_duplicate(result.node, explode.index, "explode", "index")
        return replace(result, node=with_column(result.node, (explode.index,), positions))

    def _refuse_duplicate(self, node: Node, name: str, *keys: str) -> None:
        if name in node.children:
            raise AmbiguousColumn(
                f"{self._finder.label} already has a column {name!r}",
                remedy=f"choose another {f'`{keys[1]}` for' if keys[1:] else 'name in'} {keys[0]}",
                where=self._reading.at(*keys),
            )

    def _unpivoted(self, part: Part, unpivot: Unpivot) -> Iterator[Part]:
        node, paths = part.node, part.node.columns()
        self._known |= dict.fromkeys(paths)
        wanted = self._reading.columns_before_unpivot()
        kept = {match.path for column in wanted for match in self._finder.find(node, column, first_only=False)}
        kept |= {(name,) for name in self._source.made_columns if name not in unpivot.made_columns}
        if (split := self._source.split) and split.column in self._paths:
            kept.add(self._paths[split.column])
        moved = [path for path in paths if _moves(path, kept, unpivot)]
        beside = _unnamed_after(moved, paths) if unpivot.beside else {}
        moved = [path for path in moved if path not in beside.values()]
        self._matched |= bool(moved)
        self.read.update(moved, beside.values())
        for span in part.spans(map(node.at, [*moved, *beside.values()])):
            yield from self._with_moved(part.slice(span), moved, beside, unpivot)

    def _with_moved(
        self, part: Part, moved: list[KeyPath], beside: Mapping[KeyPath, KeyPath], unpivot: Unpivot
    ) -> Iterator[Part]:
        """A row for each cell of the columns that `unpivot` moves."""
        node, gone = part.node, {path[0] for path in [*moved, *beside.values()] if len(path) == 1}
        rest = NamedColumns(node.size, {key: child for key, child in node.children.items() if key not in gone})
        self._refuse_duplicate(rest, unpivot.name, "unpivot", "name")
        self._refuse_duplicate(rest, unpivot.value, "unpivot", "value")
        for group in unpivot.groups:
            self._refuse_duplicate(rest, group, "unpivot", "match")

        cells = Joined([node.at(path) for path in moved] or [Absent(0)])
        labels = _labels([dotted(path).strip() for path in moved], unpivot)
        filled = None if unpivot.keep_nulls else self._filled(cells.cells())
        taken = {unpivot.value: cells}
        if unpivot.beside:
            self._refuse_duplicate(rest, unpivot.beside, "unpivot", "beside")
            blank = Cells(pa.nulls(node.size, pa.string()))
            flags = Joined([node.at(beside[path]) if path in beside else blank for path in moved] or [Absent(0)])
            taken[unpivot.beside] = flags
            # A flag may say why its value is missing.
            filled = None if filled is None else pc.or_(filled, flags.cells().is_valid())
        for start in range(0, cells.size or 1, CHUNK_ROWS):
            order = pa.arange(start, min(start + CHUNK_ROWS, cells.size))
            records = pc.divide(order, len(moved) or 1)
            columns = pc.subtract(order, pc.multiply(records, len(moved)))
            places = pc.add(pc.multiply(columns, node.size), records)
            if filled is not None:
                records, columns, places = (array.filter(filled.take(places)) for array in (records, columns, places))
            made = {name: Taken(texts, columns) for name, texts in labels.items()}
            made |= {name: Taken(joined, places) for name, joined in taken.items()}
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
        yield part.slice(range(start, min(start + PART_RECORDS, part.node.size)))


def _moves(path: KeyPath, kept: set[KeyPath], unpivot: Unpivot) -> bool:
    if path[0].startswith("esker_") or any(path[:length] in kept for length in range(1, len(path) + 1)):
        return False
    return not unpivot.match or bool(re.fullmatch(unpivot.match, dotted(path).strip()))


def _unnamed_after(moved: list[KeyPath], paths: Iterable[KeyPath]) -> dict[KeyPath, KeyPath]:
    """For each of the moved columns, the next one if that is known only by its position."""
    return {left: path for left, path in pairwise(paths) if left in moved and re.fullmatch(r"#\d+", dotted(path))}


def _labels(names: list[str], unpivot: Unpivot) -> dict[str, Cells]:
    """What the unpivoted columns' names give: the `name` column, and one for each named group of `match`."""
    fits = [fit for name in names if (fit := re.fullmatch(unpivot.match or "", name))]
    groups = {
        group: cleaned(pa.array([fit[group] for fit in fits], pa.string()), trim=True) for group in unpivot.groups
    }
    return {name: Cells(texts) for name, texts in {unpivot.name: pa.array(names, pa.string()), **groups}.items()}


def _results(result: Any) -> list[dict[str, Any]]:
    if result is None:
        return []
    results = list(result) if isinstance(result, list | tuple | Iterator) else [result]
    if wrong := [item for item in results if not isinstance(item, Mapping)]:
        raise TypeError(f"a transform returns a dict, a list of dicts or None, not {shortened(repr(wrong[0]))}")
    return [dict(item) for item in results]
