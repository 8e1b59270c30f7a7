"""Selects the columns that the pipeline reads from reshaped parts, and reports missing and extra ones."""

from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from esker.formats.errors import AmbiguousColumn, ExtraColumns
from esker.formats.file import Column
from esker.formats.names import fold, listed, unique
from esker.formats.nodes import Absent, KeyPath, Node, Taken
from esker.formats.parts import FileGroup, Part
from esker.formats.paths import dotted, exact_match, loose_matches
from esker.sources.chunks import Chunk
from esker.sources.column_finder import ColumnFinder
from esker.sources.inputs import Input
from esker.sources.reshape import Reshaper


class ColumnSelector:
    """Turns the parts of one file, or of all the pages from one address, into chunks.

    `spellings` is shared by a source's files and readings, so that with `columns=None` they agree on names.
    """

    def __init__(self, file: Input, reshaper: Reshaper, spellings: dict[str, str]) -> None:
        self._file, self._reading = file, file.reading
        self._reshaper, self._spellings = reshaper, spellings
        self._finder = ColumnFinder(file.label)
        self._known: dict[KeyPath, None] = {}
        # With `columns=None`: the keys that the records have had so far, and which of them each name stands for.
        self._keys: set[str] = set()
        self._named: dict[str, str] = {}
        self._checked = False

    def chunks(self, file: Input, group: FileGroup, part: Part, strict: bool) -> Iterator[Chunk]:
        """The chunks of one part. Without `strict`, no column counts as missing."""
        if strict:
            self._reshaper.refuse_taken_names(part.node)
        for shaped in self._reshaper.reshape(part, file.values, file.batch):
            node = shaped.node
            if len(self._known) <= file.limits.columns and not self._checked:
                self._known |= dict.fromkeys(node.columns())
            if self._reading.columns is None:
                names, columns = self._everything(file, shaped)
            else:
                names = tuple(column.names[0] for column in self._reading.columns)
                columns = [self._matches(shaped, column) for column in self._reading.columns]
            if shaped.complete and strict:
                self.finish()
            for span in shaped.spans(chain.from_iterable(columns)):
                piece, cells = shaped.slice(span), tuple(_cells(nodes, span) for nodes in columns)
                for name, array in zip(names, cells, strict=True):
                    _check_size(file, name, array)
                yield Chunk(names, cells, *group.origins(piece), piece.bad)

    def _matches(self, part: Part, column: Column) -> list[Node]:
        size = part.node.size
        # Records, unlike the rows under a header, may each use another of the column's names.
        matches = self._finder.find(part.node, column, first_only=part.complete) if size or part.complete else []
        return [match.node for match in matches] or [Absent(size)]

    def _everything(self, file: Input, part: Part) -> tuple[tuple[str, ...], list[list[Node]]]:
        """Every column. Two keys of one file stay apart, though they are alike and fall in different parts."""
        node, paths = part.node, part.node.columns()
        if part.complete:
            self._keys, self._named = set(), {}
        if len(paths) > file.limits.columns:
            raise file.over_limit(f"the number of columns, {len(paths):,},", "columns")
        nodes, hinted = {path: node.at(path) for path in [*paths, *self._known_objects(paths)]}, {}
        for hint in self._reading.hints:
            if match := exact_match(node, hint):
                nodes[match.path], hinted[match.path] = match.node, hint
        for hint in self._reading.hints:
            if hint not in hinted.values() and self._named.get(hint) != hint and loose_matches(node, hint):
                for match in self._finder.find(node, Column((hint,), self._reading.at("url"))):
                    nodes[match.path] = match.node
                    hinted.setdefault(match.path, hint)
        self._finder.read.update(hinted)
        self._keys.update(map(dotted, nodes))
        names = [hinted.get(path) or self._spelling(dotted(path), self._keys) for path in nodes]
        for name, key in zip(names, map(dotted, nodes), strict=True):
            # To SQL, keys that differ only in case are one.
            if (earlier := self._named.setdefault(name, key)).lower() != key.lower():
                raise AmbiguousColumn(
                    f"{name!r} matches 2 columns of {self._finder.label}: {listed([earlier, key])}",
                    remedy="name both exactly in the query; coalesce() makes one column of them",
                    where=self._reading.at("url"),
                )
        return tuple(unique(names)), [[column] for column in nodes.values()]

    def _known_objects(self, paths: list[KeyPath]) -> list[KeyPath]:
        """The places that hold only objects here, and so are no columns, but are columns in other parts."""
        objects = dict.fromkeys(path[:length] for path in paths for length in range(1, len(path)))
        names = {path: dotted(path).lower() for path in objects}
        own = {dotted(path).lower() for path in paths} if objects else ()
        return [
            path
            for path, name in names.items()
            if name not in own and self._spellings.get(fold(name), "").lower() == name
        ]

    def _spelling(self, name: str, own: set[str]) -> str:
        earlier = self._spellings.setdefault(fold(name), name)
        return name if earlier in own else earlier

    def finish(self) -> None:
        """Raises for a missing column, and deals with extra ones."""
        if self._checked:
            return
        self._checked = True
        source = self._reading.source
        self._reshaper.check()
        if source.explode and not self._reshaper.has_items:
            for column in self._reading.columns or ():
                if fold(column.names[0]).startswith(fold(source.explode.path)):
                    self._finder.skip_missing_check(column)
        notes = ["after unpivot, a column is there only if `keep` lists it"] if source.unpivot else []
        notes += [f"these are the keys that {source.transform} returns"] if source.transform else []
        self._finder.check(self._known, *notes)
        if source.extra_columns != "ignore" and (extra := self._extra()):
            text = f"{self._finder.label} has columns that nothing reads: {listed(extra)}"
            if source.extra_columns == "fail":
                remedy = "add fields for them (hidden: true keeps one unpublished), or change extra_columns"
                raise ExtraColumns(text, remedy=remedy, where=self._reading.at("extra_columns"))
            self._file.events.warn(text)

    def _extra(self) -> list[str]:
        if self._reading.columns is None and not self._reading.hints:
            return []
        read = self._finder.read | self._reshaper.read | {(name,) for name in self._reading.source.made_columns}
        inside = {path[:length] for path in read for length in range(1, len(path))}
        return [
            dotted(path)
            for path in self._known
            if path not in inside
            and not path[0].startswith("esker_")
            and not any(path[:length] in read for length in range(1, len(path) + 1))
        ]


def _cells(nodes: list[Node], span: range) -> pa.Array:
    """For these records, the first of the nodes' cells that is not null."""
    if len(span) < nodes[0].size:
        nodes = [Taken(node, pa.arange(span.start, span.stop)) for node in nodes]
    return pc.coalesce(*(node.cells() for node in nodes)) if len(nodes) > 1 else nodes[0].cells()


def _check_size(file: Input, name: str, cells: pa.Array) -> None:
    limit = file.limits.cell_bytes
    if cells.get_total_buffer_size() > limit and cells.type in (pa.string(), pa.binary()):
        longest = pc.max(pc.binary_length(cells)).as_py() or 0
        if longest > limit:
            raise file.over_limit(f"a cell of {longest:,} bytes in the column {name!r}", "cell_bytes")
