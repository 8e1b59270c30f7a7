"""A project's copies of the first release's templates, which later versions must still render."""

import shutil

import lxml.html
import pytest
from harness import ROOT, Workspace
from harness.server import running

STORED = ROOT / "tests/stored/catalog-templates-1"
NAMES = sorted(path.name for path in STORED.iterdir())


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """t.x has a chart and changes, and t.gone only a yanked release."""
    esker = Workspace(tmp_path_factory.mktemp("project"))
    for n in (2, 37):
        esker.dataset({"day": "date", "n": "integer"}, f"day,n\n2024-01-01,1\n2024-01-02,{n}\n", key=["day"])
        esker.push()
    for id in ("t.other", "t.gone"):
        esker.dataset({"k": "string"}, "k\na\n", id=id)
        esker.push(id=id)
    esker("yank", "acme/t.gone@1.0.0+r1", "--reason", "wrong")
    return str(esker.root / "hub")


def test_each_old_template_works_alone_and_with_the_others(store, tmp_path):
    own = tmp_path / "templates/catalog"
    for names in [*([name] for name in NAMES), NAMES]:
        shutil.rmtree(own, ignore_errors=True)
        own.mkdir(parents=True)
        for name in names:
            shutil.copy(STORED / name, own)
        with running(tmp_path, store=store) as hub:
            paths = ("acme?q=day", "acme/t.x", "acme/t.gone", "acme/t.gone@1.0.0+r1")
            answers = [hub.http.get(f"/{path}") for path in paths]
            assert not hub.log, names
        found, dataset, *_ = (lxml.html.fromstring(answer.raise_for_status().text) for answer in answers)
        assert found.xpath("//li[@class='card'][not(@hidden)]/p[1]/text()") == ["acme/t.x"], names
        assert dataset.xpath("//*[@id='sample']//td[. = '37']"), names


def test_a_style_sheet_of_ones_own_keeps_the_rules_of_the_panels(start_hub, tmp_path):
    Workspace(tmp_path / "admin").write("templates/catalog/assets/catalog.css", ":root { --accent: red; }\n")
    text = start_hub().http.get("/_assets/catalog.css").text
    assert text.startswith(":root { --accent: red; }")
    assert ".line path { fill: none;" in text
    assert ".brand" not in text
