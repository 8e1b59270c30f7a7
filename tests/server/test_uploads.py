"""What the server does with a client that skips Esker's own checks."""

import io
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness.server import Parcel
from harness.services import wait_until

from esker.build.parquet import data_hash
from esker.server.accounts.access import RateLimit
from esker.server.uploads import inspector

OTHER_HASH = "sha256:" + "0" * 64
YANK = {"version": "1.0.0", "release": 1, "reason": "wrong"}


def parquet(parcel, change):
    written = io.BytesIO()
    pq.write_table(change(pq.read_table(io.BytesIO(parcel.files["data.parquet"]))), written, compression="zstd")
    return parcel.with_file("data.parquet", written.getvalue())


def swapped(parcel, name, content):
    """The manifest is left as it was."""
    return Parcel({n: c for n, c in (parcel.files | {name: content}).items() if c is not None}, parcel.manifest)


def test_the_server_writes_the_number_the_time_and_the_person(hub, parcel):
    lies = {"produced_by": "else@example.org", "release": 9, "published_at": "2001-01-01T00:00:00Z"}
    entry = json.loads(hub.client().publish(parcel.copy(**lies, supersedes=parcel.manifest["run_id"])).json()["entry"])
    manifest = hub.http.get("/acme/t.x/manifest.json").json()
    assert (manifest["release"], manifest["supersedes"]) == (1, None)
    assert manifest["produced_by"] == entry["actor"] == "first@example.org"
    assert manifest["published_at"] > "2002"
    assert json.loads(hub.client().send("POST", "yank", json=YANK).json()["entry"])["actor"] == "first@example.org"


def test_every_write_needs_a_live_token_and_a_member(hub, parcel):
    member = hub.client()
    member.publish(parcel).raise_for_status()
    upload, revoked, before = member.upload(parcel), hub.token(), hub.visible()
    hub.accounts.revoke_token(revoked)
    tokens = {"x": 401, revoked: 401, hub.token(lifetime=timedelta(0)): 401, hub.token("second"): 403}
    for token, status in (tokens | {hub.token(owner="first"): 403}).items():
        client = hub.client(token=token)
        answers = (
            client.send("POST", "uploads", json={}),
            client.put(upload, "schema.json", b"{}"),
            client.commit(upload, parcel, after=1),
            client.send("POST", "yank", json=YANK),
            client.send("POST", "mend?version=1.0.0"),
        )
        assert [answer.status_code for answer in answers] == [status] * 5
    assert hub.http.post("/_api/acme/t.x/yank", json=YANK).status_code == 401
    assert hub.visible() == before


@pytest.mark.parametrize("change", ["revoke", "remove"])
def test_the_token_is_checked_again_at_the_last_moment(hub, parcel, monkeypatch, change):
    client, examine = hub.client(), inspector.inspect_in_worker

    def meanwhile(examination, keep):
        hub.accounts.revoke_token(client.token) if change == "revoke" else hub.accounts.remove_member("acme", "first")
        return examine(examination, keep=keep)

    monkeypatch.setattr(inspector, "inspect_in_worker", meanwhile)
    assert client.publish(parcel).status_code == {"revoke": 401, "remove": 403}[change]
    assert not hub.visible()


def test_files_that_are_not_what_the_manifest_says_are_refused(start_hub, parcel):
    hub = start_hub(settings="limits: {writes_per_second: 1000}")
    files, artifacts = parcel.files, parcel.manifest["artifacts"]
    other_values = parquet(parcel, lambda table: table.take([1, 0]))
    other_type = parquet(parcel, lambda table: table.set_column(1, "n", pa.array(["1", "2"])))
    cases = [
        (swapped(parcel, "data.parquet", files["data.parquet"][:-1] + b"2"), "data.parquet does not have the hash"),
        (swapped(parcel, "schema.d.ts", b"other"), "schema.d.ts does not have the hash"),
        (swapped(parcel, "lineage.json", None), "lineage.json is missing"),
        (parcel.copy(record_count=3), "has 2 rows, and the manifest says 3"),
        (parcel.copy(data_hash=OTHER_HASH), "data_hash is not"),
        (parcel.copy(source_digest=OTHER_HASH), "source_digest is not"),
        (parcel.copy(content_hash=OTHER_HASH), "malformed"),
        (parcel.copy(owner="second"), "not of acme/t.x"),
        (parcel.copy(schema_version="../1.0.0"), "malformed"),
        (parcel.copy(artifacts={"data.parquet": artifacts["data.parquet"]}), "exactly these artifacts"),
        (parcel.copy(artifacts=artifacts | {"index.html": artifacts["schema.json"]}), "exactly these artifacts"),
        (other_values, "data_hash is not"),
        (other_type, "does not have the schema"),
        (parcel.with_file("data.parquet", b"PAR1 and no more"), "data.parquet cannot be read"),
        (parcel.with_file("schema.json", b"[]"), "not one that Esker writes"),
        (parcel.with_file("schema.json", files["schema.json"].replace(b"t.x", b"t.y")), "another dataset"),
        (parcel.with_file("schema.arrow", pa.schema([]).serialize().to_pybytes()), "schema.arrow is not"),
        (parcel.with_file("schema.arrow", b""), "schema.arrow cannot be read"),
        (parcel.with_file("lineage.json", b"{}"), "not a lineage file"),
    ]
    for spoilt, said in cases:
        answer = hub.client().publish(spoilt)
        assert (answer.status_code, said in answer.json()["message"]) == (422, True), (said, answer.text)
    assert not hub.visible()
    assert hub.http.get("/acme/t.x/manifest.json").status_code == 404


