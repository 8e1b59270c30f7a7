"""diff, trace and export."""

import csv
import hashlib
import io
import json
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness.every_kind import push_every_kind
from harness.releases import FIELDS, publish
from hypothesis import given, settings
from hypothesis import strategies as st

from esker.config.project import find_project
from esker.reading.diff import diff_rows

BOTH = ("acme/t.x@1.0.0+r1", "acme/t.x")


def counts(document):
    return [document[kind] for kind in ("added", "removed", "changed", "unchanged")]


def test_diff_of_two_releases_and_of_the_local_output(esker):
    esker.dataset(FIELDS, "k,n\na,1\nb,2\nc,3\n", key=["k"])
    esker.push()
    esker.dataset(FIELDS | {"m": "integer"}, "k,n,m\nd,4,0\nb,5,0\na,1,0\n", key=["k"], version="1.1.0")
    esker("run", "t.x")
    lines = [
        "  field 'm' added",
        "  1 added · 1 removed · 1 changed · 1 unchanged",
        "  changed: n 1",
        "  ! 1 of 3 rows go (33%) [rows_gone]",
        "  ! n: changed values become 2.5 times larger (median) [rescaled]",
        "",
        '  + k "d" · n 4 · m 0',
        '  - k "c" · n 3',
        '  ~ k "b" · n 2 → 5',
    ]
    for name in ("t.x", "acme/t.x"):
        assert esker("diff", name).lines == ["  acme/t.x@1.0.0+r1 → output/t.x.parquet", *lines]
    esker.push()
    result = esker("diff", *BOTH)
    assert (result.lines[1:], result.err) == (lines, "")
    assert esker.json("diff", *BOTH)["samples"]["changed"] == [
        {"key": {"k": "b"}, "before": {"n": 2}, "after": {"n": 5}}
    ]


def test_a_new_type_or_an_inner_field_changes_no_row(esker):
    def fields(n, **inner):
        return {"k": n, "n": n, "o": {"type": "list", "items": {"type": "object", "fields": {"a": "date", **inner}}}}

    records = json.dumps([{"k": 10, "n": 100, "o": [{"a": "2024-01-01", "b": "x"}]}])
    esker.dataset(fields("integer"), records, file="in.json", key=["k"])
    esker.push()
    esker.dataset(fields({"type": "decimal", "scale": 2}, b="string"), file="in.json", key=["k"], version="2.0.0")
    esker.push("--force-major")
    assert counts(esker.json("diff", *BOTH)) == [0, 0, 0, 1]


def test_diff_of_every_type(esker):
    push_every_kind(esker)
    esker.write("pipelines/t.x/in.json", (esker.root / "pipelines/t.x/in.json").read_text().replace("10.250", "10.251"))
    esker.push()
    assert esker.json("diff", *BOTH)["samples"]["changed"][0]["after"] == {"at": "2024-01-01T00:00:10.251Z"}


ROWS = st.lists(st.tuples(st.sampled_from("abcA"), st.sampled_from([None, 0, 1])), max_size=5)


def test_diff_agrees_with_counting_by_hand(tmp_path):
    @settings(max_examples=25)
    @given(ROWS, ROWS, st.booleans())
    def check(old, new, has_key):
        new = list(dict(new).items()) if has_key else new
        for name, rows in (("old", old), ("new", new)):
            columns = [pa.array([row[0] for row in rows], pa.string()), pa.array([row[1] for row in rows], pa.int64())]
            pq.write_table(pa.table(columns, names=["kind", "position"]), tmp_path / name)
        keys = ((), ("kind",) if has_key else ())
        found = diff_rows(find_project(tmp_path, required=False), tmp_path / "old", tmp_path / "new", keys)
        before, after = dict(old), dict(new)
        if has_key and len(before) == len(old):
            changed = sum(before[k] != after[k] for k in before.keys() & after.keys())
            expected = len(after.keys() - before.keys()), len(before.keys() - after.keys()), changed
        else:
            expected = (Counter(new) - Counter(old)).total(), (Counter(old) - Counter(new)).total(), 0
        assert (found.added, found.removed, found.changed) == expected

    check()


