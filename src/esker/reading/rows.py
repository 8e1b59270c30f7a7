"""Reads rows of a dataset's Parquet file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.fieldtypes.text import json_rows
from esker.publishing.outputs import NoOutput, local_output
from esker.reading.results import (
    Row,
)
from esker.support.errors import PermanentError, did_you_mean


class UnreadableData(PermanentError):
    pass


class UnknownColumn(PermanentError):
    pass


def built_parquet(project: Project, pipeline: Pipeline) -> Path:
    if not (path := local_output(project, pipeline).parquet).is_file():
        raise NoOutput(f"{pipeline.id} has not been built yet", remedy=f"first run: esker run {pipeline.id}")
    return path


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
    rows: list[Row] = []
    for batch in file.iter_batches(min(limit, 65_536)) if limit else ():
        rows += json_rows(batch.slice(0, limit - len(rows)))
        if len(rows) == limit:
            break
    return rows


def row_at(file: pq.ParquetFile, position: int) -> Row | None:
    """The row at a position from 0, in its JSON form."""
    for group in range(file.num_row_groups):
        if 0 <= position < (size := file.metadata.row_group(group).num_rows):
            return json_rows(file.read_row_group(group).slice(position, 1))[0]
        position -= size
    return None
