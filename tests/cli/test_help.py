"""The help pages: the commands in their groups, and each command's flags and example."""

import re
import shlex

import pytest

from esker.cli._help import EXAMPLES, GROUPS
from esker.cli.program import commands


def test_help_begins_with_how_to_start(esker):
    text = esker().out
    assert esker("help").out == esker("--help").out == esker("-h").out == text
    assert text.splitlines()[2].startswith("  esker init ")
    assert re.findall(r"^(\w[\w ]*):$", text, re.MULTILINE) == [
        *("Start", "Author", "Publish", "Read", "Operate", "Run a hub", "More")
    ]
    assert "sudo" not in text
    listed = re.findall(r"^  ([\w.-]+)  +[A-Z]", text, re.MULTILINE)
    assert sorted(listed) == [command.full_name for command in commands()]


def test_every_command_has_one_group():
    names = [example.split()[0] for examples in GROUPS.values() for example in examples]
    assert sorted(names) == [command.full_name for command in commands()]


@pytest.mark.parametrize("command", commands(), ids=lambda command: command.full_name)
def test_help_shows_which_flags_take_a_value_and_an_example_that_parses(esker, monkeypatch, command):
    text = esker("help", command.full_name).out
    for option in command.options:
        if not option.positional:
            (value,) = re.findall(rf"^  (?:-\w, )?--{option.flag}( \S+)?  ", text, re.MULTILINE)
            assert bool(value) == (option.kind is not bool), option.flag
    calls = []
    monkeypatch.setattr(command, "function", lambda out, **values: calls.append(values))
    program, *words = shlex.split(text.splitlines()[-1])
    esker(*words)
    assert (program, len(calls)) == ("esker", 1)


def test_each_way_to_ask_gives_the_same_page(esker):
    text = esker("help", "trace").out
    assert text.startswith("Usage: esker trace REF --key KEY [FLAGS]\n")
    assert esker("trace", "--help").out == esker("--help", "trace").out == esker("trace", "a/b", "-h").out == text
    assert "did you mean 'push'" in esker("help", "psuh", code=2).err


@pytest.mark.slow
def test_invoke_has_help_unless_the_project_has_its_own(esker):
    tasks = "from invoke import task\nfrom esker.tasks import namespace\n"
    tasks += "@task\ndef mine(context):\n    'My own.'\n    print('ran')\n"
    esker.write("tasks.py", tasks + "namespace.add_task(mine)\n")
    text = esker.spawn("help", "push", "mine", program="invoke").out
    assert f"invoke {EXAMPLES['push']}" in text
    assert "My own." in text
    esker.write("tasks.py", tasks + "namespace.add_task(mine, 'help')\n")
    assert esker.spawn("help", program="invoke").lines == ["ran"]
