"""The doubts about a table's edges: data that an option drops, and a total that is published as data."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness.sources import workbook

from esker.formats import text

TOP = "area,n\nOban,8\nWick,7\n"
NAMES = {"column_names": ["area", "n"]}
FIELDS = {"area": "string", "n": "integer"}


@pytest.fixture(params=["csv", "xlsx"])
def saved(request):
    """A table's content and file name, in either format."""

    def save(table):
        rows = [line.split(",") for line in table.splitlines()]
        return (table, "in.csv") if request.param == "csv" else (workbook(Sheet=rows), "in.xlsx")

    return save


@pytest.mark.parametrize(
    ("table", "options", "line"),
    [
        (TOP + "Elgin,23\n\nSource: a survey\n", {"skip_footer": 2}, 4),
        (TOP + "Elgin,15\n", {"skip_footer": 1}, 4),
        (TOP + "Elgin,2000\nTotal,2015\n", {"skip_footer": 2}, 4),
        ("area,n\nOban,2024-01-02\nWick,2024-01-03\n", {"skip_footer": 1}, 3),
        ("area,n\nOban,8\n", {"skip_footer": 1}, 2),
        ("Elgin,23\nOban,8\n", NAMES, 1),
        ("Title\nElgin,23\nOban,8\n", NAMES | {"header_rows": 0, "skip_lines": 2}, 2),
        (TOP + "Total,15\nSource: a survey\n", {"skip_footer": 2}, None),
        (TOP + "Elgin,5\nScotland,20\n", {"skip_footer": 1}, None),
        (TOP + "\nship,tons\nAda,12\n", {"skip_footer": 2}, None),
        (TOP + "\nship,2023,2024\nAda,12\n", {"skip_footer": 2}, None),
        (TOP + "1,Provisional\nUpdated,2024-01-31\n2024\n", {"skip_footer": 3}, None),
        ("Place,2023\nOban,8\n", NAMES, None),
        ("Year,2024\n\nOban,8\n", NAMES | {"header_rows": 0, "skip_lines": 2}, None),
        ("Elgin,23\n" + TOP, {"skip_lines": 1}, None),
    ],
)
def test_dropped_data(read, saved, table, options, line):
    read("area", *saved(table), **options)
    assert [f"drops line {line}," in said and "[dropped_data]" in said for said in read.said] == [True] * bool(line)


def test_a_comment_that_is_a_record_is_doubted(read):
    read("area,n", TOP + "# checked,2024\n#end\n", comment_prefix="#")
    assert read.said == []
    read("area,n", TOP + "#2 Dock,4\n", comment_prefix="#")
    assert "comment_prefix drops line 4" in read.said[0]


@pytest.mark.parametrize(
    ("table", "is_total"),
    [
        (TOP + "Total,15\n\n", True),
        (TOP + "All areas,15\n", True),
        (TOP + "Subtotal,15\nElgin,5\nSubtotal,5\nGrand total,20\n", True),
        ("area,n\na,33.3\nb,33.3\nc,33.3\nTOTAL:,100.0\n", True),
        ("area,n\na,-4\nb,..\nc,9\nInsgesamt,5\n", True),
        ("year,area,n,mean\n2024,a,8,1.5\n2024,b,7,2.5\n2024,Total,15,2.0\n", True),
        (TOP + "Total,99\n", False),
        (TOP + "Elgin,15\n", False),
        (TOP + "Total,15\nElgin,2\n", False),
        ("rank,area,n\n1,Shell,8\n2,BP,7\n3,Total,4\n", False),
        ("n,film\n1,Alien\n2,Heat\n3,Total Recall\n", False),
        ("area,n\nTotal,15\n", False),
    ],
)
def test_total_rows(read, saved, table, is_total):
    assert len(read("n", *saved(table)).reader.total_rows()) == is_total