def test_rows_that_break_the_schema_are_refused(start_hub, tmp_path):
    hub = start_hub(settings="limits: {writes_per_second: 1000}")
    fields = {
        "k": {"type": "string", "pattern": "^[a-z]$"},
        "n": {"type": "integer", "maximum": 9, "unique": True},
        "e": {"type": "string", "enum": ["x"]},
        "p": "period",
        "f": "number",
        "l": {"type": "list", "items": {"type": "integer", "minimum": 0}},
    }
    good = Parcel.built(tmp_path / "good", fields, "k,n,e,p,f,l\na,1,x,2024,1,[1]\nb,2,x,2025,2,[2]\n", key=["k"])
    cases = [
        ("k", pa.array([b"a", b"\xff"]).view(pa.string()), "k is not UTF-8"),
        ("k", ["a", "a"], "the key (k) has repeated"),
        ("k", ["a", "B"], "k does not match"),
        ("n", [1, 10], "n is above maximum 9"),
        ("n", [1, 1], "unique field n has repeated"),
        ("e", ["x", "X"], "e is not in its enum"),
        ("p", ["2024", "soon"], "p is not a valid period"),
        ("f", [1.0, float("nan")], "f is not a finite"),
        ("l", [[1], [2, -1]], "l[] is below minimum 0"),
        ("esker_lineage_id", ["other", "other"], "is not a batch in lineage.json"),
    ]
    for name, values, said in cases:
        answer = hub.client().publish(with_column(good, name, values, tmp_path))
        assert (answer.status_code, said in answer.json()["message"]) == (422, True), (said, answer.text)
    assert not hub.visible()
    hub.client().publish(good).raise_for_status()


def with_column(parcel, name, values, scratch):
    """A copy with other values, whose manifest is true of them."""

    def change(table):
        field = table.schema.field(name)
        return table.set_column(table.schema.get_field_index(name), field, pa.array(values, field.type))

    changed = parquet(parcel, change)
    (scratch / "changed.parquet").write_bytes(changed.files["data.parquet"])
    return changed.copy(data_hash=data_hash(scratch / "changed.parquet"))


def with_forged_sizes(parcel):
    """Its footer says that each column of over a megabyte unpacks to one byte."""
    content = parcel.files["data.parquet"]
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    footer, group = content[start:], pq.read_metadata(io.BytesIO(content)).row_group(0)
    for size in (group.column(n).total_uncompressed_size for n in range(group.num_columns)):
        if size > 2**20:
            # Thrift writes twice the number, seven bits to a byte.
            *low, high = (2 * size >> shift & 127 for shift in range(0, (2 * size).bit_length(), 7))
            footer = footer.replace(
                bytes([*(128 | bits for bits in low), high]), bytes([130, *[128] * (len(low) - 1), 0])
            )
    forged = content[:start] + footer
    assert pq.read_metadata(io.BytesIO(forged)).row_group(0).column(0).total_uncompressed_size == 1
    return parcel.with_file("data.parquet", forged)


@pytest.mark.slow
@pytest.mark.parametrize("footer", [lambda parcel: parcel, with_forged_sizes], ids=["true", "forged"])
def test_a_small_upload_that_decodes_large_is_read_under_a_memory_limit(start_hub, parcel, footer):
    hub = start_hub(settings="limits: {upload_memory_bytes: 200MiB}")
    long = parquet(parcel, lambda table: table.set_column(0, table.field(0), pa.array(["x" * 2**26, "y" * 2**26])))
    answer = hub.client().publish(footer(long))
    assert (answer.status_code, "upload_memory_bytes" in answer.text) == (413, True), answer.text


