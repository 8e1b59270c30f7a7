import gzip
import json
import time
import zlib
from email.utils import formatdate
from urllib.parse import parse_qs, urlsplit

import pytest

from esker.sources.fetch import http

CSV = b"a\n1\n"
THREE = [("1",), ("2",), ("3",)]


def query(request):
    return {name: values[0] for name, values in parse_qs(urlsplit(request.path).query).items()}


def in_turn(web, *replies):
    web.requests.clear()
    web.reply = lambda request: replies[min(len(web.requests), len(replies)) - 1]


def page(*numbers, **more):
    return {"items": [{"a": number} for number in numbers], **more}


@pytest.fixture
def pauses(monkeypatch):
    asked = []
    clock = type("Clock", (), {"sleep": asked.append, "monotonic": time.monotonic})
    monkeypatch.setattr(http, "time", clock)
    monkeypatch.setattr("esker.support.retry.time", clock)
    return asked


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ({"Content-Type": "application/x-ndjson"}, b'{"a": 1}'),
        ({"Content-Type": "text/plain"}, b' [{"a": 1}]'),
        ({"Content-Type": "text/html"}, b"<all><r><a>1</a></r></all>"),
        ({"Content-Disposition": 'attachment; filename="x.csv"', "Content-Type": "application/json"}, CSV),
        ({"Content-Encoding": "gzip"}, gzip.compress(CSV, mtime=0)),
        ({"Content-Encoding": "deflate"}, zlib.compress(CSV)),
    ],
)
def test_the_format_of_a_reply(read, web, headers, body):
    in_turn(web, (200, headers, body))
    assert read("a", url=f"{web.url}/export").rows == [("1",)]


def test_the_request_and_its_recorded_address(read, web):
    read.esker.env |= {"KEY": "s3cr/t+key", "PIN": "7"}
    in_turn(web, [{"a": 1}])
    cells = read(
        "a",
        url=web.url.replace("//", "//me:pw@") + "/{{ env.PIN }}?own=a,b&flag&size=1&token=literal",
        url_params={"size": 9, "q": "{{ env.KEY }}", "tag": ["x", "y z"]},
        headers={"X-Key": "{{ env.KEY }}"},
        json_body={"n": 5, "k": "{{ env.KEY }}"},
    )
    (request,) = web.requests
    assert request.path == "/7?own=a,b&flag&token=literal&size=9&q=s3cr%2Ft%2Bkey&tag=x&tag=y%20z"
    assert (request.command, json.loads(request.body)) == ("POST", {"n": 5, "k": "s3cr/t+key"})
    assert (request.headers["X-Key"], request.headers["Authorization"]) == ("s3cr/t+key", "Basic bWU6cHc=")
    assert cells.batches[0].source_url == f"{web.url}/***?own=a,b&flag&token=***&size=9&q=***&tag=x&tag=y%20z"


def test_retries_honour_retry_after(read, web, pauses):
    later = formatdate(time.time() + 600, usegmt=True)
    replies = [(503, {}, b""), (429, {"Retry-After": 30}, b""), (429, {"Retry-After": later}, b"")]
    in_turn(web, *replies, (200, {"Content-Length": 99}, CSV), (200, {}, CSV))
    assert read("a", url=web.url).rows == [("1",)]
    assert pauses[1] == 30
    assert 500 < pauses[2] <= 600


@pytest.mark.parametrize(
    ("reply", "requests", "said"),
    [
        ((500, {}, b""), 5, "HTTP 500"),
        ((200, {"Content-Length": 99}, CSV), 5, "complete message body"),
        (
            (200, {"Content-Length": None, "Content-Encoding": "gzip"}, gzip.compress(CSV * 99, mtime=0)[:-9]),
            5,
            "cut short",
        ),
        ((403, {}, b"<p>bad key s3cret-key</p>"), 1, "it says: bad key ***"),
        ((206, {}, CSV), 1, "HTTP 206"),
        ((302, {"Location": "file:///in.csv"}, b""), 1, "not an http(s) address"),
        ((200, {}, b"<!doctype html><p>Sign in"), 1, "web page"),
    ],
)
def test_failures(read, web, reply, requests, said):
    read.esker.env["KEY"] = "s3cret-key"
    in_turn(web, reply)
    error = read.error("a", url=web.url, url_params={"q": "{{ env.KEY }}"})
    assert (said in error, "s3cret" in error, len(web.requests)) == (True, False, requests)


