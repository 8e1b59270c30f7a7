"""A release's damaged files are restored, and a lost log entry is noticed: in a folder and through a server."""

import json
import shutil

import pytest
from harness.releases import FIELDS, files_under, publish, pulled
from harness.server import running


@pytest.fixture(params=["folder", pytest.param("server", marks=pytest.mark.service)])
def store(request, esker, tmp_path):
    """The folder that holds the files of the project's hub."""
    if request.param == "folder":
        yield esker.root / "hub"
        return
    with running(tmp_path / "admin") as server:
        server.connect(esker)
        yield server.store


def release_file(store, number, name):
    entry = json.loads((store / f"acme/t.x/_log/{number:08d}.json").read_text())
    return store / "acme/t.x/_releases" / entry["upload_id"] / name


def destroy_copies(esker, store, name, *, local):
    for folder in ("t.x", "t.x@1.0.0"):
        (store / "acme" / folder / name).unlink()
    shutil.rmtree(esker.root / "home/.esker/cache", ignore_errors=True)
    if local:
        shutil.rmtree(esker.root / "output")


def test_a_push_restores_from_each_kind_of_copy(esker, store):
    publish(esker, 1)
    sound = files_under(store)
    data, lineage = (release_file(store, 1, name) for name in ("data.parquet", "lineage.json"))

    def push_restores():
        result = publish(esker, 1)
        assert ("unchanged" in result.text, "restored" in result.err) == (True, True)
        assert files_under(store) == sound

    lineage.unlink()
    destroy_copies(esker, store, "lineage.json", local=False)
    push_restores()
    lineage.write_bytes(lineage.read_bytes()[::-1])
    push_restores()
    data.unlink()
    destroy_copies(esker, store, "data.parquet", local=True)
    push_restores()


@pytest.mark.parametrize("name", ["data.parquet", "lineage.json"])
def test_without_a_copy_repair_fails_and_a_push_makes_a_new_release(esker, store, name):
    keys = {"key": ["k"], "checks": [{"max_changed": 5}]}
    esker.dataset(FIELDS, "k,n\na,1\n", **keys)
    esker.push()
    release_file(store, 1, name).unlink()
    destroy_copies(esker, store, name, local=True)
    assert "no copy of it was found" in esker("hub.repair", "--store", str(store), code=1).err
    # The same rows from another file have other lineage columns, and so other bytes.
    esker.dataset(FIELDS, "n,k\n1,a\n", **keys)
    assert "published anew" in esker.push().err
    assert pulled(esker, "acme/t.x@1.0.0+r2") == [("a", 1)]
    assert "no copy of it was found" in esker("hub.repair", "--store", str(store)).err


def test_an_incremental_push_does_not_go_on_without_its_base(esker):
    store, keys = esker.root / "hub", {"incremental": {"field": "n", "start": 0}}
    publish(esker, 1, **keys)
    release_file(store, 1, "data.parquet").unlink()
    destroy_copies(esker, store, "data.parquet", local=True)
    assert "--full-refresh" in publish(esker, 2, code=1, **keys).err
    publish(esker, 2, "--full-refresh", **keys)


def test_repair_restores_an_old_release_from_a_later_one(esker):
    store = esker.root / "hub"
    publish(esker, 1)
    publish(esker, 2)
    (schema := release_file(store, 1, "schema.json")).unlink()
    destroy_copies(esker, store, "schema.json", local=True)
    assert str(schema.relative_to(store)) in esker.json("hub.repair")["repaired"]
    esker("hub.verify")


def test_a_lost_newest_entry(esker, store):
    publish(esker, 1)
    publish(esker, 2)
    (store / "acme/t.x/_log/00000002.json").unlink()
    before = files_under(store)
    for command in ("pull", "releases"):
        assert "entry 2 of the log of acme/t.x is missing" in esker(command, "acme/t.x").err
    for n in (1, 3):
        assert "hub.repair" in publish(esker, n, code=1).err
    assert "hub.repair" in esker("yank", "acme/t.x@1.0.0+r1", "--reason", "x", code=1).err
    esker("hub.verify", code=1)
    said = esker("hub.repair", "acme/t.x", "--store", str(store), code=1).err
    assert files_under(store) == before
    for path in ("acme/t.x/manifest.json", "acme/t.x@1.0.0/manifest.json"):
        assert path in said
        (store / path).unlink()
    # Only the hint is left to name entry 2.
    assert "missing" not in esker("pull", "acme/t.x").err
    publish(esker, 3)
    esker("hub.verify")


def test_a_lost_entry_of_an_older_version_or_the_only_one(esker):
    log = esker.root / "hub/acme/t.x/_log"
    publish(esker, 1)
    publish(esker, 2, "--force-major", version="2.0.0")
    publish(esker, 3)
    (log / "00000003.json").unlink()
    assert "is missing" in esker("pull", "acme/t.x@^1").err
    assert "t.x@1.0.0/manifest.json" in publish(esker, 4, code=1, version="2.0.0").err
    shutil.rmtree(log)
    assert "entry 1 of the log" in esker("pull", "acme/t.x", code=1).err
    assert "00000001.json" in esker("hub.repair", "acme/t.x", code=1).err
