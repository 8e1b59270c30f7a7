"""`export` as a workbook, Croissant and ODCS, each read back by another's code, and --no-provenance."""

import json
import subprocess
from datetime import date, datetime, time
from importlib.resources import files
from pathlib import Path

import frictionless
import jsonschema
import openpyxl
import pyarrow.parquet as pq
import pytest
import yaml
from harness import Workspace
from harness.every_kind import EVERY_KIND, RECORDS
from python_calamine import CalamineWorkbook

from esker.fieldtypes.table import FIELD_TYPES
from esker.reading import workbook

FIELDS = EVERY_KIND | {
    "opens": {"type": "time", "minimum": "08:00"},
    "month": {"type": "period", "minimum": "2020", "frequency": "month"},
    "grid": {"type": "list", "items": {"type": "list", "items": "integer"}},
    "outer": {"type": "object", "fields": {"inner": {"type": "object", "fields": {"where": "integer"}}}},
    "huge": {"type": "decimal", "scale": 1, "precision": 30, "maximum": "12345678901234567890.1"},
    "zip": {"type": "string", "enum": ["08", "1e3", "n"]},
}
MORE = {"opens": "09:30", "month": "2024-02", "grid": [[1, 2], [3]], "outer": {"inner": {"where": 5}}}
MORE |= {"huge": 1, "zip": "08"}


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    assert {field if isinstance(field, str) else field["type"] for field in FIELDS.values()} == set(FIELD_TYPES)
    kinds, records = Workspace(tmp_path_factory.mktemp("kinds")), json.dumps([record | MORE for record in RECORDS])
    about = {"title": "All kinds", "license": "CC0-1.0", "cadence": "daily", "entity_type": "thing"}
    kinds.dataset(FIELDS, records, file="in.json", key=["code"], **about)
    kinds.push()
    return kinds


def export(esker, form, *flags, code=0):
    return esker("export", "acme/t.x", "--as", form, *flags, code=code)


def publish(esker, fields, records):
    esker.dataset(fields, json.dumps(records), file="in.json", source={"null_values": []})
    esker.push()


def columns_of(path):
    return {name: values for name, *values in zip(*openpyxl.load_workbook(path).active.values, strict=True)}


def calamine_rows(path):
    return CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()


def test_a_workbook_has_typed_cells(kinds):
    assert not export(kinds, "xlsx").err
    first = {name: values[0] for name, values in columns_of(kinds.root / "t.x.xlsx").items()}
    expected = {"code": "007", "row_count": -1, "ratio": -0.5, "price": 1.5, "flag": True, "day": datetime(2024, 2, 29)}
    expected |= {"at": datetime(2024, 1, 1, 0, 0, 10, 250_000), "opens": time(9, 30), "month": "2024-02"}
    expected |= {"tags": '["x",null]', "parts": '[{"class":"2020-01-01T00:00:00Z","size":"100"}]'}
    assert {name: first[name] for name in expected} == expected
    assert first["esker_source_row"] == 1


def test_a_workbook_changes_no_value(esker):
    pairs = {
        "integer": (999_999_999_999_999, 1_000_000_000_000_001),
        "number": (0.1 + 0.2, 5e-324),
        "decimal": ("1234567890123.45", "12345678901234.56"),
        "date": ("1900-03-01", "1900-02-28"),
        "datetime": ("2024-01-01T02:00:00.001+02:00", "2024-01-01T00:00:00.000001Z"),
        "time": ("23:59:59.999", "23:59:59.999999"),
    }
    fields = {name: name for name in pairs} | {"decimal": {"type": "decimal", "scale": 2}}
    publish(esker, fields, [dict(zip(pairs, row, strict=True)) for row in zip(*pairs.values(), strict=True)])
    warning = export(esker, "xlsx", "--no-provenance").err
    assert all(f"1 of {name}" in warning for name in pairs)
    typed = [999_999_999_999_999, 0.1 + 0.2, 1234567890123.45, datetime(1900, 3, 1)]
    typed += [datetime(2024, 1, 1, 0, 0, 0, 1000), time(23, 59, 59, 999_000)]
    expected = {name: [value, str(pairs[name][1])] for name, value in zip(pairs, typed, strict=True)}
    assert columns_of(esker.root / "t.x.xlsx") == expected
    assert calamine_rows(esker.root / "t.x.xlsx")[1][3] == date(1900, 3, 1)


def test_text_stays_text(esker):
    texts = [
        "=1+1",
        "{=A1}",
        "007",
        "https://example.org",
        "<r>&amp;</r>",
        "a\r\nb",
        "_x000D_",
        "_x0041_x0042_",
        "#N/A",
    ]
    texts += ["é" * 32_767]
    control = ["a\x01b\x1b", "_x0041\x01"]
    publish(esker, {"s": "string"}, [{"s": text} for text in texts + control])
    export(esker, "xlsx", "--no-provenance", "-o", "x.xlsx")
    cells = openpyxl.load_workbook(esker.root / "x.xlsx").active["A"][1 : len(texts) + 1]
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in cells] == [(text, "s", None) for text in texts]
    # openpyxl does not undo the format's escape of a control character.
    assert [text for (text,) in calamine_rows(esker.root / "x.xlsx")[1:]] == texts + control


