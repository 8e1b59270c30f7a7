"""Footnote marks, negatives, rounding, serial dates and full-width digits, and the remedies that name their keys."""

import json
from datetime import date, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness.cells import BAD, column, read, rejected, utc, values

MARKS = ["b", "e", "p", "c", "*", "**", "[c]", "(p)", "$", "-", "–", ".", "..", "1/", "Rs."]
MARKED = {"type": "number", "required": False, "marks": MARKS}
FLAG = {"type": "string", "required": False, "mark_of": "v"}


@pytest.mark.parametrize(
    ("field", "cells"),
    [
        (MARKED, {"5 b": 5, "5pe": 5, "$1,234.5**": 1234.5, "-$5": -5, "$-5": -5, "$.5": 0.5, "5 (p)": 5, "Rs.7": 7}),
        (MARKED, {"[c]": None, "-": None, "..": None, "b e": None, "5 p, e": 5, "5 1/": 5, "5\xa0p": 5, "５ｐ": 5}),
        (MARKED, {"1e5": 1e5, "1e-2e": 0.01, "-5": -5, ".5": 0.5, "- 5": BAD, "–5": BAD, "5-": BAD, "..5": BAD}),
        (MARKED, {"1b2": BAD, "1 b 2": BAD, "c.500": BAD, "51/": BAD, "5 z": BAD, "5 B": BAD, "5²": BAD, "(5)": BAD}),
        (MARKED | {"null_values": [":"]}, {": c": None, ":": None, "1": 1}),
        (MARKED | {"default": "0"}, {"-": 0, "1": 1}),
        (MARKED | {"negative": "parentheses"}, {"($3.5)": -3.5, "$(3)b": -3, "(3 p)": -3, "(-3)": BAD, "(3": BAD}),
        (MARKED | {"negative": "trailing"}, {"3.1-": -3.1, "3- p": -3, "-3": -3, "-3-": BAD, "-": None}),
        ({"type": "integer", "negative": "parentheses", "thousands_mark": ","}, {"(1,234)": -1234, "5-": BAD}),
        ({"type": "date", "marks": ["p", "*"]}, {"2024-01-31p": date(2024, 1, 31), "*2024 Sep 3": date(2024, 9, 3)}),
        (
            {"type": "period", "marks": [*"febpW"]},
            {"2024 feb": "2024-02", "feb 2024 p": "2024-02", "2024 Sep": "2024-09", "W05-2024": "2024-W05"},
        ),
        (
            {"type": "decimal", "scale": 2, "precision": 4, "round": True},
            {"2.675": Decimal("2.68"), "-0.005": Decimal("-0.01"), "0.00499": 0, "125e-3": Decimal("0.13")}
            | {"99.995": BAD, "1." + "4" * 50: Decimal("1.44"), "0.00" + "4" + "9" * 45: 0},
        ),
        (
            {"type": "date", "date_format": "excel"},
            {"45322": date(2024, 1, 31), "1": date(1900, 1, 1), "59": date(1900, 2, 28), "61.0": date(1900, 3, 1)}
            | dict.fromkeys(["60", "0", "-1", "45322.5", "2958466", "20240131"], BAD),
        ),
        (
            {"type": "datetime", "date_format": "excel", "assume_timezone": "Europe/Oslo"},
            {"45322.395833333336": utc(2024, 1, 31, 8, 30), "45322,5": utc(2024, 1, 31, 11), "60.5": BAD},
        ),
        ({"type": "time", "date_format": "excel"}, {"0.3958333333333": time(9, 30), "10:00": time(10), "1.5": BAD}),
        ("number", {"１，２３４．５": 1234.5, "－３": -3}),
        ("date", {"２０２４／０１／３１": date(2024, 1, 31)}),
        ("string", {"１２": "１２"}),
    ],
)
def test_cells(esker, field, cells):
    assert read(esker, field, cells) == cells


