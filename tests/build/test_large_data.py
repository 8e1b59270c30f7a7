"""Bounded batches, the external sort, and the operations that rest on them. Peak memory is in benchmarks/."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from esker.build.sorting import external_sort, rows_at
from esker.build.sql.engine import POSITION, OutOfMemory, select_batches
from esker.config.project import find_project
from esker.support import batches
from esker.support.batches import read_batches, row_bytes

LONG = "x" * 30_000


@pytest.fixture
def project(tmp_path):
    (tmp_path / "esker.yaml").write_text("memory_limit: 8MB\n")
    return find_project(tmp_path)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([LONG] * 300, {}),
        ([None] * 100 + [LONG] * 200, {}),
        ([[]] + [[LONG, LONG]] * 299, {}),
        ([None] + [{"n": 1, "text": LONG}] * 299, {}),
        (pa.array([LONG] * 300).dictionary_encode(), {}),
        ([LONG] * 300, {"use_dictionary": False, "column_encoding": {"a.b": "DELTA_BYTE_ARRAY"}}),
        ([f"{n}{LONG}" for n in range(300)], {"use_dictionary": False}),
        ([LONG] * 300, {"row_group_size": 7}),
    ],
    ids=["repeated", "after nulls", "in lists", "in structs", "categories", "prefixes", "plain", "small groups"],
)
def test_batches_are_bounded_in_decoded_bytes(tmp_path, monkeypatch, values, options):
    monkeypatch.setattr(batches, "BATCH_BYTES", 2**20)
    table = pa.table({"a.b": values, "other": range(300)})
    pq.write_table(table, tmp_path / "f", **options)
    found = list(read_batches(tmp_path / "f", ["a.b"]))
    assert max(sum(row_bytes(batch).to_pylist()) for batch in found) <= 2**20
    assert pa.Table.from_batches(found).to_pydict() == table.select(["a.b"]).to_pydict()


def test_a_rows_size_counts_its_nested_values():
    table = pa.table({"n": [1, 2, None], "items": [[{"t": "abc"}, {"t": "de"}], None, [None, {"t": "f"}]]})
    assert row_bytes(table).to_pylist() == [13, 8, 9]
    assert row_bytes(table.slice(1)).to_pylist() == [8, 9]


def test_long_rows_end_a_row_group_early(esker, monkeypatch):
    monkeypatch.setattr("esker.build.parquet._GROUP_BYTES", 2500)
    esker.dataset({"v": {"type": "list", "items": "string"}}, json.dumps([{"v": ["x" * 500] * 2}] * 7), file="in.json")
    esker.build()
    file = pq.read_metadata(next(esker.root.glob("output/*.parquet")))
    assert [file.row_group(n).num_rows for n in range(file.num_row_groups)] == [3, 3, 1]


def test_a_sort_of_many_runs(project, tmp_path):
    keys = random.Random(1).choices(range(3000), k=6000)
    table = pa.table({"k": keys, "v": [f"{k} {n}".ljust(1000) for n, k in enumerate(keys)]})
    pieces = external_sort(project, tmp_path, map(pa.table, table.to_batches(100)), "k")
    first = next(pieces)
    assert list(tmp_path.glob("sort-*"))
    result = pa.concat_tables([first, *pieces])
    assert result["k"].to_pylist() == sorted(keys)
    assert result.sort_by("v") == table.sort_by("v")
    assert not list(tmp_path.glob("sort-*"))


def test_rows_are_fetched_by_position(project, tmp_path):
    pq.write_table(pa.table({"v": [str(n) for n in range(100)]}), tmp_path / "f", row_group_size=10)
    picks = [
        pa.record_batch({POSITION: [99, 10], "tag": ["a", "b"]}),
        pa.record_batch({POSITION: [9, 10], "tag": ["c", "b"]}),
    ]
    found = pa.concat_tables(rows_at(project, tmp_path, tmp_path / "f", picks))
    assert found.select(["v", "tag"]).to_pydict() == {"v": ["9", "10", "10", "99"], "tag": ["c", "b", "b", "a"]}


def test_what_cannot_fit_names_memory_limit(project, tmp_path):
    with pytest.raises(OutOfMemory, match="raise memory_limit"):
        list(select_batches(project, tmp_path, "SELECT median(range) FROM range(9000000)", []))


def test_a_merge_across_many_batches(esker, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 1000)
    expected, chance = {}, random.Random(2)
    for cursor in (1, 2):
        fetched = {f"k{n}": chance.choice([cursor, cursor, -1]) for n in chance.sample(range(200), 120)}
        content = "k,at\n" + "".join(f"{k},{at}\n" for k, at in fetched.items())
        keys = {"key": ["k"], "incremental": {"field": "at", "start": 0}, "where": '"at" > 0'}
        esker.dataset({"k": "string", "at": "integer"}, content, **keys)
        expected = {k: at for k, at in (expected | fetched).items() if at > 0}
        assert esker.build() == sorted(expected.items())


def test_long_texts_that_differ_only_at_their_ends(esker):
    start, fields = "x" * 100, {"k": "string", "v": "string"}
    esker.dataset(fields, f"k,v\n{start}a,{start}1\n{start}b,{start}1\n{start}a,z\n", key=["k"])
    assert f"'{start}a'" in esker("run", "t.x", code=1).err
    esker.dataset(
        fields, f"k,v\n{start}a,{start}1\n{start}b,{start}1\n{start}a,z\n", key=["k"], on_duplicate="keep_first"
    )
    esker.push()
    esker.dataset(fields, f"k,v\n{start}a,{start}1\n{start}b,{start}2\n", key=["k"], checks=[{"max_changed": 0}])
    assert "1 of the last release's 2 rows" in esker.push(code=1).err
    esker.build()
    assert "1 changed" in esker("diff", "t.x").out
