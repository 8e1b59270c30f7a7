"""Faults in the storage under push, yank, hub.gc and hub.repair. Readers see a whole release; exit codes are true."""

import json
import os
import shutil
import uuid
from datetime import date, timedelta
from functools import cache
from itertools import count

import pytest
from harness.faults import Change, FaultyBucket, FaultyFolder, every_write_thrice, outage_from
from harness.releases import FIELDS, folder_hub, publish, staged

from esker import api
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.publishing.build import build
from esker.publishing.job import Job
from esker.publishing.options import RunOptions
from esker.publishing.push import Push
from esker.support.events import SILENT
from esker.support.templates import TemplateFiles

pytestmark = pytest.mark.slow


def push(esker, start):
    esker.dataset(FIELDS, "k,n\na,3\n", key=["k"])
    project = find_project()
    job = Job(project, Registry(project).get("t.x"), RunOptions(push=True), str(uuid.uuid4()), date.today())
    built = build(job, SILENT)
    return Change(lambda: Push(job).publish(built, SILENT), after=(3, 3))


def yank(esker, start):
    return Change(lambda: api.yank("acme/t.x@1.0.0+r2", reason="wrong", events=SILENT), after=(3, 1))


def purge(esker, start):
    return Change(lambda: api.yank("acme/t.x@1.0.0+r2", reason="leak", purge=True, events=SILENT), after=(3, 1))


def gc(esker, start):
    staged(folder_hub(start), "abandoned")
    return Change(
        lambda: api.hub_gc(events=SILENT),
        after=(3, 2),
        is_done=lambda hub: len(hub.store.list("acme/t.x/_releases")) == 2,
    )


def repair(esker, start):
    upload_id = json.loads((start / "acme/t.x/_log/00000002.json").read_text())["upload_id"]
    for path in (f"_releases/{upload_id}/data.parquet", "data.parquet", "_log/head.json"):
        (start / "acme/t.x" / path).unlink()
    return Change(lambda: api.hub_repair(events=SILENT), before=(2, None), after=(2, 2))


CHANGES = [push, yank, purge, gc, repair]


@pytest.fixture
def start(esker, monkeypatch):
    """A copy of a hub with two releases, which a change's function may alter."""
    # Nothing here cuts the power, and the disk, git, Jinja and the audit trail would take most of the time.
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr("esker.support.identity._git", lambda *arguments: None)
    monkeypatch.setattr("esker.publishing.artifacts.TemplateFiles", cache(TemplateFiles))
    monkeypatch.setattr("esker.api.hub.record_request", lambda *arguments, **flags: None)
    monkeypatch.setattr("esker.hub.commit._PAUSES", (0,))
    monkeypatch.setattr("esker.hub.maintenance._GRACE", timedelta(minutes=-1))
    publish(esker, 1)
    publish(esker, 2)
    return shutil.copytree(esker.root / "hub", esker.root / "start")


@pytest.mark.parametrize("kind", FaultyFolder.KINDS)
@pytest.mark.parametrize("prepare", CHANGES)
def test_every_fault_point_in_a_folder(esker, monkeypatch, record_property, start, prepare, kind):
    folder, codes = FaultyFolder(esker, monkeypatch, kind), set()
    with esker.inside():
        change = prepare(esker, start)
        for at in count(1):
            folder.reset(start)
            code = folder.exit_code(change, at)
            if folder.seen < at:
                break
            codes.add(code)
            change.check(folder.hub, code, in_doubt=kind == "outage")
            change.finish(folder.hub)
    record_property("fault_points", at - 1)
    expected = {"kill": {None}, "signal": {130, 5}, "outage": {1, 5}}.get(kind, {0, 1})
    # A command that commits nothing has no point from which on it has succeeded.
    assert codes >= (expected if change.after[0] > change.before[0] else expected - {0, 5})


@pytest.mark.parametrize("prepare", CHANGES)
def test_every_write_to_s3_can_be_repeated(esker, monkeypatch, s3, web, start, prepare):
    bucket = FaultyBucket(esker, monkeypatch, s3, web)
    with esker.inside():
        change = prepare(esker, start)
        bucket.reset(start)
        assert (bucket.exit_code(change, every_write_thrice()), bucket.struck > 0) == (0, True)
        change.check_finished(bucket.hub)


@pytest.mark.parametrize(
    ("prepare", "part"),
    [(push, "/_releases/"), (push, "/_log/0"), (yank, "/_log/0"), (purge, "/_releases/"), (gc, "/_releases/"),
     (repair, "/_releases/")],
)  # fmt: skip
def test_an_outage_of_s3(esker, monkeypatch, s3, web, start, prepare, part):
    bucket = FaultyBucket(esker, monkeypatch, s3, web)
    with esker.inside():
        change = prepare(esker, start)
        bucket.reset(start)
        code = bucket.exit_code(change, outage_from(part))
        assert code != 0
        change.check(bucket.hub, code, in_doubt=True)
        change.finish(bucket.hub)
