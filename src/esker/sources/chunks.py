"""What a build asks of a source, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.source import Source
from esker.config.templating import Scope
from esker.contract.lineage import Upstream
from esker.support.errors import Location

CHUNK_ROWS = 122_880


@dataclass(frozen=True)
class Column:
    """A column that the pipeline reads, after reshaping, under any of these names."""

    names: tuple[str, ...]
    where: Location
    allow_absent: bool = False


@dataclass(frozen=True)
class LocalDataset:
    """The Parquet file behind a `pipeline` or `dataset` source. `address` is how lineage records it."""

    path: Path
    address: str
    upstream: Upstream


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
    # Where downloads and unpacked files go. The caller removes it.
    scratch: Path = Path()
    # False leaves the source cache as it is, for commands that write nothing.
    caching: bool = True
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
class TotalRow:
    """A table's last record, which is labelled as a total and holds the sums of those above."""

    batch: int
    row: int
    line: int | None
    label: str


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
    bad: tuple[BadRow, ...] = field(default=())

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Opened:
    """What is known of a batch before its first row is in a chunk."""

    lineage_id: str
    # For messages: "2024.csv", "data.zip!a.csv", "page 3".
    label: str
    # "csv", "json", "jsonl", "xml", "xlsx", "parquet", "database" or "python".
    format: str
    delimiter: str | None = None
