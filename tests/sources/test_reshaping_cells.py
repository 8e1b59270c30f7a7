"""`columns_from_path`, `sections`, `fill_down`, `split`, `explode` of a text, and the groups of `unpivot`."""

import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness.sources import workbook, zipped

from esker.formats import parts, text

PORTS = "port,kind,n\nWest\nOban,ferry,8\n,cargo,2\nNorth,,\nWick,,7\n,cargo,1\n"
STEPS = {"sections": "coast", "fill_down": ["port", "kind"]}


def saved_as(extension, content):
    rows = list(csv.reader(content.splitlines()))
    records = [{name: cell for name, cell in zip(rows[0], row, strict=False) if cell} for row in rows[1:]]
    if extension == "parquet":
        pq.write_table(pa.table({name: [r.get(name) for r in records] for name in rows[0]}), file := io.BytesIO())
        return file.getvalue()
    elements = ("".join(f"<{name}>{cell}</{name}>" for name, cell in record.items()) for record in records)
    return {
        "csv": content,
        "xlsx": workbook(data=rows),
        "json": json.dumps(records),
        "jsonl": "\n".join(map(json.dumps, records)),
        "xml": f"<all>{''.join(f'<r>{element}</r>' for element in elements)}</all>",
    }[extension]


@pytest.fixture(params=["csv", "xlsx", "json", "jsonl", "xml", "parquet"])
def records(request, read):
    return lambda columns, content, **source: read(
        columns, saved_as(request.param, content), f"in.{request.param}", **source
    )


@pytest.mark.parametrize("size", [1, 2, 1000])
def test_headings_and_cells_are_carried_down(records, monkeypatch, size):
    monkeypatch.setattr(text, "BLOCK_BYTES", 8 * size)
    monkeypatch.setattr(parts, "PART_RECORDS", size)
    cells = records("coast,port,kind,n", PORTS, extra_columns="fail", **STEPS)
    assert cells.rows == [
        ("West", "Oban", "ferry", "8"),
        ("West", "Oban", "cargo", "2"),
        ("North", "Wick", "cargo", "7"),
        ("North", "Wick", "cargo", "1"),
    ]
    assert (cells.numbers, cells.bad) == ([2, 3, 5, 6], [])


def test_a_heading_is_judged_by_columns_that_are_not_read(read):
    assert read("coast,n", ",m,n\nWest,,\nOban,1,\n", sections="coast").rows == [("West", None)]
    assert "already has a column 'n'" in read.error("n", sections="n")


def test_nothing_is_carried_into_the_next_file_or_past_a_bad_row(read):
    read.write("a.csv", "port,n\nWest,\nOban,1\n,2\nWick,3,x\n,4\n")
    read.write("b.csv", "port,n\n,5\n")
    cells = read("coast,port", url="*.csv", sections="coast", fill_down="port")
    assert cells.rows == [("West", "Oban"), ("West", "Oban"), ("West", None), (None, None)]
    assert "no column 'harbour'" in read.error("n", url="*.csv", fill_down="harbour")


def test_split(records):
    split = {"column": "code", "separator": ":", "into": ["kind", "port"]}
    cells = records("kind,port,n", "code,n\nA: Oban,1\n,2\nB,3\nC:,4\nD:E:F,5\n", split=split)
    assert cells.rows == [("A", "Oban", "1"), (None, None, "2"), ("C", None, "4")]
    assert [(bad.row, bad.text) for bad in cells.bad] == [(3, "B"), (5, "D:E:F")]


def test_split_may_replace_only_its_own_column(read):
    split = {"column": "code", "separator": ":", "into": ["code", "port"]}
    assert read("code,port", "Title\ncode,n\nA:Oban,1\n", split=split).rows == [("A", "Oban")]
    assert "already has a column 'n'" in read.error("n", split=split | {"into": ["n", "port"]})
    wide = read("port,name", split=split | {"into": ["kind", "port"]}, unpivot={"keep": []}, skip_lines=1)
    assert wide.rows == [("Oban", "n")]


def test_explode_a_text(records):
    explode = {"path": "ports", "separator": ";", "index": "i", "keep_empty": True}
    cells = records("ports,i,n", "ports,n\nOban; Wick;,1\n,2\nAyr,3\n", explode=explode)
    assert cells.rows == [("Oban", "1", "1"), ("Wick", "2", "1"), (None, None, "2"), ("Ayr", "1", "3")]
    assert cells.numbers == [1, 1, 2, 3]


def test_a_list_is_not_split_as_a_text(read):
    cells = read("a", '[{"a": ["x", "y"]}, {"a": "[z],w"}]', "in.json", explode={"path": "a", "separator": ","})
    assert (cells.rows, [bad.reason for bad in cells.bad]) == ([("[z]",), ("w",)], ["a is not a text"])


