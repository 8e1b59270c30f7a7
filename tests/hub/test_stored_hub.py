"""tests/stored holds a hub and a lock file that Esker 0.1.0 wrote. Every later Esker must open them as they are."""

import shutil

import pytest
from harness import ROOT
from harness.releases import FIELDS, files_under, publish, pulled


@pytest.fixture
def project(esker):
    shutil.copytree(ROOT / "tests/stored/hub", esker.root / "hub")
    shutil.copy(ROOT / "tests/stored/esker.lock", esker.root)
    return esker


def test_the_stored_hub_opens_whole(project):
    verified = project.json("hub.verify")
    assert (verified["entries"], verified["releases"]) == (7, 4)
    listed = [(found["release"], found["status"]) for found in project.json("releases", "acme/t.x")["releases"]]
    assert listed == [(7, "live"), (3, "purged"), (2, "live"), (1, "yanked")]
    assert [pulled(project, f"acme/t.x{suffix}")[0][1] for suffix in ("", "@1.0.0", "@1.0.0+r1")] == [4, 2, 1]
    assert project.json("diff", "acme/t.x@1.0.0", "acme/t.x")["schema_changes"][0]["message"] == "field 'half' added"
    assert project.json("trace", "acme/t.x", "--key", "a")["origins"][0]["source_url"] == "pipelines/t.x/in.csv"
    project("hub.repair")
    assert files_under(project.root / "hub") == files_under(ROOT / "tests/stored/hub")


def test_the_stored_lock_still_pins_its_release(project):
    project("sync")
    assert pulled(project, "t.x") == [("a", 1)]
    assert project.json("upgrade")["datasets"][0]["after"]["release"] == 7


def test_publishing_goes_on_from_the_stored_hub(project):
    words = {"fields": FIELDS, "title": "Made-up sample", "license": "CC0-1.0", "entity_type": "thing"}
    assert "unchanged" in publish(project, 2, **words).out
    assert "purged" in publish(project, 3, code=1, **words).err
    publish(project, 5, **words)
    assert pulled(project, "acme/t.x@1.0.0+r8") == [("a", 5)]
    project("hub.verify")


def test_a_stored_output_can_be_read_by_another_pipeline(project):
    project.dataset(FIELDS)
    for stored, output in (("data.parquet", "t.x.parquet"), ("lineage.json", "t.x.lineage.json")):
        project.write(f"output/{output}", (project.root / "hub/acme/t.x@1.0.0" / stored).read_bytes())
    project.pipeline("t.y", schema_version="1.0.0", source={"pipeline": "t.x"}, fields=FIELDS)
    assert project.build(id="t.y") == [("a", 2)]
