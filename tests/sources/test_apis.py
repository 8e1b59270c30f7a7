"""Paging in a body, OAuth 2, a fetch for each value of another pipeline, and empty files."""

import base64
import json
import time
from urllib.parse import parse_qs

import pytest
from sources.test_http import in_turn, page, query

from esker.sources.fetch import oauth


def bodies(web):
    return [json.loads(request.body) for request in web.requests]


def test_page_numbers_in_a_body_are_numbers(read, web):
    in_turn(web, [{"a": 1}], [{"a": 2}], [])
    body = {"query": "SELECT *", "page": {"pageSize": 1}, "includeSynthetic": False}
    paginate = {"by": "page", "param": "page.pageNumber", "in": "body"}
    assert read("a", url=f"{web.url}/q", json_body=body, paginate=paginate).rows == [("1",), ("2",)]
    assert bodies(web) == [body | {"page": {"pageSize": 1, "pageNumber": number}} for number in (1, 2, 3)]
    assert {request.path for request in web.requests} == {"/q"}


@pytest.mark.parametrize("cursor", ["Y3Vy", "12", 12, [5, "x"], {"id": 5}])
def test_a_cursor_goes_back_in_the_body_as_it_came(read, web, cursor):
    in_turn(web, page(1, next=cursor, more=True), page(2, next=cursor, more=False))
    paginate = {"by": "cursor", "next": "next", "has_more": "more", "param": "variables.after", "in": "body"}
    assert len(read("a", url=web.url, records="items", json_body={"query": "{a}"}, paginate=paginate).rows) == 2
    assert bodies(web) == [{"query": "{a}"}, {"query": "{a}", "variables": {"after": cursor}}]


@pytest.mark.parametrize("items", [None, [{"a": 1}]])
def test_graphql_errors_fail_the_read(read, web, items):
    in_turn(web, {"items": items, "errors": [{"message": "too costly"}]})
    paginate = {"by": "offset", "param": "requests[0].from", "in": "body"}
    assert "too costly" in read.error(
        "a", url=web.url, records="items", json_body={"requests": [{}]}, paginate=paginate
    )
    assert bodies(web) == [{"requests": [{"from": 0}]}]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ({"paginate": {"by": "page", "param": "p", "in": "body"}}, "needs a json_body"),
        ({"paginate": {"by": "link_header", "in": "body"}, "json_body": {}}, "does not apply"),
        ({"paginate": {"by": "page", "param": "p.n", "in": "body"}, "json_body": {"p": 1}}, "no object"),
        ({"auth": {"oauth2": {"token_url": "token", "client_id": "a", "client_secret": "b"}}}, "not an http(s)"),
        ({"for_each": {"a": {"pipeline": "t.y"}}}, "{pipeline, field}"),
    ],
)
def test_keys_that_cannot_work_are_refused(read, web, source, said):
    assert said in read.error("a", url=web.url, **source)


class Provider:
    """Gives out numbered tokens, and serves `reply` for the newest."""

    def __init__(self, web, reply, **token):
        self.issued, self.valid, self.reply, self.token = 0, None, reply, token
        credentials = {"token_url": f"{web.url}/token", "client_id": "me", "client_secret": "hush-hush"}
        self.auth = {"oauth2": credentials | {"scope": ["read", "list"]}}
        web.reply = self

    def __call__(self, request):
        if request.path != "/token":
            return self.reply(request) if request.headers["Authorization"] == self.valid else (401, {}, b"")
        self.issued += 1
        self.valid = f"Bearer granted-{self.issued}"
        return {"access_token": f"granted-{self.issued}", **self.token}


@pytest.mark.parametrize(("event", "tokens", "requests"), [(None, 1, 4), ("expiry", 3, 6), ("revoked", 3, 8)])
def test_a_token_is_renewed_only_when_needed(read, web, monkeypatch, event, tokens, requests):
    hours = []
    clock = type("Clock", (), {"monotonic": lambda: time.monotonic() + 3600 * len(hours)})
    monkeypatch.setattr(oauth, "time", clock)

    def reply(request):
        hours.append(1)
        provider.valid = "none" if event == "revoked" else provider.valid
        return page(*[number for number in (1, 2) if str(number) == query(request)["p"]])

    provider = Provider(web, reply, **({"expires_in": "3600"} if event == "expiry" else {}))
    source = {"auth": provider.auth, "records": "items", "paginate": {"by": "page", "param": "p"}}
    assert len(read("a", url=web.url, **source).rows) == 2
    assert (provider.issued, len(web.requests)) == (tokens, requests)
    assert web.requests[0].headers["Authorization"] == "Basic " + base64.b64encode(b"me:hush-hush").decode()
    assert parse_qs(web.requests[0].body.decode()) == {"grant_type": ["client_credentials"], "scope": ["read list"]}


def test_a_token_is_masked_and_stays_at_its_origin(read, web, serve):
    provider = Provider(web, lambda request: (401, {}, request.headers["Authorization"].encode()))
    assert "it says: Bearer ***" in read.error("a", url=web.url, auth=provider.auth)
    assert provider.issued == 2
    other = serve()
    other.reply = lambda request: [{"a": 1}]
    provider.reply = lambda request: (302, {"Location": other.url}, b"")
    assert read("a", url=web.url, auth=provider.auth).rows == [("1",)]
    assert [request.headers["Authorization"] for request in other.requests] == [None]


