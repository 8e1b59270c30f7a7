"""`esker sql`: its tables, its sandbox, and the values of its results."""

import json
import os
from decimal import Decimal

import pyarrow.parquet as pq
import pytest
from harness import Workspace

from esker import api

FIELDS = {"k": "string", "n": "integer"}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """r1 is locked, r2 is the latest, and the local output is newer than both."""
    shop = Workspace(tmp_path_factory.mktemp("shop"))
    for n in (1, 2):
        shop.dataset(FIELDS, f"k,n\na,{n}\n=b,10\n", key=["k"])
        shop.push()
    shop.dataset(FIELDS, "k,n\na,3\n", key=["k"])
    shop("run", "t.x")
    shop("add", "acme/t.x@1.0.0+r1")
    return shop


def rows(shop, query):
    return shop.json("sql", query)["rows"]


@pytest.mark.parametrize(
    ("name", "n"),
    [("acme/t.x", 2), ("acme/t.x@^1", 2), ("acme/t.x@1.0.0+r1", 1), ("acme/t.x@2999-01-01T00:00:00Z", 2), ("t.x", 3)],
)
def test_a_table_is_what_view_shows(shop, name, n):
    document = shop.json("sql", f"""select "{name}".n from "{name}" where k = 'a'""")
    assert (document["rows"], document["tables"]) == ([{"n": n}], {name: shop.json("view", name)["reference"]})


def test_a_cte_is_no_reference(shop):
    assert rows(shop, 'with "acme/t.y" as (select 7 as n) from "acme/t.y"') == [{"n": 7}]
    assert rows(shop, 'with "t.x" as (select n + 1 as n from "t.x") from "t.x"') == [{"n": 4}]
    assert rows(shop, "with recursive r(n) as (select 1 union select 2 from r) select max(n) n from r") == [{"n": 2}]


def test_it_prints_as_view_does(shop):
    assert shop("sql", 'from "acme/t.x"').out == shop("view", "acme/t.x").out
    assert "esker_source_row" in shop("sql", 'select k, esker_source_row from "acme/t.x"').out
    lines = shop("sql", "select range as n from range(5000) order by n desc", "--limit", "2").lines
    assert lines[:4] == ["  5,000 records", "  n", "  4999", "  4998"]
    assert lines[4].startswith("  and 4,998 more")
    assert "and 1 more" in shop("sql", "from range(21)", "--format", "json").err


@pytest.mark.parametrize("start", ["-- a=b\n", "--note\n", "--====\n", "--\n", "/* -o */ "])
def test_a_query_may_begin_with_a_comment(shop, start):
    query = f"{start}select 1 = 1 as same; -- done"
    for words in ([query], ["--query", query], [f"--query={query}"]):
        assert shop.json("sql", *words)["rows"] == [{"same": True}]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("from read_text('esker.yaml')", "read_text() is not allowed"),
        ("from 'output/t.x.parquet'", "output/t.x.parquet"),
        ("from query('select 1')", "query() is not allowed"),
        ("select current_setting('threads')", "current_setting() is not allowed"),
        ("from duckdb_settings()", "not allowed"),
        ("from information_schema.tables", "there is no table"),
        ("select 1; select 2", "only one SELECT"),
        ("copy (select 1) to 'x.csv'", "only one SELECT"),
        ("set threads = 1", "only one SELECT"),
        ("", "only one SELECT"),
        ('describe "t.x"', "esker schema REF"),
        ("select * from acme/t.x", "double quotes"),
        ("select * from t.x", "double quotes"),
        ('from "acme/t.x", "ACME/t.x"', "'ACME' is not"),
        ('select kk from "t.x"', '"k"'),
        ("select $day", "$day has no value"),
        ("select 'infinity'::date", "cast it to text"),
        ("select ['-infinity'::timestamp_ns]", "cast it to text"),
        ("select '24:00'::time", "cast it to text"),
    ],
)
def test_refusals(shop, query, message):
    assert message in shop("sql", query, code=1).err


VALUES = {
    "(select sum(range) from range(4))": 6,
    "interval 36 hour": "36:00:00",
    "'x'::enum('x', 'y')": "x",
    "'00000000-0000-0000-0000-00000000000a'::uuid": "00000000-0000-0000-0000-00000000000a",
    "timestamptz '2024-01-01 00:30:00.5+02'": "2023-12-31T22:30:00.5Z",
    "timestamp '2024-01-01 10:00:00'": "2024-01-01T10:00:00",
    "'2024-01-01 10:00:00'::timestamp_s": "2024-01-01T10:00:00",
    "'2024-01-01 10:00:00.000000001'::timestamp_ns": "2024-01-01T10:00:00.000000001",
    "timetz '01:00:00+02'": "01:00:00+02",
    "0.1::float": 0.1,
    "0.00000010": "0.00000010",
    "null": None,
    "'\\xFFa'::blob": "\\xFFa",
    "map {1: date '2024-01-01'}": "{1=2024-01-01}",
    "(1, [0.1::float]::float[1])": {"1": 1, "2": [0.1]},
    "{'a b': [1::hugeint, null]}": {"a b": [1, None]},
    "union_value(a := 1)": "1",
    "period_end('2024-Q1')": "2024-03-31",
    "current_date > date '2020-01-01' and random() < 1": True,
}


