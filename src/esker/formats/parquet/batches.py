"""Reads a Parquet file in batches that are bounded in decoded bytes, which its size on disk says little about."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

_BATCH_BYTES = 16 * 2**20
_MOST_ROWS = 65_536
_SAMPLE_ROWS = 32
_FIXED_WIDTH = 16
_STREAMED = {"pre_buffer": False, "buffer_size": 2**20}


def most_decoded_bytes(path: Path) -> int:
    """A generous bound on the file's size in memory, from its footer alone: each text may be as long as its chunk."""
    metadata = pq.read_metadata(path)
    return sum(
        chunk.num_values * (chunk.total_uncompressed_size if _is_text(chunk) else _FIXED_WIDTH)
        for group in range(metadata.num_row_groups)
        for chunk in _chunks(metadata.row_group(group))
    )


class BoundedReader:
    """One open file, which can be read many times."""

    def __init__(self, path: Path) -> None:
        self.file = pq.ParquetFile(path, **_STREAMED)
        texts = [column.path for column in self.file.schema if column.physical_type == "BYTE_ARRAY"]
        self._encoded = pq.ParquetFile(path, metadata=self.file.metadata, read_dictionary=texts, **_STREAMED)
        self._leaves: dict[str, list[int]] = {}
        for leaf, parts in enumerate(self.file.reader.column_paths):
            self._leaves.setdefault(parts[0], []).append(leaf)
        self._sizes: dict[tuple[int, int], int] = {}

    def close(self) -> None:
        self.file.close()
        self._encoded.close()

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        leaves = [leaf for name in columns for leaf in self._leaves[name]]
        for group in range(self.file.num_row_groups):
            rows = self.file.metadata.row_group(group).num_rows
            size = sum(self._decoded_bytes(group, leaf) for leaf in leaves)
            batch_rows = max(1, min(_MOST_ROWS, _BATCH_BYTES * rows // max(size, 1)))
            yield from self.file.reader.iter_batches(batch_rows, [group], leaves, use_threads=False)

    def _decoded_bytes(self, group: int, leaf: int) -> int:
        if (group, leaf) not in self._sizes:
            chunk = self.file.metadata.row_group(group).column(leaf)
            repeated = self._longest_repeated(group, leaf, chunk) if _is_text(chunk) else 0
            self._sizes[group, leaf] = chunk.total_uncompressed_size + chunk.num_values * (_FIXED_WIDTH + repeated)
        return self._sizes[group, leaf]

    def _longest_repeated(self, group: int, leaf: int, chunk: pq.ColumnChunkMetaData) -> int:
        """A dictionary, or a prefix shared with the value before, stores once a text that is decoded many times."""
        stored = int(chunk.total_uncompressed_size)
        if "DELTA_BYTE_ARRAY" in chunk.encodings or stored * chunk.num_values <= _BATCH_BYTES:
            return stored
        if not any("DICTIONARY" in name for name in chunk.encodings):
            return 0
        # The whole dictionary comes with the first value.
        batches = self._encoded.reader.iter_batches(_SAMPLE_ROWS, [group], [leaf], use_threads=False)
        return next(filter(None, (_longest_entry(batch.column(0)) for batch in batches)), 0)


def _longest_entry(values: pa.Array) -> int:
    """The longest text in the dictionary of a column with one leaf."""
    while pa.types.is_nested(values.type):
        values = values.field(0) if pa.types.is_struct(values.type) else values.values
    texts = values.dictionary if pa.types.is_dictionary(values.type) else values
    return pc.max(pc.binary_length(texts)).as_py() or 0


def _chunks(group: pq.RowGroupMetaData) -> Iterator[pq.ColumnChunkMetaData]:
    return (group.column(leaf) for leaf in range(group.num_columns))


def _is_text(chunk: pq.ColumnChunkMetaData) -> bool:
    return bool(chunk.physical_type == "BYTE_ARRAY")
