"""What must hold on every kind of hub. A subclass named Test... provides the fixture `backend`."""

import hashlib
import json
import shutil
from dataclasses import dataclass, field

import fsspec
import pytest
import yaml
from fsspec.implementations.local import LocalFileSystem

import esker as library
from esker.contract.manifest import ARTIFACTS
from harness import Workspace, declared
from harness.releases import FIELDS, publish, pulled


@dataclass
class Backend:
    """`writer` can push as acme, and `reader` is another project. `store` is the URL of the hub's files, for `fs`."""

    writer: Workspace
    reader: Workspace
    store: str
    fs: fsspec.AbstractFileSystem = field(default_factory=LocalFileSystem)

    def file(self, path):
        """The content of one of the hub's files, or None."""
        return self.fs.cat_file(f"{self.store}/{path}") if self.fs.exists(f"{self.store}/{path}") else None

    def copy_of(self, folder):
        """The number of the release that a folder of plain copies shows, whole, or None if it is empty."""
        files = {name: self.file(f"acme/{folder}/{name}") for name in ARTIFACTS}
        if not any(files.values()):
            return None
        manifest = json.loads(files.pop("manifest.json"))
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        assert hashes == {name: artifact["sha256"] for name, artifact in manifest["artifacts"].items()}
        return manifest["release"]

    def upload_of(self, number):
        return "acme/t.x/_releases/" + json.loads(self.file(f"acme/t.x/_log/{number:08d}.json"))["upload_id"]

    def upkeep(self, command, code=0):
        return self.writer(command, "--store", self.store, code=code)


