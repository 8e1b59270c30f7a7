"""Each type's spellings: what passes, what is bad, and what has two readings."""

import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness.cells import column, rejected, utc, values

MONEY = {"type": "decimal", "scale": 2}
JAN_31 = date(2024, 1, 31)
GOOD = [
    ("string", {"007": "007", "NA": "NA", "null": "null", "\xa0x ": "x"}),
    ("integer", {"+5": 5, "007": 7, "12.0": 12, "-0": 0, "1e3": 1000, "1 234": 1234, "1,234,567": 1234567, "−3": -3}),
    ("integer", {"9223372036854775807": 2**63 - 1, "-9223372036854775808": -(2**63), "12,34,567": 1234567, "5.": 5}),
    ("number", {"1.234": 1.234, "1e-3": 0.001, ".5": 0.5, "1,234.5": 1234.5, "1'000": 1000.0}),
    ("number", {"3,14": 3.14, "1.234,50": 1234.5, "1\u202f234,5": 1234.5, "0,125": 0.125}),
    (MONEY, {"1.5": Decimal("1.50"), "2.500000": Decimal("2.5"), "1.5E+2": Decimal(150), "0" * 45 + "1": Decimal(1)}),
    ({"type": "decimal", "scale": 2, "precision": 2}, {"0.25": Decimal("0.25"), "-,5": Decimal("-0.5")}),
    (MONEY | {"decimal_mark": ","}, {"1.234": Decimal(1234), "1,23": Decimal("1.23")}),
    ({"type": "integer", "thousands_mark": ","}, {"1,234": 1234, "1.000": 1}),
    ("boolean", {"TRUE": True, "no": False, "Y": True, "f": False, "1": True, "0": False}),
    ("date", dict.fromkeys(["2024-01-31", "2024/1/31", "31.01.2024", "01/31/2024", "31-Jan-2024", "20240131"], JAN_31)),
    ("date", dict.fromkeys(["Jan 31, 2024", "Wed, 31 January 2024", "31JAN2024", "2024-01-31T00:00:00+05:00"], JAN_31)),
    ("date", {"05/05/2024": date(2024, 5, 5), "1/31/2024 12:00:00 AM": JAN_31}),
    ({"type": "date", "date_format": "%d/%m/%y"}, {"1/2/69": date(1969, 2, 1), "01/02/68": date(2068, 2, 1)}),
    ({"type": "date", "date_format": ["%b %Y", "%Y"]}, {"MAR 2024": date(2024, 3, 1), "1999": date(1999, 1, 1)}),
    ({"type": "date", "date_format": "%d/%m/%Y", "map": {"never": "2024-01-31"}}, {"never": JAN_31}),
    ("datetime", {"2024-01-31T10:00:00+01:30": utc(2024, 1, 31, 8, 30), "2024-01-31 10:00": utc(2024, 1, 31, 10)}),
    ("datetime", {"Jan 31, 2024 12:05 PM": utc(2024, 1, 31, 12, 5), "2024-01-31": utc(2024, 1, 31)}),
    ("datetime", {"2024-01-31T10:00:00.250000000Z": utc(2024, 1, 31, 10, 0, 0, 250000)}),
    ("datetime", {"Wed, 31 Jan 2024 23:00:00 -0200": utc(2024, 2, 1, 1)}),
    (
        {"type": "datetime", "assume_timezone": "Europe/Madrid"},
        {"2050-07-01 12:00": utc(2050, 7, 1, 10), "2024-01-01T12:00Z": utc(2024, 1, 1, 12)},
    ),
    ({"type": "datetime", "date_format": "unix"}, {"86400.5": utc(1970, 1, 2, 0, 0, 0, 500000)}),
    ({"type": "datetime", "date_format": "unix_ms"}, {"-1000": utc(1969, 12, 31, 23, 59, 59)}),
    ({"type": "datetime", "date_format": "%d.%m.%Y %H:%M%z"}, {"1.2.2024 10:00Z": utc(2024, 2, 1, 10)}),
    ("json", {'{ "a": [1.10, "b c"] }': '{"a":[1.10,"b c"]}', "12": "12", '"nan, ]"': '"nan, ]"'}),
    ({"type": "list", "items": "string"}, {'[1.10, "a\\"1", 1e3, true]': ["1.10", 'a"1', "1e3", "true"], "[]": []}),
    ({"type": "list", "items": {"type": "list", "items": MONEY}}, {'[[1.10], ["2"]]': [[Decimal("1.1")], [2]]}),
    (
        {"type": "object", "fields": {"a_b": "integer", "c": {"type": "json", "required": False}}},
        {'{"A b": 1, "c": {"d": 1.50}, "x": 0}': {"a_b": 1, "c": '{"d":1.50}'}, '{"a_b": "2"}': {"a_b": 2, "c": None}},
    ),
    ({"type": "string", "enum": ["Open", "x", "X"]}, {"OPEN": "Open", "X": "X"}),
    (
        {"type": "integer", "map": {"none": "0", "?": "-"}, "null_values": ["-"], "default": "9"},
        {"none": 0, "?": 9, "": 9},
    ),
    ({"type": "string", "map": {"": "unknown"}}, {"": "unknown", "x": "x"}),
    ({"type": "list", "items": "integer", "default": "[1]"}, {"": [1], "null": [1], "[2]": [2]}),
]
BAD = [
    ("integer", "1", ["1.5", "0x1F", "1.000", "9223372036854775808", "1_0", "1,2,3", "12 34", "N/A", "1e-1", "٣"]),
    ("number", "1", ["NaN", "inf", "1e999", "12%", "$5", "1.2.3", "--1", "."]),
    (MONEY, "1", ["1.005", "1" * 17, "1e0x1", "1e-3", str(2**128 + 1), "1e30"]),
    ("boolean", "y", ["2", "maybe"]),
    (
        "date",
        "2024-01-31",
        ["2023-02-29", "24-01-02", "1/2/24", "2024-01-31 10:00", "0000-01-01", "13/13/2024", "45000"],
    ),
    ({"type": "date", "date_format": "%Y%m%d"}, "20240131", ["2024111", "infinity", "2024-01-31", "20240230"]),
    ({"type": "date", "date_format": "%d/%m/%Y"}, "1/2/2024", ["1/2/24", "epoch"]),
    ("datetime", "2024-01-31T10:00Z", ["2024-01-31T24:30", "2024-01-31 10:00 CST", "2024-01-31T10:00:00.1234567Z"]),
    ({"type": "datetime", "assume_timezone": "Europe/Madrid"}, "2024-01-01", ["2024-03-31 02:30", "2024-10-27 02:30"]),
    ({"type": "datetime", "date_format": "unix"}, "0", ["1700000000000"]),
    ("json", "1", ["[1,]", "NaN", "{a: 1}", "text"]),
    ({"type": "list", "items": "integer", "max_items": 2}, "[1]", ["[1.5]", "[null]", "{}", "[1,2,3]", "1;2"]),
    ({"type": "object", "fields": {"a": {"type": "integer", "minimum": 0}}}, '{"a":1}', ["{}", '{"a":-1}', "[]"]),
    ({"type": "string", "pattern": "b", "min_length": 2, "max_length": 3}, "ébé", ["ac", "b", "abcd", ""]),
    ({"type": "date", "minimum": "2024-01-01", "maximum": "2024-12-31"}, "2024-01-01", ["2023-12-31", "2025-01-01"]),
    (MONEY | {"maximum": "0.1", "enum": ["0.1", "0.2"]}, "0.10", ["0.2", "0.05"]),
]


