"""Bad rows, keys, provenance, checks, and what a build leaves behind."""

import json
import os
from hashlib import sha256
from pathlib import Path

import pyarrow as pa
import pytest
from harness import Workspace

from esker.formats import text

FIELDS = {"k": "string", "n": "integer"}


def test_the_bad_rows_message(esker):
    fields = {"k": "string", "rate": {"type": "number", "maximum": 10}}
    esker.dataset(fields, 'k,rate\n"two\nlines",1\nb,N/A\n\nc,N/A\nd,11\n')
    assert esker.fails().splitlines() == [
        "  BadRows: 3 of 4 rows in in.csv are invalid",
        "  line 4  rate  'N/A' is not a number",
        "  line 6  rate  'N/A' is not a number",
        "  line 7  rate  '11.0' is above maximum 10",
        "  in all: rate is not a number (2); rate is above maximum 10 (1)",
        '  if it means "missing", add null_values: [N/A]',
        "  if the value is right, change maximum",
        "  → pipelines/t.x/pipeline.yaml:7",
    ]
    assert esker.json("run", "t.x", code=1)["error"]["type"] == "BadRows"


def test_ten_faults_are_shown_and_all_are_counted(esker):
    esker.dataset(FIELDS, "k,n\n" + "a,x\n" * 1500)
    error = esker.fails()
    assert error.count("line ") == 10
    assert "n is not an integer (1,500)" in error


def test_every_row_is_accounted_for(esker):
    content = "k,n\na,1\nb,x\nshort\na,2\nc,-1\n,y\nd,4\n"
    esker.dataset(FIELDS, content, where="n > 0", key=["k"], on_duplicate="keep_last", max_bad_rows="43%")
    notes = esker("run", "t.x").err
    assert all(f"{part} of 7 rows {fate}" in notes for part, fate in ((1, "filtered"), (3, "rejected"), (1, "dropped")))
    assert esker.build() == [("a", 2), ("d", 4)]
    assert esker.table()["esker_source_row"].to_pylist() == [4, 7]
    path = esker.root / "output/t.x.rejected.jsonl"
    rejects = [json.loads(line) for line in path.read_text().splitlines()]
    assert [(row["line"], row["row"], len(row["reasons"])) for row in rejects] == [(3, 2, 1), (4, 3, 1), (7, 6, 2)]
    assert rejects[0]["cells"] == {"k": "b", "n": "x"}

    esker.dataset(FIELDS, max_bad_rows="42%")
    assert "max_bad_rows is 42%" in esker.fails()
    assert path.exists()
    esker.dataset(FIELDS, "k,n\na,1\n")
    esker.build()
    assert not path.exists()


def test_a_duplicate_key_names_its_value_and_files(esker):
    esker.write("pipelines/t.x/a.csv", "k,n\nx,1\ny,1\n")
    esker.write("pipelines/t.x/b.csv", "k,n\nz,2\nx,3\n")
    esker.dataset(FIELDS, file="*.csv", key=["k"])
    assert "'x'  in a.csv record 1, b.csv record 2" in esker.fails()
    esker.dataset(FIELDS, file="*.csv", key=["k"], on_duplicate="keep_first")
    assert esker.build() == [("x", 1), ("y", 1), ("z", 2)]
    esker.dataset({"k": "string", "n": {"type": "integer", "unique": True}}, file="*.csv")
    assert "unique field n" in esker.fails()


def test_a_key_is_never_null_and_unique_ignores_nulls(esker):
    optional = {"type": "string", "required": False, "unique": True}
    esker.dataset({"k": optional, "n": "integer"}, "k,n\n,1\n,2\n")
    assert len(esker.build()) == 2
    esker.dataset({"k": optional, "n": "integer"}, key=["k"])
    assert "is missing" in esker.fails()


def test_entity_ids_are_percent_encoded(esker):
    fields = {"k": "string", "at": "datetime", "price": {"type": "decimal", "scale": 2}}
    esker.dataset(fields, "k,at,price\na:b/é,2024-01-31 10:00,0.5\n", key=list(fields), entity_type="thing")
    esker.build()
    assert esker.table()["esker_id"].to_pylist() == ["esker:t:thing:a%3Ab%2F%C3%A9:2024-01-31T10%3A00%3A00Z:0.50"]


@pytest.mark.parametrize(
    ("passing", "failing", "said"),
    [
        ({"min_rows": 3}, {"min_rows": 4}, "3 rows, fewer than 4"),
        ({"field": "n", "max_nulls": "34%"}, {"field": "n", "max_nulls": "33%"}, "null in 1 of 3"),
        ({"field": "day", "max_age": "7d"}, {"field": "day", "max_age": "6d"}, "newest day is 2031-01-03"),
        ({"assert": "n > 0"}, {"assert": "n > 1", "name": "big"}, "big: n > 1 is false for 1 of 3 rows, such as n=1"),
        ({"sql": "from this where day > $run_date"}, {"sql": "select k from this where n = 2"}, "k='b'"),
        (
            {"field": "k", "references": {"pipeline": "t.up", "field": "code"}},
            {"field": "n", "references": {"pipeline": "t.up", "field": "number"}},
            "such as n=2",
        ),
    ],
)
def test_checks(esker, passing, failing, said):
    esker.dataset({"code": "string", "number": "string"}, "code,number\na,1\nb,02\nc,3\n", id="t.up")
    esker.build(id="t.up")
    fields = {"k": "string", "n": {"type": "integer", "required": False}, "day": "date"}
    esker.dataset(fields, "k,n,day\na,1,2031-01-01\nb,2,2031-01-02\nc,,2031-01-03\n", checks=[failing])
    assert said in esker.fails("--run-date", "2031-01-10")
    assert not (esker.root / "output/t.x.parquet").exists()
    esker.dataset(fields, checks=[passing, failing | {"severity": "warn"}])
    assert said in esker("run", "t.x", "--run-date", "2031-01-10").err


