"""A query's result, kept in a scratch folder as numbered Arrow files.

A database does not declare its types in advance, so each file has its own, which are unified on reading.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from esker.formats.file import SourceFile
from esker.formats.json_values import as_cell, from_python, text_array
from esker.formats.nodes import common_type
from esker.formats.parquet.reader import typed_layout
from esker.formats.parts import Part, typed_part
from esker.support.batches import plain_type


def write(folder: Path, number: int, batch: pa.RecordBatch) -> pa.Buffer:
    """Writes one batch as a numbered file, and returns its bytes."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    (folder / f"{number:09}").write_bytes(content := sink.getvalue())
    return content


def as_texts(values: list[object]) -> pa.Array:
    return text_array([as_cell(from_python(_blob_as_text(value))) for value in values])


def _blob_as_text(value: object) -> object:
    """SQLite lets a column of text hold some of it as blobs."""
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
    return value


def read(file: SourceFile) -> Iterator[Part]:
    paths = sorted(file.path.iterdir())
    schemas = []
    for path in paths:
        with pa.OSFile(str(path)) as stream:
            schemas.append(pa.ipc.open_stream(stream).schema)
    layout, first_row = typed_layout(file, schemas[0].names), 1
    kinds = {place: plain_type(common_type([schema[place].type for schema in schemas])) for place in layout.positions}
    for path in paths:
        batch = pa.ipc.open_stream(path.read_bytes()).read_next_batch()
        cells = {place: _converted(batch.column(place), kind) for place, kind in kinds.items()}
        yield typed_part(layout.table(batch.num_rows, cells), first_row)
        first_row += batch.num_rows


def _converted(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if array.type == kind:
        return array
    if kind != pa.string():
        with suppress(pa.ArrowInvalid):  # such as an integer that a float cannot hold
            return array.cast(kind)
    return as_texts(array.to_pylist())