def test_the_groups_of_unpivot_are_columns(records):
    unpivot = {"match": r"(?P<way>In|Out)(?P<year>\d{4})?"}
    cells = records("port,way,year,value", "port,In2023,Out\nOban,1,2\n", unpivot=unpivot)
    assert cells.rows == [("Oban", "In", "2023", "1"), ("Oban", "Out", None, "2")]


def test_columns_from_path(read):
    for month in ("01", "02"):
        read.write(f"month={month}/oban.csv", "n\n8\n")
    source = {"url": "*/*.csv", "columns_from_path": r"month=(?P<month>\d+)/(?P<port>\w+)"}
    assert read("month,port,n", **source).rows == [("01", "oban", "8"), ("02", "oban", "8")]
    assert "already has a column 'n'" in read.error("n", url="*/*.csv", columns_from_path="(?P<n>oban)")
    read.write("other/wick.csv", "n\n7\n")
    assert "does not fit columns_from_path" in read.error("n", **source)
    archive = zipped({"2024/a.csv": "n\n1\n"})
    assert read("year", archive, "in.zip", columns_from_path=r"!(?P<year>\d+)/").rows == [("2024",)]


def test_columns_from_a_folder_outside_the_project(read, tmp_path_factory):
    file = tmp_path_factory.mktemp("port=Oban", numbered=False) / "a.csv"
    file.write_text("n\n8\n")
    cells = read("port", url=str(file), columns_from_path=r"port=(?P<port>\w+)/")
    assert (cells.rows, cells.batches[0].source_url) == ([("Oban",)], "a.csv")


def test_a_captured_record_stands_alone(esker):
    fields = dict.fromkeys(("file", "coast", "port", "kind"), "string") | {"n": "integer"}
    source = {"url": "in.csv", "columns_from_path": r"(?P<file>\w+)\.csv", **STEPS}
    esker.write("pipelines/t.x/in.csv", PORTS)
    esker.pipeline("t.x", schema_version="1.0.0", source=source, fields=fields)
    esker("capture", "t.x", "--rows", "4")
    expected = [json.loads(path.read_text()) for path in esker.root.rglob("expected_*.json")]
    assert {"file": "in", "coast": "North", "port": "Wick", "kind": "cargo", "n": 1} in expected
    assert len(expected) == 4
    esker("test", "t.x")


def test_a_fixture_may_hold_headings(read):
    written = [{"port": "West", "n": ""}, {"port": "Oban", "n": "8"}, {"port": "", "n": "2"}]
    cells = read.fixture("coast,port", written, sections="coast", fill_down="port")
    assert cells.rows == [("West", "Oban")] * 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data_from": "("}, "is not a regular expression"),
        ({"data_until": ""}, "is empty"),
        ({"columns_from_path": r"(\d+)"}, "has no named group"),
        ({"split": {"column": "a", "separator": "", "into": ["b", "c"]}}, "is empty"),
        ({"split": {"column": "a", "separator": ":", "into": ["b"]}}, "two names or more"),
        ({"sections": "a", "columns_from_path": "(?P<a>x)"}, "a name of its own"),
        ({"url": "in.json", "transpose": True}, "applies only to"),
    ],
)
def test_validate_finds_a_wrong_key(esker, keys, message):
    esker.pipeline("t.x", schema_version="1.0.0", source={"url": "in.csv"} | keys, fields={"a": "string"})
    result = esker("validate", code=1)
    assert message in result.out + result.err


def test_lineage_names_the_column_that_was_split(esker):
    split = {"column": "code", "separator": ":", "into": ["kind", "port"]}
    esker.dataset({"port": "string"}, "code\nA:Oban\n", source={"split": split})
    assert "code" in esker("lineage", "t.x").out


def test_a_new_column_that_unpivot_passes_over_is_a_doubt(esker):
    fields = {
        "port": "string",
        "year": "integer",
        "value": "integer",
        "note": {"type": "string", "required": False, "allow_absent": True},
    }
    keys = {"source": {"unpivot": {"match": r"\d{4}", "name": "year"}}, "strict": True, "accept": ["empty_fixtures"]}
    for content in ("port,code,2018\nOban,a,1\n", "port,code,2018,2019,Note\nOban,a,1,2,x\n"):
        esker.dataset(fields, content, **keys)
        assert "new_column" not in esker.push().err
    esker.dataset(fields, "port,code,2018,2019,2020 (p)\nOban,a,1,2,3\n", **keys)
    assert "'2020 (p)' [new_column]" in esker.push(code=1).err
