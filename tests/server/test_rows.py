"""Pages of rows and CSV files, live and static."""

import json
import shutil
import socket
import threading
from urllib.parse import urljoin

import httpx
import lxml.html
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import Workspace
from harness.archives import STORED, ref, rows_of
from harness.every_kind import push_every_kind
from harness.releases import publish
from harness.server import running
from harness.services import wait_until

from esker.server.rows import live

BIG = 2**63 - 1
OPTIONAL = {"required": False}
FIELDS = {
    "order": "integer",
    "text": {"type": "string", **OPTIONAL},
    "price": {"type": "decimal", "scale": 2, "precision": 38, **OPTIONAL},
    "ratio": {"type": "number", **OPTIONAL},
    "at": {"type": "datetime", **OPTIONAL},
    "p": {"type": "period", **OPTIONAL},
    "tags": {"type": "list", "items": "string", **OPTIONAL},
    "flag": {"type": "boolean", **OPTIONAL},
}
WIDE = "1" * 30
RECORDS = [
    [BIG, "O'Brien; --", f"{WIDE}.10", 0.1 + 0.2, "2024-01-01T01:00:00.000001+01:00", "2024", ["Red"], True],
    [BIG - 1, "", f"{WIDE}.11", 0.3, "2024-01-01T00:00:00Z", "2024-Q1", [], False],
    [3, None, None, None, None, None, None, None],
    [4, "100%_Ü", "-1.00", 1e-300, "1969-12-31T23:59:59Z", "2023-12", ["green", "blue"], True],
]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A hub with RECORDS as t.x, and as t.many, more rows than a row group holds."""
    with running(tmp_path_factory.mktemp("hub")) as hub:
        esker = hub.connect(Workspace(tmp_path_factory.mktemp("project")))
        # Only a typed source can hold empty text.
        esker.dataset(FIELDS, b"", file="in.parquet")
        records = pa.Table.from_pylist([dict(zip(FIELDS, row, strict=True)) for row in RECORDS])
        pq.write_table(records, esker.root / "pipelines/t.x/in.parquet")
        many = "n,rest\n" + "".join(f"{n},{n % 1000}\n" for n in range(130_000))
        esker.dataset({"n": "integer", "rest": "integer"}, many, id="t.many")
        esker.push()
        esker.push(id="t.many")
        hub.publisher = esker
        yield hub


def tree(answer, status=200):
    assert answer.status_code == status, answer.text
    return lxml.html.fromstring(answer.text)


def cells(page):
    return [[cell.text_content() for cell in row.iter("td")] for row in page.xpath("//table[@class='data']/tbody/tr")]


def numbers(page):
    return [int(text) for text in page.xpath("//tbody/tr/th/button/text()")]


def alert(answer, status):
    return tree(answer, status).xpath("//*[@role='alert']")[0].text_content()


@pytest.mark.parametrize("address", ["/acme/t.x", "/acme/t.x/rows"])
def test_values_are_exact_and_a_row_names_its_source(shop, address):
    page = tree(shop.http.get(address))
    first = [str(BIG), "O'Brien; --", f"{WIDE}.10", "0.30000000000000004", "2024-01-01T00:00:00.000001Z", "2024"]
    assert cells(page)[0] == [*first, '["Red"]', "true"]
    assert page.xpath("//tbody/tr/td[2]/i/text()") == ["empty", "null"]
    (batch,) = shop.publisher.lineage()["batches"]
    fetched = batch["fetched_at"][:19].replace("T", " ") + " UTC"
    assert [each.text_content() for each in page.xpath("//*[@id='row-4']/dd")] == [batch["source_url"], "4", fetched]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        (f"field=order&test=eq&value={BIG - 1}", [2]),
        (f"field=price&test=gt&value={WIDE}.1", [2]),
        ("field=ratio&value=0.3", [2]),
        ("field=at&test=gt&value=2024-01-01T02:00:00%2B02:00", [1]),
        ("field=text&test=eq&value=O'Brien; --", [1]),
        ("field=text&test=eq&value=", [2]),
        ("field=text&test=null&value=", [3]),
        ("field=text&test=ne&value=", [1, 3, 4]),
        ("field=text&test=has&value=%25_ü", [4]),
        ("field=tags&test=has&value=RE", [1, 4]),
        ("field=p&test=ge&value=2024-01", [1, 2]),
        ("field=p&test=le&value=2024-06", [2, 4]),
        ("field=p&test=lt&value=2024", [4]),
        ("field=flag&test=eq&value=true&field=price&test=lt&value=0&field=&test=eq&value=", [4]),
        ("sort=p", [4, 2, 1, 3]),
        ("sort=-price", [2, 1, 4, 3]),
        ("field=tags&test=set&sort=-flag", [1, 4, 2]),
        ("row=2", [2]),
        ("row=5", []),
        ("sort=order&page=999999999999999", []),
    ],
)
def test_filters_and_sorts(shop, query, found):
    assert numbers(tree(shop.http.get(f"/acme/t.x/rows?{query}"))) == found


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("field=prize&value=1", "there is no field 'prize'; did you mean 'price'?"),
        ('sort=order" DESC', "there is no field"),
        ("field=&value=1", "choose the field"),
        ("field=order&value=1 OR true", "is not a plain number"),
        ("field=at&value=yesterday", "is not a datetime such as"),
        ("field=order&test=like&value=1", "there is no test 'like'"),
        ("field=order&test=has&value=1", "'contains' is for text"),
        ("field=tags&value=red", "cannot be compared"),
        ("sort=tags", "cannot be sorted"),
        ("page=0", "a page is a number from 1"),
        ("field=order&value=1&" * 11, "up to 10 filters"),
    ],
)
def test_a_bad_query_is_explained_beside_the_form(shop, query, said):
    answer = shop.http.get(f"/acme/t.x/rows?{query}")
    assert said in alert(answer, 422)
    assert tree(answer, 422).find_class("filters")


def test_pages_keep_one_order_among_equal_values(shop):
    address, seen = f"{shop.url}/acme/t.many/rows?field=rest&test=le&value=1&sort=-rest", []
    while address:
        page = tree(shop.http.get(address))
        seen += [int(row[0]) for row in cells(page)]
        address = next((urljoin(address, link) for link in page.xpath("//a[.='Next']/@href")), None)
        assert not address or "/t.many@1.0.0+r1/rows?" in address
    assert seen == [*range(1, 130_000, 1000), *range(0, 130_000, 1000)]
    assert "260 of 130,000 rows match" in page.text_content()
    assert numbers(tree(shop.http.get("/acme/t.many/rows?page=2458"))) == list(range(122_851, 122_901))


def test_a_cell_too_long_for_a_page_is_whole_in_its_own_row(hub, esker):
    hub.connect(esker).dataset({"k": "string"}, "k\n" + "x" * 50_000 + "\n" + "short\n" * 60)
    esker.push()
    page = tree(hub.http.get("/acme/t.x/rows"))
    assert "and 10,000 more characters" in cells(page)[0][0]
    (link,) = page.xpath("//td//a/@href")
    assert cells(tree(hub.http.get(urljoin(f"{hub.url}/acme/t.x/rows", link)))) == [["x" * 50_000]]


@pytest.mark.parametrize(
    ("limit", "said"),
    [("row_query_time: 200ms", "more than the server's 0.2 s"), ("row_query_memory_bytes: 1", "memory")],
)
def test_a_query_past_a_limit_is_ended(shop, start_hub, monkeypatch, limit, said):
    # A new worker takes longer than that to start, and holds no spare memory.
    monkeypatch.setattr(live, "_WORKERS", live.WorkerPool("esker.server.rows.worker"))
    hub = start_hub(settings=f"limits: {{{limit}}}", store=str(shop.store))
    wait_until(lambda: (answer := hub.http.get("/acme/t.many/rows?sort=-rest&page=2000")).status_code != 503 and answer)
    assert said in alert(hub.http.get("/acme/t.many/rows?sort=-rest&page=2000"), 413)
    assert not hub.log


def test_a_busy_server_says_so_and_an_abandoned_download_frees_its_place(shop, start_hub, monkeypatch):
    hub = start_hub(settings="limits: {row_queries: 1, csv_downloads: 1}", store=str(shop.store))
    monkeypatch.setattr(live, "_QUEUE_SECONDS", 0.05)
    began, may_end, answer = threading.Event(), threading.Event(), live._WORKERS.answer
    monkeypatch.setattr(live._WORKERS, "answer", lambda *a, **k: began.set() or (may_end.wait(60) and answer(*a, **k)))
    (first := threading.Thread(target=hub.http.get, args=("/acme/t.x/rows",))).start()
    began.wait(60)
    assert "busy with other queries" in alert(hub.http.get("/acme/t.x/rows"), 429)
    may_end.set()
    first.join()

    with monkeypatch.context() as patch:
        patch.setattr(live, "csv_chunks", lambda *arguments: iter(lambda: b"endless\n" * 10_000, None))
        with hub.http.stream("GET", "/acme/t.x/data.csv"):
            assert hub.http.get("/acme/t.x/data.csv").status_code == 429
    wait_until(lambda: hub.http.get("/acme/t.x/data.csv").status_code == 200)


def test_csv_has_the_bytes_of_export_for_the_release_that_is_named(hub, esker):
    push_every_kind(hub.connect(esker))
    esker.dataset({"k": "string"}, "k\n=1+1\n", version="2.0.0")
    esker.push("--force-major")
    esker("hub.site", "site", "--store", hub.store)
    for release in ("acme/t.x@1.0.0+r1", "acme/t.x@2.0.0+r2"):
        esker("export", release, "--as", "csv", "-o", "exported.csv")
        (link,) = set(tree(hub.http.get(f"/{release}")).xpath("//a[contains(@href, '.csv')]/@href"))
        answer = hub.http.get(urljoin(f"{hub.url}/{release}", link))
        static = (esker.root / "site" / release / "data.csv").read_bytes()
        assert answer.content == static == (esker.root / "exported.csv").read_bytes()
        assert answer.headers["Content-Type"] == "text/csv; charset=utf-8"


def test_a_csv_that_fails_never_looks_whole(shop, start_hub, monkeypatch, tmp_path):
    hub = start_hub(store=str(shutil.copytree(shop.store, tmp_path / "copy")))
    assert len(hub.http.get("/acme/t.many/data.csv").text.splitlines()) == 130_001
    with socket.create_connection(("127.0.0.1", httpx.URL(hub.url).port)) as old:
        old.sendall(b"GET /acme/t.x/data.csv HTTP/1.0\r\n\r\n")
        assert old.recv(100).startswith(b"HTTP/1.1 400")

    (data,) = tmp_path.glob("copy/acme/t.many/_releases/*/data.parquet")
    data.write_bytes(data.read_bytes()[:-1] + b"?")
    assert hub.http.get("/acme/t.many/data.csv").json()["type"] == "DamagedHub"

    def failing(*arguments):
        yield b"header\n"
        raise OSError("the disk is gone")

    monkeypatch.setattr(live, "csv_chunks", failing)
    with pytest.raises(httpx.RemoteProtocolError, match="incomplete"):
        hub.http.get("/acme/t.x/data.csv")


def require_rows_and_csv(hub, release, rows):
    expected = [[k, str(n)] for k, n in rows]
    assert cells(tree(hub.http.get(f"/{release}/rows?sort=-k"))) == sorted(expected, reverse=True)[:50]
    assert [line.split(",")[:2] for line in hub.http.get(f"/{release}/data.csv").text.splitlines()[1:]] == expected


def test_an_archived_release_has_rows_and_csv_until_it_is_purged(hub, esker, start_hub):
    shutil.copytree(STORED, hub.store, dirs_exist_ok=True)
    require_rows_and_csv(hub, ref(2), rows_of(2))
    small = start_hub("small", settings="limits: {catalog_copy_bytes: 1kB}", store=str(hub.store))
    assert "over the 1,000 bytes" in alert(small.http.get(f"/{ref(2)}/rows"), 413)
    require_rows_and_csv(small, ref(4), rows_of(4))

    scratch = hub.admin.root / ".esker/server/scratch"
    assert list(scratch.rglob("data.parquet"))
    hub.connect(esker)("yank", ref(2), "--purge", "--reason", "leak")
    assert {hub.http.get(f"/{ref(2)}/{name}").status_code for name in ("rows", "data.csv")} == {404}
    wait_until(lambda: not list(scratch.glob("*/data.parquet")))


def test_rows_and_csv_from_a_bucket(start_hub, esker, s3):
    hub = start_hub(settings=json.dumps({"hub": s3.new_hub(), "hub_options": s3.options}))
    for n in (1, 2):
        publish(hub.connect(esker), n)
    for n in (1, 2):
        require_rows_and_csv(hub, ref(n), [("a", n)])


def test_a_static_site_has_the_first_rows_and_csv_up_to_a_size(esker):
    def page():
        esker("hub.site", "site")
        return lxml.html.parse(esker.root / "site/acme/t.x/index.html").getroot()

    esker.dataset({"k": "string"}, "k\n" + "".join(f"secret{n}\n" for n in range(250)))
    esker.push()
    csv = esker.root / "site" / ref(1) / "data.csv"
    assert numbers(first := page()) == list(range(1, 201))
    assert "The first 200 of 250 rows" in first.text_content()
    assert not first.find_class("filters")
    size = csv.stat().st_size

    esker.write("esker.yaml", f"owner: acme\nlimits: {{site_csv_bytes: {size - 1}}}")
    assert "and this one is larger" in (smaller := page()).text_content()
    assert not csv.exists()
    assert not smaller.xpath("//a[contains(@href, '.csv')]")
    esker.write("esker.yaml", f"owner: acme\nlimits: {{site_csv_bytes: {size}}}")
    assert page().xpath("//a[contains(@href, '.csv')]")
    assert csv.exists()

    esker("yank", ref(1), "--purge", "--reason", "leak")
    page()
    assert not [path for path in (esker.root / "site").rglob("*") if path.is_file() and b"secret1" in path.read_bytes()]
