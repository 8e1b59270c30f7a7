"""Every shape of command line works the same through `invoke` and `esker`."""

import os
import pty
import subprocess

import pytest
from harness import BIN

from esker.cli.program import commands

pytestmark = pytest.mark.parametrize("program", ["esker", "invoke"])


@pytest.fixture
def call(esker, program):
    esker.dataset({"k": "string"}, "k\na\n")
    return lambda *args, code=0: esker.spawn(*args, program=program, code=code)


def test_commands_chain_and_flags_take_either_mark(call):
    assert call("test", "push", "t.x", "--force_untested", "list").lines[-2] == "  pushed acme/t.x@1.0.0"
    assert call("history", "--pipeline_code=t.x", "--all", "graph", "--pipeline-code", "t.x").out.count("SUCCESS") == 2


def test_help_and_dry_run_nothing(esker, call):
    assert "--full-refresh" in call("run", "t.x", "--help").out
    assert "was not run" in call("--dry", "push", "t.x", "--force-untested").err
    assert sorted(path.name for path in esker.root.iterdir()) == ["esker.yaml", "pipelines", "tasks.py"]


@pytest.mark.parametrize(
    "words",
    ["run t.x --dry", "run t.x -e", "run t.x -o", "run t.x extra", "rnu", "preview t.x --limit many", "new t.y"],
)
def test_usage_errors_exit_2(call, words):
    assert "UsageError" in call(*words.split(), code=2).err


@pytest.mark.slow
def test_colour_only_on_a_terminal(esker, program):
    def on_terminal(**env):
        ours, theirs = pty.openpty()
        subprocess.run([BIN / program, "run", "t.y"], cwd=esker.root, env=esker.env | env, stderr=theirs, check=False)
        text = os.read(ours, 4096)
        os.close(ours)
        os.close(theirs)
        return text

    esker.env.pop("NO_COLOR", None)
    assert b"\x1b[31mNo pipeline registered for domain 't.y'" in on_terminal()
    assert b"\x1b" not in on_terminal(NO_COLOR="1")


def test_every_command_is_listed_with_its_help(call):
    listing = call("--list").out
    for command in commands():
        assert command.full_name in listing
        assert command.__doc__
        assert all(option.help.endswith((".", ")")) for option in command.options), command.full_name
