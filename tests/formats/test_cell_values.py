"""Values that a workbook, Parquet or XML file holds in a way that is easy to misread."""

import io
import json
from datetime import UTC, date, datetime, timedelta

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from openpyxl.utils.datetime import CALENDAR_MAC_1904


def sheet(rows, merged=(), formats=None, epoch=None):
    book = openpyxl.Workbook()
    book.epoch = epoch or book.epoch
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for cell, code in (formats or {}).items():
        book.active[cell].number_format = code
    book.save(content := io.BytesIO())
    return content.getvalue()


def parquet(columns, **options):
    pq.write_table(pa.table(columns), content := io.BytesIO(), **options)
    return content.getvalue()


def test_merged_cells_fill_the_data_rows_they_cover(read):
    rows = [[None, "a", "b"], [None, None, "x"], [None, "p", 1], [None, None, 2], [], [None, None, 3]]
    content = sheet(rows, merged=["B1:B2", "B3:B5"])
    assert read("a,b", content, "in.xlsx").rows == [(None, "x"), ("p", "1"), ("p", "2"), (None, "3")]
    assert read("a,b x", file="in.xlsx", header_rows=2).rows == [("p", "1"), ("p", "2"), (None, "3")]


@pytest.mark.parametrize(
    ("kind", "expected"), [("string", ["00501", "-007", "012345678", "5"]), ("integer", [501, -7, 12345678, 5])]
)
def test_zero_padding_formats(esker, kind, expected):
    formats = {"A2": "00000", "A3": "000;-000", "A4": r"000\-00\-0000", "A5": "0.00"}
    esker.dataset({"v": kind}, sheet([["v"], [501], [-7], [12345678], [5]], formats=formats), file="in.xlsx")
    assert esker.build() == [(value,) for value in expected]


def test_the_1904_calendar_and_durations(read):
    rows = [["v"], [date(2024, 1, 31)], [timedelta(hours=30, milliseconds=250)]]
    assert read("v", sheet(rows, epoch=CALENDAR_MAC_1904), "in.xlsx").rows == [("2024-01-31",), ("30:00:00.250",)]


@pytest.mark.parametrize(("result", "doubted"), [(0, True), ("", True), (4, False)])
def test_uncalculated_formulas_count_only_where_they_are_read(read, result, doubted):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        cells = book.add_worksheet()
        cells.write_row(0, 0, ["a", "b"])
        cells.write(1, 0, 0)
        cells.write_formula(1, 1, "=A2+4", None, result)
        cells.write_formula(2, 0, "=SUM(A2:A2)")
    read("a", content.getvalue(), "in.xlsx", skip_footer=1)
    assert "uncalculated" not in str(read.said)
    read("b", file="in.xlsx")
    assert ("row 2 of the sheet 'Sheet1', under 'b' [uncalculated_formulas]" in "".join(read.said)) == doubted


def test_int96_times_do_not_wrap(esker):
    times = [datetime(9999, 12, 31, tzinfo=UTC), datetime(1500, 1, 2, 3, 4, 5, 6, tzinfo=UTC)]
    content = parquet({"t": times}, use_deprecated_int96_timestamps=True, store_schema=False)
    esker.dataset({"t": "datetime"}, content, file="in.parquet")
    assert esker.build() == [(time,) for time in times]


def test_row_groups_are_read_when_the_footer_counts_none(read):
    # In Thrift, the file's count of 3 rows stands just before its list of one row group.
    content = parquet({"n": [7, 8, 9]}).replace(b"\x16\x06\x19\x1c", b"\x16\x00\x19\x1c")
    assert pq.read_metadata(io.BytesIO(content)).num_rows == 0
    assert read("n", content, "in.parquet").rows == [(7,), (8,), (9,)]


@pytest.mark.slow
@pytest.mark.parametrize("path", ["tags[0]", "tags.0", "Tags[-2]", "in.deep[0].k", "IN/deep[-1]/K"])
@pytest.mark.parametrize("file", ["in.json", "in.parquet"])
def test_a_path_means_the_same_everywhere(esker, file, path):
    objects = [{"tags": ["a", "b"], "in": {"deep": [{"k": "a"}]}}, {"tags": [], "in": None}]
    content = parquet({"o": objects}) if file == "in.parquet" else json.dumps([{"o": each} for each in objects])
    text = {"type": "string", "required": False}
    fields = {"o": {"type": "object", "fields": {"v": text | {"from": path}}}, "v": text | {"from": f"o.{path}"}}
    esker.dataset(fields, content, file=file)
    assert esker.build() == [({"v": "a"}, "a"), ({"v": None}, None)]


def test_a_path_reaches_into_a_parquet_map(read):
    maps = pa.array([[("k", 1)], [("j", 2)], None], pa.map_(pa.string(), pa.int8()))
    assert read("m.k?", parquet({"m": maps}), "in.parquet").rows == [(1,), (None,), (None,)]


