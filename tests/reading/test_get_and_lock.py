"""get, pull, the commands that show a release, and the lock."""

import json
import shutil
import tomllib

import pytest
from harness import Workspace, declared
from harness.every_kind import push_every_kind
from harness.releases import FIELDS, files_under, publish, pulled, serve_folder

import esker as library
from esker.api import EskerWarning
from esker.contract.manifest import ARTIFACTS


@pytest.fixture
def reader(esker, tmp_path):
    return Workspace(tmp_path / "reader", "hub: ../project/hub\n")


def lock_of(project):
    return tomllib.loads((project.root / "esker.lock").read_text())


def test_reading_needs_no_project(esker, reader):
    publish(esker, 1, deprecated="use t.y")
    (reader.root / "esker.yaml").unlink()
    with reader.inside(), pytest.warns(EskerWarning, match="deprecated: use t.y"):
        assert library.get("acme/t.x", ["n", "k"], esker.root / "hub").to_pylist() == [{"n": 1, "k": "a"}]
    assert reader.json("pull", "acme/t.x", "--hub", "../project/hub", "-o", "got")["release"] == 1
    assert files_under(reader.root / "got") == {n: (esker.root / "hub/acme/t.x" / n).read_bytes() for n in ARTIFACTS}


def test_a_folder_with_no_project_gets_only_the_lock(esker, reader):
    publish(esker, 1)
    for name in ("esker.yaml", "tasks.py"):
        (reader.root / name).unlink()
    reader.env["HOME"] = str(reader.root.parent / "home")
    assert "no esker.lock" in reader("sync", code=1).err
    reader("add", "acme/t.x", "--hub", "../project/hub")
    publish(esker, 2)
    assert reader("sync").lines == ["  synced acme/t.x@1.0.0+r1"]
    assert reader.json("sql", 'select n from "t.x"')["rows"] == [{"n": 1}]
    assert "upgraded" in reader("upgrade").out
    assert reader("remove", "t.x").lines == ["  removed acme/t.x@1.0.0+r2"]
    assert [path.name for path in reader.root.iterdir()] == ["esker.lock"]


def test_sync_copies_what_is_locked(esker, reader):
    publish(esker, 1)
    reader("add", "acme/t.x")
    locked, copy = (esker.root / "hub/acme/t.x/data.parquet").read_bytes(), reader.root / "data/t.x.parquet"
    publish(esker, 2)
    assert reader.json("sync", "-o", "data")["files"] == {"acme/t.x": "data/t.x.parquet"}
    first = copy.stat()
    reader("sync", "-o", "data")
    assert (copy.read_bytes(), first.st_nlink, copy.stat().st_ino) == (locked, 1, first.st_ino)
    copy.write_text("edited")
    reader("sync", "-o", "data")
    assert files_under(copy.parent) == {"t.x.parquet": locked}

    esker.push("--owner", "other")
    reader("add", "other/t.x")
    assert "other/t.x would be data/t.x.parquet too" in reader("sync", "-o", "data", code=1).err
    assert files_under(copy.parent) == {"t.x.parquet": locked}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["acme/t.z"], "did you mean 'acme/t.x'"), (["t.x"], "not in esker.lock"), (["acme/t.x", ["nn"]], "mean 'n'")],
)
def test_get_explains_itself(esker, arguments, message):
    publish(esker, 1)
    with esker.inside(), pytest.raises(library.EskerError, match=message):
        library.get(*arguments)


def test_a_damaged_cache_is_fetched_again(esker, reader):
    publish(esker, 1)
    reader("add", "acme/t.x")
    for path in (reader.root / "home").rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[::-1])
    with reader.inside():
        assert declared(library.get("t.x")) == [("a", 1)]
        assert library.path("t.x").read_bytes() == (esker.root / "output/t.x.parquet").read_bytes()


def test_showing_a_release_and_a_local_pipeline(esker):
    folder = push_every_kind(esker, license="CC0-1.0")
    assert esker("manifest", "acme/t.x", "--raw").out == (folder / "manifest.json").read_text()
    assert "CC0-1.0" in esker("manifest", "acme/t.x").out
    for name in ("acme/t.x", "t.x"):
        assert esker("schema", name, "--raw").out == (folder / "schema.json").read_text()
        assert "parts[].size" in esker("schema", name).out
        head, columns, row, more = esker("view", name, "--limit", 1).lines
        assert (head.endswith("· 2 records"), columns.split()[0], row.split()[0]) == (True, "code", "007")
        assert more == "  and 1 more"
    assert esker.json("schema", "t.x")["fields"][2]["constraints"] == {"minimum": -1, "maximum": 10, "unique": True}
    assert esker.json("view", "t.x", "--limit", 0)["rows"] == []
    assert "did you mean 't.x'" in esker("view", "t.y", code=1).err
    shutil.rmtree(esker.root / "output")
    assert "esker run t.x" in esker("view", "t.x", code=1).err