@pytest.mark.parametrize(("field", "cases"), GOOD)
def test_spellings_with_one_reading(esker, field, cases):
    assert values(esker, field, list(cases)) == list(cases.values())


@pytest.mark.parametrize(("field", "good", "bad"), BAD)
def test_bad_values_are_rejected_and_nothing_else(esker, field, good, bad):
    column(esker, field, [good, *bad], max_bad_rows=len(bad))
    assert [k for k, _ in esker.build()] == [0]
    assert [(row["line"], row["cells"]["v"] or "") for row in rejected(esker)] == list(enumerate(bad, 3))


@pytest.mark.parametrize(
    ("field", "cell"),
    [("integer", "0x1F"), ("number", "nan"), (MONEY, "1e0x1"), (MONEY, str(2**128 + 1)), ("date", "0000-01-01")],
)
def test_the_quick_cast_lets_nothing_through(esker, field, cell):
    column(esker, field, [cell])
    assert "line 2" in esker.fails()


@pytest.mark.parametrize(
    ("field", "cells", "delimiter", "option"),
    [
        ("integer", ["1,234"], ",", "decimal_mark"),
        ("number", ["1.234", "7"], ";", "decimal_mark"),
        ("number", ["1,234", "1.234"], ",", "decimal_mark"),
        ("number", ["1,234", "1.5", "2,5"], ",", "decimal_mark"),
        ("date", ["01/02/2024"], ",", "date_format: '%d/%m/%Y' or date_format: '%m/%d/%Y'"),
        ("date", ["1.2.2024", "13.1.2024", "1.13.2024"], ",", "date_format: '%d.%m.%Y'"),
        ("datetime", ["1/2/2024 9:30 PM"], ",", "date_format: '%d/%m/%Y %I:%M %p'"),
    ],
)
def test_two_readings_fail_whatever_is_tolerated(esker, field, cells, delimiter, option):
    column(esker, field, cells, delimiter, max_bad_rows="100%")
    error = esker.fails()
    assert "line 2" in error
    assert option in error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("field", "first", "filler", "last", "expected"),
    [
        ("number", "1,234", "7", "2.5", 1234.0),
        ("number", "1.234", "7", "2,5", 1234.0),
        ("date", "01/02/2024", "2024-01-01", "12/31/2024", date(2024, 1, 2)),
    ],
)
def test_proof_counts_however_far_away_it_is(esker, field, first, filler, last, expected):
    for cells, position in (([first, *[filler] * 300_000, last], 0), ([last, *[filler] * 300_000, first], -1)):
        column(esker, field, cells)
        assert "pins that" in esker("run", "t.x").err
        assert esker.table()["v"][position].as_py() == expected


