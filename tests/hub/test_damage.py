"""Hubs that are damaged, or written by someone who cannot be trusted; and verify, repair, gc and yank."""

import hashlib
import os
import shutil

import pytest
from harness.releases import committed, edit_entry, files_under, folder_hub, publish, pulled, staged

ODD_ENTRIES = {
    "upload id": lambda entry: entry.update(upload_id="../../../outside"),
    "artifact name": lambda entry: entry["manifest"]["artifacts"].update(
        {"../../outside": entry["manifest"]["artifacts"]["schema.json"]}
    ),
    "hash": lambda entry: entry["manifest"]["artifacts"]["schema.arrow"].update(sha256="../" * 21 + "x"),
    "two hashes": lambda entry: entry["manifest"].update(content_hash="sha256:" + "0" * 64),
    "no data": lambda entry: entry["manifest"]["artifacts"].pop("data.parquet"),
    "size": lambda entry: entry["manifest"]["artifacts"]["data.parquet"].update(bytes=5),
    "owner": lambda entry: entry["manifest"].update(owner="other"),
    "id": lambda entry: entry["manifest"].update(domain_id="../outside"),
    "version": lambda entry: entry["summary"]["versions"].update({"../9.0.0": {"live": 1, "newest": 1}}),
    "other version": lambda entry: entry["summary"]["versions"].update({"9.0.0": {"live": 1, "newest": 1}}),
    "future release": lambda entry: entry["summary"]["versions"]["1.0.0"].update(live=7),
    "number": lambda entry: entry.update(number=2),
    "loop": lambda entry: entry.update(follows=1),
    "later format": lambda entry: entry.update(log_version=2),
}


def released(esker, *texts):
    hub = folder_hub(esker.root / "hub")
    for text in texts:
        committed(hub, staged(hub, text))


@pytest.mark.parametrize("change", ODD_ENTRIES.values(), ids=ODD_ENTRIES)
def test_an_odd_entry_is_an_error_and_writes_nothing_outside_the_cache(esker, tmp_path, change):
    released(esker, "some rows")
    edit_entry(esker, 1, change)
    before = files_under(tmp_path)
    assert "DamagedHub" in esker("pull", "acme/t.x", "-o", "got", code=1).err
    assert all(path.startswith("project/home/.esker/cache/") for path in files_under(tmp_path).keys() - before.keys())
    esker("hub.verify", code=1)


def test_unknown_fields_are_ignored_and_kept(esker):
    publish(esker, 1)
    edit_entry(esker, 1, lambda entry: (entry.update(later=1), entry["manifest"].update(later=2)))
    assert pulled(esker) == [("a", 1)]
    assert '"later": 2' in esker("manifest", "acme/t.x", "--raw").out


def test_a_file_with_the_right_hash_that_is_not_parquet(esker):
    released(esker, "not parquet")
    assert "cannot be read as Parquet" in esker("view", "acme/t.x", code=1).err


def test_a_rewritten_entry_breaks_the_chain(esker):
    for n in (1, 2, 3):
        publish(esker, n)
    edit_entry(esker, 1, lambda entry: entry["manifest"].update(title="Rewritten"))
    for command in (["pull", "acme/t.x@1.0.0+r1"], ["releases", "acme/t.x"], ["hub.verify"], ["hub.repair"]):
        assert "log chain of acme/t.x is broken" in esker(*command, code=1).err
    edit_entry(esker, 3, lambda entry: entry.update(previous=hashlib.sha256().hexdigest()))
    esker("pull", "acme/t.x", code=1)
    publish(esker, 4, code=1)


def test_a_summary_that_lies_is_found(esker):
    publish(esker, 1)
    publish(esker, 2)
    edit_entry(esker, 2, lambda entry: entry["summary"]["versions"]["1.0.0"].update(live=1))
    assert "does not follow from the log" in esker("hub.verify", code=1).err


@pytest.mark.parametrize("lost", [["00000002.json", "head.json"], ["00000003.json"], ["*"]], ids=str)
def test_gc_and_repair_touch_nothing_when_entries_are_lost(esker, lost):
    released(esker, "a", "b", "c")
    for path in [path for pattern in lost for path in (esker.root / "hub/acme/t.x/_log").glob(pattern)]:
        path.unlink()
    for path in (esker.root / "hub").rglob("*"):
        os.utime(path, (0, 0))
    before = files_under(esker.root / "hub")
    for command in ("hub.verify", "hub.gc", "hub.repair"):
        assert "is missing" in esker(command, code=1).err
    assert files_under(esker.root / "hub") == before


