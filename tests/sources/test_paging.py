"""Where pages end, and the doubts about replies that may not be whole."""

import json
import random
import re
import time
from email.utils import formatdate

import pytest
from sources.test_http import in_turn, page, pauses, query  # noqa: F401

from esker.formats.signals import Signal, signals_in
from esker.support.errors import EskerError

LINK = {"by": "next_url", "next": "next"}
CURSOR = {"by": "cursor", "next": "next", "param": "c"}
OFFSET = {"by": "offset", "param": "o"}
FLAGGED = OFFSET | {"has_more": "more"}
NUMBERED = {"by": "page", "param": "p"}


def doubts(read):
    return [name for text in read.said for name in re.findall(r" \[(\w+)\]\n", text)]


def numbers(read, url, paginate, **source):
    return [int(a) for (a,) in read("a", url=url, records="items", paginate=paginate, **source).rows]


def linked(content, link):
    return 200, {"Link": link}, json.dumps(content).encode()


ENDS = {
    "empty pages midway": (CURSOR, None, [*(page(next=f"t{n}") for n in range(19)), page(1, 2)]),
    "lists left out": (CURSOR, None, [page(1, next="a"), {"next": "b"}, page(2, next="c"), {}]),
    "links that count on": (LINK, None, [page(1, 2, next="?o=2"), *(page(next=f"?o={n}") for n in (4, 6, 8))]),
    "a used cursor": (CURSOR, None, [page(1, 2, next="a"), page(next="a")]),
    "empty at the total": (LINK, "n", [page(1, 2, next="?o=2", n=2), page(next="?o=4", n=0)]),
    "a low total": (LINK, "n", [page(1, next="?o=1", n=1), page(2, n=1)]),
    "a low total and a flag": (FLAGGED, "n", [page(1, more=True, n=1), page(2, more=False, n=1)]),
    "a low total and an unnamed link": (OFFSET, "n", [page(1, next="?o=1", n=1), page(2, n=1), page(n=1)]),
    "a 4xx past the total": (LINK, "n", [page(1, 2, next="?o=2", n=2), (416, {}, b"")]),
    "a repeat past the total": (LINK, "n", [page(1, 2, next="?o=2", n=2), page(1, 2, next="?o=4", n=2)]),
    "a flag left out": (FLAGGED, None, [page(1, more=True), page(2)]),
    "no flag at all": (FLAGGED, None, [page(1), page(2), page()]),
    "a flag on an empty page": (
        NUMBERED | {"has_more": "more"},
        None,
        [page(1, more=True), page(more=True), page(2, more=False)],
    ),
    "a page count": (NUMBERED, None, [page(1, pages=2), page(2, pages=2), page(pages=2)]),
    "no content": (NUMBERED, None, [page(1, 2), (204, {}, b"")]),
    "a marked last link": (
        {"by": "link_header"},
        None,
        [linked(page(1), '</a;s=1?p=2>; title="a=b;c"; REL=Next'), linked(page(2), "</b>; rel=next; results=false")],
    ),
}


@pytest.mark.parametrize("case", ENDS)
def test_every_page_is_read_and_no_more(read, web, case):
    paginate, total, replies = ENDS[case]
    in_turn(web, *replies)
    assert numbers(read, web.url, paginate, total=total) == [1, 2]
    assert (len(web.requests), doubts(read)) == (len(replies), [])
    assert any("has no 'more'" in text for text in read.said) == (case == "no flag at all")


@pytest.mark.parametrize(
    ("paginate", "second", "said"),
    [
        (FLAGGED, {"error": {"code": 500}}, "'items' is not in it"),
        (FLAGGED, page(2, warning="cut"), "'warning'"),
        (FLAGGED, page(more=True), "it is empty"),
        (OFFSET, {"ok": False}, "'ok' is false"),
        (OFFSET, {"errors": ["quota"]}, "quota"),
        (OFFSET, {"items": None, "errors": ["quota"]}, "quota"),
        (OFFSET, {"items": "quota"}, "not to records"),
        (OFFSET, (404, {}, b""), "HTTP 404"),
    ],
)
def test_a_failure_is_not_the_last_page(read, web, paginate, second, said):
    in_turn(web, page(1, more=True, ok=True, errors=[]), second)
    assert said in read.error("a", url=web.url, records="items", paginate=paginate)


def test_an_xml_error_under_the_usual_root(read, web):
    in_turn(web, (200, {}, b"<all><r><a>1</a></r><next>t</next></all>"), (200, {}, b"<all><error>old</error></all>"))
    assert "'error'" in read.error("a", url=web.url, records="r", paginate=CURSOR)


