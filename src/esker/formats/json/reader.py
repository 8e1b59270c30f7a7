"""Reads a JSON document. A top-level array is streamed; any other is parsed whole."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import Any

from esker.formats.document import ParsedPage, announced_total, check_total
from esker.formats.errors import UnreadableSource
from esker.formats.file import SourceFile
from esker.formats.json import LIST_OPTIONS
from esker.formats.json_values import DECODER, RepeatedKey, allow_nesting, as_cell, deeper_than, dump
from esker.formats.jsonl.fast import fast_items
from esker.formats.names import listed, shortened
from esker.formats.nodes import Node, Values
from esker.formats.parts import PART_BYTES, Part, record_parts, typed_part
from esker.formats.paths import ABSENT, loose_matches, path_steps, values_along
from esker.formats.signals import check_unpaged, signals_in
from esker.formats.tabular.grid import Grids, read_grids
from esker.formats.text import Text
from esker.support.errors import EskerError, did_you_mean

_BLOCK_BYTES = PART_BYTES
# Less text than this is parsed sooner than the fast reader's patterns are compiled.
_FAST_BYTES = 2**17
_SPACE = re.compile(r"[ \t\r\n]*")
# A parser that stops this near the end of its text may only have run out of it.
_LONGEST_TOKEN = 16


def read(file: SourceFile) -> Iterator[Part]:
    if file.options.model_fields_set & LIST_OPTIONS:
        return read_grids(file, ListRows(file))
    return _parts(file)


def _parts(file: SourceFile) -> Iterator[Part]:
    records, first_row = _records(file, fast=not (file.whole or file.wanted.by_record)), 1
    for are_nodes, some in groupby(records, lambda each: isinstance(each[0], Node)):
        if are_nodes:
            for node, _, _ in some:
                yield replace(typed_part(node, first_row), complete=False)
                first_row += node.size
        else:
            for part in record_parts(file, some, first_row):
                yield part
                first_row += part.count


class ListRows(Grids):
    """Records that are lists, as the rows of one grid, so that one of them can be the header."""

    def __init__(self, file: SourceFile) -> None:
        self._file = file

    def candidates(self) -> list[str]:
        return [""]

    def rows(self, grid: str) -> Iterator[list[str]]:
        for number, (record, _, _) in enumerate(_records(self._file), 1):
            if not isinstance(record, list):
                remedy = "header_rows and the other options for tables apply only to records that are lists"
                raise self._file.error(f"record {number} is not a list", remedy)
            yield [as_cell(item) or "" for item in record]


def is_list_of_lists(file: SourceFile) -> bool:
    return any(isinstance(record, list) for record, _, _ in islice(_records(file), 1))


def _records(file: SourceFile, *, fast: bool = False) -> Iterator[tuple[Any, None, int]]:
    """Each record, without a line, and its rough size. If `fast`, a Node may stand for many."""
    options, stream = file.options, _Stream(file)
    if stream.peek() == "[" and options.records in (None, "*") and not options.total:
        for item, size in stream.items(fast=fast):
            yield from ((each, None, size) for each in (item if options.records and isinstance(item, list) else [item]))
        return
    document = stream.document()
    records = records_in(file, document)
    if options.total and not file.paged:
        check_total(file, announced_total(file, document), len(records))
    check_unpaged(file, signals_in(document, path_steps(options.records or "")), len(records))
    if file.wanted.exploded and not options.records and records and records[0] is document:
        # The reply is read as one record, so its numbers may be data. Its flags and links are not.
        signals = signals_in(document, path_steps(file.wanted.exploded))
        check_unpaged(file, [signal for signal in signals if signal.kind in ("has_more", "next_url")], 1)
    size = file.path.stat().st_size // max(len(records), 1)
    yield from ((record, None, size) for record in records)


def read_document(file: SourceFile) -> Any:
    return _Stream(file).document()


def listed_error(file: SourceFile) -> str | None:
    document = read_document(file)
    if not (isinstance(document, dict) and isinstance(errors := document.get("errors"), list) and errors):
        return None
    return dump(errors[0].get("message", errors[0]) if isinstance(errors[0], dict) else errors[0])


def read_page(file: SourceFile, first: ParsedPage | None) -> ParsedPage:
    value, path = read_document(file), file.options.records or ""
    page = ParsedPage(value, value, signals=signals_in(value, path_steps(path)))
    try:
        page.records = records_in(file, value)
    except UnreadableSource:
        # Google's APIs leave out a list that is empty.
        if not first or not page.lacks(path) or page.new_keys(first, path):
            raise
    return page


class _Stream:
    """An incremental JSON parser that keeps the spelling of numbers."""

    def __init__(self, file: SourceFile) -> None:
        allow_nesting(file.limits.nesting)
        self._file, self._blocks = file, iter(Text(file, _BLOCK_BYTES))
        self._text, self._position, self._line = "", 0, 1

    def _grow(self) -> bool:
        """Drops what was read, and at least doubles the rest. False at the end of the file."""
        rest, pieces, size = self._text[self._position :], [], 0
        while size <= len(rest) and (block := next(self._blocks, None)) is not None:
            pieces.append(block.decode())
            size += len(block)
        if size:
            self._line += self._text.count("\n", 0, self._position)
            self._text, self._position = "".join([rest, *pieces]), 0
        return bool(size)

    def peek(self) -> str:
        """The next character that is not white space; empty at the end."""
        while True:
            space = _SPACE.match(self._text, self._position)
            self._position = space.end() if space else self._position
            if self._position < len(self._text) or not self._grow():
                return self._text[self._position : self._position + 1]

    def _value(self, depth: int) -> tuple[Any, int]:
        file, limits = self._file, self._file.limits
        while True:
            text, start = self._text, self._position
            try:
                value, end = DECODER.raw_decode(text, start)
                if end < len(text) - _LONGEST_TOKEN or not self._grow():
                    break
            except RecursionError:
                raise file.over_limit("the nesting", "nesting") from None
            except RepeatedKey as error:
                raise self._error(str(error), start) from None
            except json.JSONDecodeError as error:
                self._read_on(error)
        self._position = end
        if end - start >= 2 * limits.nesting and deeper_than(value, limits.nesting - depth):
            raise file.over_limit("the nesting", "nesting")
        return value, end - start

    def _read_on(self, error: json.JSONDecodeError) -> None:
        file, limits = self._file, self._file.limits
        in_string, rest = error.msg.startswith("Unterminated string"), len(self._text) - error.pos
        if not in_string and rest > _LONGEST_TOKEN:
            raise self._error(error.msg, error.pos) from None
        # An escape takes up to six characters for one byte.
        if in_string and rest - 5 * self._text.count("\\", error.pos) > limits.cell_bytes:
            raise file.over_limit("a string", "cell_bytes") from None
        if len(self._text) - self._position > limits.document_bytes:
            raise file.over_limit("one record", "document_bytes") from None
        if not self._grow():
            raise self._error("it is cut short" if in_string or not rest else error.msg, error.pos) from None

    def _error(self, what: str, position: int, remedy: str | None = None) -> EskerError:
        line = self._line + self._text.count("\n", 0, position)
        near = shortened(self._text[position : position + 40].partition("\n")[0])
        if near.startswith("<") and not remedy:
            remedy = "it looks like a web page or XML; check the address and `format`"
        return self._file.error(f"invalid JSON at line {line}{f', near {near!r}' if near else ''}: {what}", remedy)

    def _end(self) -> None:
        if self.peek():
            raise self._error("more follows the document", self._position, "for one record a line, set format: jsonl")

    def _fast_items(self) -> Iterator[tuple[Node, int]]:
        """Runs of the items that come next, for as long as the fast reader takes them."""
        options, nesting = self._file.options, self._file.limits.nesting - 1
        while True:
            if len(self._text) - self._position < _BLOCK_BYTES // 2:
                self._grow()
            held = self._text[self._position :]
            if len(held) < _FAST_BYTES or not (found := fast_items(held.encode(), options.trim, nesting)):
                return
            node, rest = found
            length = len(held) - len(rest.decode())
            self._position += length
            yield node, length
            self.peek()

    def items(self, *, fast: bool) -> Iterator[tuple[Any, int]]:
        """The items of the array that comes next, each with its length. If `fast`, a Node may stand for many."""
        self._position += 1
        mark, refused = self.peek(), None
        while mark != "]":
            if fast and self._text is not refused:
                yield from self._fast_items()
                refused = self._text
            yield self._value(depth=1)
            if (mark := self.peek()) == ",":
                self._position += 1
                self.peek()
            elif mark != "]":
                raise self._error("Expecting ',' or ']'" if mark else "it is cut short", self._position)
        self._position += 1
        self._end()

    def document(self) -> Any:
        file = self._file
        if file.path.stat().st_size > file.limits.document_bytes:
            raise file.over_limit("the size of a JSON document that is not a plain array", "document_bytes")
        while self._grow():
            pass
        if not self.peek():
            raise file.error("it is empty", "if it may be, set `allow_empty: true`")
        value, _ = self._value(depth=0)
        self._end()
        return value


def records_in(file: SourceFile, document: Any) -> list[Any]:
    path = file.options.records
    if path:
        return list(_descend(file, document, path_steps(path)))
    if isinstance(document, list):
        return document
    if document is None and file.paged:
        return []
    if isinstance(document, dict):
        is_error_page = file.continues and (not document or "error" in document)
        if _is_keyed(document) and not is_error_page:
            return list(document.values())
        if not file.paged and _is_one_record(file, document):
            return [document]
    raise _no_records(file, document, "it is not a list of records")


def _is_keyed(value: dict[str, Any]) -> bool:
    return all(isinstance(item, dict) for item in value.values())


def _is_one_record(file: SourceFile, document: dict[str, Any]) -> bool:
    wanted = file.wanted
    if not wanted.required or not wanted.certain:
        return not record_paths(document)
    node = Values([document], trim=False)
    return all(any(loose_matches(node, name) for name in column.names) for column in wanted.required)


def _descend(file: SourceFile, start: Any, steps: Sequence[str], starred: bool = False) -> Iterator[Any]:
    """The records at a path. `starred` says that a star led to `start`."""
    path, along = file.options.records, values_along(start, steps)
    value, rest = along[-1], steps[len(along) - 1 :]
    if value is ABSENT or (rest and not isinstance(value, dict | list | None)):
        deepest = next(value for value in reversed(along) if value is not ABSENT)
        raise _no_records(file, deepest, f"the records path {path!r} is not in it")
    if rest:
        for item in value.values() if isinstance(value, dict) else value or ():
            yield from _descend(file, item, rest[1:], starred=True)
    elif isinstance(value, dict):
        yield from value.values() if (steps or not starred) and _is_keyed(value) else [value]
    elif isinstance(value, list | None):
        yield from value or ()
    else:
        raise _no_records(file, value, f"{path!r} leads to {shortened(dump(value))}, not to records")


def _no_records(file: SourceFile, value: Any, what: str) -> EskerError:
    if paths := record_paths(value):
        remedy = f"set `records` to the path of the records; there are lists at {listed(paths)}"
    else:
        near = did_you_mean(file.options.records or "", value) if isinstance(value, dict) else None
        remedy = f"check `records`; {near or f'it holds {shortened(dump(value))}'}"
    return file.error(what, remedy, "records")


def record_paths(value: Any, prefix: str = "", depth: int = 4) -> dict[str, int]:
    """The paths of the lists of objects in a document, with their lengths."""
    paths: dict[str, int] = {}
    entries = value.items() if isinstance(value, dict) else enumerate(value[:8]) if isinstance(value, list) else ()
    for key, item in entries:
        if isinstance(item, list) and item and all(isinstance(record, dict) for record in item):
            paths[f"{prefix}{key}"] = len(item)
        elif isinstance(item, dict) and depth:
            paths |= record_paths(item, f"{prefix}{key}.", depth - 1)
    return paths
