"""The server as one more kind of hub, also on S3 and over a network that loses things."""

import json

import httpx
import pytest
from harness import Workspace
from harness.hub_suite import Backend, HubSuite
from harness.releases import publish, pulled


class TestServer(HubSuite):
    @pytest.fixture
    def backend(self, hub, esker, tmp_path):
        return Backend(hub.connect(esker), Workspace(tmp_path / "reader", f"hub: {hub.url}\n"), str(hub.store))


def test_a_server_on_s3(start_hub, esker, s3, parcel):
    hub = start_hub(settings=json.dumps({"hub": s3.new_hub(), "hub_options": s3.options}))
    publish(hub.connect(esker), 1)
    assert pulled(esker, "acme/t.x")[0][1] == 1
    assert hub.http.get("/acme/t.x/data.parquet", headers={"Range": "bytes=-4"}).content == b"PAR1"
    assert 'id="sample"' in hub.http.get("/acme/t.x").text

    client = hub.client()
    upload = client.begin()
    assert [client.put(upload, "schema.json", b"{}").status_code for _ in range(2)] == [204, 409]
    assert "data.parquet is missing" in client.commit(upload, parcel, after=1).text
    hub.admin("hub.site", "site")
    hub.admin("hub.verify", "--store", "site")


@pytest.fixture
def lose(monkeypatch):
    """Makes the first `times` requests whose path has this ending fail, before or after they reach the server."""
    send = httpx.HTTPTransport.handle_request

    def arrange(ending, *, arrives, times=1, status=None):
        left = iter(range(times))

        def faulty(transport, request):
            if not request.url.path.endswith(ending) or next(left, None) is None:
                return send(transport, request)
            if arrives:
                send(transport, request).close()
            if status:
                return httpx.Response(status, text="<h1>From a proxy</h1>")
            raise httpx.ReadError("connection reset")

        monkeypatch.setattr(httpx.HTTPTransport, "handle_request", faulty)

    return arrange


@pytest.mark.parametrize("arrives", [False, True])
@pytest.mark.usefixtures("no_pauses")
def test_a_lost_request_or_answer_changes_the_hub_once(hub, esker, lose, arrives):
    for number, (ending, status) in enumerate([("/data.parquet", None), ("/commit", None), ("/commit", 504)], 1):
        lose(ending, arrives=arrives, status=status)
        assert publish(hub.connect(esker), number).lines[-1] == "  pushed acme/t.x@1.0.0"
    lose("/yank", arrives=arrives)
    esker("yank", "acme/t.x@1.0.0+r3", "--reason", "wrong")
    assert hub.http.get("/acme/t.x/_log/head.json").json()["number"] == 4


@pytest.mark.usefixtures("no_pauses")
def test_a_change_that_is_never_confirmed_has_an_unknown_outcome(hub, esker, lose):
    publish(hub.connect(esker), 1)
    lose("/commit", arrives=False, times=99, status=504)
    assert "outcome is unknown" in publish(esker, 2, code=5).err
    lose("/yank", arrives=True, times=99)
    assert "outcome is unknown" in esker("yank", "acme/t.x@1.0.0+r1", "--reason", "wrong", code=5).err


@pytest.mark.usefixtures("no_pauses")
def test_a_failing_store_is_a_failure_and_its_details_stay_in_the_log(hub, esker, monkeypatch):
    def full(*args):
        raise OSError("no space left on /secret/path")

    monkeypatch.setattr("esker.hub.backends.folder.FolderStore.upload", full)
    refusal = publish(hub.connect(esker), 1, code=1).err
    assert "hub 503: " in refusal
    assert "/secret/path" not in refusal
    assert "/secret/path" in hub.log[0]
