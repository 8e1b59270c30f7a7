"""Reads Parquet in batches, and only the columns that are wanted."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from esker.formats.file import SourceFile
from esker.formats.names import fold
from esker.formats.parts import CHUNK_ROWS, Part, typed_part
from esker.formats.tabular.header import Header, Layout

_PART_BYTES = 32 * 2**20
_STREAMED = {"pre_buffer": False, "buffer_size": 2**20}
_MOST_NANOSECONDS = 2**63 - 1


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type without its encoding: no dictionaries, views, extensions or 64-bit offsets."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if kind in (pa.large_string(), pa.string_view(), pa.null()) or isinstance(kind, pa.JsonType):
        return pa.string()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(kind.value_field.with_type(plain_type(kind.value_type)))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(plain_type(field.type)) for field in kind])
    return pa.float32() if pa.types.is_float16(kind) else kind


def typed_layout(file: SourceFile, names: list[str]) -> Layout:
    layout = Layout(file, Header(names, 0, "", 0))
    # A name such as `height.meters` reads the column `height`.
    nested = [name for name in file.wanted.named if "." in name or "[" in name or "/" in name]
    parents = [place for place, name in enumerate(names) if name and any(n.startswith(fold(name)) for n in nested)]
    layout.positions = sorted({*layout.positions, *parents})
    return layout


def _int96_unit(file: SourceFile) -> str:
    """Nanoseconds keep every digit of Spark's INT96 times, but wrap around outside the years 1677 to 2262."""
    path = file.path
    if all((pc.max(pc.abs(times)).as_py() or 0) < _MOST_NANOSECONDS // 10**6 for times in _int96_times(path, "ms")):
        return "ns"
    # The product wraps around just as the nanoseconds do, so they differ only where digits are lost.
    pairs = zip(_int96_times(path, "us"), _int96_times(path, "ns"), strict=True)
    if any(pc.not_equal(pc.multiply(micro, 1000), nano).true_count for micro, nano in pairs):
        file.events.warn(f"{file.label} has times outside 1677 to 2262, so all times are cut to microseconds")
    return "us"


def _int96_times(path: Path, unit: str) -> Iterator[pa.Array]:
    """The file's INT96 times at any depth, as counts of `unit`."""
    with pq.ParquetFile(path, coerce_int96_timestamp_unit=unit, **_STREAMED) as parquet:
        columns = [column.path for column in parquet.schema if column.physical_type == "INT96"]
        for batch in parquet.iter_batches(columns=columns, use_threads=False) if columns else ():
            yield from (times.cast(pa.int64()) for times in _timestamps(batch.to_struct_array()))


def _timestamps(array: pa.Array) -> Iterator[pa.Array]:
    """The arrays of timestamps at any depth."""
    if pa.types.is_timestamp(array.type):
        yield array
    elif pa.types.is_nested(array.type):
        for inner in array.flatten() if pa.types.is_struct(array.type) else [array.values]:
            yield from _timestamps(inner)


def read(file: SourceFile) -> Iterator[Part]:
    try:
        unit = _int96_unit(file)
        with pq.ParquetFile(file.path, coerce_int96_timestamp_unit=unit, **_STREAMED) as parquet:
            yield from _parts(file, parquet)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise file.error(f"it is not a whole Parquet file: {error}", "check the file and `format`") from error


def _parts(file: SourceFile, parquet: pq.ParquetFile) -> Iterator[Part]:
    names, metadata = parquet.schema_arrow.names, parquet.metadata
    layout = typed_layout(file, names)
    groups = [metadata.row_group(place) for place in range(metadata.num_row_groups)]
    row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
    size = max(1, min(CHUNK_ROWS, _PART_BYTES // max(row_bytes, 1)))
    # Arrow takes a dot in a name for nesting, and cannot pick one of two equal names.
    picked = len(set(names)) == len(names) and not any("." in name for name in names)
    columns = [names[place] for place in layout.positions] if picked else None
    batches = parquet.iter_batches(size, columns=columns, use_threads=False)
    first_row = 1
    # Some writers leave the footer's own count at 0.
    has_rows = any(group.num_rows for group in groups)
    for batch in batches if has_rows else [pa.RecordBatch.from_pylist([], parquet.schema_arrow)]:
        cells = {place: batch.column(names[place] if picked else place) for place in layout.positions}
        cells = {place: array.cast(plain_type(array.type)) for place, array in cells.items()}
        yield typed_part(layout.table(batch.num_rows, cells), first_row)
        first_row += batch.num_rows
