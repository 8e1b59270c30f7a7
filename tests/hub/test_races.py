"""Real processes that publish one dataset at once."""

import json
import subprocess
import sys

import pytest
from harness import ROOT, Workspace
from harness.releases import FIELDS, pulled

pytestmark = pytest.mark.slow

RACER = """
import json, sys
from harness.releases import committed, staged
from esker.config.project import find_project
from esker.hub.backends.table import open_store

hub = open_store(find_project())
proposals = [staged(hub, f"{sys.argv[1]} {n}") for n in range(4)]
print("ready", flush=True)
input()
print(json.dumps([[committed(hub, proposal).number, proposal.manifest.run_id] for proposal in proposals]))
"""


@pytest.fixture(params=["folder", "s3"])
def settings(request, tmp_path):
    if request.param == "folder":
        return json.dumps({"owner": "acme", "hub": str(tmp_path / "hub")})
    s3 = request.getfixturevalue("s3")
    return json.dumps({"owner": "acme", "hub": s3.new_hub(), "hub_options": s3.options})


def test_racing_commits_leave_one_whole_chain(tmp_path, settings):
    project = Workspace(tmp_path / "project", settings)
    options = {"cwd": project.root, "env": project.env | {"PYTHONPATH": str(ROOT / "tests")}, "text": True}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    racers = [subprocess.Popen([sys.executable, "-c", RACER, str(n)], **options, **pipes) for n in range(4)]
    try:
        assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 4
        for racer in racers:
            print(file=racer.stdin, flush=True)
        won = dict(pair for racer in racers for pair in json.loads(racer.communicate(timeout=300)[0]))
    finally:
        for racer in racers:
            racer.kill()
    assert sorted(won) == list(range(1, 17))
    assert {found["release"]: found["run_id"] for found in project.json("releases", "acme/t.x")["releases"]} == won
    project("hub.verify")


def test_racing_incremental_pushes_lose_no_row(tmp_path, settings):
    projects = [Workspace(tmp_path / f"p{n}", settings) for n in range(3)]
    for n, project in enumerate(projects):
        project.dataset(FIELDS, f"k,n\n{n},{n}\n", key=["k"], incremental={"field": "n", "start": 0})
    pushes = [project.start("push", "t.x", "--force-untested") for project in projects]
    said = [push.communicate(timeout=300) for push in pushes]
    assert [push.returncode for push in pushes] == [0] * 3, said
    assert pulled(projects[0]) == [(str(n), n) for n in range(3)]
    projects[0]("hub.verify")