@pytest.mark.parametrize("rows", ['a;"1.200,5"\nb;900\nTotal;2.100,5', "a;$1,200\nb;(200)\nTotal;$1,000"])
def test_totals_in_other_notations(read, rows):
    assert read("area,n", "area;n\n" + rows).reader.total_rows()[0].line == 4


def test_a_total_above_the_footer_and_across_blocks(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 256)
    table = "area,n\n" + "a,2\n" * 500 + "Total,1000\nSource: us\n"
    assert [(total.row, total.line) for total in read("n", table, skip_footer=1).reader.total_rows()] == [(501, 502)]


@pytest.mark.parametrize(
    ("keys", "doubted"),
    [
        ({}, True),
        ({"where": "n > 7"}, True),
        ({"where": "area <> 'Total'"}, False),
        ({"query": "select 'all' as area, sum(n::int) as n from source"}, True),
        ({"query": "select * from source where n::int > 7"}, True),
        ({"query": "select * from source where area <> 'Total'"}, False),
        ({"query": "select 'all' as area, sum(n::int) as n from source where n::int > 7"}, True),
        ({"query": "select upper(area) as area, n from source where n::int > 7"}, True),
        ({"query": "select 'all' as area, sum(n::int) as n from source where area <> 'Total'"}, False),
        ({"query": "select area, n, n x, area x from source where n::int < 9 -- small"}, False),
        ({"query": "select * from source", "where": "area <> 'Total'"}, False),
    ],
)
def test_a_total_in_one_of_many_files_is_doubted_unless_it_is_filtered_out(esker, keys, doubted):
    for name, end in (("1", ""), ("2", "Total,15\n"), ("3", "")):
        esker.write(f"pipelines/t.x/{name}.csv", TOP + end)
    esker.pipeline("t.x", schema_version="1.0.0", source={"url": "*.csv"}, fields=FIELDS, **keys)
    said = esker("run", "t.x").err
    assert ("2.csv: line 4, 'Total'" in said and "[total_row]" in said) == doubted


@pytest.mark.parametrize("file", ["in.json", "in.jsonl", "in.xml", "in.parquet"])
@pytest.mark.parametrize("total", [15, 99])
def test_a_total_in_any_format(esker, file, total):
    records = [{"area": area, "n": n, "tags": ["a"]} for area, n in (("Oban", 8), ("Wick", 7), ("Total", total))]
    texts = {
        "in.json": json.dumps(records),
        "in.jsonl": "\n".join(map(json.dumps, records)),
        "in.xml": "<all>" + "".join("<r><area>{area}</area><n>{n}</n></r>".format(**one) for one in records) + "</all>",
    }
    esker.dataset(FIELDS, texts.get(file), file=file)
    pq.write_table(pa.Table.from_pylist(records), esker.root / "pipelines/t.x/in.parquet")
    assert ("[total_row]" in esker("run", "t.x").err) == (total == 15)


def test_a_repeated_header_is_no_row(read, saved):
    assert read("area", *saved(TOP + "area,n\narea,2\n")).rows == [("Oban",), ("Wick",), ("area",)]
    assert "repeats its header" in read.said[0]


@pytest.mark.parametrize("rows", [["en,de"], ["one,eins", "en,de"], ["1,1", "en,de", "two,zwei"], ["en,de", "en,de"]])
def test_a_row_that_equals_the_header_is_kept_if_it_could_be_data(read, saved, rows):
    assert read("en,de", *saved("\n".join(["en,de", *rows]))).rows == [tuple(row.split(",")) for row in rows]
    assert not read.said


def test_a_title_that_is_the_only_column_read(read, saved):
    assert read("area", *saved("Area\n\n" + TOP)).rows == [("Oban",), ("Wick",)]
    assert read("area", "Area\n" + TOP.replace(",", ";")).rows == [("Oban",), ("Wick",)]
    assert read("area", "area\nOban;Wick\narea;n\n").rows == [("Oban;Wick",), ("area;n",)]