def test_only_a_releases_own_bytes_can_be_sent_again(hub, parcel):
    client, data = hub.client(), parcel.files["data.parquet"]
    client.publish(parcel).raise_for_status()
    assert client.send("PUT", "releases/1/data.parquet", content=data[::-1]).status_code == 422
    assert client.send("PUT", "releases/2/data.parquet", content=data).status_code == 404
    assert hub.client("second").send("PUT", "releases/1/data.parquet", content=data).status_code == 403
    assert hub.client("second").send("POST", "releases/1/restore").status_code == 403
    client.send("POST", "yank", json=YANK | {"purge": True}).raise_for_status()
    client.send("PUT", "releases/1/data.parquet", content=data).raise_for_status()
    assert not list(hub.store.rglob("data.parquet"))


def test_a_large_upload_is_examined_by_another_process(hub, parcel, monkeypatch):
    monkeypatch.setattr(inspector, "_SMALL_BYTES", 0)
    assert "has 2 rows" in hub.client().publish(parcel.copy(record_count=3)).json()["message"]
    hub.client().publish(parcel).raise_for_status()
    assert 'id="sample"' in hub.http.get("/acme/t.x").text


def test_the_gate_holds_for_a_client_that_skipped_it(hub, parcel, tmp_path):
    client, narrower = hub.client(), Parcel.built(tmp_path / "narrower", {"k": "string"}, "k\na\n")
    client.publish(parcel).raise_for_status()
    before, upload = hub.visible(), client.upload(narrower)
    for version, said in [("1.0.0", "different schema"), ("1.1.0", "field 'n' removed"), ("2.0.0", "--force-major")]:
        answer = client.commit(upload, narrower.copy(schema_version=version), after=1)
        assert (answer.status_code, said in answer.text) == (422, True), answer.text
    assert hub.visible() == before
    client.commit(upload, narrower.copy(schema_version="2.0.0"), after=1, force_major=True).raise_for_status()


def test_names_outside_the_layout_are_refused(hub):
    client = hub.client()
    upload = client.begin()
    for name in ("manifest.json", "index.html", "%2e%2e", "..%2f..%2f_log%2f00000001.json", "data.parquet%00"):
        assert client.put(upload, name, b"x").status_code in (404, 405, 422), name
    for unknown in ("0" * 32, "%2e%2e", "%00"):
        assert client.put(unknown, "schema.json", b"x").status_code == 404
    for dataset in ("acme/index.html", "acme/_log", "acme/t.x@1.0.0", "acme/%2e%2e", "acme/T.X"):
        assert client.send("POST", "uploads", dataset, json={}).status_code == 404, dataset
    headers = {"Authorization": f"Bearer {client.token}"}
    for path in ("/acme/t.x/data.parquet", "/acme/t.x/_log/00000001.json"):
        assert hub.http.put(path, content=b"x", headers=headers).status_code == 405
    assert client.send("DELETE", f"uploads/{upload}/schema.json").status_code == 405
    assert not [path for path in hub.store.rglob("*") if path.is_file()]


def test_an_upload_is_its_users_alone_written_once_and_hidden_until_committed(hub, parcel):
    hub.accounts.add_member("acme", "second", lambda handle: None)
    first, second = hub.client(), hub.client("second")
    upload = first.upload(parcel)
    address = f"/acme/t.x/_releases/{upload}/data.parquet"
    assert first.put(upload, "schema.json", b"{}").status_code == 409
    assert second.put(upload, "schema.json", b"{}").status_code == second.commit(upload, parcel).status_code == 404
    assert first.send("PUT", f"uploads/{upload}/schema.json", "acme/t.y", content=b"{}").status_code == 404
    second.publish(parcel).raise_for_status()
    assert hub.http.get(address).status_code == 404

    assert first.commit(upload, parcel, after=0).json()["type"] == "Overtaken"
    entry = first.commit(upload, parcel, after=1).json()["entry"]
    assert hub.http.get(address).content == parcel.files["data.parquet"]
    assert first.commit(upload, parcel, after=1).json()["entry"] == entry
    assert first.commit(upload, parcel, after=2).json()["type"] == "AlreadyExists"


