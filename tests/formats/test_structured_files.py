"""JSON, JSON Lines, XML, xlsx and Parquet."""

import io
from datetime import date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness.sources import workbook

from esker.formats.json import reader as json_file

RATES = """
<?xml version="1.0"?>
<g:feed xmlns:g="urn:g" xmlns:m="urn:m" by="bank"><!-- daily -->
  <Cube><Cube time="2024-01-02">
    <Cube code="USD"><m:rate m:type="Double" unit="EUR"> 1.10 </m:rate><tag>a</tag><tag>b</tag></Cube>
    <Cube code="NOK"><m:rate/><tag>c</tag><at><city>Oslo &amp; <b>Bergen</b></city></at></Cube>
  </Cube></Cube>
</g:feed>"""


def parquet(table):
    pq.write_table(table, content := io.BytesIO())
    return content.getvalue()


def test_json_cells_keep_their_spelling(read):
    content = (
        '[{"n": 1.10, "big": 12345678901234567890, "e": 1e3, "ok": true, "s": " é ", "o": {"l": [1.50, {"k": ""}]}}]'
    )
    assert read("n,big,e,ok,s,o,o.l[0],O.L[1].k", content, "in.json").rows == [
        ("1.10", "12345678901234567890", "1e3", "true", "é", '{"l":[1.50,{"k":""}]}', "1.50", None)
    ]


@pytest.mark.parametrize(
    ("content", "records"),
    [
        ('{"x": {"a": 1}, "y": {"a": 2}}', None),
        ('{"a": 1}\n{"a": 2}\n', None),
        ('{"data": [{"a": 1}, {"a": 2}], "n": 2}', "data"),
        ('{"results": [{"rows": [{"a": 1}]}, {"rows": null}, {"rows": [{"a": 2}]}]}', "results.*.rows"),
        ('{"by.id": {"x": {"a": 1}, "y": {"a": 2}}}', "by.id.*"),
        ('[{"page": 1}, [{"a": 1}, {"a": 2}]]', "1"),
    ],
)
def test_json_records(read, content, records):
    assert read("a", content, "in.json", records=records).rows == [("1",), ("2",)]


def test_an_array_streams_across_any_cut(read, monkeypatch):
    content = '[ {"a": 123456789012345678901234567890, "b": "x\\"]é"} ,\n{"a": true, "b": null}\n]\n'
    for size in (1, 2, 3, 5, 7, 11, 50):
        monkeypatch.setattr(json_file, "_BLOCK_BYTES", size)
        assert read("a,b", content, "in.json").rows == [("123456789012345678901234567890", 'x"]é'), ("true", None)]


@pytest.mark.parametrize(
    ("content", "options", "said"),
    [
        ('[{"a": 1},\n{"a": 2}', {}, ["line 2", "cut short"]),
        ('[{"a": 1},\n{"a": 2,}]', {}, ["line 2", "invalid JSON"]),
        ('[{"a": 1}] [{"a": 2}]', {}, ["more follows"]),
        ('[{"a": 1, "a": 2}]', {}, ["two values for the key 'a'"]),
        ('[{"a": "\\ud800"}]', {}, ["surrogate"]),
        ('{"n": 1, "data": [{"a": 1}]}', {}, ["`records`", "'data'"]),
        ('{"data": [{"a": 1}]}', {"records": "rows"}, ["'rows' is not in it", "'data'"]),
        ('{"n": 3, "data": [{"a": 1}]}', {"records": "data", "total": "n"}, ["3 records", "only 1", "paginate"]),
        ('[{"aa": 1}]', {}, ["no column 'a'", "did you mean 'aa'"]),
        ("", {}, ["empty"]),
    ],
)
def test_json_errors(read, content, options, said):
    error = read.error("a", content, "in.json", **options)
    assert [part for part in said if part not in error] == []


def test_a_key_that_comes_late_is_a_column(read):
    cells = read("a,late", '{"a":1}\n' * 600_000 + '{"a":2,"late":"x"}', "in.jsonl")
    assert cells.chunks[-1].cells[1][-1].as_py() == "x"
    assert cells.batches[0].source_columns == ("a", "late")


def test_what_is_no_record_is_a_bad_row(read):
    cells = read("a", '{"a":1}\n\n7\n{"a":\n{"a":4}\n', "in.jsonl")
    assert (cells.numbers, cells.lines, [(row.row, row.line) for row in cells.bad]) == (
        [1, 4],
        [1, 5],
        [(2, 3), (3, 4)],
    )


def test_an_array_in_a_file_called_jsonl(read):
    assert read("a", '[\n{"a": 1},\n{"a": 2}\n]', "in.jsonl").rows == [("1",), ("2",)]


def test_lists_of_cells_take_column_names(read):
    cells = read("b", "[[1, 2], [3]]", "in.json", column_names=["a", "b"])
    assert (cells.rows, [row.row for row in cells.bad]) == ([("2",)], [2])


def test_xml_columns(read):
    cells = read("@code,../@time,../../../@by,rate,rate/@unit,at.city,tag", RATES, "in.xml", records="Cube")
    assert cells.rows == [
        ("USD", "2024-01-02", "bank", "1.10", "EUR", None, '["a","b"]'),
        ("NOK", "2024-01-02", "bank", None, None, "Oslo & Bergen", "c"),
    ]
    assert cells.lines == [5, 6]


