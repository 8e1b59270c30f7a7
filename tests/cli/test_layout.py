"""cli/ and api/ match file for file, and sharing a file makes no light command import a heavy library."""

import re
import sys

import pytest
from harness import ROOT

from esker import api
from esker.cli.program import commands

HEAVY = {"alembic", "duckdb", "fsspec", "httpx", "jinja2", "jsonschema", "lxml", "pyarrow", "sqlalchemy"}


def command_modules(package):
    return {path.stem for path in (ROOT / "src/esker" / package).glob("[a-z]*.py")}


def test_each_command_and_its_function_are_in_files_of_one_name():
    assert command_modules("cli") - {"program"} == command_modules("api")
    for command in commands():
        name = re.sub("[.-]", "_", command.full_name)
        function = api.list_pipelines if name == "list" else getattr(api, name)
        assert function.__module__ == command.function.__module__.replace(".cli.", ".api.")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "needed"),
    [
        (["-m", "esker", "--help"], set()),
        (["-m", "esker", "list"], set()),
        (["-m", "esker", "graph"], set()),
        (["-c", "from esker.api import add, check, get, whoami, yank"], set()),
        (["-c", "from esker.api import status"], {"sqlalchemy"}),
    ],
)
def test_a_light_command_imports_only_the_heavy_libraries_that_it_needs(esker, arguments, needed):
    esker.dataset({"k": "string"})
    report = esker.spawn("-X", "importtime", *arguments, program=sys.executable).err
    assert HEAVY & set(re.findall(r"\| +(\w+)$", report, re.MULTILINE)) == needed
