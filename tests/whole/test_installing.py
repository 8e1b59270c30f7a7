"""The wheel holds all that Esker needs, and nothing is read from the checkout."""

import subprocess
import sys
import zipfile

import pytest
from harness import ROOT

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