@pytest.mark.parametrize(
    ("paginate", "total", "replies", "doubt"),
    [
        (CURSOR, None, [page(1, next="a"), *(page(next=f"t{n}") for n in range(20))], "partial_reply"),
        (CURSOR, None, [page(1, nextToken="a")], "partial_reply"),
        (NUMBERED, None, [page(1, total_count=9), page(total_count=9)], "partial_reply"),
        (CURSOR, None, [page(1, next="a", has_more=True), page(2, has_more=True)], "partial_reply"),
        (OFFSET, None, [page(1, exceededTransferLimit=True), page(exceededTransferLimit=True)], "partial_reply"),
        (NUMBERED, None, [page(1, totalPages=2), page(totalPages=2)], "partial_reply"),
        (OFFSET, "n", [page(1, 2, n=4), page(4, n=3)], "total_changed"),
        (OFFSET, None, [page(1, 2, total=4), page(4, total=3), page()], "total_changed"),
        (OFFSET, None, [page(1, 2), page(2, 3), page()], "total_changed"),
    ],
)
def test_doubts_about_pages(read, web, paginate, total, replies, doubt):
    in_turn(web, *replies)
    numbers(read, web.url, paginate, total=total)
    assert (doubts(read), len(web.requests)) == ([doubt], len(replies))


@pytest.mark.parametrize("more", [True, False])
def test_a_reply_whose_records_are_reached_by_explode(read, more):
    content = json.dumps({"id": 7, "items": [{"a": 1}, {"a": 2}], "total": 90, "has_more": more})
    assert read("id,items.a", content, "in.json", explode="items").rows == [("7", "1"), ("7", "2")]
    assert doubts(read) == ["partial_reply"] * more


def test_odata_options_stay_off_a_next_link(read, web):
    in_turn(web, page(1, next="/a?$skiptoken=x"), page(2))
    numbers(read, web.url, LINK, url_params={"$skip": 5, "key": "k"})
    assert web.requests[1].path == "/a?$skiptoken=x&key=k"


@pytest.mark.parametrize(
    ("around", "more"),
    [
        ({"has_more": True}, True),
        ({"properties": {"exceededTransferLimit": True}}, True),
        ({"@odata.nextLink": "https://x.example/a?$skip=1"}, True),
        ({"nextPageToken": "t"}, True),
        ({"response_metadata": {"next_cursor": "t"}}, True),
        ({"_links": {"next": {"href": "/a"}}}, True),
        ({"links": [{"rel": "self", "href": "/a"}, {"rel": "next", "href": "/b"}]}, True),
        ({"paging": {"next": {"after": "7"}}}, True),
        ({"meta": {"pagination": {"total": 2}}}, True),
        ({"meta": {"total-pages": 2}}, True),
        ({"count": 2}, True),
        ({"has_more": False, "next": None, "next_cursor": 0, "nextPageToken": "", "total": 1, "pages": 1}, False),
        ({"pageInfo": {"hasNextPage": False, "endCursor": "t"}}, False),
        ({"total": 1, "_links": {"next": "/a?offset=100"}}, False),
        ({"paging": {"count": 100, "total": 1}}, False),
        ({"total": 12.5, "_shards": {"total": 5}, "nextSyncToken": "t"}, False),
        ({"others": {"items": [{"b": 1}], "has_more": True}}, False),
    ],
)
def test_a_saved_reply_that_says_there_is_more(read, around, more):
    content = json.dumps({"data": {"items": [{"a": 1, "next": "/b", "total": 9}], **around}})
    assert read("a", content, "in.json", records="data.items").rows == [("1",)]
    assert doubts(read) == ["partial_reply"] * more


@pytest.mark.parametrize(
    ("file", "content", "records", "more"),
    [
        ("in.json", '{"a": 1, "total": 9, "next": "/b"}', None, False),
        ("in.json", '[{"total": 9, "l": [{"a": 1}]}]', "*.l", False),
        ("in.json", '[{"l": [{"a": 1}], "has_more": true}, {"l": []}]', "*.l", True),
        ("in.json", '[{"page": 1, "pages": 2}, [{"a": 1}]]', "1", True),
        ("in.xml", '<f><link rel="self" href="/a"/><link rel="next" href="/b"/><e><a>1</a></e></f>', "e", True),
        ("in.xml", '<f><l><e><a>1</a></e><resumptionToken size="2">t</resumptionToken></l></f>', "e", True),
        ("in.xml", '<f numberMatched="2"><e><a>1</a></e></f>', "e", True),
        ("in.xml", "<f><total>1</total><e><a>1</a><next>b</next></e></f>", "e", False),
        ("in.xml", "<f><o><total>9</total><e><a>1</a></e></o><o><total>9</total><e><a>1</a></e></o></f>", "e", False),
    ],
)
def test_only_what_is_around_the_records_is_a_signal(read, file, content, records, more):
    read("a", content, file, records=records)
    assert doubts(read) == ["partial_reply"] * more


def test_a_signal_has_the_path_that_a_pipeline_would_use():
    document = {"meta": {"total": "7"}, "links": {"next": {"href": "/b"}}, "rows": []}
    assert signals_in(document, ["rows"]) == [
        Signal("total", "meta.total", 7),
        Signal("next_url", "links.next.href", "/b"),
    ]