def test_decimal_commas_in_another_column_put_dots_in_doubt(esker):
    esker.dataset({"people": "number", "share": "number"}, "people\tshare\n12.500\t3,5\n", file="in.tsv")
    assert "'12.500' has two readings" in esker.fails()


def test_each_file_proves_only_its_own_values(esker):
    esker.write("pipelines/t.x/a.csv", "day\n01/02/2024\n13/02/2024\n")
    esker.write("pipelines/t.x/b.csv", "day\n01/02/2024\n02/13/2024\n")
    esker.dataset({"day": "date"}, file="*.csv")
    assert [day.isoformat() for (day,) in esker.build()] == ["2024-02-01", "2024-02-13", "2024-01-02", "2024-02-13"]
    esker.write("pipelines/t.x/c.csv", "day\n01/02/2024\n")
    assert "c.csv line 2" in esker.fails()


def test_a_json_number_is_never_read_as_thousands(esker):
    esker.dataset({"v": {"type": "number", "decimal_mark": ","}}, '[{"v": 2.5}, {"v": "3,5"}]', file="in.json")
    assert esker.build() == [(2.5,), (3.5,)]
    esker.write("pipelines/t.x/in.json", '[{"v": 1.234}, {"v": "3,5"}]')
    assert "thousands_mark" in esker.fails()


def test_a_fields_own_options_replace_the_sources(esker):
    fields = {"a": "number", "b": {"type": "number", "decimal_mark": "."}, "c": {"type": "string", "null_values": []}}
    source = {"decimal_mark": ",", "thousands_mark": ".", "null_values": ["NA"]}
    esker.dataset(fields, "a;b;c\n1.234;1.234;NA\n", source=source)
    assert esker.build() == [(1234.0, 1.234, "NA")]


def typed_source(esker, fields, **columns):
    esker.dataset(fields, file="in.parquet")
    pq.write_table(pa.table(columns), esker.root / "pipelines/t.x/in.parquet")


def test_typed_cells_keep_their_values(esker):
    fields = {
        "text": "string",
        "whole": "integer",
        "money": MONEY,
        "day": "date",
        "at": {"type": "datetime", "assume_timezone": "Asia/Tokyo"},
        "gap": {"type": "number", "null_values": ["-99"], "required": False},
        "doc": "json",
        "part": {"type": "object", "fields": {"kg": "number", "deep": {"type": "integer", "from": "x.y"}}},
    }
    midnight = pa.array([datetime(2024, 1, 31)], pa.timestamp("ns"))
    cells = {"text": [" a "], "whole": [3.0], "money": [1.1], "gap": [-99.0], "doc": [[1, 2]]}
    typed_source(esker, fields, **cells, day=midnight, at=midnight, part=[{"KG": 2, "x": {"y": 5}}])
    row = (" a ", 3, Decimal("1.10"), JAN_31, utc(2024, 1, 30, 15), None, "[1,2]", {"kg": 2.0, "deep": 5})
    assert esker.build() == [row]


@pytest.mark.parametrize(
    ("field", "cell", "said"),
    [
        (MONEY, 1.005, "more than 2 decimal places"),
        ("integer", 1.5, "integer"),
        ("number", float("nan"), "finite"),
        ("string", b"\xff", "UTF-8"),
        ("date", datetime(2024, 1, 1, 5), "time of day"),
    ],
)
def test_typed_cells_are_not_rounded_or_cut(esker, field, cell, said):
    typed_source(esker, {"v": field}, v=[cell])
    assert said in esker.fails()


def test_a_json_string_that_holds_json_is_a_cell_like_any_other(esker):
    esker.dataset(
        {"v": {"type": "list", "items": "integer"}}, json.dumps([{"v": "[1, 2]"}, {"v": [3]}]), file="in.json"
    )
    assert esker.build() == [([1, 2],), ([3],)]


def test_padded_text_in_a_typed_source_is_parsed(esker):
    typed_source(esker, {"n": "integer", "day": "date"}, n=[" 5  "], day=["2024-01-31  "])
    assert esker.build() == [(5, JAN_31)]


@pytest.mark.parametrize("field", ["integer", {"type": "integer", "expr": "raw.v / 1"}])
def test_a_float_past_its_mantissa_is_no_integer(esker, field):
    typed_source(esker, {"v": field}, v=[2.0**53 - 1, 2.0**60])
    assert "1 of 2 rows" in (said := esker.fails())
    assert "too large to be an exact integer" in said
