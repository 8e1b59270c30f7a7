"""A history that is worth compacting, and what the tests of archives share."""

import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pyarrow.parquet as pq

from esker.contract.archive import ARCHIVE_FILES, FILES, ROWS, SPANS
from esker.hub.archive import packing
from esker.hub.archive.unpacking import ArchiveReader
from esker.support.files import sha256_of
from harness.releases import FIELDS

# Releases 1 to 4 of `push_next`. Entry 5 archived the first three.
STORED = Path(__file__).parents[1] / "stored/compacted-hub-1"


def rows_of(release):
    """`a` changes each time, and only one release has its `only` row."""
    return [("a", release), *((f"k{n}", n * n) for n in range(release, 200)), (f"only{release}", 0)]


def push_next(esker, release, **keys):
    esker.dataset(FIELDS, "k,n\n" + "".join(f"{k},{n}\n" for k, n in rows_of(release)), key=["k"], **keys)
    esker.push()


def ref(number):
    return f"acme/t.x@1.0.0+r{number}"


def archived_keys(hub):
    return {key for path in hub.glob("*/*/_archives/*/rows.parquet") for key in pq.read_table(path)["k"].to_pylist()}


def compute_once(monkeypatch, folder):
    """For a test that repeats one compaction many times: packing and restoring, which touch no store, are cached."""
    packer, restore_data, restored = packing.packer, ArchiveReader.restore_data, {}

    @contextmanager
    def cached_packer(*arguments):
        if not folder.exists():
            with packer(*arguments) as real:
                finish = real.finish
                real.finish = lambda target: (finish(target), shutil.copytree(target, folder))
                yield real
            return
        yield mock.Mock(
            not_smaller=set(),
            continue_from=lambda archive: list(map(archive.file, ARCHIVE_FILES)),
            finish=lambda target: shutil.copytree(folder, target, dirs_exist_ok=True),
        )

    def cached_restore(self, release, target):
        key = release.number, *(sha256_of(self._file(name)) for name in (ROWS, SPANS, FILES))
        if key not in restored:
            restore_data(self, release, target)
            restored[key] = target.read_bytes()
        target.write_bytes(restored[key])

    monkeypatch.setattr(packing, "packer", cached_packer)
    monkeypatch.setattr(ArchiveReader, "restore_data", cached_restore)
