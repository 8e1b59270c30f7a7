"""The API matches the commands, and schemas/ matches its documents."""

from harness import ROOT

from esker import api
from esker.api._schemas import json_schemas
from esker.cli.program import commands


def test_the_schemas_are_current():
    stored = {path.name: path.read_text() for path in (ROOT / "schemas").iterdir()}
    current = json_schemas()
    stale = [name for name in stored | current if stored.get(name) != current.get(name)]
    assert stale == [], "run ./invoke dev.schemas"


def test_every_command_has_its_function():
    names = {command.full_name.replace(".", "_").replace("-", "_") for command in commands()}
    assert names - set(api.__all__) == {"list"}
    assert api.list_pipelines


def test_cli_and_api_have_the_same_modules():
    def modules(folder):
        return {path.stem for path in (ROOT / "src/esker" / folder).glob("[a-z]*.py")}

    assert modules("cli") - {"program"} == modules("api")
