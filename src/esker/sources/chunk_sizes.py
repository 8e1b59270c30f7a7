"""Evens out the size of chunks: small ones are concatenated, and long ones are split."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import pyarrow as pa

from esker.formats.parts import CHUNK_ROWS
from esker.sources.chunks import Chunk

_ENOUGH_ROWS = CHUNK_ROWS // 2
_ENOUGH_BYTES = 16 * 2**20
# A chunk's `lines` may keep its whole block of the file alive.
_MOST_PIECES = 1_024


def evened(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    held: list[Chunk] = []
    kinds: list[object] = []
    rows = size = 0
    for chunk in chunks:
        own = [chunk.names, *(array.type for array in chunk.cells)]
        if held and (own != kinds or rows + len(chunk) > 2 * CHUNK_ROWS):
            yield from _split(_concatenated(held))
            held, rows, size = [], 0, 0
        held.append(chunk)
        kinds, rows = own, rows + len(chunk) + len(chunk.bad)
        size += sum(array.get_total_buffer_size() for array in chunk.cells)
        if rows >= _ENOUGH_ROWS or size >= _ENOUGH_BYTES or len(held) >= _MOST_PIECES:
            yield from _split(_concatenated(held))
            held, rows, size = [], 0, 0
    if held:
        yield from _split(_concatenated(held))


def _concatenated(chunks: Sequence[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    lines = [chunk.lines for chunk in chunks]
    return Chunk(
        chunks[0].names,
        tuple(map(pa.concat_arrays, zip(*(chunk.cells for chunk in chunks), strict=True))),
        pa.concat_arrays([chunk.batches for chunk in chunks]),
        pa.concat_arrays([chunk.rows for chunk in chunks]),
        lambda: pa.concat_arrays([piece() for piece in lines]),
        tuple(row for chunk in chunks for row in chunk.bad),
    )


def _split(chunk: Chunk) -> Iterator[Chunk]:
    lines = cache(chunk.lines)
    pieces = max(1, round(len(chunk) / CHUNK_ROWS))
    step = -(-len(chunk) // pieces)

    def piece(start: int) -> Chunk:
        span = slice(start, start + step)
        cells = tuple(array[span] for array in chunk.cells)
        bad = () if start else chunk.bad
        return Chunk(chunk.names, cells, chunk.batches[span], chunk.rows[span], lambda: lines()[span], bad)

    return (piece(number * step) for number in range(pieces))
