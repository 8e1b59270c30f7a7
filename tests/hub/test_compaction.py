"""hub.compact: every release reads the same afterwards, wherever it is read from, and upkeep knows the archive."""

import json
import random
import shutil
from datetime import timedelta
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from harness import Workspace
from harness.archives import STORED, archived_keys, push_next, ref, rows_of
from harness.releases import DATASET, FIELDS, files_under, folder_hub, pulled, serve_folder

from esker import api
from esker.hub.archive.archives import Archives
from esker.hub.archive.compaction import Compaction
from esker.hub.archive.unpacking import ArchiveReader
from esker.hub.backends.folder import FolderStore
from esker.hub.backends.storage import StorageHub
from esker.hub.releases import history
from esker.support.events import SILENT
from esker.support.files import temporary_name

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def four_releases(tmp_path_factory):
    esker = Workspace(tmp_path_factory.mktemp("whole"))
    for release in range(1, 5):
        push_next(esker, release)
    return esker.root / "hub"


@pytest.fixture
def whole(esker, four_releases):
    return shutil.copytree(four_releases, esker.root / "hub")


@pytest.fixture
def compacted(esker, whole):
    assert len(esker.json("hub.compact")["archived"]) == 3
    return whole


def forget_cache(esker):
    shutil.rmtree(esker.root / "home", ignore_errors=True)


def pulled_files(esker, reference, *flags):
    forget_cache(esker)
    esker("pull", reference, "-o", "got", *flags)
    return files_under(esker.root / "got")


def assert_intact(esker, *numbers):
    forget_cache(esker)
    for number in numbers:
        assert pulled(esker, ref(number)) == rows_of(number)
    esker("hub.verify")


def count(hub, folder):
    return len(list((hub / "acme/t.x" / folder).iterdir()))


def test_all_six_files_come_back_from_a_folder_and_a_site(esker, whole, web):
    before = [pulled_files(esker, ref(number)) for number in (1, 3)]
    esker("hub.site", "site")
    done = esker("hub.compact", "acme/t.x", "--keep", 1)
    assert "cannot read an archived release" in done.err
    assert "only with the library versions" in done.err
    esker("hub.site", "site")
    assert count(whole, "_releases") == count(esker.root / "site", "_releases") == 1
    url = serve_folder(web, esker.root / "site")
    assert [pulled_files(esker, ref(1)), pulled_files(esker, ref(3), "--hub", url)] == before
    esker("hub.verify", "--store", url)


def test_every_reader_restores(esker, compacted):
    assert "1 changed" in esker("diff", ref(1), ref(2)).out
    assert "record 1" in esker("trace", ref(3), "--key", "a").out
    esker("add", ref(2))
    forget_cache(esker)
    esker("sync")
    assert "k2" in esker("view", "t.x").out
    esker.pipeline("t.y", schema_version="1.0.0", source={"dataset": ref(2)}, fields=FIELDS)
    assert esker.build(id="t.y") == rows_of(2)


def test_other_library_versions_give_the_values_and_a_warning(esker, compacted, monkeypatch):
    monkeypatch.setattr(pq, "ParquetWriter", partial(pq.ParquetWriter, write_page_checksum=True))
    for _ in ("restored", "cached"):
        assert "are proved, and its bytes differ" in esker("pull", ref(1)).err
    esker.pipeline("t.y", schema_version="1.0.0", source={"dataset": ref(2)}, fields=FIELDS)
    assert esker.build(id="t.y") == rows_of(2)
    esker("yank", ref(4), "--reason", "wrong")
    assert_intact(esker, 1)


def test_a_second_compaction_folds_later_releases_in(esker, whole):
    assert esker.json("hub.compact", "--keep", 2)["archived"] == [ref(1), ref(2)]
    before = files_under(whole)
    assert (esker.json("hub.compact", "--keep", 2)["archived"], files_under(whole)) == ([], before)
    push_next(esker, 6)
    assert esker.json("hub.compact")["archived"] == [ref(3), ref(4)]
    assert (count(whole, "_archives"), count(whole, "_releases")) == (1, 1)
    assert_intact(esker, 1, 2, 3, 4, 6)
    esker("hub.compact", "--keep", 0, code=2)


def test_a_yank_can_make_an_archived_release_the_newest(esker, compacted):
    esker("yank", ref(4), "--reason", "wrong")
    assert (compacted / "acme/t.x/data.parquet").read_bytes() == pulled_files(esker, ref(3))["data.parquet"]
    esker("hub.site", "site")
    assert "k3" in (esker.root / "site/acme/t.x/index.html").read_text()
    esker.dataset(FIELDS, "k,n\n" + "".join(f"{k},{n}\n" for k, n in rows_of(3)), key=["k"])
    assert "unchanged" in esker.push().out
    esker.dataset({"k": "string"}, "k\na\n", key=["k"], version="1.1.0")
    assert "required bump: major" in esker.push(code=1).text
    esker("yank", ref(4), "--undo")
    assert esker.json("hub.repair")["repaired"] == []
    assert_intact(esker, 3, 4)


