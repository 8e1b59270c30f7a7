"""A JSON document. A top-level array is streamed; any other is parsed whole."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from esker.formats.json_values import DECODER, RepeatedKey, Values, allow_nesting, deeper_than, dump
from esker.formats.names import listed, shortened
from esker.formats.parts import Input, Part, record_parts
from esker.formats.paths import exact_match, loose_matches
from esker.formats.signals import check_unpaged, signals_in
from esker.formats.tabular.header import Wanted
from esker.formats.text import Text
from esker.support.errors import EskerError, did_you_mean

ABSENT: Any = object()
_BLOCK_BYTES = 2**20
_SPACE = re.compile(r"[ \t\r\n]*")
# A parser that stops this near the end of its text may only have run out of it.
_LONGEST_TOKEN = 16


def read(given: Input) -> Iterator[Part]:
    return record_parts(given, _records(given))


def _records(given: Input) -> Iterator[tuple[Any, None, int]]:
    source, stream = given.source, _Stream(given)
    if stream.peek() == "[" and source.records in (None, "*") and not source.total:
        yield from ((item, None, size) for item, size in stream.items() for item in _starred(item, source.records))
        return
    document = stream.document()
    records = records_in(given, document)
    if source.total and not source.paginate:
        check_total(given, announced_total(given, document), len(records))
    check_unpaged(given, signals_in(document, path_steps(source.records or "")), len(records))
    if source.explode and not source.records and records and records[0] is document:
        # The reply is read as one record, so its numbers may be data. Its flags and links are not.
        signals = signals_in(document, path_steps(source.explode.path))
        check_unpaged(given, [signal for signal in signals if signal.kind in ("has_more", "next_url")], 1)
    size = given.file.path.stat().st_size // max(len(records), 1)
    yield from ((record, None, size) for record in records)


def _starred(item: Any, path: str | None) -> Sequence[Any]:
    return item if path and isinstance(item, list) else (item,)


def read_document(given: Input) -> Any:
    return _Stream(given).document()


class _Stream:
    def __init__(self, given: Input) -> None:
        allow_nesting(given.limits.nesting)
        self._given, self._blocks = given, iter(Text(given, _BLOCK_BYTES))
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
        given, limits = self._given, self._given.limits
        while True:
            text, start = self._text, self._position
            try:
                value, end = DECODER.raw_decode(text, start)
                if end < len(text) - _LONGEST_TOKEN or not self._grow():
                    break
            except RecursionError:
                raise given.over_limit("the nesting", "nesting") from None
            except RepeatedKey as error:
                raise self._error(str(error), start) from None
            except json.JSONDecodeError as error:
                self._read_on(error)
        self._position = end
        if end - start >= 2 * limits.nesting and deeper_than(value, limits.nesting - depth):
            raise given.over_limit("the nesting", "nesting")
        return value, end - start

    def _read_on(self, error: json.JSONDecodeError) -> None:
        given, limits = self._given, self._given.limits
        in_string, rest = error.msg.startswith("Unterminated string"), len(self._text) - error.pos
        if not in_string and rest > _LONGEST_TOKEN:
            raise self._error(error.msg, error.pos) from None
        # An escape takes up to six characters for one byte.
        if in_string and rest - 5 * self._text.count("\\", error.pos) > limits.cell_bytes:
            raise given.over_limit("a string", "cell_bytes") from None
        if len(self._text) - self._position > limits.document_bytes:
            raise given.over_limit("one record", "document_bytes") from None
        if not self._grow():
            raise self._error("it is cut short" if in_string or not rest else error.msg, error.pos) from None

    def _error(self, what: str, position: int, remedy: str | None = None) -> EskerError:
        line = self._line + self._text.count("\n", 0, position)
        near = shortened(self._text[position : position + 40].partition("\n")[0])
        if near.startswith("<") and not remedy:
            remedy = "it looks like a web page or XML; check the address and `format`"
        return self._given.error(f"invalid JSON at line {line}{f', near {near!r}' if near else ''}: {what}", remedy)

    def _end(self) -> None:
        if self.peek():
            raise self._error("more follows the document", self._position, "for one record a line, set format: jsonl")

    def items(self) -> Iterator[tuple[Any, int]]:
        """The items of the array that comes next, each with its length."""
        self._position += 1
        mark = self.peek()
        while mark != "]":
            yield self._value(depth=1)
            if (mark := self.peek()) == ",":
                self._position += 1
                self.peek()
            elif mark != "]":
                raise self._error("Expecting ',' or ']'" if mark else "it is cut short", self._position)
        self._position += 1
        self._end()

    def document(self) -> Any:
        given = self._given
        if given.file.path.stat().st_size > given.limits.document_bytes:
            raise given.over_limit("the size of a JSON document that is not a plain array", "document_bytes")
        while self._grow():
            pass
        if not self.peek():
            raise given.error("it is empty")
        value, _ = self._value(depth=0)
        self._end()
        return value


def path_steps(path: str) -> list[str]:
    """The keys, positions and stars of a path such as `results.*.rows`."""
    return [step for step in re.split(r"[.\[\]]", path.removeprefix("$.")) if step]


def records_in(given: Input, document: Any) -> list[Any]:
    path = given.source.records
    if path:
        return list(_descend(given, document, path_steps(path), starred=False))
    if isinstance(document, list):
        return document
    if document is None and given.source.paginate:
        return []
    if isinstance(document, dict):
        if _is_keyed(document) and not (given.file.continues and _is_complaint(document)):
            return list(document.values())
        if not given.source.paginate and _is_one_record(given, document):
            return [document]
    raise _no_records(given, document, "it is not a list of records")


def _is_keyed(value: dict[str, Any]) -> bool:
    return all(isinstance(item, dict) for item in value.values())


def _is_complaint(document: dict[str, Any]) -> bool:
    return not document or "error" in document


def _is_one_record(given: Input, document: dict[str, Any]) -> bool:
    wanted = Wanted(given.reading)
    if not wanted.required or not wanted.certain:
        return not record_paths(document)
    node = Values([document], trim=False)
    return all(any(loose_matches(node, name) for name in column.names) for column in wanted.required)


def _descend(given: Input, value: Any, steps: Sequence[str], starred: bool) -> Iterator[Any]:
    if not steps:
        if isinstance(value, list):
            yield from value
        elif isinstance(value, dict):
            yield from value.values() if not starred and _is_keyed(value) else [value]
        elif value is not None:
            raise _no_records(
                given, value, f"{given.source.records!r} leads to {shortened(dump(value))}, not to records"
            )
    elif steps[0] == "*" and (value is None or isinstance(value, (dict, list))):
        for item in value.values() if isinstance(value, dict) else value or ():
            yield from _descend(given, item, steps[1:], starred=True)
    elif isinstance(value, list) and steps[0].isdecimal() and int(steps[0]) < len(value):
        yield from _descend(given, value[int(steps[0])], steps[1:], starred=False)
    else:
        # A key may hold dots itself.
        for used in range(1, len(steps) + 1):
            if (
                isinstance(value, dict)
                and (inner := value_at(value, ".".join(steps[:used]), nested=False)) is not ABSENT
            ):
                yield from _descend(given, inner, steps[used:], starred=False)
                return
        raise _no_records(given, value, f"the records path {given.source.records!r} is not in it")


def _no_records(given: Input, value: Any, what: str) -> EskerError:
    if paths := record_paths(value):
        remedy = f"set `records` to the path of the records; there are lists at {listed(paths)}"
    else:
        near = did_you_mean(given.source.records or "", value) if isinstance(value, dict) else None
        remedy = f"check `records`; {near or f'it holds {shortened(dump(value))}'}"
    return given.error(what, remedy, "records")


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


def value_at(document: Any, path: str, nested: bool = True) -> Any:
    """The value at a column-like path, or ABSENT. Without `nested`, the path is one key."""
    if isinstance(document, list):
        document, path = {"": document}, re.sub(r"^([0-9]+)", r"[\1]", path)
    node = Values([document], trim=False)
    exact = exact_match(node, path)
    matches = [match for match in ([exact] if exact else loose_matches(node, path)) if nested or len(match.path) == 1]
    return matches[0].node.values()[0] if len(matches) == 1 else ABSENT


def announced_total(given: Input, document: Any) -> int:
    path = given.source.total or ""
    value = value_at(document, path)
    if not isinstance(value, str) or not re.fullmatch(r"[0-9]{1,18}(\.0+)?", value.strip()):
        found = "is not in it" if value is ABSENT else f"is {shortened(dump(value))}, not a count"
        raise given.error(f"the total at {path!r} {found}", "check `total`", "total")
    return int(value.partition(".")[0])


def check_total(given: Input, total: int, count: int) -> None:
    if count < total:
        remedy = "check `paginate`" if given.source.paginate else "add `paginate` to get the other pages"
        raise given.error(f"the total announced is {total:,} records, but only {count:,} came", remedy, "total")
