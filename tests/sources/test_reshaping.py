import json
from decimal import Decimal

import pytest
from harness.sources import workbook

from esker.sources.reader import dump_records, parse_records

WIDE = "Ports\nport,note,2023, 2024\nOban,x,1,..\nWick,y,,4\n"
ORDERS = '[{"id": 1, "o": {"items": [{"sku": "a"}, {"sku": "b"}]}}, {"id": 2, "o": {"items": []}}, {"id": 3}]'


def test_unpivot_takes_the_unnamed_column_beside_each(read):
    content = "port,2022,,2023,2024,\nOban,1,p,2,,c\nWick,,,3,4,\n"
    rows = [("2022", "1", "p"), ("2023", "2", None), ("2024", None, "c"), ("2023", "3", None), ("2024", "4", None)]
    for moved in ({"match": r"\d{4}"}, {"keep": ["port"]}):
        assert read("name,value,flag", content, unpivot=moved | {"beside": "flag"}).rows == rows


def test_unpivot(read):
    unpivot = {"keep": ["Port"], "name": "year", "value": "n", "match": r"\d{4}"}
    cells = read("port,note,year,n", WIDE, unpivot=unpivot, null_values=[".."])
    assert (cells.rows, cells.numbers, cells.lines) == (
        [("Oban", "x", "2023", "1"), ("Wick", "y", "2024", "4")],
        [1, 2],
        [3, 4],
    )
    assert [n for (n,) in read("n", unpivot=unpivot | {"keep_nulls": True}).rows] == ["1", "..", None, "4"]
    assert [name for (name,) in read("name", unpivot={"keep": ["port"]}).rows] == [
        "note",
        "2023",
        "2024",
        "note",
        "2024",
    ]
    assert "no column to unpivot" in read.error("n", unpivot=unpivot | {"match": r"\d{3}"})
    assert "`keep`" in read.error("note,value", unpivot={"keep": ["port"]})
    assert "no column 'harbour'" in read.error("value", unpivot={"keep": ["harbour"]})
    assert "'note'" in read.error("port,n", unpivot=unpivot, extra_columns="fail")


def test_unpivot_moves_a_column_that_has_a_new_column_s_name(read):
    assert read("name,value", "k,name\n1,x\n", unpivot={"keep": ["k"]}).rows == [("name", "x")]


def test_unpivot_of_nested_json(read):
    content = '[{"day": 1, "rates": {"USD": 1.10, "NOK": 11}}]'
    cells = read("day,name,value", content, "in.json", unpivot={"keep": ["day"]})
    assert cells.rows == [("1", "rates.USD", "1.10"), ("1", "rates.NOK", "11")]


def test_explode(read):
    cells = read("id,o.items.sku,n", ORDERS, "in.json", explode={"path": "o.items", "index": "n", "keep_empty": True})
    assert cells.rows == [("1", "a", "1"), ("1", "b", "2"), ("2", None, None), ("3", None, None)]
    assert cells.numbers == [1, 1, 2, 3]
    assert read("o.items", file="in.json", explode="o.items").rows == [('{"sku":"a"}',), ('{"sku":"b"}',)]
    assert "no column 'o.item'" in read.error("id", file="in.json", explode="o.item")
    assert read("l.x", '[{"l": []}]', "in.json", explode={"path": "l", "keep_empty": True}).rows == [(None,)]


def test_a_long_list_explodes_in_order(read):
    cells = read("k,l", json.dumps([{"k": 1, "l": list(range(20_000))}, 5]), "in.json", explode="l")
    assert (cells.rows, len(cells.bad)) == ([("1", str(n)) for n in range(20_000)], 1)


def test_explode_reads_json_text_and_refuses_other_cells(read):
    cells = read("k,l", 'k,l\na,"[1.10, 2]"\nb,7\n', explode="l")
    assert cells.rows == [("a", "1.10"), ("a", "2")]
    assert [(row.line, row.reason) for row in cells.bad] == [(3, "l is not a list")]


