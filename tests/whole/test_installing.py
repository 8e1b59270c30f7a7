"""The wheel holds all that Esker needs, and nothing is read from the checkout. ./invoke installs what is needed."""

import shlex
import shutil
import subprocess
import sys
import zipfile

import pytest
from harness import ROOT

from esker.support.errors import MissingExtra

pytestmark = pytest.mark.slow


def test_a_project_is_made_and_pushed_from_the_wheel(esker, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    esker.env["PYTHONPATH"] = str(tmp_path / "site")
    shipped = "from esker.support.files import shipped; print(shipped('templates'))"
    assert esker.spawn("-c", shipped, program=sys.executable).out.startswith(str(tmp_path / "site"))
    script = "esker init p && cd p && invoke push --all && esker hub.site site"
    assert "pushed" in esker.spawn("-c", script, program="sh").out
    assert "A small library" in (esker.root / "p/site/index.html").read_text()


def test_the_invoke_script_installs_only_what_a_command_needs(esker):
    for name in ("invoke", "tasks.py", "pyproject.toml"):
        shutil.copy(ROOT / name, esker.root)
    for name in ("python", "invoke"):
        esker.write(f".venv/bin/{name}", f'#!/bin/sh\necho {name} "$@"\n').chmod(0o755)

    def installed(words):
        """What pip is asked for, after the clone's path."""
        result = esker.spawn(*words.split(), program="./invoke")
        assert result.out.endswith(f" {words}\n")
        return [line.split(str(esker.root))[1] for line in result.err.splitlines() if "pip install" in line]

    assert installed("push dev.orders") == [""]
    assert installed("list") == []
    assert installed("hub.serve") == ["[hub]"]
    assert installed("dev.check hub.serve") == ["[dev]"]
    assert installed("list") == installed("hub.serve") == installed("dev.schemas") == []
    esker.write("pyproject.toml", "# changed")
    assert installed("list") == [""]
    assert installed("dev.check") == ["[dev]"]
    assert installed("hub.serve") == []


def test_in_a_clone_a_missing_extra_is_installed_into_this_environment():
    command = shlex.split(MissingExtra("this", "s3").remedy.removeprefix("run: "))
    assert command == [sys.executable, "-m", "pip", "install", "-e", f"{ROOT}[s3]"]
