"""JSON Lines. Arrow reads the lines that are plainly valid; the others are parsed one by one."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from esker.formats.file import SourceFile
from esker.formats.json_values import DECODER, RepeatedKey, allow_nesting, deeper_than
from esker.formats.jsonl.fast import fast_lines
from esker.formats.nodes import Joined, Taken
from esker.formats.parts import PART_BYTES, Malformed, Part, record_part
from esker.formats.text import Lines, physical_lines
from esker.support.parallel import overlapped


def read(file: SourceFile) -> Iterator[Part]:
    allow_nesting(file.limits.nesting)
    each = overlapped if file.path.stat().st_size > PART_BYTES else map
    yield from each(lambda block: _part(file, *block), _blocks(file))


def read_without_lines(file: SourceFile) -> Iterator[Part]:
    """Reads a Python source's records without line numbers, since those of the scratch file would mislead."""
    for part in read(file):
        bad = tuple(replace(row, line=None) for row in part.bad)
        yield replace(part, lines=partial(pa.nulls, len(part.rows), pa.int64()), bad=bad)


def _blocks(file: SourceFile) -> Iterator[tuple[pa.Array, pa.Array, int]]:
    """Some lines that are not blank, their line numbers, and the record number of the first."""
    window, first_row = Lines(file, PART_BYTES), 1
    while not window.final:
        if len(window.partial) > min(file.limits.document_bytes, 8 * file.limits.cell_bytes + PART_BYTES):
            key = "document_bytes" if len(window.partial) > file.limits.document_bytes else "cell_bytes"
            raise file.over_limit(f"line {window.line}", key)
        window.grow()
        lines = physical_lines(window.data).view(pa.string())
        if pc.starts_with(lines, "{").false_count or pc.ends_with(lines, "}").false_count:
            lines = pc.ascii_trim_whitespace(lines)
        places = pc.indices_nonzero(pc.binary_length(lines)).cast(pa.int64())
        if len(places):
            texts = lines if len(places) == len(lines) else lines.take(places)
            yield texts, pc.add(places, window.line), first_row
        first_row += len(places)
        window.line, window.data = window.line + len(lines), b""


def _part(file: SourceFile, texts: pa.Array, lines: pa.Array, first_row: int) -> Part:
    by_record = file.whole or file.wanted.by_record
    fast = None if by_record else fast_lines(texts, file.options.trim, file.limits.nesting)
    rest = pa.arange(0, len(texts))
    if fast:
        fast_node, fast_places = fast
        rest = rest[:0] if len(fast_places) == len(rest) else rest.filter(pc.invert(pc.is_in(rest, fast_places)))
    records = [_parsed(file, text) for text in texts.take(rest).to_pylist()]
    exact = record_part(file, records, lines.take(rest).to_pylist(), 0)
    bad = tuple(replace(row, row=first_row + rest[row.row].as_py()) for row in exact.bad)
    node, places = exact.node, rest.take(exact.rows)
    if fast and len(places):
        # The first line's keys come first, whichever reader took it.
        halves = sorted([(fast_node, fast_places), (node, places)], key=lambda half: half[1][0].as_py())
        places = pa.concat_arrays([own for _, own in halves])
        order = pc.sort_indices(places)
        node, places = Taken(Joined([half for half, _ in halves]), order), places.take(order)
    elif fast:
        node, places = fast
    return Part(node, pc.add(places, first_row), lambda: lines.take(places), bad)


def _parsed(file: SourceFile, text: str) -> Any:
    try:
        value = DECODER.decode(text)
    except RecursionError:
        raise file.over_limit("the nesting", "nesting") from None
    except RepeatedKey as error:
        return Malformed(str(error), text)
    except json.JSONDecodeError as error:
        remedy = "if the file is one JSON document, set format: json"
        return Malformed(f"is not valid JSON at column {error.colno}: {error.msg}", text, remedy)
    if len(text) > 2 * file.limits.nesting and deeper_than(value, file.limits.nesting):
        raise file.over_limit("the nesting", "nesting")
    return value
