"""A flag that a message advises exists on the command that it is advised for."""

import re
import shutil

import pytest
from harness import ROOT

from esker.cli.program import commands

FLAGS = {command.full_name: {option.flag for option in command.options} for command in commands()}
WHOLE_COMMAND = re.compile(r"esker ([a-z.-]+)((?: (?:--[\w-]+|\{[^}]*\}|[A-Z][\w=]*|\w+\.[\w.]+))*)")
FIELDS = {"k": "string", "n": "integer"}


def unknown_flags(text, command):
    return [flag for flag in re.findall(r"(?<![\w-])--([\w-]+)", text) if flag.replace("_", "-") not in FLAGS[command]]


def test_the_commands_that_the_source_spells_out():
    named = [found for path in (ROOT / "src").rglob("*.py") for found in WHOLE_COMMAND.findall(path.read_text())]
    with_flags = [(command, rest) for command, rest in named if command in FLAGS and "--" in rest]
    assert len(with_flags) > 5
    assert [(command, rest) for command, rest in with_flags if unknown_flags(rest, command)] == []


def unbuilt_input(esker):
    esker.dataset(FIELDS, "k,n\na,1\n", id="t.up")
    return {"source": {"pipeline": "t.up"}}


def stale_input(esker):
    keys = unbuilt_input(esker)
    esker("run", "t.up")
    esker.dataset(FIELDS, id="t.up", where="n > 0")
    return keys


def missing_var(esker):
    return {"source": {"url": "{{ vars.file }}"}}


def unfit_base(esker):
    esker.dataset({"k": "integer", "n": "integer"}, "k,n\n1,1\n", key=["k"], version="0.1.0")
    esker("run", "t.x")
    return {"key": ["k"], "incremental": {"field": "n"}}


def no_fixtures(esker):
    shutil.rmtree(esker.root / "pipelines/t.x/fixtures")
    return {}


def no_owner(esker):
    esker.write("esker.yaml", "esker: 1\n")
    return {}


@pytest.mark.parametrize("fault", [unbuilt_input, stale_input, missing_var, unfit_base, no_fixtures, no_owner])
def test_the_advice_of_each_command_that_builds(esker, fault):
    for name in ("raw", "expected"):
        esker.write(f"pipelines/t.x/fixtures/{name}_one.json", '{"k": "a", "n": 1}')
    keys = {"source": {"url": "in.csv"}, **fault(esker)}
    esker.pipeline("t.x", schema_version="1.0.0", fields=FIELDS, cadence="daily", **keys)
    for line in (
        "preview t.x",
        "capture t.x",
        "test t.x",
        "check t.x",
        "tick",
        "tick --push",
        "retry t.x --latest",
        "push t.x",
    ):
        said = esker(*line.split(), code=None).text
        assert unknown_flags(WHOLE_COMMAND.sub("", said), line.split()[0]) == [], said
