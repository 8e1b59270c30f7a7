"""The shortcuts that a large build takes must give what the plain way gives."""

import hashlib
import json
import random
import re
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness.every_kind import push_every_kind

from esker.build import keys, parquet
from esker.build.row_groups import JoinedFile
from esker.fieldtypes import constraints


def written(tables, schema):
    with pq.ParquetWriter(file := pa.BufferOutputStream(), schema, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table)
    return file.getvalue()


@pytest.mark.parametrize("groups", [0, 1, 2, 20])
def test_joined_row_groups_are_the_file_that_one_writer_makes(esker, tmp_path, groups):
    push_every_kind(esker)
    rows, chance = esker.table(), random.Random(groups)
    tables = [rows.take([chance.randrange(2) for _ in range(chance.choice([1, 3, 5000]))]) for _ in range(groups)]
    joined = JoinedFile(path := tmp_path / "joined.parquet")
    for table in tables:
        joined.append(written([table], rows.schema))
    sha256 = joined.finish(written([], rows.schema))
    joined.close()
    assert path.read_bytes() == written(tables, rows.schema).to_pybytes()
    assert sha256 == hashlib.sha256(path.read_bytes()).hexdigest()


def test_row_groups_keep_their_order_on_many_threads(esker, monkeypatch):
    monkeypatch.setattr(parquet, "GROUP_ROWS", 7)
    monkeypatch.setattr(pa, "cpu_count", lambda: 16)
    esker.dataset({"n": "integer"}, "n\n" + "".join(f"{n}\n" for n in range(500)))
    assert esker.build() == [(n,) for n in range(500)]
    content = (esker.root / "output/t.x.parquet").read_bytes()
    assert pq.read_metadata(pa.BufferReader(content)).num_row_groups == 72
    assert esker.lineage()["content_hash"] == f"sha256:{hashlib.sha256(content).hexdigest()}"


def test_long_values_are_encoded_a_few_at_a_time(esker, monkeypatch):
    monkeypatch.setattr(parquet, "_RUN_BYTES", 2**18)
    texts = [random.Random(n).randbytes(50_000).hex() for n in range(20)]
    esker.dataset({"text": "string"}, "\n".join(["text", *texts]))
    assert esker.build() == [(text,) for text in texts]
    column = pq.read_metadata(esker.root / "output/t.x.parquet").row_group(0).column(0)
    # The dictionary is given up at the first look at its size, and the rest is stored plainly.
    assert 2 * (column.data_page_offset - column.dictionary_page_offset) < column.total_compressed_size


@pytest.mark.parametrize(
    "pattern",
    [
        r"^[A-B]{2}-\d+$",
        r"^A?B*$",
        r"^\d{1,2}\.[1_]$",
        "^A|B$",
        "^[^A]*$",
        r"^A\$",
        "^A.*$",
        "A",
        "^[0-A]+$",
        r"^A\s*$",
    ],
)
def test_a_pattern_is_proved_in_one_pass_only_if_every_value_fits(monkeypatch, pattern):
    monkeypatch.setattr(constraints, "_MANY_VALUES", 1)
    chance, fits = random.Random(pattern), re.compile(pattern.replace("$", r"\Z") if pattern[-2:] != r"\$" else pattern)
    texts = ["AB-1", "BB-12", "AB-1\nBB-1", "A", "AB", "B\n", "", "1.1", "12._", "1x1", "A$", "\n", "Aé", None]
    for _ in range(200):
        values = chance.choices(texts, k=chance.randrange(1, 4))
        if constraints._all_match(pa.array(["?", *values], pa.string())[1:], pattern):
            assert all(value is None or fits.search(value) for value in values), values


def test_one_value_that_breaks_a_pattern_is_found_among_many(esker):
    pattern = r"^[A-Z]{2}-\d+$"
    assert constraints._all_match(pa.array(["AB-1"] * 5000), pattern)
    fields = {"code": {"type": "string", "pattern": pattern}}
    for odd in ("AB-x", '"AB-1\nAB-2"'):
        esker.dataset(fields, "code\n" + "AB-1\n" * 5000 + odd + "\n")
        assert "1 of 5,001 rows" in esker.fails()


