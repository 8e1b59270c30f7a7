"""`test`, and push's fixture check."""

import json
import re

FIELDS = {"code": "string", "price": {"type": "decimal", "scale": 2}, "ratio": {"type": "number", "required": False}}


def fixture(esker, name, content):
    return esker.write(f"pipelines/t.x/fixtures/{name}", content if isinstance(content, str) else json.dumps(content))


def test_update_writes_sorted_unicode_and_a_mismatch_is_a_diff(esker):
    esker.dataset(FIELDS, checks=[{"min_rows": 100}])
    fixture(esker, "raw_one.json", '{"price": 1.10, "code": "Köln"}')
    assert "  missing expected: one" in esker("test", code=1).lines
    assert "1 updated" in esker("test", "--update").out
    expected = esker.root / "pipelines/t.x/fixtures/expected_one.json"
    assert expected.read_text() == '{\n  "code": "Köln",\n  "price": "1.10",\n  "ratio": null\n}\n'
    assert re.fullmatch(r"  t\.x@1\.0\.0\n  1 passed · \d+\.\ds\n", esker("test", "t.x").out)

    fixture(esker, "expected_one.json", {"code": "Bonn", "price": "1.10", "ratio": None})
    assert esker("test", code=1).lines[2:9] == [
        "",
        "  mismatch: one",
        "  --- expected",
        "  +++ actual",
        "  @@ -1,5 +1,5 @@",
        "   {",
        '  -  "code": "Bonn",',
    ]
    assert "0 passed · 1 failed" in esker("push", "t.x", code=1).err
    assert esker.json("test", code=1)["pipelines"][0]["cases"][0]["outcome"] == "mismatch"


def test_values_are_compared_not_spellings(esker):
    esker.dataset(FIELDS | {"n": "integer"})
    fixture(esker, "raw_one.json", {"code": "7", "price": "1.5", "ratio": "2", "n": "1"})
    good = {"code": "7", "price": 1.5, "ratio": 2, "n": 1}
    fixture(esker, "expected_one.json", good)
    esker("test")
    for change in ({"code": 7}, {"n": True}, {"n": "1"}, {"price": "1.504"}, {"extra": None}):
        fixture(esker, "expected_one.json", good | change)
        assert "mismatch" in esker("test", code=1).out


def test_expected_errors_and_what_update_cannot_mend(esker):
    esker.dataset(FIELDS, key=["code"])
    fixture(esker, "raw_twice.json", [{"code": "a", "price": 1}] * 2)
    assert "  error: twice" in esker("test", "--update", code=1).lines
    fixture(esker, "expected_twice.json", {"$error": "repeated"})
    esker("test")
    fixture(esker, "expected_twice.json", {"$error": "something else"})
    assert "  mismatch: twice" in esker("test", code=1).lines
    fixture(esker, "expected_orphan.json", [])
    fixture(esker, "raw_broken.json", "{\n")
    result = esker("test", "--update", code=1)
    assert {"  missing raw: orphan", "  error: broken", "  → pipelines/t.x/fixtures/raw_broken.json:2"} <= set(
        result.lines
    )


def test_a_whole_file_goes_through_the_real_reader_and_nothing_is_fetched(esker, web):
    fields = {"day": "date", "age": {"type": "integer", "expr": "year($run_date) - year(day)"}}
    source = {"headers": {"Key": "{{ env.NOT_SET }}"}, "unpivot": {"keep": ["day"]}}
    esker.dataset(fields | {"value": "number"}, file=f"{web.url}/a.csv", source=source)
    fixture(esker, "source_wide.csv", "Title\nday;a;b\n31.01.2024;1,5;2\n")
    fixture(esker, "expected_wide.json", [{"day": "2024-01-31", "age": 76, "value": value} for value in (1.5, 2)])
    assert "1 passed" in esker("test").out
    assert not web.requests
    assert not (esker.root / ".esker").exists()


def test_a_single_file_pipeline_with_several_sources(esker):
    esker.write(
        "pipelines/sum.yaml",
        "id: t.sum\nschema_version: 1.0.0\nsources: {a: {pipeline: t.a}, b: {url: b.csv}}\n"
        "query: select sum(a.n) as n, count(b.k) as m from a left join b using (k)\nfields: {n: integer, m: integer}\n",
    )
    esker.write("pipelines/sum_fixtures/raw_no_b.json", '{"a": [{"k": "x", "n": 2}, {"k": "y", "n": 3}]}')
    esker.write("pipelines/sum_fixtures/expected_no_b.json", '[{"n": 5, "m": 0}]')
    assert "1 passed" in esker("test").out


def test_a_key_that_a_fixture_omits_is_null_in_a_query(esker):
    esker.dataset({"n": "integer"}, query="select coalesce(sum(n::int), 0) + count(other) as n from source")
    fixture(esker, "raw_sparse.json", {"unused": 1})
    fixture(esker, "expected_sparse.json", {"n": 0})
    assert "1 passed" in esker("test").out