def test_one_xml_child_is_a_list_where_a_list_is_read(read):
    fields = {"tag": {"type": "list", "items": "string"}}
    assert read("tag", RATES, "in.xml", records="Cube/Cube", fields=fields).rows == [('["a","b"]',), ('["c"]',)]
    assert read("tag", RATES, "in.xml", records="Cube", explode="tag").rows == [("a",), ("b",), ("c",)]


@pytest.mark.parametrize(
    ("declared", "saved"), [("utf-16", "utf-16"), ("utf-16", "utf-8"), ("iso-8859-2", "iso-8859-2")]
)
def test_xml_encodings(read, declared, saved):
    content = f'<?xml version="1.0" encoding="{declared}"?><all><r><a>Łódź</a></r></all>'.encode(saved)
    assert read("a", content, "in.xml").rows == [("Łódź",)]


def test_a_declared_western_encoding_draws_no_warning(read):
    content = '<?xml version="1.0" encoding="ISO-8859-1"?><all><r><a>é</a></r></all>'.encode("latin-1")
    assert (read("a", content, "in.xml").rows, read.said) == ([("é",)], [])


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("<all>\n<r><a>1</a></r>\n<r><a>2", "invalid XML at line 3"),
        ("<error><text>quota</text></error>", "no element's path ends with 'r'"),
        ('<!DOCTYPE all [<!ENTITY e "x">]><all><r a="&e;"/></all>', "entities"),
        ('<!DOCTYPE all [<!ENTITY e SYSTEM "pipeline.yaml">]><all><r><a>&e;</a></r></all>', "entities"),
        ("<all><r><a>&nbsp;</a></r></all>", "entities"),
        ("", "it is empty"),
    ],
)
def test_xml_errors(read, content, said):
    assert said in read.error("a", content, "in.xml", records="r")


def test_xml_may_be_empty(read):
    assert read("a", "<all/>", "in.xml", records="r").rows == []


def test_sheet_cells(read):
    values = [75, 2.5, 0.1 + 0.2, 1e-7, 1e20, True, date(2024, 1, 31), datetime(2024, 1, 31, 8, 5), time(8, 5), " 007 "]
    cells = read("v", workbook(S=[["v"], *([value] for value in [*values, "#N/A", "=1+1"])]), "in.xlsx")
    assert [cell for (cell,) in cells.rows] == [
        *("75", "2.5", "0.3", "0.0000001", "100000000000000000000", "true", "2024-01-31", "2024-01-31T08:05:00"),
        *("08:05:00", "007", "#N/A", "=1+1"),
    ]


def test_the_first_sheet_with_the_columns_is_read(read):
    table = {"B1": "In tonnes", "B3": "a", "C3": "b", "B4": 1, "C4": "#DIV/0!", "B6": 3, "E6": "aside", "B8": "Source"}
    content = workbook(Notes=[["About"]], Empty=[], Data=table, Other=[["a", "b"], [5, 6]])
    cells = read("a,b", content, "in.xlsx", skip_footer=1, expect_text="tonnes")
    assert (cells.rows, cells.lines) == ([("1", "#DIV/0!"), ("3", None)], [4, 6])
    assert (
        read("a,b", content, "book", sheet="other").rows
        == read("a,b", file="in.xlsx", sheet_number=4).rows
        == [("5", "6")]
    )
    assert read("y", file="in.xlsx", sheet="Other", header_rows=0, column_names=["x", "y"]).rows == [("b",), ("6",)]
    assert "'Notes', 'Empty', 'Data', 'Other'" in read.error("a", file="in.xlsx", sheet="Nope")
    assert "no column 'c'" in read.error("a,c", file="in.xlsx")
    assert "'kg'" in read.error("a", file="in.xlsx", expect_text="kg")


@pytest.mark.parametrize("file", ["in.xlsx", "in.parquet"])
def test_a_file_of_another_format_is_refused(read, file):
    assert file in read.error("a", "a\n1\n", file)


def test_parquet_keeps_its_types(read):
    table = pa.table(
        {
            "Code": pa.array([" x", ""]).dictionary_encode(),
            "big": pa.array(["a", None], pa.large_string()),
            "fee": [Decimal("1.50"), None],
            "size": [{"m": 2}, None],
            "parts": [[{"n": 1}, {"n": 2}], []],
        }
    )
    cells = read("code,big,fee,size.m,parts[1].n", parquet(table), "data")
    assert cells.rows == [(" x", "a", Decimal("1.50"), 2, 2), ("", None, None, None, None)]
    assert [array.type for array in cells.chunks[0].cells[:2]] == [pa.string()] * 2
    assert read("code,parts.n", file="data", explode="parts").rows == [(" x", 1), (" x", 2)]
    assert read("gone?", file="data").rows == [(None,), (None,)]
    assert "no column 'fees'" in read.error("fees", file="data")
    assert read(None, parquet(table[:0]), "data").names == tuple(table.column_names)
