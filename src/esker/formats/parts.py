"""What a format's reader yields: a file's records, a part at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from operator import itemgetter
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from esker.formats.errors import AmbiguousColumn
from esker.formats.file import SourceFile
from esker.formats.json_values import dump
from esker.formats.nodes import Node, Taken, Values
from esker.support.batches import BATCH_BYTES

T = TypeVar("T")

CHUNK_ROWS = 122_880
# Records that are Python objects take many times their size in the file, so few are held at once.
PART_RECORDS = 8_192
PART_BYTES = 4 * 2**20


@dataclass(frozen=True)
class BadRow:
    """A record that could not be split into cells, such as a short row. It keeps its number, and is in no chunk."""

    batch: int
    row: int
    line: int | None
    reason: str
    remedy: str | None
    text: str


@dataclass(frozen=True)
class Part:
    """Some records of one batch. `complete` says that the batch has no columns but these, as under a header."""

    node: Node
    rows: pa.Array
    lines: Callable[[], pa.Array]
    bad: tuple[BadRow, ...] = ()
    complete: bool = False
    # Of a CSV file or sheet: the last good record's cells by name, even those that the pipeline does not read.
    last_record: Mapping[str, str] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return len(self.rows) + len(self.bad)

    def take(self, indices: pa.Array) -> "Part":
        lines = self.lines
        return replace(
            self, node=Taken(self.node, indices), rows=self.rows.take(indices), lines=lambda: lines().take(indices)
        )

    def slice(self, span: range) -> "Part":
        """These records. The bad rows go with the first."""
        if len(span) == self.node.size:
            return self
        return replace(self.take(pa.arange(span.start, span.stop)), bad=() if span.start else self.bad)

    def spans(self, columns: Iterable[Node]) -> list[range]:
        """Runs of records in which the cells that reshaping copies into these columns take about BATCH_BYTES."""
        size = self.node.size
        sizes = [each for column in columns if (each := column.copied_bytes()) is not None]
        if not sizes or not size:
            return [range(size)]
        ends = pc.cumulative_sum(reduce(pc.add, sizes))
        cuts = pc.search_sorted(ends, integers(range(BATCH_BYTES, ends[-1].as_py(), BATCH_BYTES))).to_pylist()
        return [range(start, stop) for start, stop in pairwise(sorted({0, *cuts, size}))]

    def split(self, row: int) -> tuple["Part", "Part"]:
        """The records up to number `row`, and those after it."""
        early = pc.less_equal(self.rows, row)
        before, after = (self.take(pc.indices_nonzero(side)) for side in (early, pc.invert(early)))
        return (
            replace(before, bad=tuple(bad for bad in self.bad if bad.row <= row)),
            replace(after, bad=tuple(bad for bad in self.bad if bad.row > row)),
        )

    def columns(self) -> dict[str, pa.Array]:
        """A table's cells by column, without the columns that share a name."""
        columns = {}
        for name, child in self.node.children.items():
            with suppress(AmbiguousColumn):
                columns[name] = child.cells()
        return columns


Reader = Callable[[SourceFile], Iterator[Part]]


@dataclass
class FileGroup:
    """Consecutive files whose records share parts. Most groups are one file; a format may join small ones."""

    files: Sequence[SourceFile]
    parts: Iterable[Part]

    def counts(self, part: Part) -> Sequence[int]:
        """How many of a part's records each file has."""
        return [part.count]

    def origins(self, part: Part) -> tuple[pa.Array, pa.Array, Callable[[], pa.Array]]:
        """For each row of a part, reshaped or not: its file's batch, its record number there, and its line."""
        return pa.repeat(pa.scalar(self.files[0].batch, pa.int32()), part.node.size), part.rows, part.lines


def integers(numbers: Sequence[int | None]) -> pa.Array:
    return pa.array(numbers, pa.int64())


def typed_part(node: Node, first_row: int) -> Part:
    """Records of a format that has no lines, and the same columns throughout."""
    size = node.size
    return Part(node, pa.arange(first_row, first_row + size), lambda: pa.nulls(size, pa.int64()), complete=True)


@dataclass(frozen=True)
class Malformed:
    """A placeholder for a record that could not be parsed."""

    reason: str
    text: str
    remedy: str | None = None


def record_part(file: SourceFile, records: list[Any], lines: Sequence[int | None], first_row: int) -> Part:
    rows: Sequence[int] = range(first_row, first_row + len(records))
    bad = []
    if set(map(type, records)) - {dict}:
        records = [_as_record(record, file.options.column_names) for record in records]
        good = [place for place, record in enumerate(records) if isinstance(record, dict)]
        bad = [
            BadRow(file.batch, row, line, record.reason, record.remedy, record.text)
            for record, row, line in zip(records, rows, lines, strict=True)
            if isinstance(record, Malformed)
        ]
        records, rows, lines = [records[i] for i in good], [rows[i] for i in good], [lines[i] for i in good]
    node = Values(records, trim=file.options.trim)
    return Part(node, integers(rows), lambda: integers(lines), tuple(bad))


def _as_record(value: Any, names: Sequence[str] | None) -> dict[str, Any] | Malformed:
    if isinstance(value, dict | Malformed):
        return value
    if not isinstance(value, list):
        return Malformed("is not an object", dump(value))
    if not names:
        return Malformed("is a list, not an object", dump(value), "check `records`, or name its items in column_names")
    if len(value) != len(names):
        return Malformed(f"has {len(value)} items, but column_names has {len(names)}", dump(value))
    return {name: item for name, item in zip(names, value, strict=True) if name}


def record_parts(
    file: SourceFile, records: Iterable[tuple[Any, int | None, int]], first_row: int = 1
) -> Iterator[Part]:
    """Batches records into parts. Each record comes with its line and its rough size."""
    for some in part_sized(records, itemgetter(2)):
        yield record_part(file, [record for record, _, _ in some], [line for _, line, _ in some], first_row)
        first_row += len(some)


def part_sized(records: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Runs of records, each as many as one part holds."""
    held: list[T] = []
    size = 0
    for record in records:
        held.append(record)
        size += size_of(record)
        if len(held) >= PART_RECORDS or size >= PART_BYTES:
            yield held
            held, size = [], 0
    if held:
        yield held