def test_an_empty_dataset_needs_leave(esker):
    esker.dataset(FIELDS, "k,n\n", key=["k"])
    assert "min_rows: 0" in esker.fails()
    esker.dataset(FIELDS, key=["k"], checks=[{"min_rows": 0}])
    assert esker.build() == []
    esker.push()


def test_checks_against_the_last_release(esker):
    keys = {"key": ["k"], "checks": [{"max_shrink": "25%"}, {"max_changed": 1}]}
    esker.dataset(FIELDS, "k,n\na,1\nb,2\nc,3\nd,4\n", **keys)
    esker.push()
    esker.dataset(FIELDS, "k,n\na,1\nb,2\n", **keys)
    assert len(esker.build()) == 2
    assert "max_shrink: 2 rows after 4" in esker.push(code=1).err
    esker.dataset(FIELDS, "k,n\na,1\nb,2\nc,9\n", **keys)
    assert "max_changed: 2 of the last release's 4 rows" in esker.push(code=1).err
    esker.dataset(FIELDS, "k,n,note\na,1,\nb,2,\nc,3,\ne,5,\n", **keys)
    assert "columns new in the source since the last release: note" in esker.push().err


def test_push_refuses_an_upstream_built_from_a_sample(esker):
    esker.dataset(FIELDS, "k,n\na,1\n", id="t.up")
    for id, upstream in (("t.mid", "t.up"), ("t.x", "t.mid")):
        esker.pipeline(id, schema_version="1.0.0", source={"pipeline": upstream}, fields=FIELDS)
    assert "--with-upstream" in esker.fails(id="t.mid")
    esker.build("--source", esker.write("sample.csv", "k,n\nz,9\n"), id="t.up")
    assert esker.build(id="t.mid") == [("z", 9)]
    assert "built with --source" in esker.push(code=1).err


@pytest.mark.slow
def test_the_bytes_do_not_depend_on_the_folder_or_on_how_rows_are_cut(tmp_path, monkeypatch):
    outputs = set()
    for folder, cpus in (("plain", 1), ("it's [odd] = a*b", 8)):
        monkeypatch.setattr(os, "cpu_count", lambda cpus=cpus: cpus)
        monkeypatch.setattr(pa, "cpu_count", lambda cpus=cpus: cpus)
        monkeypatch.setattr(text, "BLOCK_BYTES", 2**20 // cpus)
        esker = Workspace(tmp_path / folder)
        for part in range(3):
            esker.write(f"pipelines/t.x/{part}.csv", "k,n\n" + "".join(f"{part}-{n},{n}\n" for n in range(70_000)))
        esker.dataset(FIELDS, file="*.csv", key=["k"], where="n % 7 <> 0", checks=[{"assert": "n > 0"}])
        esker("run", "t.x")
        outputs.add((esker.root / "output/t.x.parquet").read_bytes())
    assert len(outputs) == 1


@pytest.mark.slow
def test_no_crash_pairs_one_builds_parquet_with_anothers_lineage(esker, monkeypatch):
    keys = {"key": ["k"], "incremental": {"field": "n"}}
    esker.dataset(FIELDS, "k,n\na,0\n", **keys)
    esker.build()
    output, replace, states = esker.root / "output", Path.replace, []

    def watched(path, target):
        result = replace(path, target)
        if Path(target).parent == output:
            states.append({file.name: file.read_bytes() for file in output.iterdir()})
        return result

    esker.dataset(FIELDS, "k,n\nb,1\n", **keys)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", watched)
        esker.build()
    assert len(states) == 3
    for state in states:
        for file in output.iterdir():
            file.unlink()
        for name, content in state.items():
            (output / name).write_bytes(content)
        if "t.x.lineage.json" in state:
            assert esker.lineage()["content_hash"].endswith(sha256(state["t.x.parquet"]).hexdigest())
        assert esker.build() == [("a", 0), ("b", 1)]
        assert sorted(file.name for file in output.iterdir()) == ["t.x.lineage.json", "t.x.parquet"]


@pytest.mark.slow
def test_a_full_disk_keeps_the_last_output_and_release(esker):
    esker.dataset(FIELDS, "k,n\na,1\n")
    esker.push()
    kept = {
        path: path.read_bytes()
        for name in ("output", "hub")
        for path in (esker.root / name).rglob("*")
        if path.is_file()
    }
    esker.dataset(FIELDS, "k,n\n" + "".join(f"{sha256(str(n).encode()).hexdigest()},{n}\n" for n in range(100_000)))
    # Past this size every write fails, as it does on a full disk.
    limited = ("-c", "ulimit -f 2048; exec esker push t.x --force-untested")
    assert "File too large" in esker.spawn(*limited, program="sh", code=1).err
    assert all(path.read_bytes() == content for path, content in kept.items())
    assert "pushed" in esker.push().out
    assert not list((esker.root / ".esker/scratch").glob("build-*"))
