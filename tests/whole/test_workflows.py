"""The workflows that `init` writes: they are valid, the manual shows them, and their steps do what they say."""

import re
import subprocess

import pytest
import yaml
from harness import ROOT
from harness.git import commit, git
from harness.services import find_program

WORKFLOWS = ROOT / "templates/project/dot-github/workflows"
IN_THE_MANUAL = dict(re.findall(r"# \.github/workflows/(\S+)\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL))


@pytest.fixture
def actionlint():
    return find_program("actionlint")


@pytest.fixture
def started(esker):
    (esker.root / "esker.yaml").unlink()
    esker("init")
    return esker


def run_step(esker, workflow, name, code=0, **env):
    (job,) = yaml.safe_load((esker.root / ".github/workflows" / workflow).read_text())["jobs"].values()
    (script,) = [step["run"] for step in job["steps"] if step.get("name", "").startswith(name)]
    esker.env |= env
    return esker.spawn("-ec", script, program="bash", code=code)


def test_the_manual_shows_the_workflows_that_init_writes():
    written = {path.name: yaml.safe_load(path.read_text()) for path in WORKFLOWS.iterdir()}
    assert {name: yaml.safe_load(text) for name, text in IN_THE_MANUAL.items()} == written


def test_actionlint_passes(started, actionlint):
    files = [started.write(f"manual/{name}", text) for name, text in IN_THE_MANUAL.items()]
    files += started.root.glob(".github/workflows/*")
    done = subprocess.run([actionlint, *files], capture_output=True, text=True)
    assert (len(files), done.returncode, done.stdout + done.stderr) == (4, 0, "")


@pytest.mark.parametrize(("hub", "code"), [("", 1), ("hub", 1), ("s3://acme-data/hub", 0)])
def test_publishing_needs_a_hub_that_lasts(started, hub, code):
    run_step(started, "publish.yml", "Require a hub", code, ESKER_HUB_URL=hub)


@pytest.mark.parametrize(("hub", "code"), [("s3://acme-data/hub", 0), ("hub  # or s3://x", 1), ("file:///hub", 1)])
def test_the_project_file_may_name_the_lasting_hub(started, hub, code):
    started.write("esker.yaml", f"hub: {hub}\n")
    run_step(started, "publish.yml", "Require a hub", code, ESKER_HUB_URL="")


@pytest.mark.slow
def test_a_first_push_a_pull_request_and_its_merge(started):
    commit(started)
    first = run_step(started, "publish.yml", "Publish what the merge", BEFORE="0" * 40, ESKER_HUB_URL="hub")
    assert "pushed" in first.out
    books = started.root / "pipelines/demo.books/books.csv"
    books.write_text(books.read_text().replace("18.50", "1850.00"))
    commit(started)
    run_step(started, "review.yml", "Review", GITHUB_STEP_SUMMARY="summary.md")
    assert "100 times larger" in (started.root / "summary.md").read_text()
    assert (
        "pushed"
        in run_step(started, "publish.yml", "Publish what the merge", BEFORE=git(started, "rev-parse", "HEAD^")).out
    )
