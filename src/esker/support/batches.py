"""Arrow batches that are bounded in decoded bytes, and the one way to read them from a Parquet file."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from esker.support.parallel import stage_threads

BATCH_BYTES, BATCH_ROWS = 16 * 2**20, 122_880
# Rows whose size is not known beforehand are decoded this many at a time, and then gathered.
STEP_ROWS = 1024
_WIDEST_NUMBER = 16
# Prefix compression hides how long its values are, so they are taken to be up to this long.
_PREFIXED_BYTES = 256 * 2**10


def row_bytes(rows: pa.Table | pa.RecordBatch) -> pa.Array:
    """The size of each row's values, whatever the chunking. The sum is never more than `nbytes`."""
    sizes = pa.repeat(0, rows.num_rows)
    for column in rows.columns:
        chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
        sizes = pc.add(sizes, pa.chunked_array(map(_value_bytes, chunks), pa.int64()).combine_chunks())
    return sizes


def _value_bytes(values: pa.Array) -> pa.Array:
    kind = values.type
    if kind in (pa.string(), pa.binary()):
        return pc.binary_length(values).fill_null(0).cast(pa.int64())
    if pa.types.is_struct(kind):
        return row_bytes(pa.RecordBatch.from_arrays(values.flatten(), kind.names))
    if pa.types.is_list(kind):
        totals = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(_value_bytes(values.flatten()))])
        counts = pc.list_value_length(values).fill_null(0).cast(pa.int64())
        ends = pc.cumulative_sum(counts)
        return pc.subtract(totals.take(ends), totals.take(pc.subtract(ends, counts)))
    return pa.repeat(0 if pa.types.is_null(kind) else kind.bit_width // 8, len(values))


def gathered(batches: Iterable[pa.RecordBatch], max_rows: int = BATCH_ROWS) -> Iterator[pa.RecordBatch]:
    """Joins small batches into ones of about BATCH_BYTES, and at most `max_rows`."""
    held, rows, size = list[pa.RecordBatch](), 0, 0
    for batch in batches:
        added = batch.get_total_buffer_size()
        if held and (rows + batch.num_rows > max_rows or size + added > BATCH_BYTES):
            yield _joined(held)
            held, rows, size = [], 0, 0
        held.append(batch)
        rows, size = rows + batch.num_rows, size + added
        # Joining copies, which a batch of this size does not repay.
        if len(held) == 1 and 4 * rows >= max_rows:
            yield held.pop()
            rows = size = 0
    if held:
        yield _joined(held)


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return pa.concat_batches(batches) if len(batches) > 1 else batches[0]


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


def read_batches(
    path: Path, columns: Sequence[str] | None = None, max_rows: int = BATCH_ROWS
) -> Iterator[pa.RecordBatch]:
    with ParquetBatches(path) as file:
        yield from file.batches(columns, max_rows)


class ParquetBatches(pq.ParquetFile):  # type: ignore[misc]
    """A Parquet file that is read in bounded memory, however well its values were compressed."""

    def __init__(self, path: Path, *, int96_unit: str | None = None, **options: object) -> None:
        super().__init__(path, pre_buffer=False, buffer_size=2**20, coerce_int96_timestamp_unit=int96_unit, **options)
        self._path = path
        # The Parquet columns that make up each field. Arrow's own look-up takes a dot in a name for nesting.
        self._leaves: dict[str, list[int]] = {}
        for leaf, (name, *_) in enumerate(self.reader.column_paths):
            self._leaves.setdefault(name, []).append(leaf)

    def batches(
        self, columns: Sequence[str] | None = None, max_rows: int = BATCH_ROWS, groups: Iterable[int] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """The rows of these row groups, or of all, in plain types."""
        if columns is None:
            leaves = list(range(self.metadata.num_columns))
        else:
            leaves = [leaf for name in dict.fromkeys(columns) for leaf in self._leaves[name]]
        groups = range(self.num_row_groups) if groups is None else groups
        return gathered((batch for group in groups for batch in self._steps(group, leaves, max_rows)), max_rows)

    def _steps(self, group: int, leaves: list[int], max_rows: int) -> Iterator[pa.RecordBatch]:
        if not (rows := self.metadata.row_group(group).num_rows):
            return
        steps, plain = math.ceil(rows / min(max_rows, self._rows_per_step(group, leaves))), None
        step = math.ceil(rows / steps)
        for batch in self.reader.iter_batches(
            step, [group], leaves, use_threads=step > STEP_ROWS and stage_threads() > 1
        ):
            plain = plain or pa.schema(field.with_type(plain_type(field.type)) for field in batch.schema)
            yield batch if batch.schema == plain else batch.cast(plain)

    def _rows_per_step(self, group: int, leaves: list[int]) -> int:
        """How many rows can be decoded at once. A page's size says little: it may repeat one long text in every row."""
        metadata = self.metadata.row_group(group)
        chunks = {leaf: metadata.column(leaf) for leaf in leaves}
        texts = {leaf: chunk for leaf, chunk in chunks.items() if chunk.physical_type.endswith("BYTE_ARRAY")}
        decoded = sum(_WIDEST_NUMBER * chunk.num_values for chunk in chunks.values())
        stored = sum(chunk.total_uncompressed_size for chunk in texts.values())
        for leaf, chunk in texts.items():
            decoded += chunk.num_values * self._longest_repeated(group, leaf, chunk)
        rows: int = max(1, BATCH_BYTES * metadata.num_rows // max(decoded + stored, 1))
        # The long values of a large group may all lie together.
        return rows if stored <= BATCH_BYTES else min(rows, STEP_ROWS)

    def _longest_repeated(self, group: int, leaf: int, chunk: pq.ColumnChunkMetaData) -> int:
        """The length of the longest value that a column can repeat without storing it again."""
        size: int = chunk.total_uncompressed_size
        if chunk.physical_type == "FIXED_LEN_BYTE_ARRAY":
            return int(self.schema.column(leaf).length)
        if "DELTA_BYTE_ARRAY" in chunk.encodings:
            return min(size, _PREFIXED_BYTES)
        if not any(encoding.endswith("DICTIONARY") for encoding in chunk.encodings):
            return 0
        if size * chunk.num_values <= BATCH_BYTES // 16:
            return size
        # Read as a dictionary, the first row brings all the entries with it.
        options = {"metadata": self.metadata, "read_dictionary": [leaf], "arrow_extensions_enabled": False}
        with pq.ParquetFile(self._path, pre_buffer=False, buffer_size=2**16, **options) as file:
            values = next(file.reader.iter_batches(1, [group], [leaf], use_threads=False)).column(0)
        while pa.types.is_nested(values.type):
            values = values.field(0) if pa.types.is_struct(values.type) else values.values
        is_known = pa.types.is_dictionary(values.type) and len(values.dictionary)
        return pc.max(pc.binary_length(values.dictionary)).as_py() if is_known else min(size, _PREFIXED_BYTES)
