"""Any table survives build, publish and read, and every row fits its schema.json."""

import csv
import io
import json
import tempfile
from datetime import UTC
from decimal import Decimal
from pathlib import Path

import jsonschema
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import Workspace, declared
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import esker as package
from esker.build import parquet
from esker.build.parquet import data_hash
from esker.fieldtypes.values import json_value

TEXTS = st.text(st.characters(exclude_categories=["Cs", "Cc"], include_characters='\n\t",\\'), min_size=1, max_size=8)
SCALARS = [
    ({"type": "string"}, TEXTS.map(lambda text: f"<{text}>")),
    ({"type": "integer"}, st.integers(-(2**63), 2**63 - 1)),
    ({"type": "number"}, st.floats(allow_nan=False, allow_infinity=False)),
    (
        {"type": "decimal", "scale": 4, "precision": 28},
        st.integers(1 - 10**28, 10**28 - 1).map(lambda n: Decimal(n).scaleb(-4)),
    ),
    ({"type": "boolean"}, st.booleans()),
    ({"type": "date"}, st.dates()),
    ({"type": "datetime"}, st.datetimes(timezones=st.just(UTC))),
]


def optional(column):
    return column[0] | {"required": False}, st.none() | column[1]


def listed(column):
    return {"type": "list", "items": column[0]}, st.lists(column[1], max_size=3)


def boxed(columns):
    fields, values = zip(*columns, strict=True)
    return {"type": "object", "fields": dict(zip("ab", fields, strict=True))}, st.fixed_dictionaries(
        dict(zip("ab", values, strict=True))
    )


COLUMNS = st.recursive(
    st.sampled_from(SCALARS),
    lambda inner: inner.map(optional) | inner.map(listed) | st.tuples(inner, inner).map(boxed),
    max_leaves=3,
)


@st.composite
def tables(draw):
    columns = [({"type": "integer"}, st.integers(0, 9)), *draw(st.lists(COLUMNS, min_size=2, max_size=5))]
    rows = draw(st.lists(st.tuples(*(values for _, values in columns)), min_size=1, max_size=6))
    return {f"c{n}": field for n, (field, _) in enumerate(columns)}, rows


def written(format, names, rows):
    records = [json_value(dict(zip(names, row, strict=True))) for row in rows]
    if format != "csv":
        return json.dumps(records) if format == "json" else "".join(json.dumps(record) + "\n" for record in records)
    text = io.StringIO()
    cells = [
        [cell if cell is None or isinstance(cell, str) else json.dumps(cell) for cell in r.values()] for r in records
    ]
    csv.writer(text).writerows([names, *cells])
    return text.getvalue()


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(tables(), st.sampled_from(["csv", "json", "jsonl"]))
def test_any_table_survives(table, format):
    fields, rows = table
    with tempfile.TemporaryDirectory() as folder:
        esker = Workspace(Path(folder))
        esker.dataset(fields, written(format, list(fields), rows), file=f"in.{format}")
        esker.push()
        with esker.inside():
            published = package.get("acme/t.x")
        assert declared(published) == rows
        schema = json.loads((esker.root / "hub/acme/t.x/schema.json").read_text())
        for row in published.to_pylist():
            jsonschema.validate(json_value(row), schema, format_checker=jsonschema.FormatChecker(["date"]))
        manifest = json.loads((esker.root / "hub/acme/t.x/manifest.json").read_text())
        assert manifest["data_hash"] == data_hash(esker.root / "hub/acme/t.x/data.parquet")
        # Again from Parquet, whose cells are typed: the same data must hash the same.
        assert "unchanged" in esker.push("--source", "hub/acme/t.x/data.parquet").out


def test_data_hash_sees_values_and_not_row_groups(tmp_path):
    def hashed(values, rows_per_group=10):
        pq.write_table(pa.table({"v": values}), tmp_path / "f.parquet", row_group_size=rows_per_group)
        return data_hash(tmp_path / "f.parquet")

    variants = [
        ["ab", "c"],
        ["a", "bc"],
        ["ab", None, "c"],
        ["ab", "", "c"],
        [["ab"], ["c"]],
        [["ab", "c"], []],
        [1, 2],
        [2, 1],
    ]
    assert len({hashed(values) for values in variants}) == len(variants)
    assert all(hashed(values, 1) == hashed(values) for values in variants)


@pytest.mark.parametrize("keys", [{}, {"key": ["n"], "on_duplicate": "keep_last"}, {"where": "n > 10"}])
def test_a_push_states_the_hash_of_the_file_that_it_publishes(esker, monkeypatch, keys):
    monkeypatch.setattr(parquet, "GROUP_ROWS", 7)
    rows = "".join(f"{n % 30},{'é' * (n % 3)}\n" for n in range(40))
    esker.dataset({"n": "integer", "s": {"type": "string", "required": False}}, f"n,s\n{rows}", **keys)
    esker.push()
    file = esker.root / "hub/acme/t.x/data.parquet"
    assert json.loads(file.with_name("manifest.json").read_text())["data_hash"] == data_hash(file)