def test_a_purge_reaches_into_the_archive_and_the_site(esker, compacted):
    esker("hub.site", "site")
    left_by_a_kill = compacted / "acme/t.x@1.0.0" / temporary_name("data.parquet")
    left_by_a_kill.write_bytes(pulled_files(esker, ref(2))["data.parquet"])
    esker("yank", ref(2), "--purge", "--reason", "leak")
    assert not left_by_a_kill.exists()
    esker("hub.site", "site")
    for hub in (compacted, esker.root / "site"):
        assert {key for key in archived_keys(hub) if "only" in key} == {"only1", "only3"}
    assert "purged" in esker("pull", ref(2), code=1).err
    assert_intact(esker, 1, 3)
    for number in (1, 3):
        esker("yank", ref(number), "--purge", "--reason", "leak")
    assert count(compacted, "_archives") == 0
    assert_intact(esker, 4)


def test_repair_finishes_a_purge_that_left_the_archive_alone(esker, compacted, monkeypatch):
    with monkeypatch.context() as earlier_esker:
        earlier_esker.setattr(Compaction, "purge", lambda self: None)
        esker("yank", ref(2), "--purge", "--reason", "leak")
    assert "still in an archive" in esker("hub.verify", code=1).text
    esker("hub.repair")
    assert "only2" not in archived_keys(compacted)
    assert_intact(esker, 1, 3)


@pytest.mark.parametrize("name", ["index.json", "rows.parquet", "spans.parquet", "files.parquet"])
def test_a_damaged_archive_is_never_read_or_built_on(esker, compacted, name):
    (path,) = compacted.glob(f"acme/t.x/_archives/*/{name}")
    path.write_bytes(path.read_bytes()[:-1] + b"!")
    assert "hash mismatch" in esker("pull", ref(1), code=1).err
    assert name in esker("hub.verify", code=1).text
    push_next(esker, 6)
    before = files_under(compacted)
    esker("hub.compact", code=1)
    assert files_under(compacted) == before


def test_a_release_that_is_damaged_or_restores_wrongly_stays_whole(esker, whole, monkeypatch):
    push_next(esker, 5)
    first = json.loads((whole / "acme/t.x/_log/00000001.json").read_text())["upload_id"]
    (whole / f"acme/t.x/_releases/{first}/schema.d.ts").write_text("damaged")
    picks = ArchiveReader._picks
    monkeypatch.setattr(ArchiveReader, "_picks", lambda self, number: picks(self, 3 if number == 2 else number))
    done = esker.json("hub.compact")
    assert [each["reference"] for each in done["left_whole"]] == [ref(1), ref(2)]
    assert (done["archived"], count(whole, "_releases")) == ([ref(3), ref(4)], 3)


def test_a_release_that_would_not_get_smaller_stays_whole(esker):
    for n in (1, 2):
        esker.dataset(FIELDS, f"k,n\na,{n}\n")
        esker.push()
    before = files_under(esker.root / "hub")
    assert "r1 stays whole: it would not get smaller" in esker("hub.compact").out
    assert files_under(esker.root / "hub") == before


def test_gc_keeps_the_archive_and_deletes_an_abandoned_one(esker, compacted, monkeypatch):
    (named,) = (compacted / "acme/t.x/_archives").iterdir()
    abandoned = shutil.copytree(named, named.with_name("5-" + "0" * 32))
    assert esker.json("hub.gc")["deleted"] == []
    monkeypatch.setattr("esker.hub.maintenance._GRACE", timedelta(minutes=-1))
    assert esker.json("hub.gc")["deleted"] == [abandoned.relative_to(compacted).as_posix()]
    assert_intact(esker, 1)


RIVALS = {
    "push": (lambda esker: push_next(esker, 5), (1, 2, 3, 4, 5)),
    "yank": (lambda esker: esker("yank", ref(4), "--reason", "wrong"), (1, 2, 3, 4)),
    "purge": (lambda esker: esker("yank", ref(2), "--purge", "--reason", "leak"), (1, 3, 4)),
    "compact": (lambda esker: esker("hub.compact", "--keep", 2), (1, 2, 3, 4)),
}


def interrupt(monkeypatch, owner, name, rival, when=lambda *arguments: True):
    """Runs `rival` once, just before the method is called."""
    method, pending = getattr(owner, name), [rival]

    def after_rival(*arguments, **options):
        if pending and when(*arguments):
            pending.pop()()
        return method(*arguments, **options)

    monkeypatch.setattr(owner, name, after_rival)
    return pending


