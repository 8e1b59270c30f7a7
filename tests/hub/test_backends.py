import json
from datetime import timedelta

import pytest
from harness import Workspace, free_port
from harness.hub_suite import Backend, HubSuite
from harness.releases import publish, serve_folder, staged

from esker.config.project import find_project
from esker.hub.backends.table import open_store


def on_s3(root, s3, url):
    return Workspace(root, json.dumps({"owner": "acme", "hub": url, "hub_options": s3.options}))


class TestFolder(HubSuite):
    @pytest.fixture
    def backend(self, esker, tmp_path):
        return Backend(esker, Workspace(tmp_path / "reader", "hub: ../project/hub\n"), str(esker.root / "hub"))


class TestS3(HubSuite):
    @pytest.fixture
    def backend(self, tmp_path, s3):
        url = s3.new_hub()
        return Backend(on_s3(tmp_path / "writer", s3, url), on_s3(tmp_path / "reader", s3, url), url, s3.fs)

    def test_search_gc_and_doctor(self, backend, monkeypatch):
        writer = backend.writer
        publish(writer, 1, title="Rainfall")
        assert [found["dataset"] for found in writer.json("search", "rain")["datasets"]] == ["acme/t.x"]
        abandoned = staged(open_store(find_project(writer.root)), "abandoned").upload_id
        assert writer.json("hub.gc")["deleted"] == []
        monkeypatch.setattr("esker.hub.maintenance._GRACE", timedelta(minutes=-1))
        assert writer.json("hub.gc")["deleted"] == [f"acme/t.x/_releases/{abandoned}"]
        assert not [path for path in backend.fs.find(backend.store) if abandoned in path or "probe" in path]
        writer("hub.verify")

    @pytest.mark.parametrize("fault", ["bucket", "secret"])
    def test_a_store_that_cannot_be_read_is_not_an_empty_hub(self, tmp_path, s3, fault):
        options = s3.options | ({"secret": "wrong-secret"} if fault == "secret" else {})
        url = "s3://absent/hub" if fault == "bucket" else s3.new_hub()
        project = Workspace(tmp_path, json.dumps({"owner": "acme", "hub": url, "hub_options": options}))
        project.dataset({"k": "string"})
        for command in (["check", "t.x"], ["pull", "acme/t.x"], ["search"], ["hub.verify"]):
            assert "HubUnreachable" in project(*command, code=1).err


class TestStaticSite(HubSuite):
    @pytest.fixture
    def backend(self, esker, tmp_path, web):
        url = serve_folder(web, esker.root)
        return Backend(esker, Workspace(tmp_path / "reader", f"owner: acme\nhub: {url}/hub\n"), str(esker.root / "hub"))

    def test_it_is_read_only_and_lists_only_with_an_index(self, backend):
        publish(backend.writer, 1)
        assert "read-only" in publish(backend.reader, 2, code=1).err
        assert "read-only" in backend.reader("yank", "acme/t.x@1.0.0+r1", "--reason", "x", code=1).err
        assert "--store" in backend.reader("hub.gc", code=2).err
        assert backend.reader("check", "t.x").lines[1] == "  1.0.0 already published"
        assert "hub.site" in backend.reader("search", code=1).err
        assert "intact" in backend.reader("hub.verify", "acme/t.x").out
        backend.writer.write("hub/_datasets.json", '{"datasets": ["acme/t.x"]}')
        assert "acme/t.x@1.0.0" in backend.reader("search").out

    @pytest.mark.parametrize("status", [403, 410, 500])
    @pytest.mark.usefixtures("no_pauses")
    def test_only_404_means_absent(self, backend, web, status):
        publish(backend.writer, 1)
        files = web.reply
        web.reply = lambda request: (status, {}, b"") if "00000002" in request.path else files(request)
        assert f"hub {status}: " in backend.reader("pull", "acme/t.x", code=1).err

    @pytest.mark.usefixtures("no_pauses")
    def test_locked_and_exact_reads_need_no_network(self, backend, web):
        publish(backend.writer, 1)
        backend.reader("add", "acme/t.x")
        web.reply, web.requests[:] = lambda request: (503, {}, b""), []
        backend.reader("view", "t.x")
        assert not web.requests
        backend.reader("sync")
        assert "read from the cache" in backend.reader("pull", "acme/t.x@1.0.0+r1").err
        backend.reader("pull", "acme/t.x", code=1)
        backend.reader("upgrade", "--check", code=1)


@pytest.mark.usefixtures("no_pauses")
def test_a_closed_port_or_a_missing_folder_is_not_an_empty_hub(esker):
    esker.dataset({"k": "string"})
    assert "there is no hub at" in esker("search", code=1).err
    assert "there is no hub at" in esker("hub.verify", code=1).err
    for url in (f"http://127.0.0.1:{free_port()}", str(esker.root / "esker.yaml")):
        esker.env["ESKER_HUB_URL"] = url
        assert "HubUnreachable" in esker("check", "t.x", code=1).err