def test_search(esker):
    publish(esker, 1, title="Daily Rainfall", description="By gauge.")
    for id in ("t.gone", "t.wind"):
        esker.dataset(FIELDS, "k,n\na,1\n", id=id)
        esker.push(id=id)
    esker("yank", "acme/t.gone@1.0.0+r1", "--reason", "wrong")

    def found(*words, code=0):
        return [dataset["dataset"] for dataset in esker.json("search", *words, code=code)["datasets"]]

    assert (found(), found("GAUGE rain"), found("rain wind")) == (["acme/t.wind", "acme/t.x"], ["acme/t.x"], [])
    esker.write("hub/acme/t.wind/_log/00000001.json", "{")
    assert found(code=1) == ["acme/t.x"]


def test_the_lock_from_add_to_remove(esker, reader):
    publish(esker, 1)
    locked = reader.json("add", "acme/t.x@^1.0")["locked"]
    assert lock_of(reader) == {"lock_version": 1, "dataset": [locked]}
    assert (locked["hub"], locked["reference"], locked["release"]) == ("../project/hub", "acme/t.x@^1.0", 1)
    assert reader("upgrade", "--check").lines == ["  acme/t.x@1.0.0+r1 · up to date"]

    publish(esker, 2, version="1.1.0")
    publish(esker, 3, "--force-major", version="2.0.0")
    before = files_under(reader.root / "home"), lock_of(reader)
    assert reader("upgrade", "--check", code=1).lines == ["  acme/t.x@1.0.0+r1 → 1.1.0+r2 · stale"]
    assert reader.json("sync")["datasets"] == [locked]
    assert (files_under(reader.root / "home"), lock_of(reader)) == before
    assert (pulled(reader, "t.x"), pulled(reader, "acme/t.x")) == ([("a", 1)], [("a", 3)])

    assert reader.json("upgrade", "t.x")["datasets"][0]["after"]["version"] == "1.1.0"
    (esker.root / "hub").rename(esker.root / "away")
    assert pulled(reader, "t.x") == [("a", 2)]
    shutil.rmtree(reader.root / "home")
    reader("sync", code=1)
    reader("sync", "--hub", esker.root / "away")
    assert reader.json("remove", "t.x")["removed"]["release"] == 2
    assert lock_of(reader) == {"lock_version": 1}


def test_a_bare_id_is_never_guessed(esker, reader):
    for owner in ("acme", "other"):
        publish(esker, len(owner), "--owner", owner)
        reader("add", f"{owner}/t.x")
    assert "ambiguous" in reader("pull", "t.x", code=1).err
    reader("remove", "acme/t.x")
    assert pulled(reader, "t.x") == [("a", 5)]


def test_a_rebuilt_hub_cannot_stand_in_for_the_locked_release(esker, reader):
    publish(esker, 1)
    reader("add", "acme/t.x")
    for folder in (esker.root / "hub", reader.root / "home"):
        shutil.rmtree(folder)
    publish(esker, 2)
    assert "hash mismatch" in reader("sync", code=1).err
    reader("pull", "t.x", code=1)


@pytest.mark.parametrize(
    ("old", "new"),
    [("lock_version = 1", "lock_version = 2"), ("[[dataset]]", "<<<<<<< HEAD"), ('"acme/t.x"', '"../t.x"'),
     ('entry_hash = "sha256:', 'entry_hash = "sha256:../')],
)  # fmt: skip
def test_an_invalid_lock_is_reported_and_left_alone(esker, reader, old, new):
    publish(esker, 1)
    reader("add", "acme/t.x")
    text = (reader.root / "esker.lock").read_text().replace(old, new)
    reader.write("esker.lock", text)
    for command in (["sync"], ["add", "acme/t.x"]):
        assert "→ esker.lock" in reader(*command, code=3).err
    assert (reader.root / "esker.lock").read_text() == text


def test_the_lock_holds_no_password(esker, reader, web):
    publish(esker, 1)
    url = serve_folder(web, esker.root / "hub").replace("//", "//me:{{ env.PASS }}@")
    reader.write("esker.yaml", json.dumps({"hub": url}))
    reader.env["PASS"] = "open-sesame"
    reader("add", "acme/t.x")
    assert lock_of(reader)["dataset"][0]["hub"] == web.url
    shutil.rmtree(reader.root / "home")
    reader("sync")
    assert all(request.headers["Authorization"] for request in web.requests)


def test_a_dataset_source_honours_the_lock_and_push_leaves_it_alone(esker):
    publish(esker, 1)
    esker("add", "acme/t.x")
    publish(esker, 2)
    before = lock_of(esker)
    esker.pipeline("t.y", schema_version="1.0.0", source={"dataset": "acme/t.x@^1"}, fields=FIELDS)
    esker.push(id="t.y")
    assert (pulled(esker, "acme/t.y"), lock_of(esker)) == ([("a", 1)], before)
    esker("remove", "t.x")
    assert esker.build(id="t.y") == [("a", 2)]


def test_a_manifest_is_shown_with_its_run_date_and_doubts(esker):
    esker.dataset({"area": "string", "n": "integer"}, "area,n\nEast,4\nWest,5\nTotal,9\n", keep_source=True)
    esker.push("--run-date", "2025-03-04")
    shown = dict(line.split(maxsplit=1) for line in esker("manifest", "acme/t.x").lines[1:])
    assert (shown["run_date"], shown["doubts"]) == ("2025-03-04", '[{"name": "total_row"}]')