@pytest.mark.parametrize(
    ("rival", "step"),
    [*((rival, (StorageHub, "append")) for rival in RIVALS), ("purge", (Compaction, "_pack")),
     ("compact", (Compaction, "_pack")), ("purge", (FolderStore, "delete_folder")),
     ("yank", (FolderStore, "delete_folder"))],
)  # fmt: skip
def test_a_race_with_a_compaction_loses_nothing(esker, whole, monkeypatch, rival, step):
    command, readable = RIVALS[rival]
    pending = interrupt(monkeypatch, *step, lambda: command(esker))
    with esker.inside():
        assert api.hub_compact(events=SILENT).problems == ()
    assert not pending
    assert count(whole, "_archives") == 1
    assert ("only2" in archived_keys(whole)) == (rival != "purge")
    assert_intact(esker, *readable)


@pytest.mark.parametrize("part", ["_releases", "rows.parquet"])
def test_a_pull_outlives_the_files_that_it_began_with(esker, whole, monkeypatch, part):
    if part == "rows.parquet":
        esker("hub.compact", "--keep", 2)
    with esker.inside():
        compact = lambda: api.hub_compact(events=SILENT)  # noqa: E731
        pending = interrupt(monkeypatch, StorageHub, "stream", compact, lambda hub, path: part in path)
        assert (pulled(esker, ref(1)), pending) == (rows_of(1), [])


def test_a_row_is_found_in_each_archived_release(esker, compacted):
    hub = folder_hub(compacted)
    with esker.inside(), Archives(hub, DATASET, hub.state(DATASET)) as archives:
        found = archives.rows_with({"k": "k2"})
        assert archives.rows_with({"n": "no number"}) == {1: [], 2: [], 3: []}
    stored = {n: pq.read_table(esker("pull", ref(n)).out.strip()).to_pylist() for n in (1, 2, 3)}
    assert found == {n: [row for row in rows if row["k"] == "k2"] for n, rows in stored.items()}
    assert [len(rows) for rows in found.values()] == [1, 1, 0]


def test_the_stored_sample_opens(esker):
    shutil.copytree(STORED, esker.root / "hub")
    assert_intact(esker, 1, 2, 3, 4)
    assert count(esker.root / "hub", "_releases") == 1


def optional(type):
    return {"type": type, "required": False}


RICH = {
    "k": "string",
    "x": optional("number"),
    "day": optional("date"),
    "tags": {"type": "list", "items": optional("string"), "required": False},
    "at": {"type": "object", "fields": {"lat": optional("number"), "name": optional("string")}, "required": False},
}


def random_row(dice, key):
    return {
        "k": key,
        "x": dice.choice([None, 0.0, -0.0, dice.random()]),
        "day": dice.choice([None, "2025-01-01", "1999-12-31"]),
        "tags": dice.choice([None, [], ["é", ""], ["a" * 300]]),
        "at": dice.choice([None, {"lat": None, "name": None}, {"lat": -0.0, "name": "x"}, {"lat": 0.0, "name": "x"}]),
        "more": dice.randrange(3),
    }


@pytest.mark.parametrize("seed", range(3))
def test_every_release_of_a_random_history_reads_the_same(esker, monkeypatch, seed):
    # Small groups and batches, so that a release has several of each.
    monkeypatch.setattr("esker.build.parquet.GROUP_ROWS", 64)
    monkeypatch.setattr("esker.support.batches.BATCH_BYTES", 20_000)
    dice, keys = random.Random(seed), {"key": ["k"], "entity_type": "thing"} if seed % 2 else {}
    rows, minor, published = [random_row(dice, f"k{n}") for n in range(150)], 0, {}
    hub = folder_hub(esker.root / "hub")
    for step in range(8):
        rows = [random_row(dice, row["k"]) if dice.random() < 0.05 else row for row in rows if dice.random() < 0.97]
        rows.insert(dice.randrange(len(rows)), random_row(dice, f"new{step}"))
        rows += [] if keys else dice.choices(rows, k=5)
        if dice.random() < 0.3:
            dice.shuffle(rows)
        minor = minor or int(step > 3 and dice.random() < 0.5)
        fields = RICH | ({"more": optional("integer")} if minor else {})
        esker.dataset(fields, json.dumps(rows), file="in.json", version=f"1.{minor}.0", **keys)
        esker.push()
        release = history(hub, DATASET)[0][0]
        published[str(release)] = files_under(hub.folder / Path(release.path("data.parquet")).parent)
        if step > 1 and (luck := dice.random()) < 0.5:
            victim = dice.choice(list(published)[1:-1])
            esker("yank", victim, "--reason", "chance", *["--purge"] * (luck < 0.25))
            if luck < 0.25:
                del published[victim]
        if step in (3, 7) or dice.random() < 0.2:
            assert esker.json("hub.compact", "--keep", dice.choice([1, 1, 2]))["other_bytes"] == []
    assert count(hub.folder, "_releases") < len(published)
    for reference, files in published.items():
        assert pulled_files(esker, reference).items() >= files.items()
    esker("hub.verify")
