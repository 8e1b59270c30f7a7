"""What programs depend on. interface.txt may grow; a line that leaves it is a break."""

import inspect
import json
import os
from types import SimpleNamespace
from typing import get_args

from harness import ROOT

import esker
from esker import api, tasks
from esker.api._schemas import json_schemas
from esker.cli.program import commands
from esker.server.web.app import create_app

SNAPSHOT = ROOT / "tests/whole/interface.txt"


def command_lines():
    for command in commands():
        yield f"command {command.full_name}"
        yield from (f"command {command.full_name} --format {name}" for name in command.formats)
        for place, option in enumerate(command.options, 1):
            position = f" at {place}" if option.positional else ""
            yield f"command {command.full_name} --{option.flag} {option.kind.__name__}{position}"


def python_lines():
    yield from (f"python esker.{name}" for name in esker.__all__)
    yield from (f"python esker.tasks.{name}" for name in tasks.__all__)
    for name in api.__all__:
        yield f"python esker.api.{name}"
        value = getattr(api, name)
        parameters = inspect.signature(value).parameters.values() if inspect.isfunction(value) else ()
        for place, parameter in enumerate(parameters, 1):
            if parameter.kind is parameter.VAR_KEYWORD:
                (flags,) = get_args(parameter.annotation)
                yield from (f"python esker.api.{name} {flag}" for flag in flags.__annotations__)
            else:
                position = "" if parameter.kind is parameter.KEYWORD_ONLY else f" at {place}"
                yield f"python esker.api.{name} {parameter.name}{position}"


def keys(node, definitions, path="", above=()):
    """Every path of keys in a JSON Schema, and the values that an enum lists."""
    if name := node.get("$ref", "").rpartition("/")[2]:
        if name not in above:
            yield from keys(definitions[name], definitions, path, (*above, name))
        return
    yield from (f"{path} = {value}" for value in node.get("enum", ()))
    children = {f"{path}.{key}".lstrip("."): child for key, child in node.get("properties", {}).items()}
    yield from children
    for child_path, child in children.items():
        yield from keys(child, definitions, child_path, above)
    for child in (node.get("items"), node.get("additionalProperties"), *node.get("anyOf", ())):
        if isinstance(child, dict):
            yield from keys(child, definitions, path, above)


def document_lines():
    for name, text in json_schemas().items():
        schema = json.loads(text)
        yield from (f"{name} {key}" for key in keys(schema, schema.get("$defs", {})))


def route_lines():
    app = create_app(SimpleNamespace(access=SimpleNamespace(private=False)))
    for path, methods in app.openapi()["paths"].items():
        yield from (f"route {method.upper()} {path}" for method in methods)


def test_the_interface_only_grows():
    released = set(SNAPSHOT.read_text().splitlines())
    offered = {*command_lines(), *python_lines(), *document_lines(), *route_lines()}
    assert sorted(released - offered) == []
    if os.environ.get("RECORD_INTERFACE"):
        SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(offered)))
    else:
        assert sorted(offered - released) == [], "record additions with RECORD_INTERFACE=1"