def test_transform_comes_before_the_other_reshaping(read):
    read.write(
        "fix.py",
        "from datetime import date\nfrom decimal import Decimal\n"
        "def fix(r):\n"
        "    if r['n'] == 0:\n        return None\n"
        "    own = {'day': date(2024, 1, r['n']), 'fee': Decimal('1E+2'), 'l': [r['p'], r['p'] * 2, r['y']]}\n"
        "    return own if r['n'] == 1 else [own | {'l': [True]}] * 2\n",
    )
    content = '[{"n": 0}, {"n": 1, "p": 1.10}, {"n": 2, "p": 1}]'
    cells = read("day,fee,l,y", content, "in.json", transform="fix.py:fix", explode="l", for_each={"y": ["z"]})
    assert (
        cells.rows
        == [("2024-01-01", "100", item, "z") for item in ("1.10", "2.2", "z")]
        + [("2024-01-02", "100", "true", "z")] * 2
    )
    assert cells.numbers == [2, 2, 2, 3, 3]


@pytest.mark.parametrize(
    ("body", "said"), [("r['b']", ["KeyError", "fix.py:2", "record 1 of in.csv"]), ("5", ["not 5"])]
)
def test_a_failing_transform_is_blamed(read, body, said):
    read.write("fix.py", f"def fix(r):\n    return {body}\n")
    error = read.error("a", "a\n1\n", transform="fix.py:fix")
    assert [part for part in said if part not in error] == []


def test_extra_columns_of_nested_records(read):
    content = '[{"a": {"b": 1, "c": 2}, "d": {"e": 1}, "l": [1], "z": null}]'
    assert "reads: 'a.c', 'z'\n" in read.error("a.b,d,l[0]", content, "in.json", extra_columns="fail")


def test_a_fixture_s_absent_keys_are_null(read):
    source = {"url": "{{ env.UNSET }}/{{ y }}.csv", "for_each": {"y": [1]}, "extra_columns": "fail"}
    assert read.fixture("a,b,y", [{"A": " 1 ", "y": 7}, {"z": 1}], **source).rows == [
        ("1", None, "7"),
        (None, None, None),
    ]


def test_a_typed_source_s_fixture_keeps_json_types(read):
    records = parse_records('[{"n": 1, "x": 1.50, "ok": true, "s": " a", "l": [{"k": 1}]}, {}]')
    cells = read.fixture("n,x,ok,s,l", records, url="in.parquet")
    assert cells.rows == [(1, Decimal("1.50"), True, " a", [{"k": 1}]), (None,) * 5]


@pytest.mark.parametrize(
    ("file", "content", "columns", "source"),
    [
        ("in.csv", 'a,j,other\n007,"{""k"": 1}",\n', "a,j", {}),
        ("data", 'a,j\n007,"[1]"\n', "a,j", {}),
        ("in.json", '[{"a": 1.10, "j": "x", "o": {"l": [1e3, "é"]}}]', "a,j,o.l[0],o", {}),
        ("in.xml", '<r><i k="1"><p u="m">2</p><t>x</t></i></r>', "@k,p,p.@u,t", {"records": "i", "explode": "t"}),
        ("in.xlsx", workbook(S=[["k", 2023], ["a", 1.5]]), "k,name,value", {"unpivot": {"keep": ["k"]}}),
    ],
    ids=["csv", "unnamed", "json", "xml", "xlsx"],
)
def test_captured_records_read_back_to_the_same_cells(read, file, content, columns, source):
    source = source | {"file": file, "for_each": {"y": [2024]}}
    cells = read(f"{columns},y", content, **source)
    text = dump_records(list(cells.reader.records()))
    assert len(json.loads(text)) == len(cells.rows) == 1
    assert read.fixture(f"{columns},y", parse_records(text), **source).rows == cells.rows
