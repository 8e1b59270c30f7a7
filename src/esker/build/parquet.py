"""Writes, reads and hashes a dataset's Parquet file. Its bytes depend on the rows alone, not on their chunking."""

import base64
import hashlib
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from esker.build.row_groups import JoinedFile
from esker.build.sql.engine import RowEngine
from esker.contract.arrow import arrow_schema
from esker.contract.fields import ID_COLUMN, LINEAGE_COLUMN, ROW_COLUMN, Shape
from esker.contract.schema_json import schema_json
from esker.fieldtypes.text import as_text
from esker.support.batches import ParquetBatches, row_bytes
from esker.support.parallel import stage_threads

GROUP_ROWS = 122_880
# The file's metadata holds its schema.json under this key.
SCHEMA_KEY = "esker:schema"
ARROW_SCHEMA_KEY = "ARROW:schema"
DELTA_ENCODING = "DELTA_BINARY_PACKED"
# A row group is held twice while it is written. This ends it early only if its rows average over 1.3 kB.
_GROUP_BYTES = 160 * 2**20
# The writer waits once the groups that are being encoded take this much.
_ENCODING_BYTES = 96 * 2**20
# pyarrow looks at the size of a page or a dictionary only between runs of values, and copies a run several times.
_RUN_VALUES, _RUN_BYTES = 1024, 16 * 2**20


class GroupWriter:
    """Writes a dataset's file from whole row groups, which are encoded on other threads.

    `statistics` names the columns that get them, and `deltas` the integers that are stored as differences.
    Once the file is complete, `sha256` is its hash.
    """

    def __init__(
        self,
        path: Path,
        schema: pa.Schema,
        statistics: Iterable[str],
        schema_text: str | None,
        deltas: Sequence[str] = (),
    ) -> None:
        self._metadata = {ARROW_SCHEMA_KEY: base64.b64encode(schema.serialize().to_pybytes()).decode()}
        self._metadata |= {SCHEMA_KEY: schema_text} if schema_text else {}
        # A batch's id is the same for many rows, so it stays a dictionary until it is on disk.
        position = schema.get_field_index(LINEAGE_COLUMN)
        encoded = schema.field(position).with_type(pa.dictionary(pa.int32(), pa.string()))
        self._written_schema = schema.set(position, encoded)
        self._parquet_writer = partial(
            pq.ParquetWriter,
            schema=self._written_schema,
            compression="zstd",
            # Level 2 is quicker than the usual 3, and no larger on pages of one column.
            compression_level=2,
            use_dictionary=[leaf for leaf in _leaf_paths(schema) if leaf not in deltas] if deltas else True,
            column_encoding=dict.fromkeys(deltas, DELTA_ENCODING) or None,
            dictionary_pagesize_limit=64 * 1024,
            write_statistics=list(statistics),
            store_schema=False,
        )
        self._threads = stage_threads()
        self._pool = ThreadPoolExecutor(self._threads, thread_name_prefix="esker-encoding")
        # The groups that are not in the file yet, each with its size in memory.
        self._encoding: deque[tuple[Future[pa.Buffer], int]] = deque()
        self._file = JoinedFile(path)
        self.sha256: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if not kind:
                self._finish()
        finally:
            self._pool.shutdown(cancel_futures=True)
            self._file.close()

    def typed(self, table: pa.Table) -> pa.Table:
        """The file's columns of a table, as `write_group` takes them."""
        columns = [table[field.name].cast(field.type) for field in self._written_schema]
        return pa.table(columns, schema=self._written_schema)

    def write_group(self, group: pa.Table) -> None:
        self._encoding.append((self._pool.submit(self._encoded, group), group.nbytes))
        while len(self._encoding) > self._threads or sum(size for _, size in self._encoding) > _ENCODING_BYTES:
            self._file.append(self._encoding.popleft()[0].result())

    def _encoded(self, group: pa.Table) -> pa.Buffer:
        group = group.combine_chunks()
        position = group.schema.get_field_index(LINEAGE_COLUMN)
        group = group.set_column(position, group.field(position), _in_order_of_use(group.column(position).chunk(0)))
        with self._parquet_writer(parquet := pa.BufferOutputStream(), write_batch_size=_run_length(group)) as writer:
            writer.write_table(group, row_group_size=group.num_rows)
        return parquet.getvalue()

    def _finish(self) -> None:
        while self._encoding:
            self._file.append(self._encoding.popleft()[0].result())
        with self._parquet_writer(empty := pa.BufferOutputStream()) as writer:
            for key, value in self._metadata.items():
                writer.add_key_value_metadata({key: value})
        self.sha256 = self._file.finish(empty.getvalue())


class DatasetWriter(GroupWriter):
    """Takes tables of the published fields and the two lineage columns, and adds `esker_id`.

    If `hashing`, `hashed` takes in the values as they are written, and so comes to the file's `data_hash`.
    """

    def __init__(self, path: Path, shape: Shape, engine: RowEngine, *, hashing: bool = False) -> None:
        schema = arrow_schema(shape)
        texts = {field.name for field in schema if field.type == pa.string()} - {LINEAGE_COLUMN, *shape.key}
        statistics = [name for name in schema.names if name not in texts]
        super().__init__(path, schema, statistics, schema_json(shape), deltas=[ROW_COLUMN])
        self.rows = 0
        self.hashed = ValuesHash(_declared(schema)) if hashing else None
        self._shape, self._engine = shape, engine
        self._pending = self._written_schema.empty_table()

    def write(self, table: pa.Table) -> None:
        if not table.num_rows:
            return
        columns = dict(zip(table.column_names, table.columns, strict=True))
        if self._shape.entity_type:
            columns[ID_COLUMN] = self._entity_ids(table)
        self._pending = pa.concat_tables([self._pending, self.typed(pa.table(columns))])
        self.rows += table.num_rows
        self._flush(everything=False)

    def _finish(self) -> None:
        self._flush(everything=True)
        super()._finish()

    def _entity_ids(self, table: pa.Table) -> pa.Array:
        shape = self._shape
        texts = {name: as_text(table[name].combine_chunks(), self._engine) for name in shape.key}
        parts = self._engine.select([f'url_encode("{name}")' for name in texts], texts)
        return pc.binary_join_element_wise(f"esker:{shape.id.partition('.')[0]}:{shape.entity_type}", *parts, ":")

    def _flush(self, *, everything: bool) -> None:
        while self._pending.num_rows:
            group = self._pending.slice(0, GROUP_ROWS)
            size = _rows_that_fit(group)
            if size is None and group.num_rows < GROUP_ROWS and not everything:
                return
            group = group.slice(0, size).combine_chunks()
            self._pending = self._pending.slice(group.num_rows)
            self.write_group(group)
            if self.hashed:
                self.hashed.update(group.select(self.hashed.names).to_batches())