def test_the_rate_limit_spans_all_fetches(read, web, pauses):
    in_turn(web, [{"a": 1}])
    read("a", url=web.url + "/{{ n }}", for_each={"n": [1, 2, 3]}, rate_limit="6/h")
    assert [round(pause, -2) for pause in pauses] == [0, 600, 600]


@pytest.mark.parametrize(
    ("validator", "condition"), [("ETag", "If-None-Match"), ("Last-Modified", "If-Modified-Since")]
)
def test_the_cache_is_revalidated(read, web, validator, condition):
    cache, state = read.esker.root / ".esker/cache", {"tag": "one", "body": CSV}
    web.reply = lambda r: (
        (304, {}, b"") if r.headers[condition] == state["tag"] else (200, {validator: state["tag"]}, state["body"])
    )
    read("a", url=web.url, options={"caching": False})
    assert not cache.exists()
    assert read("a", url=web.url).rows == read("a", url=web.url).rows == [("1",)]
    assert [request.headers[condition] for request in web.requests] == [None, None, "one"]
    (entry,) = cache.glob("*/*")
    entry.write_bytes(entry.read_bytes().replace(CSV, b"a\n9\n"))
    assert read("a", url=web.url).rows == [("1",)]
    state.update(tag="two", body=b"a\n2\n")
    assert read("a", url=web.url).rows == [("2",)]