def test_a_new_token_keeps_the_cache_and_the_lineage(read, web):
    def reply(request):
        return (304, {}, b"") if request.headers["If-None-Match"] else (200, {"ETag": '"v"'}, b"a\n1\n")

    provider = Provider(web, reply)
    first, second = (read("a", url=f"{web.url}/a.csv", auth=provider.auth) for _ in range(2))
    assert (provider.issued, web.requests[-1].headers["If-None-Match"]) == (2, '"v"')
    assert (second.rows, second.batches[0].lineage_id) == (first.rows, first.batches[0].lineage_id)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ((400, {}, b'{"error": "invalid_client"}'), "invalid_client"),
        ((200, {}, b"<html>"), "check `token_url`"),
        ({"id_token": "x"}, "check `token_url`"),
        ((307, {"Location": "/elsewhere"}, b""), "HTTP 307"),
    ],
)
def test_a_failed_grant_is_explained(read, web, reply, said):
    auth = Provider(web, None).auth
    web.reply = lambda request: reply
    error = read.error("a", url=web.url, auth=auth)
    # A refusal of Basic authentication is followed by one try with the client in the form.
    requests = 2 if said == "invalid_client" else 1
    assert (said in error, "an access token from" in error, len(web.requests)) == (True, True, requests)


def two_pipelines(esker, stations, url, field="code"):
    esker.write("pipelines/t.stations/in.json", json.dumps([{"code": code} for code in stations]))
    fields = {"code": {"type": "string", "required": False}}
    esker.pipeline("t.stations", schema_version="1.0.0", source={"url": "in.json"}, fields=fields)
    source = {"url": url, "for_each": {"station": {"pipeline": "t.stations", "field": field}}}
    esker.pipeline("t.x", schema_version="1.0.0", source=source, fields={"station": "string", "a": "integer"})


def test_one_fetch_for_each_value_of_another_pipeline(esker, web):
    web.reply = lambda request: [{"a": 1}]
    two_pipelines(esker, ["b", "a/é &#?%41", None, "b"], web.url + "/{{ station }}?s={{ station }}")
    assert "t.stations has not been built" in esker("run", "t.x", code=1).err
    assert "t.stations (SOURCE)" in esker("graph", "t.x").out
    esker("run", "t.x", "--with-upstream")
    escaped = "a%2F%C3%A9%20%26%23%3F%2541"
    assert [request.path for request in web.requests] == ["/b?s=b", f"/{escaped}?s={escaped}"]
    assert esker.build() == [("b", 1), ("a/é &#?%41", 1)]


def test_a_value_names_one_file_or_a_whole_address(esker, web):
    for name in ("a*", "ab"):
        esker.write(f"pipelines/t.x/{name}.csv", "a\n1\n")
    web.reply = lambda request: [{"a": 1}]
    for value, url in (("a*", "{{ station }}.csv"), (f"{web.url}/a?b=c", "{{ station }}")):
        two_pipelines(esker, [value], url)
        esker("run", "t.stations")
        assert esker.build() == [(value, 1)]
    two_pipelines(esker, ["../t.x/ab"], "{{ station }}.csv")
    assert "would lead out" in esker("run", "t.x", "--with-upstream", code=1).err


def test_no_values_give_no_rows(esker, web):
    two_pipelines(esker, [None], web.url + "/{{ station }}")
    assert "has no rows" in esker("run", "t.x", "--with-upstream", code=1).err
    assert web.requests == []


def test_an_unknown_field_is_found_by_validate_and_run(esker):
    two_pipelines(esker, ["a"], "{{ station }}.csv", field="cod")
    result = esker("validate", code=1)
    assert "t.stations has no field 'cod'" in result.out + result.err
    assert "no field 'cod'" in esker("run", "t.x", "--with-upstream", code=1).err


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf\r\n"])
def test_an_empty_file_is_a_batch_of_no_records(read, content):
    read.write("1.csv", content)
    read.write("2.csv", "k,x\na,1\n")
    source = {"url": "*.csv", "unpivot": {"keep": ["k"]}, "expect_text": "k"}
    assert "1.csv" in read.error("k,value", **source)
    cells = read("k,value", allow_empty=True, **source)
    assert (cells.rows, [batch.record_count for batch in cells.batches]) == ([("a", "1")], [0, 1])


@pytest.mark.parametrize("name", ["a.json", "a"])
def test_an_empty_first_page_is_allowed_but_not_a_later_one(read, web, name):
    paginate = {"by": "cursor", "next": "next", "param": "c"}
    source = {"url": f"{web.url}/{name}", "records": "items", "total": "n", "paginate": paginate, "allow_empty": True}
    in_turn(web, (200, {}, b""))
    assert read("a", **source).rows == []
    in_turn(web, page(1, next="b", n=1), (200, {}, b""))
    assert "page 2: it is empty" in read.error("a", **source | {"url": web.url})