def test_mark_of_holds_the_marks_and_feeds_expressions(esker):
    fields = {
        "flag": FLAG,
        "v": MARKED,
        "again": MARKED | {"expr": "raw.v || ' e'", "hidden": True},
        "both": FLAG | {"mark_of": "again", "hidden": True},
        "count": {"type": "integer", "expr": "len(string_split(\"both\", ' '))"},
    }
    esker.dataset(fields, "v\n5\n$6 b\n[c]\n7pe\n")
    assert esker.build() == [(None, 5, 1), ("$ b", 6, 3), ("[c]", None, 2), ("pe", 7, 2)]


def test_a_bad_row_is_reported_once_and_as_written(esker):
    esker.dataset({"v": MARKED, "flag": FLAG | {"required": True}}, "v\n1 b\n5 z b\n", max_bad_rows=1)
    assert esker.build() == [(1, "b")]
    (row,) = rejected(esker)
    assert "5 z b" in json.dumps(row)
    assert "is missing" not in json.dumps(row)


def test_typed_numbers_are_rounded_and_read_as_serials(esker):
    fields = {"v": MARKED, "flag": FLAG, "d": {"type": "date", "date_format": "excel"}}
    esker.dataset(fields | {"r": {"type": "decimal", "scale": 2, "round": True, "from": "v"}}, file="in.parquet")
    pq.write_table(pa.table({"v": [-2.675], "d": [45322.0]}), esker.root / "pipelines/t.x/in.parquet")
    assert esker.build() == [(-2.675, None, date(2024, 1, 31), Decimal("-2.68"))]


@pytest.mark.parametrize(
    ("field", "cell", "key"),
    [
        ("integer", "8 e", "list it in marks"),
        ("number", "$5.1", "list it in marks"),
        ("date", "2024-01-31 p", "list it in marks"),
        ("period", "2024 Q1 [r]", "list it in marks"),
        (MARKED, "[x]", "add it to marks"),
        ("number", "(3.10)", "negative: parentheses"),
        ("number", "3.10-", "negative: trailing"),
        ({"type": "decimal", "scale": 1}, "0.25", "round: true"),
        ("date", "45322", "date_format: excel"),
        ("datetime", "45322.5", "date_format: excel"),
        ("date", "2024 Q1", "type: period"),
        ("integer", "2024M01", "type: period"),
        ("datetime", "09:30", "type: time"),
        ("period", "202401", "frequency: month"),
        ("period", "Jan-24", "date_format"),
    ],
)
def test_the_remedy_names_the_key(esker, field, cell, key):
    column(esker, field, [cell])
    assert key in esker.fails()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"v": MARKED | {"marks": ["1"]}}, "could be part of a number"),
        ({"v": MARKED | {"marks": [""]}}, "is empty"),
        ({"v": MARKED | {"marks": ["(1)"], "negative": "parentheses"}}, "could be a negative"),
        ({"v": "number", "flag": FLAG}, "has no marks"),
        ({"flag": FLAG}, "no field is called 'v'"),
        ({"v": MARKED, "flag": FLAG | {"from": "v"}}, "has no expr or from"),
        ({"flag": FLAG, "v": MARKED | {"expr": "raw.v"}}, "declared above"),
        ({"v": {"type": "integer", "round": True}}, "applies to decimal"),
    ],
)
def test_keys_that_cannot_work_are_refused(esker, fields, message):
    esker.dataset(fields, "v\n1\n")
    assert message in esker("validate", code=1).text


def test_marks_of_every_shape_in_one_column(esker):
    cells = ["5", "-5", "1e5", "$5 b", "-$.5", "[c]", "7**", "8 (p)", "..", "-"]
    marks = ["$", "b", "[c]", "**", "(p)", "..", "-"]
    assert values(esker, MARKED | {"marks": marks}, cells) == [5, -5, 1e5, 5, -0.5, None, 7, 8, None, None]
