"""`new` on APIs: the paging that it drafts, and secrets in the address."""

import json

import pytest
import yaml
from sources.test_http import query

ROWS = [{"id": f"r{number}", "n": number} for number in range(5)]
COLUMNS = [{"name": "id"}, {"name": "n"}]


def two(start):
    return ROWS[int(start) : int(start) + 2]


def after(start):
    return int(start) + 2 if int(start) + 2 < len(ROWS) else None


def link_header(at):
    return 200, {"Link": f'</a?o={after(at)}>; rel="next"'} if after(at) else {}, json.dumps(two(at)).encode()


def by_last_id(last):
    at = int(last[1:]) + 1
    return {"data": two(at), "has_more": bool(after(at))}


def ckan(at):
    links = {"next": f"/a?offset={int(at) + 2}"}
    return {"success": True, "result": {"fields": COLUMNS, "records": two(at), "_links": links, "total": 5}}


def odata(at):
    return {"@odata.count": 5, "value": two(at)} | ({"@odata.nextLink": f"/a?$skip={after(at)}"} if after(at) else {})


def ogc(at):
    steps = {"self": int(at), "prev": int(at) and int(at) - 2, "next": after(at)}
    links = [{"rel": rel, "href": f"/a?startIndex={step}"} for rel, step in steps.items() if step or rel == "self"]
    return {"features": two(at), "links": links, "numberMatched": 5}


def xml(at):
    rows = "".join(f"<row><id>{row['id']}</id><n>{row['n']}</n></row>" for row in two(at))
    return 200, {}, f"<reply><next>{f'/a?o={after(at)}' if after(at) else ''}</next>{rows}</reply>".encode()


# For each API: the parameter that it knows, that parameter's default, its reply, and the keys to be drafted.
APIS = {
    "link header": ("o", 0, link_header, {"paginate": {"by": "link_header"}}),
    "next link": (
        *("o", 0, lambda at: {"count": 5, "next": after(at) and f"/a?o={after(at)}", "results": two(at)}),
        {"records": "results", "total": "count", "paginate": {"by": "next_url", "next": "next"}},
    ),
    "page token": (
        *("pageToken", "t0", lambda at: {"items": two(at[1:]), "nextPageToken": after(at[1:]) and f"t{after(at[1:])}"}),
        {"records": "items", "paginate": {"by": "cursor", "next": "nextPageToken", "param": "pageToken"}},
    ),
    "last id": (
        *("starting_after", "r-1", by_last_id),
        {"paginate": {"by": "cursor", "next": "data[-1].id", "param": "starting_after", "has_more": "has_more"}},
    ),
    "flag": (
        *("skip", 0, lambda at: {"data": two(at), "has_more": bool(after(at))}),
        {"paginate": {"by": "offset", "param": "skip", "has_more": "has_more"}},
    ),
    "pages": (
        *("page", 1, lambda at: [{"page": at, "pages": 3, "total": 5}, two(2 * int(at) - 2)]),
        {"records": "1", "total": "0.total", "paginate": {"by": "page", "param": "page"}},
    ),
    "pages from 0": (
        *("page", 0, lambda at: {"hits": two(2 * int(at)), "nbPages": 3}),
        {"paginate": {"by": "page", "param": "page", "start": 0}},
    ),
    "offsets from 1": (
        *("start", 1, lambda at: {"rows": two(max(int(at), 1) - 1), "total": 5}),
        {"paginate": {"by": "offset", "param": "start", "start": 1}},
    ),
    "odata": ("$skip", 0, odata, {"total": "@odata.count", "paginate": {"by": "next_url", "next": "@odata.nextLink"}}),
    "ckan": ("offset", 0, ckan, {"records": "result.records", "total": "result.total"}),
    "ogc": ("startIndex", 0, ogc, {"records": "features", "paginate": {"by": "offset", "param": "startIndex"}}),
    "xml": ("o", 0, xml, {"paginate": {"by": "next_url", "next": "reply.next"}}),
    "arcgis": (
        "resultOffset",
        0,
        lambda at: {"fields": COLUMNS, "features": two(at)} | ({"exceededTransferLimit": True} if after(at) else {}),
        {"paginate": {"by": "offset", "param": "resultOffset", "has_more": "exceededTransferLimit"}},
    ),
}


def drafted_source(esker):
    return yaml.safe_load((esker.root / "pipelines/t.x/pipeline.yaml").read_text())["source"]


@pytest.mark.parametrize("api", APIS)
def test_the_draft_reads_every_page(esker, web, api):
    param, default, reply, keys = APIS[api]
    web.reply = lambda request: reply(query(request).get(param, default))
    document = esker.json("new", "t.x", "--source", f"{web.url}/a")
    assert (document["records"], document["doubts"]) == (5, [])
    assert drafted_source(esker).items() >= keys.items()


@pytest.mark.parametrize(
    ("path", "size", "param"),
    [("/a?$limit=2", 2, "$offset"), ("/resource/ab12-cd34.csv", 9, "$offset"), ("/a?limit=2", 2, "offset")],
)
def test_a_reply_that_is_cut_off_in_silence_is_paged(esker, web, path, size, param):
    def reply(request):
        rows = ROWS[int(query(request).get(param, 0)) :][:size]
        table = "id,n\n" + "".join(f"{row['id']},{row['n']}\n" for row in rows)
        return (200, {}, table.encode()) if ".csv" in path else rows

    web.reply = reply
    esker("new", "t.x", "--source", web.url + path)
    assert esker.build() == [tuple(row.values()) for row in ROWS]
    assert drafted_source(esker)["paginate"] == {"by": "offset", "param": param}
    assert ("url_params" in drafted_source(esker)) == (param == "$offset")


@pytest.mark.parametrize("signal", [{"total": 5}, {"has_more": True}, {"next_cursor": "x"}])
@pytest.mark.parametrize("filters", [False, True])
def test_paging_that_cannot_be_proved_is_refused(esker, web, signal, filters):
    web.reply = lambda request: {"data": []} if filters and query(request) else {"data": two(0), **signal}
    said = esker("new", "t.x", "--source", f"{web.url}/a", code=1).err
    assert (next(iter(signal)) in said, "`paginate`" in said) == (True, True)
    assert not (esker.root / "pipelines/t.x").exists()


def test_a_secret_in_the_address_reaches_no_file(esker, web):
    web.reply = lambda request: [row | {"self": f"/{row['id']}?{request.path.partition('?')[2]}"} for row in ROWS]
    address = web.url.replace("//", "//me:open-sesame@") + "/a?keyword=water&api_key=hush%2Bhush-1"
    result = esker("new", "t.x", "--source", address)
    home = web.url.replace("//", "//me:{{ env.PASSWORD }}@")
    assert drafted_source(esker)["url"] == home + "/a?keyword=water&api_key={{ env.API_KEY | urlencode }}"
    written = (
        "".join(path.read_text() for path in (esker.root / "pipelines/t.x").rglob("*.*")) + result.out + result.err
    )
    assert ("hush" in written, "sesame" in written, "repeats the secret API_KEY" in result.err) == (False, False, True)
    esker("test", "t.x")
    assert "PASSWORD is not set" in esker("run", "t.x", code=1).err
    esker.env |= {"API_KEY": "hush+hush-1", "PASSWORD": "open-sesame"}
    assert len(esker.build()) == 5
    assert query(web.requests[-1])["api_key"] == "hush+hush-1"
