"""Reads rows of a dataset's Parquet file. Some imports are late, so that `esker.get` skips pyarrow.compute."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from esker.reading.results import Row
from esker.support.errors import PermanentError, did_you_mean

if TYPE_CHECKING:
    from esker.support.batches import ParquetBatches


class UnreadableData(PermanentError):
    pass


class UnknownColumn(PermanentError):
    pass


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    """A file can have the right hash and still be no Parquet, if someone else's hub says so."""
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise UnreadableData(f"{path} cannot be read as Parquet: {error}") from error


@contextmanager
def parquet_file(path: Path) -> Iterator["ParquetBatches"]:
    from esker.support.batches import ParquetBatches

    with _readable(path), ParquetBatches(path) as file:
        yield file


def read_table(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    with _readable(path), pq.ParquetFile(path) as file:
        names = file.schema_arrow.names
        for name in columns or ():
            if name not in names:
                remedy = did_you_mean(name, names) or f"its columns are {', '.join(names)}"
                raise UnknownColumn(f"the dataset has no column {name!r}", remedy=remedy)
        return file.read() if columns is None else file.read(list(dict.fromkeys(columns))).select(columns)


def first_rows(file: "ParquetBatches", limit: int) -> list[Row]:
    """The first rows, in their JSON form."""
    from esker.fieldtypes.text import json_rows

    rows: list[Row] = []
    for batch in file.batches(max_rows=min(limit, 65_536)) if limit else ():
        rows += json_rows(batch.slice(0, limit - len(rows)))
        if len(rows) == limit:
            break
    return rows


def row_at(file: "ParquetBatches", position: int) -> Row | None:
    """The row at a position from 0, in its JSON form."""
    from esker.fieldtypes.text import json_rows

    for group in range(file.num_row_groups):
        if 0 <= position < (size := file.metadata.row_group(group).num_rows):
            for batch in file.batches(groups=[group]):
                if position < len(batch):
                    return json_rows(batch.slice(position, 1))[0]
                position -= len(batch)
        position -= size
    return None
