"""Archived releases through the hub server."""

import shutil

import pyarrow as pa
import pyarrow.parquet as pq
from harness import declared
from harness.archives import STORED, archived_keys, ref, rows_of
from harness.releases import pulled


def test_an_archived_release_is_read_shown_and_purged(hub, esker):
    shutil.copytree(STORED, hub.store, dirs_exist_ok=True)
    hub.connect(esker)
    assert pulled(esker, ref(1)) == rows_of(1)
    esker("hub.verify")
    assert declared(pq.read_table(pa.BufferReader(hub.http.get(f"/{ref(2)}/data.parquet").content))) == rows_of(2)
    (archive,) = hub.store.glob("acme/t.x/_archives/*")
    rows = f"/{archive.relative_to(hub.store)}/rows.parquet"
    assert hub.http.get(rows).status_code == 200
    esker("yank", ref(2), "--purge", "--reason", "leak")
    assert "only2" not in archived_keys(hub.store)
    assert hub.http.get(rows).status_code == 404
    assert pulled(esker, ref(3)) == rows_of(3)
    esker("yank", ref(4), "--reason", "wrong")
    assert "k3" in hub.http.get("/acme/t.x").text
    assert not hub.log