@pytest.mark.parametrize(
    ("limit", "message"),
    [("MOST_ROWS", "has 2 rows"), ("MOST_COLUMNS", "has 3 columns"), (None, "s has 32,768 characters in row 2")],
)
def test_what_a_sheet_cannot_hold_is_refused(esker, monkeypatch, limit, message):
    publish(esker, {"s": "string"}, [{"s": "a"}, {"s": "🙂" * 16_384}])
    if limit:
        monkeypatch.setattr(workbook, limit, 1)
    old = esker.write("out/x.xlsx", "old")
    assert message in export(esker, "xlsx", "-o", old, code=1).err
    assert [path.read_text() for path in old.parent.iterdir()] == ["old"]


def test_no_provenance_in_every_form(kinds):
    for form in ("csv", "jsonl", "croissant", "odcs"):
        assert "esker_id" in export(kinds, form).out
        assert "esker_" not in export(kinds, form, "--no-provenance").out.replace(str(kinds.root), "")
    export(kinds, "datapackage", "--no-provenance", "-o", "package")
    assert frictionless.validate(kinds.root / "package/datapackage.json").valid
    assert (kinds.root / "package/data.csv").read_text().splitlines()[0] == ",".join(FIELDS)


def test_the_contract_fits_the_standard(kinds):
    text = export(kinds, "odcs").out
    export(kinds, "odcs", "-o", "contract.json")
    contract = yaml.safe_load(text)
    assert contract == json.loads((kinds.root / "contract.json").read_text())
    standard = json.loads((files("open_data_contract_standard") / "schema.json").read_text())
    jsonschema.validate(contract, standard)
    found = {each["name"]: each for each in contract["schema"][0]["properties"]}
    assert (found["code"]["primaryKeyPosition"], found["code"]["logicalTypeOptions"]["pattern"]) == (1, r"^\d{3}$")
    assert (found["price"]["required"], found["price"]["logicalTypeOptions"]) == (False, {"minimum": 0})
    assert found["huge"]["customProperties"] == [{"property": "maximum", "value": "12345678901234567890.1"}]
    assert [each["logicalType"] for each in found["parts"]["items"]["properties"]] == ["timestamp", "number"]
    assert all(f'value: "{value}"' in text for value in FIELDS["zip"]["enum"])
    assert pq.read_metadata(contract["servers"][0]["path"]).num_rows == 2


LOAD = """
import json, sys, mlcroissant
for path in sys.argv[1:]:
    dataset = mlcroissant.Dataset(path)
    plain = lambda value: value.decode() if isinstance(value, bytes) else getattr(value, "item", value.__str__)()
    print(json.dumps(list(dataset.records("records")), default=plain))
"""


def test_mlcroissant_validates_and_loads(kinds, mlcroissant):
    export(kinds, "croissant", "-o", "alone.json")
    export(kinds, "croissant", "-o", "folder", "--no-provenance")
    assert pq.read_schema(kinds.root / "folder/data.parquet").names == list(FIELDS)
    python = Path(mlcroissant).resolve().with_name("python")
    command = [python, "-c", LOAD, "alone.json", "folder/croissant.json"]
    loaded = subprocess.run(command, cwd=kinds.root, env=kinds.env, capture_output=True, text=True, check=False)
    assert loaded.returncode == 0, loaded.stderr
    assert "not standard" not in loaded.stderr
    for line in loaded.stdout.splitlines():
        first, second = json.loads(line.replace("records/", ""))
        expected = {"code": "007", "row_count": -1, "price": 1.5, "flag": True, "opens": "09:30:00", "month": "2024-02"}
        expected |= {"at": "2024-01-01 00:00:10.250000+00:00", "tags": ["x", None], "grid": [[1, 2], [3]]}
        expected |= {"parts": [{"parts/class": "2020-01-01 00:00:00+00:00", "parts/size": 100}]}
        expected |= {"place": {"place/name": RECORDS[0]["place"]["name"]}, "outer/inner": {"outer/inner/where": 5}}
        assert {name: first[name] for name in expected} == expected
        assert second["kind"] is None
    assert len(loaded.stdout.splitlines()) == 2


def test_an_archived_release_has_no_address(esker):
    for n in range(3):
        publish(esker, {"n": "integer"}, [{"n": n}])
    esker("hub.compact", "--keep", "1")
    old = ("export", "acme/t.x@1.0.0+r1", "--as")
    assert "give -o a folder" in esker(*old, "croissant", code=1).err
    assert "servers" not in yaml.safe_load(esker(*old, "odcs").out)
    esker(*old, "croissant", "-o", "old")
    assert pq.read_table(esker.root / "old/data.parquet")["n"].to_pylist() == [0]
