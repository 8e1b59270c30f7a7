import hashlib

import pytest

from esker.contract.manifest import ARTIFACTS

DATA = "/acme/t.x/data.parquet"


@pytest.fixture
def hub(hub, parcel):
    hub.client().publish(parcel).raise_for_status()
    return hub


def test_artifacts_come_from_the_log_and_not_from_the_plain_copies(hub):
    for name in ARTIFACTS:
        copy = hub.store / "acme/t.x" / name
        content = copy.read_bytes()
        copy.write_bytes(b"stale")
        for selector in ("", "@1.0.0", "@^1", "@1.0.0+r1"):
            answer = hub.http.get(f"/acme/t.x{selector}/{name}")
            assert answer.content == content
            assert answer.headers["ETag"] == f'"{hashlib.sha256(content).hexdigest()}"'
        assert hub.http.head(f"/acme/t.x/{name}").headers["Content-Length"] == str(len(content))


def test_ranges(hub, parcel):
    data = parcel.files["data.parquet"]
    size = len(data)
    for asked, status, content, told in [
        ("0-3", 206, data[:4], f"bytes 0-3/{size}"),
        ("0-0", 206, data[:1], f"bytes 0-0/{size}"),
        ("-4", 206, data[-4:], f"bytes {size - 4}-{size - 1}/{size}"),
        ("10-", 206, data[10:], f"bytes 10-{size - 1}/{size}"),
        ("10-99999999999999999999", 206, data[10:], f"bytes 10-{size - 1}/{size}"),
        ("-999999", 206, data, f"bytes 0-{size - 1}/{size}"),
        (f"{size}-", 416, b"", f"bytes */{size}"),
        ("-0", 416, b"", f"bytes */{size}"),
        ("5-2", 200, data, None),
        ("0-1,4-5", 200, data, None),
    ]:
        answer = hub.http.get(DATA, headers={"Range": f"bytes={asked}"})
        assert (answer.status_code, answer.content, answer.headers.get("Content-Range")) == (status, content, told)


def test_conditions_and_cors(hub):
    tag = hub.http.head(DATA).headers["ETag"]
    for headers, status in [
        ({"If-None-Match": f'"other", W/{tag}'}, 304),
        ({"If-None-Match": '"other"'}, 200),
        ({"If-Range": tag, "Range": "bytes=0-3"}, 206),
        ({"If-Range": '"other"', "Range": "bytes=0-3"}, 200),
        ({"If-Match": '"other"'}, 412),
    ]:
        answer = hub.http.get(DATA, headers=headers)
        assert (answer.status_code, answer.headers["Access-Control-Allow-Origin"]) == (status, "*")
    assert "Range" in hub.http.options(DATA).headers["Access-Control-Allow-Headers"]


def test_nothing_else_in_the_store_is_served(hub):
    (hub.store / "acme/t.x/notes.txt").write_text("private")
    for path in (
        *("/acme/t.x/notes.txt", "/acme/t.x@2.0.0/data.parquet", "/acme/t.y/data.parquet", "/acme/t.x/_releases/"),
        *(
            "/acme/t.x/_log/00000002.json",
            "/%2e%2e/.esker/accounts.db",
            "/_assets/page.html",
            "/nobody",
            "/a/b/c/d/e/f",
        ),
    ):
        answer = hub.http.get(path)
        assert answer.status_code == 404, path
        assert str(hub.store) not in answer.text


def test_a_yank_hides_a_release_and_a_purge_removes_it(hub):
    def statuses(**options):
        yank = {"version": "1.0.0", "release": 1, "reason": "leak", **options}
        hub.client().send("POST", "yank", json=yank).raise_for_status()
        return [hub.http.get(path).status_code for path in (DATA, "/acme/t.x@1.0.0+r1/data.parquet", stored)]

    stored = "/" + str(next(hub.store.glob("acme/t.x/_releases/*/data.parquet")).relative_to(hub.store))
    profiles = hub.admin.root / ".esker/server/profiles"
    assert statuses() == [404, 200, 200]
    assert statuses(undo=True) == [200, 200, 200]
    assert list(profiles.iterdir())
    assert statuses(purge=True) == [404, 404, 404]
    assert not list(profiles.iterdir())


def test_a_cut_file_is_an_error_and_never_a_short_download(hub):
    next(hub.store.glob("acme/t.x/_releases/*/data.parquet")).write_bytes(b"PAR1")
    assert hub.http.get(DATA).status_code == 500
    assert "does not have the size" in hub.log[0]


def test_openapi_describes_the_routes(hub):
    described = hub.http.get("/openapi.json").json()
    assert {"/_api/{owner}/{id}/commit", "/{owner}/{name}/{artifact}", "/_esker.json"} <= set(described["paths"])
    assert described["paths"]["/_api/{owner}/{id}/commit"]["post"]["security"]
    assert {"Proposal", "Manifest", "Failure"} <= set(described["components"]["schemas"])
    assert hub.http.get("/docs").status_code == 404