class HubSuite:
    def test_each_kind_of_reference_finds_its_release(self, backend):
        writer, reader = backend.writer, backend.reader
        publish(writer, 1)
        publish(writer, 2, version="1.10.0")
        publish(writer, 3, "--force-major", version="2.0.0")
        publish(writer, 4)
        found = {"": 3, "@1.0.0": 4, "@^1": 2, "@^1.2": 2, "@^2.0.0": 3, "@1.0.0+r1": 1}
        assert {suffix: pulled(reader, f"acme/t.x{suffix}")[0][1] for suffix in found} == found
        assert [backend.copy_of(f"t.x{suffix}") for suffix in ("", "@1.0.0", "@1.10.0", "@2.0.0")] == [3, 4, 2, 3]
        assert "superseded by 2.0.0" in reader("pull", "acme/t.x@^1").err
        assert "1.0.0, 1.10.0, 2.0.0" in reader("pull", "acme/t.x@^1.11", code=1).err
        assert "acme/t.x@1.10.0+r2" in reader("pull", "acme/t.x@1.0.0+r2", code=1).err
        assert "no dataset acme/t.y" in reader("pull", "acme/t.y", code=1).err
        first, last = (reader.json("manifest", f"acme/t.x@1.0.0+r{n}")["manifest"] for n in (1, 4))
        assert (first["supersedes"], last["supersedes"]) == (None, first["run_id"])
        assert pulled(reader, f"acme/t.x@{first['published_at']}") == [("a", 1)]
        assert [h["release"] for h in reader.json("trace", "acme/t.x", "--key=a", "--history")["history"]] == [1, 2, 3]
        assert [r["release"] for r in reader.json("releases", "acme/t.x@^1")["releases"]] == [4, 2, 1]

    def test_the_gate_and_unchanged(self, backend):
        writer = backend.writer
        publish(writer, 1)
        assert publish(writer, 1).lines[-1] == "  unchanged acme/t.x@1.0.0"
        assert (
            "required bump: major" in publish(writer, 1, version="1.1.0", fields=FIELDS | {"n": "string"}, code=1).err
        )
        assert backend.file("acme/t.x/_log/00000002.json") is None
        assert len(backend.fs.ls(f"{backend.store}/acme/t.x/_releases")) == 1

    def test_yank_undo_and_purge(self, backend):
        writer, reader = backend.writer, backend.reader
        publish(writer, 1)
        publish(writer, 2)
        assert writer("yank", "acme/t.x@1.0.0+r2", "--reason", "wrong").lines == ["  yanked acme/t.x@1.0.0+r2"]
        assert (pulled(reader), backend.copy_of("t.x")) == ([("a", 1)], 1)
        assert "was yanked: wrong" in reader("pull", "acme/t.x@1.0.0+r2").err
        assert "yank --undo" in publish(writer, 2, code=1).err
        assert "already yanked" in writer("yank", "acme/t.x@1.0.0+r2", "--reason", "wrong").out

        writer("yank", "acme/t.x@1.0.0+r1", "--reason", "leak", "--purge")
        assert (backend.copy_of("t.x"), backend.copy_of("t.x@1.0.0")) == (None, None)
        assert backend.file(f"{backend.upload_of(1)}/data.parquet") is None
        assert "no live release" in reader("pull", "acme/t.x", code=1).err
        assert "purged" in reader("pull", "acme/t.x@1.0.0+r1", code=1).err
        assert "cannot be undone" in writer("yank", "acme/t.x@1.0.0+r1", "--undo", code=1).err

        writer("yank", "acme/t.x@1.0.0+r2", "--undo")
        assert (pulled(reader), backend.copy_of("t.x")) == ([("a", 2)], 2)
        assert [r["status"] for r in reader.json("releases", "acme/t.x")["releases"]] == ["live", "purged"]
        backend.upkeep("hub.verify")

    def test_a_yank_reaches_what_was_built_from_it(self, backend):
        writer, reader = backend.writer, backend.reader
        for id, upstream in (("t.y", "t.x"), ("t.z", "t.y")):
            keys = {"source": {"pipeline": upstream}, "consumers": [{"name": f"Board of {id}"}]}
            writer.pipeline(id, schema_version="1.0.0", fields=FIELDS, **keys)
        for n in (1, 2):
            publish(writer, n)
            writer.push(id="t.y")
            writer.push(id="t.z")
        yank = ("yank", "acme/t.x@1.0.0+r2", "--reason", "wrong")
        assert [line.strip() for line in writer(*yank).lines] == [
            "yanked acme/t.x@1.0.0+r2",
            "built from it: acme/t.y@1.0.0+r2 · still live",
            "used by Board of t.y",
            "built from it: acme/t.z@1.0.0+r2 · still live",
            "used by Board of t.z",
        ]
        assert pulled(reader, "acme/t.z") == [("a", 2)]
        writer("yank", "acme/t.y@1.0.0+r2", "--reason", "a fault of its own")
        assert [each["yanked"] for each in writer.json(*yank, "--with-downstream")["downstream"]] == [True]
        assert pulled(reader, "acme/t.z") == [("a", 1)]
        writer(*yank, "--undo", "--with-downstream")
        assert [pulled(reader, f"acme/t.{name}")[0][1] for name in "xyz"] == [2, 1, 2]

    def test_the_heartbeat_is_read_by_tick_and_outlives_upkeep(self, backend):
        writer, path = backend.writer, "acme/t.x/_log/heartbeat.json"
        publish(writer, 1, cadence="yearly")
        assert backend.file(path) is None
        settings = yaml.safe_load((writer.root / "esker.yaml").read_text()) or {}
        writer.write("esker.yaml", yaml.safe_dump(settings | {"heartbeat": True}))
        assert "unchanged" in writer.push().out
        written = backend.file(path)
        for command in ("hub.gc", "hub.repair", "hub.verify"):
            backend.upkeep(command)
        assert backend.file(path) == written is not None
        assert "nothing is due" in writer("tick", "--push").out

    def test_a_lock_restores_the_same_bytes(self, backend):
        writer, reader = backend.writer, backend.reader
        publish(writer, 1)
        reader("add", "acme/t.x@^1.0")
        publish(writer, 2)
        writer("yank", "acme/t.x@1.0.0+r1", "--reason", "wrong")
        shutil.rmtree(reader.root / "home/.esker/cache")
        assert "was yanked" in reader("sync").err
        assert pulled(reader, "t.x") == [("a", 1)]
        reader("upgrade", "--check", code=1)
        reader("upgrade")
        with reader.inside():
            assert declared(library.get("t.x")) == [("a", 2)]

    @pytest.mark.parametrize("damage", [lambda c: c[:9] + b"?" + c[10:], lambda c: c[:-1]], ids=["changed", "cut"])
    def test_a_damaged_file_is_never_returned(self, backend, damage):
        publish(backend.writer, 1)
        path = f"{backend.upload_of(1)}/data.parquet"
        backend.fs.pipe_file(f"{backend.store}/{path}", damage(backend.file(path)))
        backend.reader("pull", "acme/t.x", code=1)
        assert not list((backend.reader.root / "home").rglob("*data.parquet*"))
        assert "hash mismatch" in backend.upkeep("hub.verify", code=1).err

    def test_plain_copies_and_the_hint_are_never_trusted_and_are_mended(self, backend):
        publish(backend.writer, 1)
        publish(backend.writer, 2)
        for mend in (lambda: backend.upkeep("hub.repair"), backend.writer.push):
            backend.fs.pipe_file(f"{backend.store}/acme/t.x/data.parquet", backend.file("acme/t.x/data.parquet")[::-1])
            backend.fs.pipe_file(f"{backend.store}/acme/t.x/_log/head.json", b'{"number": 1}')
            backend.fs.rm_file(f"{backend.store}/acme/t.x@1.0.0/schema.d.ts")
            assert pulled(backend.reader) == [("a", 2)]
            assert "hub.repair" in backend.upkeep("hub.verify", code=1).err
            mend()
            assert (backend.copy_of("t.x"), backend.copy_of("t.x@1.0.0")) == (2, 2)
            assert json.loads(backend.file("acme/t.x/_log/head.json"))["number"] == 2
