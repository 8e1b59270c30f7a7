"""Strict YAML: every scalar stays the text that was typed, and every key remembers its line."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from esker.config.limits import Limits
from esker.support.encoding import decode
from esker.support.errors import ConfigError, Finding, Location

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_JSON_LITERAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]*[1-9]|\.0)?|true|false")


class Plain(str):
    """An unquoted scalar, which free-form settings may read as a number, a boolean or null."""


class YamlMap(dict[str, Any]):
    lines: dict[str, int]


class YamlList(list[Any]):
    lines: dict[int, int]


@dataclass(frozen=True)
class YamlFile:
    """A parsed file. `name` is how messages refer to it, and `findings` are its duplicate keys."""

    path: Path
    name: str
    data: YamlMap
    findings: tuple[Finding, ...] = ()

    def at(self, *keys: str | int) -> Location:
        """The line of the deepest of these keys that the file holds."""
        node: Any = self.data
        line = 1
        for step in keys:
            if step not in getattr(node, "lines", ()):
                break
            line, node = node.lines[step], node[step]
        return Location(self.name, line)


def free_form(value: Any) -> Any:
    """Options to pass on: unquoted numbers, booleans and null get their type if no spelling is lost."""
    if isinstance(value, dict):
        return {str(name): free_form(item) for name, item in value.items()}
    if isinstance(value, list):
        return [free_form(item) for item in value]
    if isinstance(value, Plain):
        if value in ("True", "False", "TRUE", "FALSE") or _JSON_LITERAL.fullmatch(value):
            return json.loads(value.lower())
        return None if value in _NULLS else str(value)
    return value


def read_yaml(path: Path, name: str, limits: Limits) -> YamlFile:
    builder = _YamlBuilder(name, limits)
    try:
        if path.stat().st_size > limits.yaml_bytes:
            raise builder.over_limit(f"the file is larger than {limits.yaml_bytes:,} bytes", "yaml_bytes", 1)
        text = decode(path.read_bytes())
        data = builder.document(yaml.parse(text, Loader=_Loader))
    except OSError as error:
        raise builder.refuse(f"cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise builder.refuse("this line is not UTF-8; save the file as UTF-8", line) from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in str(error.problem):
            raise builder.over_limit(f"nested more than {limits.yaml_depth} deep", "yaml_depth", line) from error
        raise builder.refuse(f"not valid YAML: {error.problem}{_syntax_hint(text, line, error)}", line) from error
    except yaml.YAMLError as error:
        line = text.encode().count(b"\n", 0, getattr(error, "position", 0)) + 1
        raise builder.refuse(f"not valid YAML: {getattr(error, 'reason', error)}", line) from error
    if not isinstance(data, YamlMap):
        raise builder.refuse("expected lines of the form `key: value`")
    return YamlFile(path, name, data, tuple(builder.findings))


def _syntax_hint(text: str, line: int, error: yaml.MarkedYAMLError) -> str:
    written = "".join(text.split("\n")[line - 1 : line])
    indent = written[: len(written) - len(written.lstrip())]
    if indent.strip(" "):
        return "; indent with plain spaces, not tabs or no-break spaces"
    if written.lstrip().startswith("```"):
        return "; remove the ``` lines, which belong to Markdown"
    if ":\xa0" in "".join(text.split("\n")[max(line - 2, 0) : line + 1]):
        return "; near this line a no-break space follows a colon, so type a plain space there"
    if "escape" in str(error.problem):
        return "; put a text with backslashes in 'single quotes'"
    if error.context_mark and error.context_mark.line + 1 != line:
        return f" ({error.context} that starts on line {error.context_mark.line + 1})"
    return "; a text that holds : # { [ or , needs quotes"


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _YamlBuilder:
    """Builds values from parser events, so that depth and size are refused before they cost anything."""

    def __init__(self, name: str, limits: Limits) -> None:
        self.name, self.limits = name, limits
        self.findings: list[Finding] = []
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.nodes = self.deepest = 0

    def refuse(self, message: str, line: int = 1) -> ConfigError:
        return ConfigError.of([Finding(Location(self.name, line), message)])

    def over_limit(self, message: str, limit: str, line: int) -> ConfigError:
        return self.refuse(f"{message}; to allow more, raise limits: {{{limit}: ...}} in esker.yaml", line)

    def document(self, events: Iterator[Any]) -> Any:
        self.events = events
        data = None
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self.value(next(events), 1)
                if data is not None and value != "":
                    raise self.refuse("a file holds one YAML document; remove this ---", _line(event))
                data = data if value == "" else value
        if data is None:
            data = YamlMap()
            data.lines = {}
        return data

    def value(self, event: Any, depth: int) -> Any:
        line = _line(event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.refuse(f"no anchor &{event.anchor} comes before this; quote a text that starts with *", line)
            value, nodes, height = self.anchors[event.anchor]
            self.count(nodes, depth + height, line)
            return value
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise self.refuse(f"YAML tags are not supported; quote a text that starts with ! ({event.tag})", line)
        nodes_before, deepest_before, self.deepest = self.nodes, self.deepest, 0
        self.count(1, depth, line)
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else Plain(event.value)
        else:
            value = self.mapping(depth) if isinstance(event, yaml.MappingStartEvent) else self.sequence(depth)
        if event.anchor:
            self.anchors[event.anchor] = value, self.nodes - nodes_before, self.deepest - depth
        self.deepest = max(self.deepest, deepest_before)
        return value

    def count(self, nodes: int, depth: int, line: int) -> None:
        self.nodes += nodes
        self.deepest = max(self.deepest, depth)
        if self.nodes > self.limits.yaml_nodes:
            raise self.over_limit(f"more than {self.limits.yaml_nodes:,} values after aliases", "yaml_nodes", line)
        if depth > self.limits.yaml_depth:
            raise self.over_limit(f"nested more than {self.limits.yaml_depth} deep", "yaml_depth", line)

    def sequence(self, depth: int) -> YamlList:
        items = YamlList()
        items.lines = {}
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.lines[len(items)] = _line(event)
            items.append(self.value(event, depth + 1))
        return items

    def mapping(self, depth: int) -> YamlMap:
        entries = YamlMap()
        entries.lines = {}
        own: set[str] = set()
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            line = _line(event)
            name, value = self.value(event, depth + 1), self.value(next(self.events), depth + 1)
            if not isinstance(name, str):
                raise self.refuse('a key must be text; put quotes around a value such as "{{ vars.x }}"', line)
            if isinstance(name, Plain) and name == "<<":
                self.merge(entries, value, line)
            elif name in own:
                message = f"duplicate key {name!r}, first on line {entries.lines[name]}"
                self.findings.append(Finding(Location(self.name, line), message))
            else:
                own.add(name)
                entries[str(name)] = None if isinstance(value, Plain) and value in _NULLS else value
                entries.lines[str(name)] = line
        return entries

    def merge(self, entries: YamlMap, others: Any, line: int) -> None:
        for other in others if isinstance(others, list) else [others]:
            if not isinstance(other, YamlMap):
                raise self.refuse("<< takes a mapping, or a list of mappings", line)
            for name, value in other.items():
                if name not in entries:
                    entries[name], entries.lines[name] = value, other.lines[name]