@pytest.mark.parametrize("in_memory", [True, False])
@pytest.mark.parametrize(
    ("kinds", "unique", "repeated"),
    [
        (["integer"], "3\n1\n2", "1"),
        (["number"], "0.0\n1\n2", "-0.0"),
        (["string", "date"], "b,2024-01-01\na,2024-01-02\na,2024-01-01", "a,2024-01-02"),
        (["boolean", "period", "time"], "true,2024,09:00\nfalse,2024,09:00\ntrue,2024-01,09:00", "true,2024,09:00"),
    ],
)
def test_a_repeated_key_is_found_either_way(esker, monkeypatch, in_memory, kinds, unique, repeated):
    if not in_memory:
        monkeypatch.setattr(keys, "_SORTED_BYTES", 0)
    fields = dict(zip("abc", kinds, strict=False))
    esker.dataset(fields, f"{','.join(fields)}\n{unique}\n", key=list(fields))
    assert len(esker.build()) == 3
    esker.dataset(fields, f"{','.join(fields)}\n{unique}\n{repeated}\n", key=list(fields))
    assert "1 repeated value" in esker.fails()


@pytest.mark.parametrize(
    ("usual", "odd"), [({"x": 1}, None), ({"x": 1}, "text"), ("text", {"x": 1})], ids=["null", "text", "object"]
)
def test_a_star_keeps_the_objects_of_a_column_wherever_the_file_is_cut(esker, usual, odd):
    """The fast reader leaves an array's last item to the exact one, so that item is a part of its own."""
    values = [usual] * 100 + [odd]
    content = json.dumps([{"pad": "-" * 2000, "b": value} for value in values])
    fields = {"b": {"type": "string", "required": False}}
    esker.dataset(fields, content, file="in.json", query="select * from source")
    assert Counter(esker.build()) == Counter(('{"x":1}' if value == {"x": 1} else value,) for value in values)
    assert [batch["record_count"] for batch in esker.lineage()["batches"]] == [101, 101]


TEXT = {"type": "string", "required": False}


@pytest.mark.parametrize("pad", [0, 2000], ids=["one part", "two parts"])
def test_keys_that_are_alike_stay_apart_wherever_the_file_is_cut(esker, pad):
    def records(usual, last, query):
        content = json.dumps([{"pad": "-" * pad} | keys for keys in [usual] * 100 + [last]])
        esker.dataset({"a_b": TEXT}, content, file="in.json", query=query)

    for query in ("select a_b from source", "select * from source"):
        records({"a_b": 1, "ab": 2}, {"ab": 3}, query)
        assert Counter(esker.build()) == {("1",): 100, (None,): 1}
    records({"ab": 1}, {"a_b": 2}, "select coalesce(a_b, ab) as a_b from source")
    assert Counter(esker.build()) == {("1",): 100, ("2",): 1}
    # Here the earlier part has already been given the name.
    records({"ab": 1}, {"a_b": 2}, "select a_b from source")
    if pad:
        assert "'a_b' matches 2 columns of in.json: 'ab', 'a_b'" in esker.fails()
    else:
        assert Counter(esker.build()) == {(None,): 100, ("2",): 1}


def test_a_star_begins_with_the_first_line_whichever_reader_takes_it(esker):
    lines = [{"z": "Z", "a": "A", "deep": [[[[[[[[1]]]]]]]]}, *[{"a": "A", "z": "Z", "deep": 1}] * 100]
    query = "select first from source as renamed(first)"
    esker.dataset({"first": TEXT}, "\n".join(map(json.dumps, lines)), file="in.jsonl", query=query)
    assert set(esker.build()) == {("Z",)}


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("from one union all from two", None),
        ("select 1 as n, * from one except select 2, t.* from two t", None),
        ("from one union all by name from two", [("1", "2"), ("3", "4")]),
        ("from one union all select y, x from one", [("1", "2"), ("2", "1")]),
        ("with two as (select y, x from one) from one union all from two", [("1", "2"), ("2", "1")]),
        ("select * exclude y, 0 y from one union all select * exclude y, 0 from two", [("1", "0"), ("3", "0")]),
    ],
)
def test_stars_are_not_matched_by_position_against_their_names(esker, query, rows):
    esker.write("pipelines/t.x/one.csv", "x,y\n1,2\n")
    esker.write("pipelines/t.x/two.csv", "y,x\n4,3\n")
    sources = {name: {"url": f"{name}.csv"} for name in ("one", "two")}
    esker.pipeline("t.x", schema_version="1.0.0", sources=sources, query=query, fields={"x": TEXT, "y": TEXT})
    assert esker.build() == rows if rows else "matches columns by position, and 'y' is column" in esker.fails()
