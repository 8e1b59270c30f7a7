"""A large local source is hashed while the build's libraries load."""

import hashlib

import pytest

from esker.runs.execute import built_in
from esker.sources import local_files
from esker.support import stamps


@pytest.mark.parametrize("rewritten", [False, True])
def test_an_early_hash_is_used_unless_the_file_is_written_after_it(esker, monkeypatch, rewritten):
    monkeypatch.setattr(local_files, "_LARGE_BYTES", 0)
    monkeypatch.setattr(stamps, "_TICK_NANOSECONDS", 0)
    esker.dataset({"n": "integer"}, "n\n1\n")
    (source,) = esker.root.rglob("*.csv")
    hashed, real = [], stamps.sha256_of

    def stamp_early(paths):
        stamps.stamp_early(paths)
        assert stamps._early[source].stamp(source)
        if rewritten:
            source.write_text("n\n22\n")

    monkeypatch.setattr(stamps, "sha256_of", lambda path: hashed.append(path) or real(path))
    monkeypatch.setattr(built_in, "stamp_early", stamp_early)
    esker("run", "t.x")
    assert hashlib.sha256(source.read_bytes()).hexdigest() in (esker.root / "output/t.x.lineage.json").read_text()
    assert len(hashed) == 1 + rewritten
