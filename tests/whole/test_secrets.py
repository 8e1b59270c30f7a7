"""No path leads from a secret to an output."""

import pytest
from harness import free_port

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
