import json

import pytest

from esker.formats.jsonstat import reader

DIMENSIONS = {
    "unit": {"category": {"label": {"T": "tonnes"}}},
    "geo": {"category": {"index": {"W": 1, "O": 0}, "label": {"W": "Wick", "O": "Oban"}}},
    "time": {"category": {"index": ["2023", "2024"]}},
}
SHAPE = {"id": ["geo", "unit", "time"], "size": [2, 1, 2]}
VALUES = [8, None, 1.5, 7]
TWO = {"version": "2.0", "class": "dataset", "dimension": DIMENSIONS, "value": VALUES} | SHAPE
ONE = {"dimension": DIMENSIONS | SHAPE, "value": VALUES}
SAME = {
    "dense": TWO,
    "sparse": TWO | {"value": {"3": 7, "0": 8, "2": 1.5}},
    "bundle": {"ports": ONE},
    "collection": {"class": "collection", "link": {"item": [{"href": "x"}, TWO]}},
}


def cells(read, columns, document, **options):
    return read(columns, json.dumps(document), "in.json", format="jsonstat", **options)


@pytest.mark.parametrize("name", SAME)
def test_a_row_for_each_cell(read, name, monkeypatch):
    monkeypatch.setattr(reader, "CHUNK_ROWS", 3)
    found = cells(read, "geo,geo.label,unit.label,time.label,value", SAME[name])
    assert found.numbers == [1, 2, 3, 4]
    assert found.rows == [
        ("O", "Oban", "tonnes", "2023", "8"),
        ("O", "Oban", "tonnes", "2024", None),
        ("W", "Wick", "tonnes", "2023", "1.5"),
        ("W", "Wick", "tonnes", "2024", "7"),
    ]


@pytest.mark.parametrize(
    ("status", "expected"),
    [(None, "----"), ("e", "eeee"), (["e"], "eeee"), (["a", None, "", "p"], "a--p"), ({"1": "m"}, "-m--")],
)
def test_each_form_of_status(read, status, expected):
    assert "".join(text or "-" for (text,) in cells(read, "status", TWO | {"status": status}).rows) == expected


def test_one_of_several_datasets_must_be_chosen(read):
    bundle = {"old": ONE, "new": ONE | {"value": [1, 2, 3, 4]}}
    assert cells(read, "value", bundle, table="new").rows == cells(read, "value", bundle, table=2).rows
    assert cells(read, "value", bundle, table="new").rows[0] == ("1",)
    assert "choose one with `table`" in read.error("value", json.dumps(bundle), format="jsonstat")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"value": [1, 2, 3]}, "`value` has 3 cells, but the dimensions make 4"),
        ({"value": {"4": 1}}, "`value` has a cell '4'"),
        ({"status": ["a", "b"]}, "`status` has 2 cells"),
        ({"size": [2, 1, 3]}, "'time' has 2 categories"),
        ({"id": ["geo", "unit", "year"]}, "'year' is missing"),
        ({"dimension": DIMENSIONS | {"time": {"category": {"index": {"a": 1, "b": 2}}}}}, "does not count from 0"),
        ({"dimension": None}, "it is not JSON-stat"),
        ({"id": ["geo"] * 40, "size": [2] * 40, "value": {}}, "document_bytes"),
    ],
)
def test_a_cube_that_does_not_add_up_is_refused(read, change, said):
    assert said in read.error("value", json.dumps(TWO | change), format="jsonstat")


def test_without_the_format_it_is_plain_json(read):
    assert read("class", json.dumps(TWO), "in.json").rows == [("dataset",)]