@pytest.mark.slow
def test_a_bare_xml_name_is_the_unprefixed_one_however_late_it_comes(read):
    early = '<r m:id="1"><m:t>photo</m:t><m:only>x</m:only></r>' * 9_000
    content = f'<all xmlns="urn:a" xmlns:m="urn:m">{early}<r id="2" m:id="3"><m:t>film</m:t><t>tide</t></r></all>'
    rows = read("t,@id,only", content, "in.xml", records="r").rows
    assert (rows[0], rows[-1]) == ((None, None, "x"), ("tide", "2", None))
    rows = read("m:t,@m:id,m:only", file="in.xml", records="r").rows
    assert (rows[0], rows[-1]) == (("photo", "1", "x"), ("film", "3", None))


def test_two_prefixed_xml_names_are_not_merged(read):
    content = '<all xmlns:a="urn:a" xmlns:b="urn:b"><r><a:t>1</a:t><b:t>2</b:t></r></all>'
    assert "'a:t', 'b:t'" in read.error("t", content, "in.xml")


@pytest.mark.parametrize(("file", "code"), [("from_parquet.csv", 1), ("in.pq", 0)])
def test_validate_goes_by_the_format_and_not_the_name(esker, file, code):
    esker.dataset({"n": {"type": "integer", "expr": "raw.a + 1"}}, "", file=file)
    assert ("source cells are text" in esker("validate", code=code).text) == bool(code)


def test_a_negative_number_under_a_date_format_stays_a_number(read):
    content = sheet([["v"], [-29], [-1.5], [timedelta(hours=-2)]], formats={"A2": "yyyy-mm-dd", "A3": "mm-dd-yy"})
    assert read("v", content, "in.xlsx").rows == [("-29",), ("-1.5",), ("-02:00:00",)]


def test_int96_times_keep_their_nanoseconds_and_may_be_nested(read):
    old = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    cells = read("t", parquet({"t": pa.array([1_000_000_001], pa.timestamp("ns"))}, **old), "in.parquet")
    assert cells.chunks[0].cells[0][0].value == 1_000_000_001
    far = datetime(9999, 12, 31)
    assert read("o.t[0]", parquet({"o": [{"n": 1, "t": [far]}]}, **old), "in.parquet").rows == [(far,)]


def test_a_float32_has_the_same_digits_inside_json(esker):
    kind = pa.struct({"l": pa.list_(pa.float32()), "m": pa.map_(pa.string(), pa.float32())})
    content = parquet({"v": pa.array([{"l": [0.1, None], "m": [("k", 1.1)]}], kind)})
    esker.dataset({"v": "json"}, content, file="in.parquet")
    assert esker.build() == [('{"l":[0.1,null],"m":{"k":1.1}}',)]


@pytest.mark.parametrize(
    ("epoch", "days"),
    [(None, ["1900-02-28", "60", "1900-03-01"]), (CALENDAR_MAC_1904, ["1904-02-29", "1904-03-01", "1904-03-02"])],
)
def test_the_leap_day_of_1900_stays_a_number(read, epoch, days):
    content = sheet([["v"], [59], [60], [61]], formats=dict.fromkeys(["A2", "A3", "A4"], "yyyy-mm-dd"), epoch=epoch)
    assert read("v", content, "in.xlsx").rows == [(day,) for day in days]


@pytest.mark.parametrize(("nanoseconds", "warnings"), [(1_000, 0), (1_001, 1)])
def test_int96_nanoseconds_are_not_cut_silently(read, nanoseconds, warnings):
    columns = {"far": [datetime(9999, 12, 31)], "t": pa.array([nanoseconds], pa.timestamp("ns"))}
    read("far,t", parquet(columns, use_deprecated_int96_timestamps=True), "in.parquet")
    assert ["cut to microseconds" in said for said in read.said] == [True] * warnings


def test_xml_names_mean_the_same_in_every_file(read):
    both, one = (f'<all xmlns:m="urn:m"><r><m:t>photo</m:t>{rest}</r></all>' for rest in ("<t>tide</t>", ""))
    read.write("1.xml", both)
    read.write("2.xml", one)
    assert read("t?", url="*.xml").rows == [("tide",), (None,)]
    read.write("0.xml", one)
    assert "earlier 'm:t' was read as 't'" in read.error("t?", url="*.xml")
    assert read("t?,m:t", url="*.xml").rows == [(None, "photo"), ("tide", "photo"), (None, "photo")]


def test_a_map_with_a_repeated_key_is_explained(esker):
    maps = pa.array([[("k", 1), ("k", 2)]], pa.map_(pa.string(), pa.int64()))
    esker.dataset({"m": "json"}, parquet({"m": maps}), file="in.parquet")
    assert "has two values for one key" in esker.fails()
