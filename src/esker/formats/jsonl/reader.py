"""JSON Lines. Arrow reads the lines that are plainly valid; the others are parsed one by one."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from esker.formats.json_values import DECODER, RepeatedKey, allow_nesting, deeper_than
from esker.formats.jsonl.fast import fast_lines
from esker.formats.nodes import Joined, Taken
from esker.formats.parts import PART_BYTES, Input, Malformed, Part, record_part
from esker.formats.text import Lines, physical_lines
from esker.support.parallel import overlapped


def read(given: Input) -> Iterator[Part]:
    allow_nesting(given.limits.nesting)
    each = overlapped if given.file.path.stat().st_size > PART_BYTES else map
    yield from each(lambda block: _part(given, *block), _blocks(given))


def _blocks(given: Input) -> Iterator[tuple[pa.Array, pa.Array, int]]:
    """Some lines that are not blank, their line numbers, and the record number of the first."""
    window, first_row = Lines(given, PART_BYTES), 1
    while not window.final:
        if len(window.partial) > min(given.limits.document_bytes, 8 * given.limits.cell_bytes + PART_BYTES):
            key = "document_bytes" if len(window.partial) > given.limits.document_bytes else "cell_bytes"
            raise given.over_limit(f"line {window.line}", key)
        window.grow()
        lines = pc.ascii_trim_whitespace(physical_lines(window.data).view(pa.string()))
        places = pc.indices_nonzero(pc.binary_length(lines)).cast(pa.int64())
        if len(places):
            texts = lines if len(places) == len(lines) else lines.take(places)
            # What a Python function gave has no lines that its author could look up.
            numbers = (
                pa.nulls(len(places), pa.int64()) if given.file.format == "python" else pc.add(places, window.line)
            )
            yield texts, numbers, first_row
        first_row += len(places)
        window.line, window.data = window.line + len(lines), b""


def _part(given: Input, texts: pa.Array, lines: pa.Array, first_row: int) -> Part:
    source = given.source
    # These want whole records, with each one's keys in its own order.
    by_record = given.whole or source.transform or source.explode or source.unpivot
    fast = None if by_record else fast_lines(texts, source.trim, given.limits)
    rest = pa.arange(0, len(texts))
    if fast:
        fast_node, fast_places = fast
        rest = rest[:0] if len(fast_places) == len(rest) else rest.filter(pc.invert(pc.is_in(rest, fast_places)))
    records = [_parsed(given, text) for text in texts.take(rest).to_pylist()]
    exact = record_part(given, records, lines.take(rest).to_pylist(), 0)
    bad = tuple(replace(row, row=first_row + rest[row.row].as_py()) for row in exact.bad)
    node, places = exact.node, rest.take(exact.rows)
    if fast and len(places):
        places = pa.concat_arrays([fast_places, places])
        order = pc.sort_indices(places)
        node, places = Taken(Joined([fast_node, node]), order), places.take(order)
    elif fast:
        node, places = fast
    return Part(node, pc.add(places, first_row), lambda: lines.take(places), bad)


def _parsed(given: Input, text: str) -> Any:
    try:
        value = DECODER.decode(text)
    except RecursionError:
        raise given.over_limit("the nesting", "nesting") from None
    except RepeatedKey as error:
        return Malformed(str(error), text)
    except json.JSONDecodeError as error:
        remedy = "if the file is one JSON document, set format: json"
        return Malformed(f"is not valid JSON at column {error.colno}: {error.msg}", text, remedy)
    if len(text) > 2 * given.limits.nesting and deeper_than(value, given.limits.nesting):
        raise given.over_limit("the nesting", "nesting")
    return value