def _leaf_paths(schema: pa.Schema) -> list[str]:
    """The names by which the writer's options know the Parquet columns, such as `tags.list.element`."""
    pq.write_metadata(schema, empty := pa.BufferOutputStream())
    return [column.path for column in pq.read_metadata(pa.BufferReader(empty.getvalue())).schema]


def _in_order_of_use(ids: pa.DictionaryArray) -> pa.DictionaryArray:
    """Rebuilds the dictionary from the values in use. It is written as it is, and must not depend on the chunking."""
    encoded = ids.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(encoded.indices, ids.dictionary.take(encoded.dictionary))


def _run_length(group: pa.Table) -> int:
    """How many values to encode at once. Like the file's bytes, it depends on the rows alone."""
    if group.nbytes <= 2 * _RUN_BYTES or pc.sum(sizes := row_bytes(group)).as_py() <= 2 * _RUN_BYTES:
        return _RUN_VALUES
    longest: int = pc.max(sizes).as_py()
    return max(1, min(_RUN_VALUES, _RUN_BYTES // longest))


def _rows_that_fit(group: pa.Table) -> int | None:
    """How many rows fit in a row group when long rows end it early, to bound memory. None if all fit."""
    if group.nbytes <= _GROUP_BYTES:
        return None
    first_beyond: int = pc.index(pc.greater(pc.cumulative_sum(row_bytes(group)), _GROUP_BYTES), True).as_py()
    return None if first_beyond < 0 else first_beyond + 1


def stored_schema(path: Path) -> str | None:
    """The schema.json that a dataset's file was written under."""
    text = (pq.read_metadata(path).metadata or {}).get(SCHEMA_KEY.encode())
    return text.decode() if text else None


def data_hash(parquet: Path) -> str:
    """A hash of the declared fields' values in order, whatever their lineage, row groups or writer."""
    return _columns_hash(parquet, _declared(pq.read_schema(parquet)))


def _declared(schema: pa.Schema) -> list[str]:
    return [name for name in schema.names if not name.startswith("esker_")]


def lineage_columns_hash(parquet: Path) -> str:
    """As `data_hash`, of the columns that it leaves out."""
    return _columns_hash(parquet, [name for name in pq.read_schema(parquet).names if name.startswith("esker_")])


def _columns_hash(parquet: Path, names: Sequence[str]) -> str:
    with ParquetBatches(parquet) as reader:
        return values_hash(names, (batch for name in names for batch in reader.batches([name])))


def values_hash(names: Sequence[str], batches: Iterable[pa.RecordBatch]) -> str:
    hashed = ValuesHash(names)
    hashed.update(batches)
    return hashed.result()


class ValuesHash:
    """Each column is a few byte streams (which values are null, their lengths, their bytes), hashed separately."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._streams: dict[str, hashlib._Hash] = defaultdict(hashlib.sha256)

    def update(self, batches: Iterable[pa.RecordBatch]) -> None:
        for batch in batches:
            for name, values in zip(batch.schema.names, batch.columns, strict=True):
                for stream, content in _streams(name, values):
                    self._streams[stream].update(content)

    def result(self) -> str:
        digests = [f"{stream} {self._streams[stream].hexdigest()}" for stream in sorted(self._streams)]
        return "sha256:" + hashlib.sha256("\n".join([*self.names, *digests]).encode()).hexdigest()


def _streams(path: str, values: pa.Array) -> Iterator[tuple[str, pa.Buffer]]:
    if not len(values):
        return
    yield f"{path} present", _fixed_width_bytes(values.is_valid().cast(pa.uint8()))
    values, kind = values.drop_null(), values.type
    if not len(values):
        return
    if pa.types.is_struct(kind):
        for member, child in zip(kind, values.flatten(), strict=True):
            yield from _streams(f"{path}.{member.name}", child)
    elif pa.types.is_list(kind):
        yield f"{path} lengths", _fixed_width_bytes(pc.list_value_length(values))
        yield from _streams(f"{path}[]", values.flatten())
    elif kind in (pa.string(), pa.binary()):
        yield f"{path} lengths", _fixed_width_bytes(pc.binary_length(values))
        offsets = memoryview(values.buffers()[1]).cast("B").cast("i")
        start, end = offsets[values.offset], offsets[values.offset + len(values)]
        yield f"{path} text", values.buffers()[2].slice(start, end - start) if end > start else b""
    else:
        yield f"{path} {kind}", _fixed_width_bytes(values.cast(pa.uint8()) if pa.types.is_boolean(kind) else values)


def _fixed_width_bytes(values: pa.Array) -> pa.Buffer:
    width = values.type.byte_width
    return values.buffers()[1].slice(values.offset * width, len(values) * width)