def test_a_page_given_in_place_of_a_paged_source(read, web):
    saved = read.write("saved.json", json.dumps(page(1, next="t")))
    numbers(read, web.url, CURSOR, options={"override": str(saved)})
    assert doubts(read) == ["partial_reply"]


@pytest.mark.parametrize("header", [{"Link": "</b>; rel=next"}, {"X-Total-Count": 2}, {"Content-Range": "0-0/2"}])
def test_headers_that_say_there_is_more_outlast_the_cache(read, web, header):
    web.reply = lambda r: (304, {}, b"") if r.headers["If-None-Match"] else (200, header | {"ETag": "x"}, b"a\n1\n")
    for _ in range(2):
        read("a", url=f"{web.url}/a.csv")
    assert doubts(read) == ["partial_reply"] * 2


@pytest.mark.parametrize(
    ("headers", "body", "wait"),
    [
        ({"Retry-After": 30}, b"", 30),
        ({"x-ratelimit-remaining": 0, "x-ratelimit-reset": "soon"}, b"", 300),
        ({}, b"You have exceeded a secondary rate limit", 60),
        ({"x-ratelimit-remaining": 7, "x-ratelimit-reset": "soon"}, b"", None),
    ],
)
def test_a_403_is_waited_out_if_it_is_a_rate_limit(read, web, pauses, headers, body, wait):  # noqa: F811
    headers = {name: int(time.time()) + 300 if value == "soon" else value for name, value in headers.items()}
    in_turn(web, (403, headers, body), [{"a": 1}])
    if wait:
        assert (read("a", url=web.url).rows, pauses) == ([("1",)], [pytest.approx(wait, abs=20)])
    else:
        assert "HTTP 403" in read.error("a", url=web.url)


def test_a_file_put_back_to_an_older_version_is_fetched_again(read, web):
    older, newer = ({"Last-Modified": formatdate(moment, usegmt=True)} for moment in (1e9, 2e9))
    in_turn(web, (200, newer, b"a\n2\n"), (304, older, b""), (200, older, b"a\n1\n"))
    assert [read("a", url=web.url).rows for _ in range(2)] == [[("2",)], [("1",)]]


def test_a_stored_file_that_changes_while_it_is_fetched(read, monkeypatch):
    from fsspec.implementations.memory import MemoryFileSystem

    store, opened = MemoryFileSystem(), MemoryFileSystem._open
    store.pipe("/changing.csv", b"a\n1\n")

    def open_then_overwrite(self, path, mode="rb", **options):
        stream = opened(self, path, mode, **options)
        if mode == "rb":
            store.pipe(path, b"a\n22\n")
        return stream

    monkeypatch.setattr(MemoryFileSystem, "_open", open_then_overwrite)
    assert "changed while" in read.error("a", url="memory://changing.csv")
    store.rm("/changing.csv")


class ChangingApi:
    """Serves sorted numbers in short or empty pages, and may gain or lose one before each reply."""

    def __init__(self, chance, by):
        self.chance, self.by, self.size = chance, by, chance.randint(1, 5)
        self.rows = sorted(chance.sample(range(1000), chance.randint(1, 14)))
        self.change = chance.choice([None, None, "insert", "delete"])
        self.states = []

    def reply(self, request):
        chance, asked = self.chance, query(request)
        if self.states and self.rows and chance.random() < 0.4:
            if self.change == "insert":
                self.rows = sorted({*self.rows, chance.randrange(1000)})
            elif self.change == "delete":
                self.rows.remove(chance.choice(self.rows))
        self.states.append(list(self.rows))
        if self.by == "page":
            start = (int(asked["p"]) - 1) * self.size
            return page(*self.rows[start : start + self.size], total=len(self.rows))
        if self.by == "offset":
            start = int(asked["o"])
            return page(*self.rows[start : start + chance.randint(1, self.size)], total=len(self.rows))
        after = int(asked.get("c", "-1_").partition("_")[0])
        rest = [row for row in self.rows if row > after]
        rows = rest[: chance.randint(0, self.size)]
        cursor = f"{rows[-1] if rows else after}_{len(self.states)}"
        following = {"next": cursor if self.by == "cursor" else f"?c={cursor}"} if rows != rest else {}
        return page(*rows, total=len(self.rows), **following)


@pytest.mark.slow
@pytest.mark.parametrize("paginate", [LINK, CURSOR, OFFSET, NUMBERED], ids=lambda paginate: paginate["by"])
def test_a_paged_load_is_a_full_read_or_says_that_it_may_not_be(read, web, paginate):
    outcomes = set()
    for seed in range(20):
        chance = random.Random(seed)
        api = ChangingApi(chance, paginate["by"])
        web.reply = api.reply
        read.said.clear()
        try:
            rows = numbers(read, web.url, paginate, total=chance.choice(["total", None]))
        except EskerError:
            rows = None
        trusted = rows is not None and not doubts(read)
        assert rows in api.states if trusted else api.states[0] != api.states[-1], seed
        outcomes.add(trusted)
    assert outcomes == {True, False}