def test_an_abandoned_upload_leaves_nothing_and_can_be_sent_again(hub, parcel):
    client = hub.client()
    upload, scratch = client.begin(), hub.admin.root / ".esker/server/scratch"
    head = f"PUT /_api/acme/t.x/uploads/{upload}/data.parquet HTTP/1.1\r\nHost: hub\r\nContent-Length: 999\r\n"
    with socket.create_connection(("127.0.0.1", httpx.URL(hub.url).port)) as connection:
        connection.sendall(f"{head}Authorization: Bearer {client.token}\r\n\r\nPAR1".encode())
        wait_until(lambda: list(scratch.iterdir()))
    wait_until(lambda: not list(scratch.iterdir()))
    assert not list(hub.store.rglob("data.parquet"))
    assert "data.parquet is missing" in client.commit(upload, parcel).text
    for name, content in parcel.files.items():
        client.put(upload, name, content).raise_for_status()
    client.commit(upload, parcel).raise_for_status()
    assert not hub.log


def test_each_size_limit(start_hub, esker):
    sizes = {"data.parquet": ("parquet", 9000), "lineage.json": ("lineage", 8000), "schema.json": ("other", 7000)}
    keys = ", ".join(f"upload_{key}_bytes: {size}" for key, size in sizes.values())
    hub = start_hub(settings=f"limits: {{{keys}}}")
    client = hub.client()
    upload = client.begin()
    for name, (key, size) in sizes.items():
        for answer in (
            client.send("POST", "uploads", json={"sizes": {name: size + 1}}),
            client.put(upload, name, bytes(size + 1)),
            client.put(upload, name, iter([bytes(size), b"x"])),
        ):
            assert (answer.status_code, f"upload_{key}_bytes" in answer.text) == (413, True)
        client.put(upload, name, bytes(size)).raise_for_status()
    assert client.send("POST", "yank", json=YANK | {"reason": "x" * 7000}).status_code == 413
    assert client.send("POST", "yank", content=iter([b"{}"])).status_code == 411

    hub.connect(esker).dataset({"k": "string"}, "k\n" + "\n".join(str(n**9) for n in range(3000)))
    refusal = esker.push(code=1).err
    assert "hub 413: data.parquet is larger" in refusal
    assert "upload_parquet_bytes" in refusal
    esker.dataset({"k": "string"}, "k\na\n")
    esker.push()


def test_the_default_size_limits(hub):
    for name, size in {"data.parquet": 100 * 2**30, "lineage.json": 2**30, "schema.d.ts": 16 * 2**20}.items():
        answers = [hub.client().send("POST", "uploads", json={"sizes": {name: n}}) for n in (size, size + 1)]
        assert [answer.status_code for answer in answers] == [201, 413]


def test_a_rate_allows_a_burst_and_then_its_average():
    now = [0.0]
    rate = RateLimit(20, lambda: now[0])
    assert [rate.admits("first") for _ in range(41)] == [True] * 40 + [False]
    assert rate.admits("second")
    for moment, admitted in ((0.5, 10), (1000, 40)):
        now[0] = moment
        assert sum(rate.admits("first") for _ in range(99)) == admitted


def test_too_many_requests_get_429_and_esker_waits(start_hub, esker):
    hub = start_hub(settings="limits: {reads_per_second: 5, writes_per_second: 2}")
    flooder = {"Authorization": f"Bearer {hub.token('second')}"}
    for method, path, key in (("GET", "/_api/whoami", "reads"), ("POST", "/_api/second/t.x/uploads", "writes")):
        answers = (hub.http.request(method, path, headers=flooder, json={}) for _ in range(500))
        refused = next(answer for answer in answers if not answer.is_success)
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        assert f"{key}_per_second" in refused.text
    hub.connect(esker).dataset({"k": "string"}, "k\na\n")
    assert esker.push().lines[-1] == "  pushed acme/t.x@1.0.0"


def test_two_servers_share_a_store_and_accounts(start_hub, parcel, postgres):
    one = start_hub(accounts=postgres)
    two = start_hub("other", accounts=postgres, store=str(one.store))
    uploads = [one.client().upload(parcel) for _ in range(4)]

    def commit(server, upload):
        client = server.client()
        answers = (client.commit(upload, parcel, after) for after in range(4))
        return json.loads(next(answer for answer in answers if answer.status_code != 409).json()["entry"])["number"]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(commit, [one, two] * 2, uploads)) == [1, 2, 3, 4]
    one.admin("hub.verify", "--store", one.store)


def test_an_exact_release_comes_from_the_cache_when_the_server_is_damaged(hub, esker):
    hub.connect(esker).dataset({"k": "string"}, "k\na\n")
    esker.push()
    esker("pull", "acme/t.x@1.0.0+r1")
    next(hub.store.rglob("00000001.json")).write_text("{")
    assert "hub 500" in esker("pull", "acme/t.x", code=1).err
    assert "read from the cache" in esker("pull", "acme/t.x@1.0.0+r1").err