def test_the_hint_is_only_a_hint(esker):
    publish(esker, 1)
    publish(esker, 2)
    for hint in ("", "[]", '{"number": 99}', '{"number": -1}', '{"number": "../x"}', "[" * 100_000):
        esker.write("hub/acme/t.x/_log/head.json", hint)
        assert pulled(esker) == [("a", 2)]
    assert esker.json("hub.repair")["repaired"] == ["acme/t.x/_log/head.json"]


def test_repair_does_not_copy_a_damaged_release(esker):
    publish(esker, 1)
    (data,) = (esker.root / "hub/acme/t.x/_releases").glob("*/data.parquet")
    data.write_bytes(b"damaged")
    (esker.root / "hub/acme/t.x/data.parquet").write_bytes(b"damaged")
    for folder in ("hub/acme/t.x@1.0.0", "output"):
        shutil.rmtree(esker.root / folder)
    assert "hash mismatch" in esker("hub.repair", code=1).err
    assert not (esker.root / "hub/acme/t.x@1.0.0/data.parquet").exists()
    assert len(esker.json("hub.verify", code=1)["problems"]) == 2


def test_gc_deletes_only_what_is_old_and_unnamed(esker):
    publish(esker, 1)
    esker("yank", "acme/t.x@1.0.0+r1", "--reason", "wrong")
    hub = folder_hub(esker.root / "hub")
    old = staged(hub, "old").upload_id
    esker.write("hub/acme/t.x/.data.parquet.0123456789ab.tmp", "cut short")
    esker.write("hub/acme/t.x/notes.txt", "not ours")
    for path in (esker.root / "hub").rglob("*"):
        os.utime(path, (0, 0))
    staged(hub, "young")
    before = files_under(esker.root / "hub")
    deleted = esker.json("hub.gc")["deleted"]
    assert deleted == [f"acme/t.x/_releases/{old}", "acme/t.x/.data.parquet.0123456789ab.tmp"]
    assert all(path.startswith(tuple(deleted)) for path in before.keys() - files_under(esker.root / "hub").keys())
    assert old in (esker.root / "hub/acme/t.x/_log/00000003.json").read_text()
    assert esker("hub.gc").lines == ["  1 dataset · 0 deleted"]
    assert esker("hub.verify").lines == ["  1 dataset · 1 release · intact"]


def test_gc_does_not_follow_a_link_out_of_the_hub(esker):
    publish(esker, 1)
    os.utime(kept := esker.write("elsewhere/data.parquet", "kept"), (0, 0))
    (esker.root / "hub/acme/t.x/_releases/abc").symlink_to(kept.parent)
    assert esker.json("hub.gc")["deleted"] == ["acme/t.x/_releases/abc"]
    assert kept.exists()


def test_a_purge_leaves_no_byte_of_the_release(esker):
    publish(esker, 1)
    publish(esker, 2)
    leak = (esker.root / "output/t.x.parquet").read_bytes()
    esker.write("hub/acme/t.x/.data.parquet.0123456789ab.tmp", leak)
    assert esker.json("yank", "acme/t.x@1.0.0+r2", "--reason", "leak", "--purge")["entry"] == 3
    assert leak not in files_under(esker.root / "hub").values()
    assert "purged" in esker.push(code=1).err


@pytest.mark.parametrize(
    ("arguments", "code"),
    [(["acme/t.x@1.0.0", "--reason", "x"], 2), (["acme/t.x@1.0.0+r1"], 2),
     (["acme/t.x@1.0.0+r1", "--undo", "--purge"], 2),
     (["acme/t.x@1.0.0+r2", "--reason", "x"], 1), (["acme/t.x@2.0.0+r1", "--reason", "x"], 1),
     (["acme/t.x@1.0.0+r1", "--undo"], 0)],
)  # fmt: skip
def test_a_yank_that_changes_nothing(esker, arguments, code):
    released(esker, "some rows")
    before = files_under(esker.root / "hub")
    esker("yank", *arguments, code=code)
    assert files_under(esker.root / "hub") == before
