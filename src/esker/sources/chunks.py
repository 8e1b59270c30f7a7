"""What a build asks of a source (`Reading`), and the evenly sized chunks that it gets back."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.source import Source
from esker.config.templating import Scope
from esker.contract.lineage import Upstream
from esker.formats.file import Column, WantedColumns
from esker.formats.names import fold
from esker.formats.parts import CHUNK_ROWS, BadRow
from esker.sources.shared_fetches import SharedFetches
from esker.support.errors import Location

T = TypeVar("T")

_ENOUGH_ROWS = CHUNK_ROWS // 4
_ENOUGH_BYTES = 16 * 2**20
# A chunk's `lines` may keep its whole block of the file alive.
_MOST_PIECES = 1_024


@dataclass(frozen=True)
class LocalDataset:
    """The Parquet file behind a `pipeline` or `dataset` source. `address` is how lineage records it."""

    path: Path
    address: str
    upstream: Upstream
    # The reader's cache has verified it. A release from an archive may then have other bytes than its content_hash.
    is_verified: bool = False


@dataclass(frozen=True)
class Reading:
    """One source of one pipeline, to be read once. It can be sent to another process."""

    project: Project
    pipeline: Pipeline
    name: str
    scope: Scope
    # A chunk's `cells` are exactly these, in this order. None asks for every column under its own name.
    columns: tuple[Column, ...] | None
    # With `columns=None`: names that a query mentions. They help to find the header, and a column that matches one
    # loosely takes its spelling.
    hints: tuple[str, ...] = ()
    # `--source`: a path or glob, relative to the working directory, in place of the address, `for_each` and paging.
    override: str | None = None
    dataset: LocalDataset | None = None
    # The outputs that `for_each` names take their values from.
    for_each_datasets: Mapping[str, LocalDataset] = field(default_factory=dict)
    # Where downloads and unpacked files go. The caller removes it.
    scratch: Path = Path()
    # False leaves the source cache as it is, for commands that write nothing.
    caching: bool = True
    # Whether `esker new` is taking its first look, before it has written the format down.
    drafting: bool = False
    # Set by `review`, whose two builds must read the same bytes.
    shared: SharedFetches | None = None
    # The source with its templates filled in, or with options on trial. Only sources/ sets it.
    filled: Source | None = None

    @property
    def source(self) -> Source:
        return self.filled or self.pipeline.named_sources[self.name]

    @property
    def folder(self) -> Path:
        """Where the source's relative paths start."""
        return self.pipeline.folder_of(self.pipeline.source_keys(self.name)[0])

    def at(self, *keys: str | int) -> Location:
        """Where an option of this source is written."""
        return self.pipeline.at(*self.pipeline.source_keys(self.name), *keys)

    def once(self, request: tuple[object, ...], fetch: Callable[[], T]) -> T:
        """Calls `fetch`, unless a build that shares its fetches with this one has made the same request."""
        return self.shared.once(request, fetch) if self.shared else fetch()

    def columns_before_unpivot(self) -> list[Column]:
        """The columns that `unpivot` keeps. One may be absent if the field that reads it allows that."""
        if not (unpivot := self.source.unpivot):
            return []
        readers = {fold(name): column for column in self.columns or () for name in column.names}
        where = self.at("unpivot", "keep")
        kept = {}
        for name in unpivot.keep:
            column = readers.get(fold(name)) or Column((name,), where)
            kept[column.names] = replace(column, where=where)
        return list(kept.values())

    @cached_property
    def wanted(self) -> WantedColumns:
        """The columns that a file must have for `columns` to be there after reshaping."""
        source, columns = self.source, list(self.columns or ())
        explode, unpivot = source.explode, source.unpivot
        written = [*self.hints, *(name for column in columns for name in column.names)]
        lists = [field.from_ or [name] for name, field in self.pipeline.fields.items() if field.items]
        # The columns that later steps are made from. `split` may put one of its own in place of the one that it reads.
        columns += [Column((name,), self.at("fill_down")) for name in source.fill_down]
        split = [Column((source.split.column,), self.at("split", "column"))] if source.split else []
        columns += split
        written += [*source.fill_down, *(column.names[0] for column in split)]
        if explode:
            below = re.compile(re.escape(fold(explode.path)) + r"[.\[/]")
            columns = [column for column in columns if not below.match(fold(column.names[0]))]
            columns.append(Column((explode.path,), self.at("explode")))
            lists += [] if explode.separator else [[explode.path]]
        else:
            columns += self.columns_before_unpivot()
        pattern = unpivot.match if unpivot and not (source.transform or explode) else None
        made = set(map(fold, source.made_columns))
        if source.split and source.split.column in source.split.into:
            made.remove(fold(source.split.column))
        distinct = {column.names: column for column in columns if made.isdisjoint(map(fold, column.names))}
        return WantedColumns(
            written=written,
            named=frozenset(map(fold, [*self.hints, *(name for column in columns for name in column.names)])),
            required=[column for column in distinct.values() if not column.allow_absent],
            lists=[name for names in lists for name in names],
            pattern=re.compile(pattern) if pattern else None,
            exploded=explode.path if explode and not explode.separator else None,
            certain=not source.transform,
            everything=self.columns is None or bool(source.transform or source.sections),
            unpivoted=bool(unpivot),
            beside=bool(unpivot and unpivot.beside),
            by_record=bool(source.transform or source.sections or explode or unpivot),
            headings=bool(source.sections),
        )


