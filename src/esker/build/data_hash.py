"""A hash of the declared fields' values in order, whatever their lineage, row groups or writer."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from esker.build.parquet import row_groups


def data_hash(parquet: Path) -> str:
    """Each column is a few byte streams (which values are null, their lengths, their bytes), hashed apart."""
    names = [name for name in pq.read_schema(parquet).names if not name.startswith("esker_")]
    streams: dict[str, hashlib._Hash] = defaultdict(hashlib.sha256)
    for table in row_groups(parquet, names):
        for name in names:
            for values in table[name].chunks:
                for stream, content in _streams(name, values):
                    streams[stream].update(content)
    digests = [f"{stream} {streams[stream].hexdigest()}" for stream in sorted(streams)]
    return "sha256:" + hashlib.sha256("\n".join([*names, *digests]).encode()).hexdigest()


def _streams(path: str, values: pa.Array) -> Iterator[tuple[str, pa.Buffer]]:
    if not len(values):
        return
    yield f"{path} present", _fixed(values.is_valid().cast(pa.uint8()))
    values, kind = values.drop_null(), values.type
    if not len(values):
        return
    if pa.types.is_struct(kind):
        for member, child in zip(kind, values.flatten(), strict=True):
            yield from _streams(f"{path}.{member.name}", child)
    elif pa.types.is_list(kind):
        yield f"{path} lengths", _fixed(pc.list_value_length(values))
        yield from _streams(f"{path}[]", values.flatten())
    elif pa.types.is_string(kind):
        yield f"{path} lengths", _fixed(pc.binary_length(values))
        offsets = memoryview(values.buffers()[1]).cast("B").cast("i")
        start, end = offsets[values.offset], offsets[values.offset + len(values)]
        yield f"{path} text", values.buffers()[2].slice(start, end - start) if end > start else b""
    else:
        yield f"{path} {kind}", _fixed(values.cast(pa.uint8()) if pa.types.is_boolean(kind) else values)


def _fixed(values: pa.Array) -> pa.Buffer:
    width = values.type.byte_width
    return values.buffers()[1].slice(values.offset * width, len(values) * width)
