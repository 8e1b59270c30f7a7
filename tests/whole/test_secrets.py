"""No path leads from a secret to an output."""

import pytest
from harness import free_port

from esker.support.database import parse_url

SECRET = "zq8Xv2+Lm4Tn7Rb1"


def everything(esker, *results):
    """All that was printed, and every file but the published rows."""
    files = [path for path in esker.root.rglob("*") if path.is_file() and path.suffix != ".parquet"]
    return "".join([*(result.text for result in results), *(path.read_text("latin-1") for path in files)])


@pytest.mark.parametrize("tail", ["/a.csv?code=zq8Xv2%2BLm4Tn7Rb1&a=b", f"/{SECRET}/a.csv", f"/a.csv?{SECRET}"])
def test_parts_of_a_secret_address(esker, web, serve, tail):
    web.reply, alerts = lambda request: (403, {}, f"no access to {request.path}".encode()), serve()
    esker.write("esker.yaml", f"on_failure: {{webhook: '{alerts.url}'}}")
    esker.env["FEED"] = web.url + tail
    esker.dataset({"a": "integer"}, file="{{ env.FEED }}")
    said = everything(esker, esker("run", "t.x", code=1)) + alerts.requests[0].body.decode()
    assert "no access to /" in said
    assert "Lm4Tn7Rb1" not in said


def test_a_variable_that_python_reads_for_itself(esker):
    esker.env |= {"SHOP_TOKEN": SECRET, "PWD": "/some/folder"}
    code = "import os\ndef rows():\n    raise ValueError(os.environ['SHOP_TOKEN'] + ' in /some/folder')"
    esker.write("pipelines/t.x/make.py", code)
    esker.pipeline("t.x", schema_version="1.0.0", source={"python": "make.py:rows"}, fields={"a": "integer"})
    said = everything(esker, esker("run", "t.x", "-v", code=1))
    assert "ValueError: *** in /some/folder" in said
    assert SECRET not in said


@pytest.mark.parametrize("password", ["first@127.0.0.1/third", "first/third@127.0.0.1"])
def test_a_database_password_with_separators(esker, password):
    host = f"127.0.0.1:{free_port()}"
    esker.env["DB"] = url = f"postgresql://me:{password}@{host}/shop?application_name=a@b"
    source = {"database": {"url": "{{ env.DB }}", "query": "select 1 as a"}}
    esker.pipeline("t.x", schema_version="1.0.0", source=source, fields={"a": "integer"})
    results = [esker("run", "t.x", code=1)]
    esker.env["ESKER_STATE_URL"] = url
    results += [esker("history", "t.x", code=1)]
    assert all(f"port {host.partition(':')[2]}" in result.err for result in results)
    assert not [word for word in ("first", "third") if word in everything(esker, *results)]


@pytest.mark.parametrize(
    ("tail", "password", "host", "database", "query"),
    [
        ("pw@h/shop@eu", "pw", "h", "shop@eu", {}),
        ("pw@h:5432/shop@eu?a=b@c", "pw", "h", "shop@eu", {"a": "b@c"}),
        ("pw@h/shop?ssl-key=me@x/y", "pw", "h", "shop", {"ssl-key": "me@x/y"}),
        ("pw@h?user=me@x", "pw", "h", None, {"user": "me@x"}),
        ("p@w@h/shop@eu", "p@w", "h", "shop@eu", {}),
        ("p@w?x@h", "p@w?x", "h", None, {}),
        ("p@w/x@h:5432", "p@w/x", "h", None, {}),
        ("p@w/x@y@[::1]/shop?a=b@c/d", "p@w/x@y", "::1", "shop", {"a": "b@c/d"}),
    ],
)
def test_where_a_database_password_ends(esker, tail, password, host, database, query):
    with esker.inside():
        url = parse_url(f"postgresql://me:{tail}")
    assert (url.password, url.host, url.database, url.query) == (password, host, database, query)


def test_a_password_that_reads_as_a_host_and_a_database(esker):
    esker.env["ESKER_STATE_URL"] = f"postgresql://me:first@127.0.0.1:{free_port()}/third@db"
    esker.dataset({"a": "integer"}, "a\n1\n")
    said = esker("history", "t.x", code=1).text
    assert not [word for word in ("first", "127.0.0.1", "third") if word in said]


def test_what_python_prints(esker):
    esker.env["SHOP_TOKEN"] = SECRET
    code = """import os, sys
print('loading', os.environ['SHOP_TOKEN'])
def rows():
    sys.stderr.writelines(['asking ', os.environ['SHOP_TOKEN']])
    yield {'a': 1}
"""
    esker.write("pipelines/t.x/make.py", code)
    esker.pipeline("t.x", schema_version="1.0.0", source={"python": "make.py:rows"}, fields={"a": "integer"})
    result = esker("run", "t.x")
    assert "loading ***" in result.out
    assert "asking ***" in result.err


def test_an_access_token_that_records_echo(esker, web):
    token = f"{'header.' * 30}{SECRET}"
    records = [{"a": a, "seen": token} for a in (1, "bad")]
    web.reply = lambda request: {"access_token": token} if request.path == "/token" else records
    source = {"auth": {"oauth2": {"token_url": f"{web.url}/token", "client_id": "me", "client_secret": "hush"}}}
    esker.dataset({"a": "integer", "seen": "string"}, file=f"{web.url}/a.json", source=source, max_bad_rows=1)
    said = everything(esker, esker("run", "t.x"), esker("capture", "t.x"))
    assert "the field seen holds one of the pipeline's secrets" in said
    assert '"seen": "***"' in (esker.root / "output/t.x.rejected.jsonl").read_text()
    assert "Lm4Tn7Rb1" not in said


@pytest.fixture
def echoing(esker, web):
    web.reply = lambda request: [{"a": a, "links": [{"self": request.path}]} for a in (1, "bad")]
    esker.env["API"] = SECRET
    return web.url + "/a.json?k={{ env.API | urlencode }}"


def test_a_key_that_records_echo(esker, echoing):
    esker.dataset({"a": "integer", "links": "json"}, file=echoing, max_bad_rows=1, accept=["secret_in_data"])
    commands = [("run",), ("capture",), ("test",), ("preview",), ("preview", "--raw")]
    said = everything(esker, *(esker(name, "t.x", *flags, "--format", "json") for name, *flags in commands))
    assert "k=***" in (esker.root / "output/t.x.rejected.jsonl").read_text()
    assert "Lm4Tn7Rb1" not in said


def test_a_secret_in_a_published_field_is_a_doubt(esker, echoing):
    links = {"type": "list", "items": {"type": "object", "fields": {"self": "string"}}}
    esker.dataset({"a": "string", "links": links}, file=echoing, strict=True)
    assert "the field links holds one of the pipeline's secrets [secret_in_data]" in esker.fails()
    esker.dataset({"a": "string"}, file=echoing, strict=True)
    assert esker.build() == [("1",), ("bad",)]


def test_addresses_and_short_values_are_no_doubt(esker, web):
    web.reply = lambda request: [{"a": web.url + request.path}]
    esker.env |= {"BASE": web.url, "REGION": "north-east"}
    esker.dataset({"a": "string"}, file="{{ env.BASE }}/{{ env.REGION }}.json", strict=True)
    assert esker.build() == [(f"{web.url}/north-east.json",)]