def test_trace_goes_on_through_upstreams(esker):
    content = "k,n\nskip,0\na,1\nb,2\n"
    esker.dataset(FIELDS, content, key=["k"], where="n > 0")
    esker.push()
    esker.pipeline("t.y", schema_version="1.0.0", source={"pipeline": "t.x"}, fields=FIELDS, where="n > 1")
    esker.push(id="t.y")
    esker.pipeline("t.z", schema_version="1.0.0", source={"dataset": "acme/t.y"}, fields=FIELDS, key=["k", "n"])
    esker.push(id="t.z")
    publish(esker, 7)
    for key in (["--key", "b", "--key", "2"], ["--key", "b,2"], ["--key", "n=2", "--key", "k=b"]):
        origins = esker.json("trace", "acme/t.z", *key)["origins"]
        assert [(o["release"], o["record"]) for o in origins] == [
            (f"acme/t.{name}@1.0.0+r1", record) for name, record in (("z", 1), ("y", 2), ("x", 3))
        ]
    assert origins[-1]["sha256"] == hashlib.sha256(content.encode()).hexdigest()
    assert "pipelines/t.x/in.csv · record 3" in esker("trace", "acme/t.y", "--key", "k=b").out
    assert "no row" in esker("trace", "acme/t.z", "--key", "b,x", code=1).err
    assert "--key K --key N" in esker("trace", "acme/t.z", "--key", "b", code=2).err
    assert "has no key" in esker("trace", "acme/t.y", "--key", "b", code=1).err
    esker("yank", "acme/t.x@1.0.0+r1", "--reason", "leak", "--purge")
    assert "not on the hub" in esker("trace", "acme/t.z", "--key", "b,2").out


def test_trace_of_a_query_lists_its_inputs(esker):
    esker.dataset(FIELDS, "k,n\na,1\na,2\n", query="select k, sum(n::int) as n from source group by k", key=["k"])
    esker.push()
    derived, source = esker.json("trace", "acme/t.x", "--key", "a")["origins"]
    assert (derived["record"], source["source_url"]) == (None, "pipelines/t.x/in.csv")


def test_jsonl_is_the_json_form(esker):
    push_every_kind(esker)
    lines = esker("export", "acme/t.x", "--as", "jsonl").out.split("\n")
    assert [json.loads(line) for line in lines[:-1]] == esker.json("view", "acme/t.x")["rows"]
    assert esker.json("export", "acme/t.x", "--as", "jsonl")["path"] == "t.x.jsonl"
    esker("export", "acme/t.x", "--as", "docx", code=2)


def test_cells_that_a_spreadsheet_would_run_stay_text(esker):
    risky, plain = ["=1+1", "+1", "-2+3", "@SUM(A1)", " =1", "\tx", '=a,"b"\n'], ["-5", "-", "a=b", "a;=1", "é"]
    records = json.dumps([{"k": k, "n": -5} for k in risky + plain])
    esker.dataset(FIELDS, records, file="in.json", source={"trim": False})
    esker.push()
    result = esker("export", "acme/t.x", "--as", "csv")
    rows = list(csv.DictReader(io.StringIO(result.out)))
    assert [row["k"] for row in rows] == [f"'{k}" for k in risky] + plain
    assert {row["n"] for row in rows} == {"-5"}
    assert '"a;=1"' in result.out
    assert "cells of k" in result.err


@pytest.mark.slow
@pytest.mark.parametrize("guarded", [False, True])
def test_the_data_package_is_valid(esker, guarded):
    from frictionless import validate

    if guarded:
        fields = {"k": {"type": "string", "max_length": 2}, "n": {"type": "string", "pattern": "b|c"}}
        esker.dataset(fields, "k,n\n=1,abz\n", key=["k"])
        esker.push()
    else:
        push_every_kind(esker, license="CC BY 4.0", attribution="Made up", homepage="https://data.example.org")
    esker("export", "acme/t.x", "--as", "datapackage", "-o", "package")
    with esker.inside():
        report = validate("package/datapackage.json")
    assert report.valid, report.flatten(["type", "note", "fieldName"])
    assert report.tasks[0].stats["rows"] == (1 if guarded else 2)
    assert '"pattern"' in (esker.root / "package/datapackage.json").read_text()
