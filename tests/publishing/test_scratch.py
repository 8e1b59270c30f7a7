"""The folders for a build's working files."""

import errno
import os

import pytest

from esker.build.parquet import DatasetWriter


@pytest.mark.parametrize(("command", "named"), [("run", ".esker/scratch"), ("preview", "TMPDIR")])
def test_a_full_disk_names_the_folder(esker, monkeypatch, command, named):
    def write(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(DatasetWriter, "write", write)
    esker.dataset({"a": "integer"}, "a\n1\n")
    error = esker(command, "t.x", code=1).err
    assert "DiskFull" in error
    assert named in error