def test_unusual_types_keep_their_values(shop):
    query = "select " + ", ".join(f'{sql} as "c.{n}"' for n, sql in enumerate(VALUES))
    shop("sql", query, "-o", "types.jsonl")
    for row in (*rows(shop, query), json.loads((shop.root / "types.jsonl").read_text())):
        assert dict(zip(VALUES, row.values(), strict=True)) == VALUES


@pytest.mark.parametrize(("n", "kind"), [(2**63 - 1, int), (2**63, Decimal), (2**127 - 1, str)])
def test_a_wide_integer_is_exact(shop, n, kind):
    shop("sql", f"select if(range = 299999, {n}, 0)::hugeint as n from range(300000)", "-o", "wide.parquet")
    value = pq.read_table(shop.root / "wide.parquet")["n"][299_999].as_py()
    assert (value, type(value)) == (kind(n), kind)


def test_repeated_names_are_numbered(shop):
    result = shop("sql", "select 1 as n, 2 as N, 3 as n_1, '=4' as n", "-o", "twice.csv")
    assert (shop.root / "twice.csv").read_text() == "n,N_2,n_1,n_3\n1,2,3,'=4\n"
    assert "shown as N_2" in result.err


def test_nan_is_never_null(shop):
    query = "select 'nan'::double as a, [-1 / 0] as b"
    assert rows(shop, query) == [{"a": "nan", "b": ["-inf"]}]
    assert "JSON has no number" in shop("sql", query, "-o", "nan.jsonl", code=1).err


def test_a_file_is_replaced_whole_or_not_at_all(shop):
    with shop.inside():
        assert api.sql("select null::int as n from range(2)", output="out/n.csv").record_count == 2
    shop("sql", "select if(range < 299999, '1', 'x')::int from range(300000)", "-o", "out/n.csv", code=1)
    assert {path.name: path.read_text() for path in (shop.root / "out").iterdir()} == {"n.csv": 'n\n""\n""\n'}
    shop("sql", 'select n from "t.x" where false', "-o", "none.parquet")
    assert pq.read_table(shop.root / "none.parquet").to_pydict() == {"n": []}
    shop("sql", "select 1", "-o", "n.txt", code=2)
    shop("sql", "select 1", "-o", "n.csv", "--limit", "1", code=2)


def test_it_says_when_a_local_output_may_not_be_what_was_meant(shop, esker):
    assert shop("sql", 'from "t.x"').err == (
        "  note: t.x is this project's own output, and not acme/t.x@1.0.0+r1 of the lock\n"
    )
    esker.dataset(FIELDS, "k,n\na,1\n")
    esker.push()
    assert esker("sql", 'from "t.x"').err == ""
    esker.dataset({"n": "integer", "k": "string"}, where="n > 0")
    for words in (["sql", 'from "t.x"'], ["view", "t.x"], ["diff", "t.x"]):
        assert "not current: t.x was built from another definition" in esker(*words).err
    esker("run", "t.x", "--source", esker.write("sample.csv", "k,n\nb,2\n"))
    warnings = esker("sql", 'from "t.x" union all from "acme/t.x"').err
    assert "built with --source" in warnings
    assert "'k' is column 2 from t.x but column 1 from acme/t.x" in warnings


@pytest.mark.parametrize(
    "command",
    [
        "sql from\trange(1) -o",
        "diff t.x -o",
        "export acme/t.x --as xlsx -o",
        "export acme/t.x --as datapackage -o",
        "pull acme/t.x -o",
        "sync -o",
        "reproduce acme/t.x -o",
        "run t.x -o",
        "hub.site",
        "init",
    ],
)
def test_a_path_that_cannot_be_written_is_named(shop, command):
    head, remedy = shop(*command.split(" "), "esker.yaml/a/b.csv", code=1).err.splitlines()
    assert head == f"  CannotWrite: cannot write esker.yaml/a/b.csv: {shop.root / 'esker.yaml'} is not a folder"
    assert remedy == "  give another path"


def test_files_and_folders_are_not_taken_for_each_other(shop):
    (shop.root / "folder.csv").mkdir()
    assert "it is a folder" in shop("sql", "select 1", "-o", "folder.csv", code=1).err
    assert "it is not a folder" in shop("sync", "-o", "esker.yaml", code=1).err
    assert "cannot write /proc/a.csv: " in shop("sql", "select 1", "-o", "/proc/a.csv", code=1).err
    assert "free some space" in shop("export", "acme/t.x", "--as", "csv", "-o", "/dev/full", code=1).err
    (shop.root / "loop").symlink_to("loop")
    assert "cannot write loop/a.csv: " in shop("sql", "select 1", "-o", "loop/a.csv", code=1).err
    shop("export", "acme/t.x", "--as", "csv", "-o", "new/")
    assert (shop.root / "new/t.x.csv").is_file()


def test_a_pipe_is_written_as_it_is(shop):
    source, sink = os.pipe()
    shop("export", "acme/t.x", "--as", "csv", "--no-provenance", "-o", f"/dev/fd/{sink}")
    os.close(sink)
    with os.fdopen(source) as pipe:
        assert pipe.read() == "k,n\na,2\n'=b,10\n"


def test_outside_a_project_a_missing_hub_asks_for_the_flag(esker):
    (esker.root / "esker.yaml").unlink()
    assert "with --hub, or in ESKER_HUB_URL" in esker("sql", 'from "acme/t.x"', code=1).err