@dataclass(frozen=True)
class Chunk:
    """Rows of source cells in source order, after reshaping. Small batches share a chunk; a large one has many.

    A column is `pa.string()`, trimmed and null when empty, unless the source is typed (Parquet, pipelines, datasets,
    databases). Every array is a plain `pa.Array`. `null_values` are not applied.
    """

    names: tuple[str, ...]
    cells: tuple[pa.Array, ...]
    # int32: each row's batch, as a position in the list of batches that the reader returns with its chunks.
    batches: pa.Array
    # int64: each row's record number in its batch, from 1.
    rows: pa.Array
    # int64, null where a format has no lines: the line or sheet row on which each row starts. Called only for bad rows.
    lines: Callable[[], pa.Array]
    bad: tuple[BadRow, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Opened:
    """A batch's lineage id, label and cell conventions, which are known before its rows."""

    lineage_id: str
    # For messages: "2024.csv", "data.zip!a.csv", "page 3".
    label: str
    delimiter: str | None = None
    # What its `FormatSpec` says of its cells.
    typed_cells: bool = False
    native_numbers: bool = False
    serial_dates: bool = False


def evened(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    held: list[Chunk] = []
    kinds: list[object] = []
    rows = size = 0
    for chunk in chunks:
        own = [chunk.names, *(array.type for array in chunk.cells)]
        if held and (own != kinds or rows + len(chunk) > 2 * CHUNK_ROWS):
            yield from _split(_concatenated(held))
            held, rows, size = [], 0, 0
        held.append(chunk)
        kinds, rows = own, rows + len(chunk) + len(chunk.bad)
        size += sum(array.get_total_buffer_size() for array in chunk.cells)
        if rows >= _ENOUGH_ROWS or size >= _ENOUGH_BYTES or len(held) >= _MOST_PIECES:
            yield from _split(_concatenated(held))
            held, rows, size = [], 0, 0
    if held:
        yield from _split(_concatenated(held))


def _concatenated(chunks: Sequence[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    lines = [chunk.lines for chunk in chunks]
    return Chunk(
        chunks[0].names,
        tuple(map(pa.concat_arrays, zip(*(chunk.cells for chunk in chunks), strict=True))),
        pa.concat_arrays([chunk.batches for chunk in chunks]),
        pa.concat_arrays([chunk.rows for chunk in chunks]),
        lambda: pa.concat_arrays([piece() for piece in lines]),
        tuple(row for chunk in chunks for row in chunk.bad),
    )


def _split(chunk: Chunk) -> Iterator[Chunk]:
    lines = cache(chunk.lines)
    pieces = max(1, round(len(chunk) / CHUNK_ROWS))
    step = -(-len(chunk) // pieces)

    def piece(start: int) -> Chunk:
        span = slice(start, start + step)
        cells = tuple(array[span] for array in chunk.cells)
        bad = () if start else chunk.bad
        return Chunk(chunk.names, cells, chunk.batches[span], chunk.rows[span], lambda: lines()[span], bad)

    return (piece(number * step) for number in range(pieces))
