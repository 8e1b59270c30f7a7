"""Joins Parquet files of one row group each into the file that a single writer would have made.

pyarrow encodes a file on one thread, and cannot copy a row group. So the groups are encoded as files of their own, on
any number of threads. Their pages are copied as they are, and the offsets in their footers are moved.
A footer is Thrift in its compact protocol, and the numbers below are the field ids of parquet.thrift.
"""

import hashlib
import io
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

_MAGIC = b"PAR1"
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _STRUCT = 1, 2, 3, 4, 5, 6, 7, 8, 9, 12
# FileMetaData, RowGroup, ColumnChunk and ColumnMetaData. Page indexes and Bloom filters are never written.
_NUM_ROWS, _ROW_GROUPS = 3, 4
_COLUMNS, _GROUP_OFFSET, _ORDINAL = 1, 5, 7
_CHUNK_OFFSET, _META_DATA = 2, 3
_PAGE_OFFSETS = (9, 11)

# By field id, the field's type and its value. A list is its items' type and the items; bytes are already encoded.
_Struct = dict[int, tuple[int, Any]]


class JoinedFile:
    """Writes the joined file, and hashes it as it goes."""

    def __init__(self, path: Path) -> None:
        self._file, self._digest = path.open("wb"), hashlib.sha256()
        self._groups: list[bytes] = []
        self._rows = 0
        self._write(_MAGIC)

    def append(self, parquet: pa.Buffer) -> None:
        pages, footer = _split(parquet)
        (group,), distance = footer[_ROW_GROUPS][1][1], self._file.tell() - len(_MAGIC)
        _move(group, (_GROUP_OFFSET,), distance)
        for chunk in group[_COLUMNS][1][1]:
            _move(chunk, (_CHUNK_OFFSET,), distance)
            _move(chunk[_META_DATA][1], _PAGE_OFFSETS, distance)
        if _ORDINAL in group:
            group[_ORDINAL] = _I16, len(self._groups)
        self._groups.append(_encoded(_STRUCT, group))
        self._rows += footer[_NUM_ROWS][1]
        self._write(pages)

    def finish(self, empty: pa.Buffer) -> str:
        """Ends with the schema and metadata of a file that has no rows. Returns the SHA-256, as bare hex."""
        footer = _split(empty)[1] | {_NUM_ROWS: (_I64, self._rows), _ROW_GROUPS: (_LIST, (_STRUCT, self._groups))}
        content = _encoded(_STRUCT, footer)
        self._write(content + len(content).to_bytes(4, "little") + _MAGIC)
        return self._digest.hexdigest()

    def close(self) -> None:
        self._file.close()

    def _write(self, content: bytes | memoryview) -> None:
        self._digest.update(content)
        self._file.write(content)


def _split(parquet: pa.Buffer) -> tuple[memoryview, _Struct]:
    content = memoryview(parquet)
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    return content[len(_MAGIC) : start], _decoded(_STRUCT, io.BytesIO(content[start:-8]))


def _move(struct: _Struct, offsets: tuple[int, ...], distance: int) -> None:
    # Zero stands for no offset.
    struct |= {id: (_I64, struct[id][1] + distance) for id in offsets if id in struct and struct[id][1]}


def _decoded(kind: int, stream: BinaryIO) -> Any:
    if kind in (_I16, _I32, _I64):
        zigzag = _read_varint(stream)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind == _BINARY:
        size = _read_varint(stream)
        return _varint(size) + stream.read(size)
    if kind == _LIST:
        size, inner = divmod(stream.read(1)[0], 16)
        return inner, [_decoded(inner, stream) for _ in range(size if size < 15 else _read_varint(stream))]
    if kind != _STRUCT:
        return stream.read({_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind])
    struct: _Struct = {}
    id = 0
    while head := stream.read(1)[0]:
        step, inner = divmod(head, 16)
        id = id + step if step else _decoded(_I16, stream)
        # A boolean field's type is its value.
        struct[id] = inner, b"" if inner in (_TRUE, _FALSE) else _decoded(inner, stream)
    return struct


def _encoded(kind: int, value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    if kind == _LIST:
        inner, items = value
        head = bytes([16 * min(len(items), 15) + inner]) + (_varint(len(items)) if len(items) >= 15 else b"")
        return head + b"".join([_encoded(inner, item) for item in items])
    if kind != _STRUCT:
        return _varint((value << 1) ^ (value >> 63))
    pieces, last = [], 0
    for id, (inner, member) in value.items():
        head = bytes([16 * (id - last) + inner]) if 0 < id - last < 16 else bytes([inner]) + _encoded(_I16, id)
        pieces += [head, _encoded(inner, member)]
        last = id
    return b"".join([*pieces, b"\0"])


def _read_varint(stream: BinaryIO) -> int:
    number = shift = 0
    while (byte := stream.read(1)[0]) >= 128:
        number, shift = number | (byte - 128) << shift, shift + 7
    return number | byte << shift


def _varint(number: int) -> bytes:
    content = bytearray()
    while number >= 128:
        content.append(128 + number % 128)
        number >>= 7
    return bytes([*content, number])
