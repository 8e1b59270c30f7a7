"""Reads rows of a dataset's Parquet file. `json_rows` is imported late, so that `esker.get` skips pyarrow.compute."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from esker.reading.results import Row
from esker.support.errors import PermanentError, did_you_mean


class UnreadableData(PermanentError):
    pass


class UnknownColumn(PermanentError):
    pass


@contextmanager
def parquet_file(path: Path) -> Iterator[pq.ParquetFile]:
    """A file can have the right hash and still be no Parquet, if someone else's hub says so."""
    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise UnreadableData(f"{path} cannot be read as Parquet: {error}") from error


def read_table(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    with parquet_file(path) as file:
        names = file.schema_arrow.names
        for name in columns or ():
            if name not in names:
                remedy = did_you_mean(name, names) or f"its columns are {', '.join(names)}"
                raise UnknownColumn(f"the dataset has no column {name!r}", remedy=remedy)
        return file.read() if columns is None else file.read(list(dict.fromkeys(columns))).select(columns)


def first_rows(file: pq.ParquetFile, limit: int) -> list[Row]:
    """The first rows, in their JSON form."""
    from esker.fieldtypes.text import json_rows

    rows: list[Row] = []
    for batch in file.iter_batches(min(limit, 65_536)) if limit else ():
        rows += json_rows(batch.slice(0, limit - len(rows)))
        if len(rows) == limit:
            break
    return rows


def row_at(file: pq.ParquetFile, position: int) -> Row | None:
    """The row at a position from 0, in its JSON form."""
    from esker.fieldtypes.text import json_rows

    for group in range(file.num_row_groups):
        if 0 <= position < (size := file.metadata.row_group(group).num_rows):
            return json_rows(file.read_row_group(group).slice(position, 1))[0]
        position -= size
    return None
