"""What a hub makes of a store's refusals, and what a push with nothing new costs."""

import json
import time

import pytest
from fsspec.implementations.memory import MemoryFileSystem
from harness.faults import FaultyBucket
from harness.releases import DATASET, publish, pulled, serve_folder

from esker.hub.backends.object_store import FsspecStore
from esker.hub.backends.storage import StorageHub
from esker.hub.errors import HubUnreachable


@pytest.fixture
def bucket(esker, monkeypatch, s3, web):
    return FaultyBucket(esker, monkeypatch, s3, web)


def test_a_failed_second_create_proves_nothing(esker, bucket):
    bucket.fault = lambda request: 500 if request.body.startswith(b"second") else None
    assert "cannot be written" in publish(esker, 1, code=1).err
    assert bucket.hub.state(DATASET) is None


def test_a_store_without_conditional_writes_needs_a_single_writer(esker, bucket):
    bucket.fault = lambda request: 501 if "If-None-Match" in request.headers else None
    assert "hub_single_writer" in publish(esker, 1, code=1).err
    esker.write("esker.yaml", json.dumps(bucket.settings | {"hub_single_writer": True}))
    publish(esker, 1)
    assert "versioning" in esker("yank", "acme/t.x@1.0.0+r1", "--reason", "leak", "--purge").err


@pytest.mark.slow
def test_an_unchanged_push_downloads_no_large_file_until_one_is_rewritten(esker, bucket, monkeypatch):
    monkeypatch.setattr("esker.hub.soundness._ALWAYS_HASHED_BYTES", 0)
    publish(esker, 1)
    bucket.requests.clear()
    assert "unchanged" in publish(esker, 1).text
    assert not [request for request in bucket.requests if request.command == "GET" and ".parquet" in request.path]

    store, path = bucket.hub.store, f"acme/t.x/_releases/{bucket.hub.state(DATASET).upload_id}/data.parquet"
    sound = store.read(path)
    # S3 gives times in whole seconds.
    time.sleep(1)
    store.replace(path, sound[::-1])
    assert "restored" in publish(esker, 1).err
    assert store.read(path) == sound


@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_a_missing_bucket_is_not_an_empty_hub(scheme):
    # As with gcsfs, nothing but a listing of the bucket tells the two apart.
    fs = MemoryFileSystem(skip_instance_cache=True)
    fs.protocol, fs.store, fs.pseudo_dirs = scheme, {}, ["", "/bucket"]
    assert StorageHub(FsspecStore(fs, "/bucket/hub"), "hub").state(DATASET) is None
    with pytest.raises(HubUnreachable, match="no bucket or container named 'typo'"):
        StorageHub(FsspecStore(fs, "/typo/hub"), "hub").state(DATASET)
    assert ("seven days" in FsspecStore(fs, "/bucket").retention) == (scheme == "gs")


@pytest.mark.parametrize("fault", ["503", "dropped", "cut"])
def test_each_read_of_a_static_hub_is_repeated(esker, web, monkeypatch, fault):
    monkeypatch.setattr("esker.hub.backends.static_site._PAUSES", (0,))
    publish(esker, 1)
    url, files = serve_folder(web, esker.root / "hub"), web.reply

    def reply(request):
        status, _, body = files(request)
        if [earlier.path for earlier in web.requests].count(request.path) > 1:
            return status, {}, body
        cut = status, {"Content-Length": len(body)}, body[: len(body) // 2]
        return {"503": (503, {}, b""), "dropped": (None, {}, b""), "cut": cut}[fault]

    web.reply = reply
    assert pulled(esker, "acme/t.x", "--hub", url) == [("a", 1)]


def test_a_site_has_a_page_for_missing_paths(esker):
    publish(esker, 1)
    esker("hub.site", "site")
    assert "Not found" in (esker.root / "site/404.html").read_text()


def test_reading_a_file_on_s3_takes_one_request(s3, bucket):
    bucket.hub.store.replace("there", b"yes")
    store = FsspecStore(type(s3.fs)(**bucket.settings["hub_options"]), bucket.hub.store.root)
    assert (store.read("there"), store.read("absent")) == (b"yes", None)
    assert [request.command for request in bucket.requests] == ["GET", "GET"]