def test_a_reply_that_repeats_a_secret_is_not_cached(read, web):
    read.esker.env["KEY"] = "s3cret-key"
    in_turn(web, (200, {"ETag": "x"}, b'[{"a": 1, "self": "?k=s3cret-key"}]'))
    read("a", url=web.url, auth={"bearer": "{{ env.KEY }}"})
    assert not [path for path in read.esker.root.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


@pytest.mark.parametrize(
    "echo", ["s3cret/+é&x y", "s3cret/+%C3%A9&x%20y", "s3cret%2f%2b%c3%a9%26x+y", r"s3cret\/+\u00E9&amp;x y"]
)
def test_a_secret_is_masked_however_a_server_escapes_it(read, web, echo):
    read.esker.env["KEY"] = "s3cret/+é&x y"
    in_turn(web, (400, {}, f"no such key: {echo}.".encode()))
    assert "no such key: ***." in read.error("a", url=f"{web.url}/{{{{ env.KEY }}}}")


@pytest.mark.parametrize("how", ["redirect", "paging"])
def test_another_origin_gets_nothing_that_was_configured(read, serve, how):
    home, other = serve(), serve()
    away = f"{other.url}/x?k=hush&own=1"
    in_turn(
        home,
        (302, {"Location": "/moved"}, b""),
        (307, {"Location": away}, b"") if how == "redirect" else page(1, next=away),
    )
    in_turn(other, page(2, next=None))
    source = {"headers": {"X-Key": "hush"}, "url_params": {"k": "hush"}, "auth": {"user": "me", "password": "pw"}}
    cells = read("a", url=home.url, records="items", paginate={"by": "next_url", "next": "next"}, **source)
    assert cells.rows[-1] == ("2",)
    assert home.requests[1].headers["X-Key"] == "hush"
    (request,) = other.requests
    assert (request.path, request.headers["X-Key"], request.headers["Authorization"]) == ("/x?own=1", None, None)


def test_a_body_never_follows_a_redirect_to_another_origin(read, serve):
    home, other = serve(), serve()
    in_turn(home, (307, {"Location": other.url}, b""))
    assert "json_body" in read.error("a", url=home.url, json_body={"k": "hush"})
    assert not other.requests


def linked(content, target):
    return 200, {"Link": f'</x>; rel="prev", <{target}>; title="a, b"; rel="next last"'}, json.dumps(content).encode()


@pytest.mark.parametrize(
    ("paginate", "replies", "paths"),
    [
        (
            {"by": "next_url", "next": "to.next"},
            [page(1, to={"next": "b?p=2"}), page(2, to={"next": "&p=3"}), page(3)],
            ["a?own=1&k=v", "b?p=2&k=v", "b?k=v&p=3"],
        ),
        ({"by": "link_header"}, [linked(page(1, 2), "/v/c?ids=1,2"), page(3)], ["a?own=1&k=v", "c?ids=1,2&k=v"]),
        (
            {"by": "cursor", "next": "at", "param": "c"},
            [page(1, 2, at=0), page(3, at="")],
            ["a?own=1&k=v", "a?own=1&k=v&c=0"],
        ),
        (
            {"by": "cursor", "next": "items[-1].a", "param": "c", "has_more": "more"},
            [page(1, 2, more=True), page(3, more=False)],
            ["a?own=1&k=v", "a?own=1&k=v&c=2"],
        ),
        (
            {"by": "page", "param": "p[n]", "start": 0},
            [page(1, 2, 3), page()],
            ["a?own=1&k=v&p%5Bn%5D=0", "a?own=1&k=v&p%5Bn%5D=1"],
        ),
        (
            {"by": "offset", "param": "o"},
            [page(1, 2), page(3), {"items": None}],
            [f"a?own=1&k=v&o={n}" for n in (0, 2, 3)],
        ),
    ],
)
def test_paging_styles(read, web, paginate, replies, paths):
    in_turn(web, *replies)
    cells = read("a", url=f"{web.url}/v/a?own=1", url_params={"k": "v"}, records="items", paginate=paginate)
    assert (cells.rows, len(list(cells.reader.chunks()))) == (THREE, 1)
    assert [request.path for request in web.requests] == [f"/v/{path}" for path in paths]
    first = f"{web.url}/v/a?own=1&k=v"
    assert [batch.source_url for batch in cells.batches] == [first, f"{first}#page=2", f"{first}#page=3"][
        : len(cells.batches)
    ]


def test_paging_ends_at_the_total_and_a_column_may_be_on_one_page_only(read, web):
    in_turn(web, page(1, 2, n=3), {"items": [{"a": 3, "b": 4}], "n": 3}, (500, {}, b""))
    cells = read("b", url=web.url, records="items", total="n", paginate={"by": "page", "param": "p"})
    assert (cells.rows, cells.numbers) == ([(None,), (None,), ("4",)], [1, 2, 1])


def test_pages_of_csv_and_xml(read, web):
    in_turn(web, (200, {}, b"a\n1\n2\n"), (200, {}, b"a\n3\n"), (200, {}, b"a\n"))
    assert read("a", url=web.url, paginate={"by": "offset", "param": "o"}).rows == THREE
    assert query(web.requests[-1]) == {"o": "3"}
    first = b"<all><r><a>1</a></r><r><a>2</a></r><token size='3'>t</token></all>"
    source = {"url": web.url, "records": "r", "paginate": {"by": "cursor", "next": "token", "param": "c"}}
    in_turn(web, (200, {}, first), (200, {}, b"<all><r><a>3</a></r><token/></all>"))
    assert read("a", **source).rows == THREE
    in_turn(web, (200, {}, first), (200, {}, b"<error><text>quota</text></error>"))
    assert "page 2" in read.error("a", **source)


@pytest.mark.parametrize(
    ("second", "said"),
    [
        ({"error": "quota"}, "'items' is not in it"),
        ((200, {}, b"<html>"), "web page"),
        (page(more=True, at="b", n=3), "it is empty"),
        (page(2, more=True, n=3), "does not say where"),
        (page(2, at="c", n=3, error="quota"), "has_more"),
        (page(1, more=True, at="c", n=3), "repeats an earlier page"),
        (page(2, more=True, at="b", n=3), "cursor repeats"),
        (page(2, more=False, n=3), "only 2 came"),
        ((404, {}, b""), "HTTP 404"),
    ],
)
def test_a_doubtful_end_is_an_error(read, web, second, said):
    in_turn(web, page(1, more=True, at="b", n=3), second)
    paginate = {"by": "cursor", "next": "at", "param": "c", "has_more": "more"}
    error = read.error("a", url=web.url, records="items", total="n", paginate=paginate)
    assert said in error
    assert "page 2" in error
