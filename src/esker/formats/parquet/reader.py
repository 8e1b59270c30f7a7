"""Reads Parquet in batches, and only the columns that are wanted."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from esker.formats.file import SourceFile
from esker.formats.names import fold
from esker.formats.parts import Part, typed_part
from esker.formats.tabular.header import Header, Layout
from esker.support.batches import ParquetBatches, plain_type

_MOST_NANOSECONDS = 2**63 - 1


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
    with ParquetBatches(path, int96_unit=unit) as parquet:
        leaves = zip(parquet.reader.column_paths, parquet.schema, strict=True)
        columns = [name for (name, *_), column in leaves if column.physical_type == "INT96"]
        for batch in parquet.batches(columns) if columns else ():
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
        with ParquetBatches(file.path, int96_unit=unit) as parquet:
            yield from _parts(file, parquet)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise file.error(f"it is not a whole Parquet file: {error}", "check the file and `format`") from error


def _parts(file: SourceFile, parquet: ParquetBatches) -> Iterator[Part]:
    names, metadata = parquet.schema_arrow.names, parquet.metadata
    layout = typed_layout(file, names)
    # One of two equal names cannot be picked.
    picked = len(set(names)) == len(names)
    batches = parquet.batches([names[place] for place in layout.positions] if picked else None)
    first_row = 1
    # Some writers leave the footer's own count at 0.
    has_rows = any(metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
    schema = pa.schema(field.with_type(plain_type(field.type)) for field in parquet.schema_arrow)
    for batch in batches if has_rows else [pa.RecordBatch.from_pylist([], schema)]:
        cells = {place: batch.column(names[place] if picked else place) for place in layout.positions}
        yield typed_part(layout.table(batch.num_rows, cells), first_row)
        first_row += batch.num_rows
