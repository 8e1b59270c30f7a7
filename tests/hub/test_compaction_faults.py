"""Faults in the storage under hub.compact, and under a purge of an archived release. No release is ever lost."""

import os
import shutil
from dataclasses import dataclass
from itertools import count

import pytest
from harness.archives import STORED, compute_once, push_next, ref
from harness.faults import Change, FaultyBucket, FaultyFolder, every_write_thrice, outage_from
from harness.releases import DATASET

from esker import api
from esker.hub.archive.archives import Archives
from esker.hub.releases import history, verify_artifact
from esker.support.events import SILENT

pytestmark = pytest.mark.slow


@dataclass
class ArchiveChange(Change):
    """`archived` has the releases that the only archive holds in the end."""

    archived: tuple = ()

    def check(self, hub, code, *, in_doubt=False):
        head = hub.state(DATASET)
        assert code in ((1, 130, None, *[5] * in_doubt) if head.number == self.before[0] else (0, 5, None))
        with Archives(hub, DATASET, head) as archives:
            for release, yanked in history(hub, DATASET, head):
                if archive := archives.holding(release):
                    archive.contents.prove(release)
                elif not yanked:
                    for name in release.manifest.artifacts:
                        verify_artifact(hub, release, name)

    def check_finished(self, hub):
        head = hub.state(DATASET)
        with Archives(hub, DATASET, head) as archives:
            assert (head.number, tuple(archives.of("1.0.0").index.releases)) == (self.after[0], self.archived)
            archives.of("1.0.0").verify_stored()
        assert [len(hub.store.list(f"acme/t.x/{folder}")) for folder in ("_archives", "_releases")] == [1, 1]


def compact(esker):
    push_next(esker, 6)
    return ArchiveChange(lambda: api.hub_compact(events=SILENT), before=(6,), after=(7,), archived=(1, 2, 3, 4))


def purge(esker):
    def command():
        return api.yank(ref(2), reason="leak", purge=True, events=SILENT)

    return ArchiveChange(command, before=(5,), after=(7,), archived=(1, 3))


@pytest.fixture(params=[compact, purge])
def change(request, esker, monkeypatch):
    """Also leaves the hub that it starts from in the folder `start`."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr("esker.support.identity._git", lambda *arguments: None)
    monkeypatch.setattr("esker.api.hub.record_request", lambda *arguments, **flags: None)
    monkeypatch.setattr("esker.api.hub._follow_yank", lambda *arguments: ([], []))
    monkeypatch.setattr("esker.hub.commit._PAUSES", (0,))
    compute_once(monkeypatch, esker.root / "packed")
    shutil.copytree(STORED, esker.root / "hub")
    change = request.param(esker)
    shutil.copytree(esker.root / "hub", esker.root / "start")
    return change


@pytest.mark.parametrize(
    ("change", "kind"), [*((compact, kind) for kind in FaultyFolder.KINDS), (purge, "kill")], indirect=["change"]
)
def test_every_fault_point_in_a_folder(esker, monkeypatch, record_property, change, kind):
    folder, codes = FaultyFolder(esker, monkeypatch, kind), set()
    with esker.inside():
        seen = set()
        for at in count(1):
            folder.reset(esker.root / "start")
            code = folder.exit_code(change, at)
            if folder.seen < at:
                break
            codes.add(code)
            # Most operations only read, so most faults leave a hub that was already checked, but for its random ids.
            files = sorted((path.parent.parent.name, path.name) for path in folder.hub.folder.rglob("*.*"))
            if (state := (code, *files)) not in seen:
                seen.add(state)
                change.check(folder.hub, code, in_doubt=kind == "outage")
                change.finish(folder.hub)
        assert api.hub_verify(events=SILENT).problems == ()
    record_property("fault_points", at - 1)
    assert codes >= {"kill": {None}, "signal": {130, 5}}.get(kind, {1, 5})


def test_every_write_to_s3_can_be_repeated(esker, monkeypatch, s3, web, change):
    bucket = FaultyBucket(esker, monkeypatch, s3, web)
    with esker.inside():
        bucket.reset(esker.root / "start")
        assert (bucket.exit_code(change, every_write_thrice()), bucket.struck > 0) == (0, True)
        change.check(bucket.hub, 0)
        change.check_finished(bucket.hub)


@pytest.mark.parametrize("change", [compact], indirect=True)
@pytest.mark.parametrize("part", ["/_archives/", "/_log/0", "/_releases/"])
def test_an_outage_of_s3(esker, monkeypatch, s3, web, change, part):
    bucket = FaultyBucket(esker, monkeypatch, s3, web)
    with esker.inside():
        bucket.reset(esker.root / "start")
        code = bucket.exit_code(change, outage_from(part))
        assert code != 0
        change.check(bucket.hub, code, in_doubt=True)
        change.finish(bucket.hub)
