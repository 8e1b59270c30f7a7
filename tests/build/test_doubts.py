"""The mechanism of doubts. Each doubt's own cases are tested beside the reader that raises it."""

import json
import re
from typing import get_args

import pytest
from harness import ROOT
from harness.server import running
from harness.sources import workbook

from esker.sources.reader import SourceReader
from esker.support.events import DoubtName

K = {"k": "integer"}


@pytest.fixture
def doubtful(monkeypatch):
    """Every file that is read raises `total_row`."""
    announce = SourceReader._announce

    def with_doubt(self, file, *args):
        self._events.doubt("total_row", f"{file.label} looks odd", "look at it")
        announce(self, file, *args)

    monkeypatch.setattr(SourceReader, "_announce", with_doubt)


def manifest(esker):
    return json.loads(next(esker.root.glob("hub/acme/t.x/**/manifest.json")).read_text())


def names(document):
    return [doubt["name"] for doubt in document["runs"][0]["doubts"]]


def test_the_manual_lists_every_doubt():
    listed = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/doubts.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(get_args(DoubtName))


@pytest.mark.parametrize("keys", [{}, {"query": "select k from source"}])
def test_many_files_give_one_warning(esker, doubtful, keys):
    for k in range(5):
        esker.write(f"pipelines/t.x/in{k}.csv", f"k\n{k}\n")
    esker.dataset(K, file="in*.csv", **keys)
    for command in ("run", "preview"):
        said = esker(command, "t.x").err
        assert re.search(r"warning: \S*in0.csv looks odd \[total_row\]\n\s*look at it", said)
        assert said.count("[total_row]") == 1
        assert "raised in 5 places" in said
    assert names(esker.json("push", "t.x", "--force-untested")) == ["total_row"]
    assert manifest(esker)["doubts"] == [{"name": "total_row"}]
    esker("hub.verify")


def test_strict_fails_before_anything_is_written_and_spares_fixtures(esker, doubtful):
    esker.write("esker.yaml", "owner: acme\ndefaults: {strict: true}\n")
    esker.dataset(K, "k\n1\n")
    esker("capture", "t.x")
    assert "total_row" not in esker("test", "t.x").text
    assert "a build would fail" in esker("preview", "t.x").err
    assert names(esker.json("push", "--all", code=1)) == ["total_row"]
    assert [doubt["name"] for doubt in esker.json("push", "t.x", code=1)["doubts"]] == ["total_row"]
    assert not [*esker.root.glob("output/*"), *esker.root.glob("hub/acme/t.x/*")]

    esker.dataset(K, accept="total_row")
    assert "total_row" not in esker("push", "t.x").text
    assert manifest(esker)["doubts"] == []


def test_a_hub_server_keeps_the_doubts(esker, doubtful, tmp_path):
    with running(tmp_path / "admin") as hub:
        hub.connect(esker).dataset(K, "k\n1\n")
        esker.push()
        assert manifest(hub.admin)["doubts"] == [{"name": "total_row"}]


def test_an_unknown_name_is_an_error(esker):
    esker.dataset(K, "k\n1\n", accept=["total_rows"])
    assert "total_rows" in esker("validate", code=1).text


@pytest.mark.parametrize("tasks", [{}, {"build": {"timeout": "5m"}}], ids=["here", "in a child"])
def test_fixtures_that_expect_no_row(esker, tasks):
    esker.write("pipelines/t.x/fixtures/raw_a.json", '{"k": 0}')
    esker.write("pipelines/t.x/fixtures/expected_a.json", "[]")
    esker.dataset(K, "k\n1\n", where="k > 0", strict=True, tasks=tasks)
    assert "[empty_fixtures]" in esker("push", "t.x", code=1).err
    esker.dataset(K, where="k > 0", tasks=tasks)
    assert esker("push", "t.x").err.count("[empty_fixtures]") == 1
    assert manifest(esker)["doubts"] == [{"name": "empty_fixtures"}]


def test_a_retry_publishes_the_doubts_of_its_build(esker, doubtful):
    tasks = {"wait": {"shell": ["test", "-e", "GO"], "needs": ["build"]}, "publish": {"needs": ["wait"]}}
    esker.dataset(K, "k\n1\n", tasks=tasks)
    esker.push(code=1)
    esker.write("pipelines/t.x/GO", "")
    assert names(esker.json("retry", "t.x", "--latest")) == ["total_row"]
    assert manifest(esker)["doubts"] == [{"name": "total_row"}]


def test_a_draft_is_strict_and_says_what_stops_its_push(esker, doubtful):
    said = esker("new", "t.x", "--source", esker.write("in.csv", "k\n1\n2\n")).err
    assert said.count("warning: a build would fail") == 1
    assert "accept: [total_row]" in said
    assert "Doubted" in esker("push", "t.x", code=1).err


def test_a_draft_tells_of_a_doubt_that_needs_its_fields(esker):
    source = esker.write("in.xlsx", workbook(Ports=[["area", "n"], ["Oban", 8], ["Wick", "=3+4"]]))
    doubts = esker.json("new", "t.x", "--source", source)["doubts"]
    assert [doubt["name"] for doubt in doubts] == ["uncalculated_formulas"]
