"""A fault at every storage operation of push, yank and hub.gc. Readers see a whole release; exit codes are true."""

import os
import shutil
import time
import uuid
from datetime import date
from functools import cache
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness.releases import DATASET, FIELDS, folder_hub, publish, staged

from esker import api
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.contract.references import Reference
from esker.hub.backends.folder import FolderStore
from esker.hub.releases import read_artifact, resolve
from esker.publishing.build import build
from esker.publishing.job import Job
from esker.publishing.options import RunOptions
from esker.publishing.push import Push
from esker.support.errors import explain
from esker.support.events import SILENT
from esker.support.templates import TemplateFiles

pytestmark = pytest.mark.slow

OPERATIONS = ("read", "open", "list", "modified", "create", "upload", "replace", "copy", "delete")
KINDS = ("before", "after", "kill", "signal", "outage")


class Killed(BaseException):
    pass


class Fault:
    """Strikes operation number `at`. After a kill or in an outage, no later operation has any effect."""

    def __init__(self, monkeypatch, kind):
        self.kind, self.at, self.seen = kind, None, 0
        monkeypatch.setattr("esker.hub.commit._PAUSES", (0,))
        for name in OPERATIONS:
            monkeypatch.setattr(FolderStore, name, self._wrapped(getattr(FolderStore, name)))

    def _wrapped(self, operation):
        def faulty(*arguments):
            if self.at is None:
                return operation(*arguments)
            self.seen += 1
            if self.seen >= self.at and self.kind == "kill":
                raise Killed
            if (self.seen == self.at and self.kind == "before") or (self.seen > self.at and self.kind == "outage"):
                raise OSError("injected")
            result = operation(*arguments)
            if self.seen == self.at:
                getattr(result, "close", str)()
                raise KeyboardInterrupt if self.kind == "signal" else OSError("injected")
            return result

        return faulty

    def exit_code(self, at, command):
        """None for a process that was killed."""
        self.at, self.seen = at, 0
        try:
            code = getattr(command(), "exit_code", 0)
        except BaseException as error:
            code = explain(error).exit_code
        finally:
            self.at = None
        return None if self.kind == "kill" and self.seen >= at else code


def push_command(esker):
    esker.dataset(FIELDS, "k,n\na,3\n", key=["k"])
    project = find_project()
    job = Job(project, Registry(project).get("t.x"), RunOptions(push=True), str(uuid.uuid4()), date.today())
    built = build(job, SILENT)
    return lambda: Push(job).publish(built, SILENT), 3


def yank_command(esker):
    return lambda: api.yank("acme/t.x@1.0.0+r2", reason="wrong", events=SILENT), 1


def purge_command(esker):
    return lambda: api.yank("acme/t.x@1.0.0+r2", reason="leak", purge=True, events=SILENT), 1


def gc_command(esker):
    upload_id = staged(folder_hub(esker.root / "hub"), "abandoned").upload_id
    for file in (esker.root / "hub/acme/t.x/_releases" / upload_id).iterdir():
        os.utime(file, (time.time() - 90_000,) * 2)
    return lambda: api.hub_gc(events=SILENT), 2


def value_read(hub):
    """Through the hub's own verified reader, which the cache cannot stand in for."""
    release = resolve(hub, Reference(DATASET))
    return pq.read_table(pa.BufferReader(read_artifact(hub, release, "data.parquet")))["n"][0].as_py()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("prepare", [push_command, yank_command, purge_command, gc_command])
def test_every_fault_point(esker, monkeypatch, record_property, prepare, kind):
    # Nothing here cuts the power, and the disk, git, Jinja and the audit trail would take most of the time.
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr("esker.support.identity._git", lambda *arguments: None)
    monkeypatch.setattr("esker.publishing.artifacts.TemplateFiles", cache(TemplateFiles))
    monkeypatch.setattr("esker.api.hub.record_request", lambda *arguments, **flags: None)
    publish(esker, 1)
    publish(esker, 2)
    folder, start = esker.root / "hub", esker.root / "start"
    hub, fault, codes = folder_hub(folder), Fault(monkeypatch, kind), set()
    with esker.inside():
        command, new_value = prepare(esker)
        shutil.copytree(folder, start)
        for at in count(1):
            shutil.rmtree(folder)
            shutil.copytree(start, folder, copy_function=os.link)
            code = fault.exit_code(at, command)
            if fault.seen < at:
                break
            codes.add(code)
            is_committed = hub.state(DATASET).number == 3
            assert value_read(hub) == (new_value if is_committed else 2), at
            assert code in ((0, 5, None) if is_committed else (1, 130, None, *[5] * (kind == "outage"))), at

            assert getattr(command(), "exit_code", 0) == 0, at
            assert (hub.state(DATASET).number, value_read(hub)) == (3, new_value), at
            assert api.hub_verify(events=SILENT).problems == (), at
            if prepare is gc_command:
                assert len(list((folder / "acme/t.x/_releases").iterdir())) == 2, at
    record_property("fault_points", at - 1)
    assert codes >= {"kill": {None}, "signal": {130, 5}, "outage": {1, 5}}.get(kind, {0, 1})
