"""What a build asks of a source, and what it gets back."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.source import Source
from esker.config.templating import Scope
from esker.contract.lineage import Upstream
from esker.formats.file import Column, WantedColumns
from esker.formats.names import fold
from esker.formats.parts import BadRow
from esker.support.errors import Location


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
        if explode:
            below = re.compile(re.escape(fold(explode.path)) + r"[.\[/]")
            columns = [column for column in columns if not below.match(fold(column.names[0]))]
            columns.append(Column((explode.path,), self.at("explode")))
            lists.append([explode.path])
        else:
            columns += self.columns_before_unpivot()
        made = set(map(fold, source.made_columns))
        distinct = {column.names: column for column in columns if made.isdisjoint(map(fold, column.names))}
        return WantedColumns(
            written=written,
            named=frozenset(map(fold, [*self.hints, *(name for column in columns for name in column.names)])),
            required=[column for column in distinct.values() if not column.allow_absent],
            lists=[name for names in lists for name in names],
            pattern=re.compile(unpivot.match)
            if unpivot and unpivot.match and not (source.transform or explode)
            else None,
            exploded=explode.path if explode else None,
            certain=not source.transform,
            everything=self.columns is None or bool(source.transform),
            unpivoted=bool(unpivot),
            by_record=bool(source.transform or explode or unpivot),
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
    bad: tuple[BadRow, ...] = field(default=())

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Opened:
    """What is known of a batch before its first row is in a chunk."""

    lineage_id: str
    # For messages: "2024.csv", "data.zip!a.csv", "page 3".
    label: str
    delimiter: str | None = None
    # What its `FormatSpec` says of its cells.
    typed_cells: bool = False
    native_numbers: bool = False
    serial_dates: bool = False
