"""XML, streamed. A record is a dict of its children, its attributes and its ancestors' attributes."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from lxml import etree

from esker.formats.document import ParsedPage
from esker.formats.file import SourceFile
from esker.formats.json_values import TEXT_KEY, Element, allow_nesting
from esker.formats.names import fold, listed
from esker.formats.nodes import KeyPath
from esker.formats.parts import Part, record_parts
from esker.formats.paths import ends_with
from esker.formats.signals import Signal, check_unpaged, signals_in
from esker.formats.text import Text, count_lines
from esker.formats.xml.names import XmlNames, data_attributes, local, may_mix_namespaces
from esker.support.errors import EskerError

_BLOCK_BYTES = 2**18
_MOST_PATHS = 10_000
_MOST_SIBLINGS = 16
_NO_ENTITIES = "Esker does not expand XML entities; write the characters themselves"


def read(file: SourceFile) -> Iterator[Part]:
    return record_parts(file, XmlFile(file).records())


def read_page(file: SourceFile, first: ParsedPage | None) -> ParsedPage:
    xml = XmlFile(file)
    value = xml.document()
    # Unlike most error pages, the page after the last has the same root as the first.
    may_lack = bool(first and first.value and xml.root in first.value)
    records = [record for record, _, _ in xml.records(may_lack)]
    return ParsedPage(value, value[xml.root], records, xml.signals)


@dataclass
class _OpenElement:
    """An element whose end tag has not been read yet."""

    matches: bool
    holds_record: bool = False
    inherited: dict[str, str] | None = None
    # Its first few children of each name that are not records, for what they say about further pages.
    envelope: dict[str, list[Any]] = field(default_factory=dict)


class XmlFile:
    def __init__(self, file: SourceFile) -> None:
        allow_nesting(file.limits.nesting)
        self._file, self._lists = file, _list_paths(file)
        self._blank_lines = self._fed = 0
        self.root = ""
        # Known once the records are read.
        self.signals: list[Signal] = []

    def _events(self) -> Iterator[tuple[str, Any]]:
        options: dict[str, Any] = {"resolve_entities": False, "no_network": True, "load_dtd": False, "huge_tree": True}
        parser = etree.XMLPullParser(
            ("start", "end"), encoding="utf-8", remove_comments=True, remove_pis=True, **options
        )
        file, quiet = self._file, 0
        self._fed = 0
        try:
            for block in Text(file, _BLOCK_BYTES):
                if not self._fed:
                    self._blank_lines = count_lines(block[: len(block) - len(block.lstrip())])
                    block = block.lstrip()
                # A reference such as &quot; takes six bytes for one.
                quiet = 0 if b"<" in block else quiet + len(block) - 5 * block.count(b"&")
                if quiet > file.limits.cell_bytes:
                    raise file.over_limit("a text", "cell_bytes")
                self._fed += len(block)
                parser.feed(block)
                # lxml would drop the document so far at an unknown entity, and start afresh.
                for fault in parser.feed_error_log.filter_from_fatals():
                    raise self._invalid(fault.message, fault.line)
                yield from parser.read_events()
            parser.close()
            yield from parser.read_events()
        except etree.XMLSyntaxError as error:
            raise self._invalid(str(error.msg), error.lineno or 1) from None

    def _invalid(self, message: str, line: int) -> EskerError:
        if "depth in document" in message:
            return self._file.over_limit("the nesting", "nesting")
        remedy = _NO_ENTITIES if "entity" in message.lower() else "it may be cut short, or not be XML"
        what = re.sub(r", line \d+.*", "", message, flags=re.DOTALL).strip()
        return self._file.error(f"invalid XML at line {line + self._blank_lines}: {what}", remedy)

    def _walk(self) -> Iterator[tuple[bool, Any, list[str]]]:
        """Whether an element starts or ends, the element, and its path, which changes in place."""
        path: list[str] = []
        deepest = self._file.limits.nesting
        for event, element in self._events():
            if event == "end":
                yield False, element, path
                path.pop()
                continue
            path.append(local(element.tag))
            if len(path) == 1:
                self.root, declarations = path[0], element.getroottree().docinfo.internalDTD
                if declarations is not None and declarations.entities():
                    raise self._file.error("it declares entities", _NO_ENTITIES)
            elif len(path) > deepest:
                raise self._file.over_limit("the nesting", "nesting")
            yield True, element, path

    @cached_property
    def _names(self) -> XmlNames:
        mixed = may_mix_namespaces(Text(self._file, _BLOCK_BYTES))
        return XmlNames(self._file, self._elements() if mixed else ())

    def _elements(self) -> Iterator[Any]:
        for starts, element, _ in self._walk():
            if starts:
                yield element
            else:
                _release(element)

    def count_paths(self) -> tuple[Counter[KeyPath], set[KeyPath]]:
        """How many elements each path has, and the paths of those with attributes."""
        counts: Counter[KeyPath] = Counter()
        attributed = set()
        for starts, element, path in self._walk():
            if not starts:
                _release(element)
            elif (whole := tuple(path)) in counts or len(counts) < _MOST_PATHS:
                counts[whole] += 1
                if data_attributes(element):
                    attributed.add(whole)
        return counts, attributed

    def document(self) -> dict[str, Any]:
        """The whole of a small file, under its root's name."""
        if self._file.path.stat().st_size > self._file.limits.document_bytes:
            raise self._file.over_limit("the size of a page", "document_bytes")
        (root,) = (element for starts, element, path in self._walk() if not starts and len(path) == 1)
        return {self.root: self._value(root, "")}

    def _steps(self) -> list[str]:
        if records := self._file.options.records:
            return [step.rpartition(":")[2] for step in records.split("/") if step]
        counts, _ = self.count_paths()
        children = [path for path in counts if len(path) == 2]
        if len(children) > 1:
            raise self._no_records("the records are not simply the children of its root", counts)
        return list(children[0]) if children else [self.root, "*"]

    def records(self, may_lack: bool = False) -> Iterator[tuple[dict[str, Any], int | None, int]]:
        """The records, each with its line and rough size."""
        steps, names = self._steps(), self._names
        last = fold(steps[-1])
        stack: list[_OpenElement] = []
        candidates = found = fed = 0
        record_path: list[str] = []
        for starts, element, path in self._walk():
            if starts:
                matches = last in (fold(path[-1]), "*") and ends_with(path, steps)
                stack.append(_OpenElement(matches))
                candidates += matches
                continue
            closed = stack.pop()
            if closed.matches and not closed.holds_record:
                record = self._record(element)
                record |= (inherited := _inherited(element, stack, names))
                copied = sum(map(len, inherited.values())) + 32 * len(inherited)
                yield record, element.sourceline + self._blank_lines, self._fed - fed + copied
                found, fed, candidates = found + 1, self._fed, 0
                for outer in stack:
                    outer.holds_record = True
                record_path = record_path or path.copy()
            elif not stack:
                document = {path[0]: self._outline(element, closed)}
                self.signals = signals_in(document, record_path or [path[0], steps[-1]])
            elif not candidates and len(siblings := stack[-1].envelope.setdefault(path[-1], [])) < _MOST_SIBLINGS:
                siblings.append(self._outline(element, closed))
            if not candidates:
                _release(element)
        if not found and not may_lack:
            self._require_emptiness(steps)
        check_unpaged(self._file, self.signals, found)

    def _outline(self, element: Any, closed: _OpenElement) -> Any:
        """An element's value without the records in it."""
        members: dict[str, Any] = {name: items if items[1:] else items[0] for name, items in closed.envelope.items()}
        members |= self._names.attributes(element)
        return {TEXT_KEY: element.text, **members} if members else element.text

    def _require_emptiness(self, steps: list[str]) -> None:
        counts, _ = self.count_paths()
        parents = {path[:-1] for path in counts}
        empty = [list(path) for path in counts if path not in parents]
        if not any(ends_with(path, steps[:-1]) if len(steps) > 1 else len(path) == 1 for path in empty):
            raise self._no_records(f"no element's path ends with {'/'.join(steps)!r}", counts)

    def _no_records(self, what: str, counts: Counter[KeyPath]) -> EskerError:
        parents = {path[:-1] for path in counts}
        likely = sorted(counts, key=lambda path: (path not in parents, -counts[path]))
        paths = listed("/".join(path[1:] or path) for path in likely[:8])
        return self._file.error(what, f"set `records` to the path of the records; it has {paths}", "records")

    def _record(self, element: Any) -> dict[str, Any]:
        value = self._value(element, "")
        if not isinstance(value, dict):
            return {TEXT_KEY: value}
        return {key: item for key, item in value.items() if key != TEXT_KEY or (item and item.strip())}

    def _value(self, element: Any, path: str) -> Any:
        attributes = self._names.attributes(element) if element.keys() else {}
        if not len(element):
            return Element({TEXT_KEY: element.text, **attributes}) if attributes else element.text
        value: dict[str, Any] = attributes
        mixed = bool(element.text and element.text.strip())
        for child in element:
            if child.tag is etree.Entity:
                raise self._file.error(f"line {element.sourceline} uses the entity {child.text}", _NO_ENTITIES)
            name = self._names.of(element, child.tag)
            inner = f"{path}{fold(name)}." if self._lists else ""
            item = self._value(child, inner)
            if name not in value:
                value[name] = _as_list(item) if inner in self._lists else item
            elif isinstance(value[name], list):
                value[name].append(item)
            else:
                value[name] = [value[name], item]
            mixed = mixed or bool(child.tail and child.tail.strip())
        return Element({TEXT_KEY: "".join(element.itertext()), **value}) if mixed else value


def _as_list(item: Any) -> Any:
    is_json = isinstance(item, str) and item.strip().startswith("[") and item.strip().endswith("]")
    return item if is_json else [] if item is None else [item]


def _list_paths(file: SourceFile) -> set[str]:
    """The children that the pipeline reads as lists, which are lists even where there is only one."""
    names = list(file.wanted.lists)
    for name in file.wanted.written:
        names += [re.sub(r"\[[^\]]*\]", "", name[: index.start()]) for index in re.finditer(r"\[", name)]
    return {fold(name).replace("/", ".") + "." for name in names}


def _inherited(element: Any, stack: list[_OpenElement], names: XmlNames) -> dict[str, str]:
    if not stack:
        return {}
    parent = stack[-1]
    if parent.inherited is None:
        parent.inherited = {}
        for height, ancestor in enumerate(element.iterancestors(), 1):
            parent.inherited |= names.attributes(ancestor, "../" * height)
    return parent.inherited


def _release(element: Any) -> None:
    element.clear(keep_tail=True)
    parent = element.getparent()
    while parent is not None and element.getprevious() is not None:
        del parent[0]
