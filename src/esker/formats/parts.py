"""What a format's reader is given, and what it yields."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from esker.config.limits import Limits
from esker.config.source import Source
from esker.contract.lineage import Upstream
from esker.formats.errors import AmbiguousColumn, UnreadableSource
from esker.formats.json_values import Values, dump
from esker.formats.nodes import Node, Taken
from esker.sources.chunks import BadRow, Reading, TotalRow
from esker.sources.stamps import Stamp
from esker.support.errors import LimitExceeded
from esker.support.events import Events

# Records that are Python objects take many times their size in the file, so few are held at once.
PART_RECORDS = 8_192
PART_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Fetched:
    """One batch, as a local file. `name` suggests its format; `sha256` and `size` are of what was fetched."""

    path: Path
    name: str
    label: str
    address: str
    sha256: str
    size: int
    fetched_at: datetime
    content_type: str = ""
    format: str | None = None
    upstream: Upstream | None = None
    # The `for_each` values. They are None under `--source`.
    values: dict[str, Any] = field(default_factory=dict)
    # A later page: it shares its columns with the batch before it.
    continues: bool = False
    # For a file that others can write to, as opposed to a copy in scratch.
    stamp: Stamp | None = None


@dataclass
class Input:
    """A file being read for a pipeline. Its reader notes in `found` the options that it had to work out."""

    reading: Reading
    events: Events
    file: Fetched
    batch: int = 0
    # Whether to read even the columns that the pipeline does not name.
    whole: bool = False
    found: dict[str, Any] = field(default_factory=dict)
    # Shared by the files of one source, for what a reader must settle alike in all of them.
    remembered: dict[Any, str] = field(default_factory=dict)
    # Known once the file is read to its end.
    total_row: TotalRow | None = None

    @property
    def source(self) -> Source:
        return self.reading.source

    @property
    def limits(self) -> Limits:
        return self.reading.project.settings.limits

    def error(self, what: str, remedy: str | None = None, option: str | None = None) -> UnreadableSource:
        where = self.reading.at(option or "url")
        return UnreadableSource(f"{self.file.label}: {what}", remedy=remedy, where=where)

    def over_limit(self, what: str, key: str) -> LimitExceeded:
        unit = " bytes" if key.endswith("_bytes") else ""
        text = f"{self.file.label}: {what} is over the limit of {getattr(self.limits, key):,}{unit}"
        return LimitExceeded(text, key, where=self.reading.at("url"))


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


def integers(numbers: Sequence[int | None]) -> pa.Array:
    return pa.array(numbers, pa.int64())


def unlined(node: Node, first_row: int) -> Part:
    """Records of a format that has no lines, and the same columns throughout."""
    size = node.size
    return Part(node, pa.arange(first_row, first_row + size), lambda: pa.nulls(size, pa.int64()), complete=True)


@dataclass(frozen=True)
class Malformed:
    """In place of a record that could not be parsed."""

    reason: str
    text: str
    remedy: str | None = None


def record_part(given: Input, records: list[Any], lines: Sequence[int | None], first_row: int) -> Part:
    rows: Sequence[int] = range(first_row, first_row + len(records))
    bad = []
    if set(map(type, records)) - {dict}:
        records = [_as_record(record, given.source.column_names) for record in records]
        good = [place for place, record in enumerate(records) if isinstance(record, dict)]
        bad = [
            BadRow(given.batch, row, line, record.reason, record.remedy, record.text)
            for record, row, line in zip(records, rows, lines, strict=True)
            if isinstance(record, Malformed)
        ]
        records, rows, lines = [records[i] for i in good], [rows[i] for i in good], [lines[i] for i in good]
    node = Values(records, trim=given.source.trim)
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


def record_parts(given: Input, records: Iterable[tuple[Any, int | None, int]]) -> Iterator[Part]:
    """Gathers records, each given with its line and its rough size."""
    held: list[Any] = []
    lines: list[int | None] = []
    first_row, size = 1, 0
    for record, line, length in records:
        held.append(record)
        lines.append(line)
        size += length
        if len(held) >= PART_RECORDS or size >= PART_BYTES:
            yield record_part(given, held, lines, first_row)
            held, lines, first_row, size = [], [], first_row + len(held), 0
    if held:
        yield record_part(given, held, lines, first_row)
