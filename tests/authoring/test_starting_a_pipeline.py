"""init, new, capture, preview, doctor and lineage."""

import io
import json
import shutil
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from harness import ROOT, Workspace, declared


def files(esker):
    return {path: path.read_bytes() for path in esker.root.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_init_makes_a_project_that_pushes(esker, tmp_path):
    (tmp_path / "p").mkdir()
    (tmp_path / "p/.gitignore").write_text("mine\n")
    assert esker.json("init", tmp_path / "p")["kept"] == [".gitignore"]
    esker.root = tmp_path / "p"
    assert "/demo.books@1.0.0" in esker.spawn("push", "--all", program="invoke").lines[-1]
    workflow = yaml.safe_load((esker.root / ".github/workflows/publish.yml").read_text())
    assert workflow["jobs"]["push"]["steps"][-1]["run"] == "invoke push --all"
    before = files(esker)
    assert "already exists" in esker("init", code=1).err
    assert files(esker) == before


@pytest.mark.slow
def test_the_projects_own_pipelines(tmp_path):
    esker = Workspace(tmp_path, (ROOT / "esker.yaml").read_text())
    shutil.copytree(ROOT / "pipelines", tmp_path / "pipelines")
    esker("validate")
    assert [tested["passed"] for tested in esker.json("test")["pipelines"]] == [1, 0, 1, 1, 1, 2, 2, 2, 2, 2]
    assert esker("push", "--tag", "demo").out.count("pushed") == 3
    assert esker.table("demo.monthly_rain").num_rows == 12


def drafted(esker, name, content, *flags):
    esker.write(name, content)
    esker.json("new", "t.x", "--source", name, *flags)
    esker("push", "t.x")
    return yaml.safe_load((esker.root / "pipelines/t.x/pipeline.yaml").read_text())


def test_new_writes_down_what_a_messy_file_proves(esker):
    content = (
        "Bericht 2024\n\nPLZ;Größe (km²);Tag;Offen;Notiz;Wann;raw\n"
        "00420;1.234,5;01.02.2024;yes;N/A;01/02/2024;1\n10115;-;31.01.2024;no;;03/04/2024;1\n"
    )
    pipeline = drafted(esker, "data/messy.csv", content.encode("cp1252"))
    assert pipeline["source"].pop("data_until")
    assert pipeline["source"] == {
        "url": "../../data/messy.csv",
        "format": "csv",
        "encoding": "cp1252",
        "delimiter": ";",
    }
    assert pipeline["key"] == ["plz"]
    assert pipeline["fields"]["tag"]["date_format"] == "%d.%m.%Y"
    assert declared(esker.table()) == [
        ("00420", Decimal("1234.5"), date(2024, 2, 1), True, "N/A", "01/02/2024", 1),
        ("10115", None, date(2024, 1, 31), False, None, "03/04/2024", 1),
    ]
    assert "dates with two readings" in (esker.root / "pipelines/t.x/pipeline.yaml").read_text()
    before = files(esker)
    assert "already exists" in esker("new", "t.x", "--source", "data/messy.csv", code=1).err
    assert files(esker) == before


@pytest.mark.slow
def test_new_reads_the_whole_source(esker, monkeypatch):
    monkeypatch.setattr("esker.formats.tabular.survey._SAMPLED_CELLS", 3000)
    rows = "".join(f"{n},{n},{n}\n" for n in range(200_000))
    fields = drafted(esker, "big.csv", f"a,b,c\n{rows}007,0.25,\n")["fields"]
    assert fields == {"a": "string", "b": "number", "c": {"type": "integer", "required": False}}


def test_new_on_nested_json_with_odd_names(esker):
    records = [
        {"id": 1, "size": {"m": 1.5}, "tags": ["a"], "parts": [{"n": 1}], "it's: #1": "x", "名前": "y", "null": "z"},
        {"id": 2, "size": None, "tags": [], "parts": [], "it's: #1": "x", "名前": "y", "null": "z", "late": 1e-9},
    ]
    drafted(esker, "reply.json", json.dumps({"meta": {"n": 2}, "data": records}))
    assert declared(esker.table())[0] == (1, Decimal("1.5"), ["a"], '[{"n":1}]', "x", "y", "z", None)


def test_new_on_a_workbook_and_on_parquet(esker):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes"])
    for row in (["Day", "Rate"], [datetime(2024, 1, 2), 1.234], [datetime(2024, 1, 3), 75]):
        (book["Data"] if "Data" in book else book.create_sheet("Data")).append(row)
    book.save(content)
    drafted(esker, "book.xlsx", content.getvalue(), "--sheet", "Data")
    assert declared(esker.table()) == [(date(2024, 1, 2), 1.234), (date(2024, 1, 3), 75)]

    table = pa.table(
        {"code": ["1", "2"], "at": [datetime(2024, 1, 2, 3), None], "sizes": [[1.5], []], "box": [{"a": 1}] * 2}
    )
    pq.write_table(table, esker.root / "typed.parquet")
    assert esker.json("new", "t.typed", "--source", "typed.parquet")["fields"]["at"] == "datetime"
    esker("push", "t.typed")


@pytest.mark.parametrize(("content", "said"), [("a,b\n", "no records"), ('a,b\n1,"x\n2,y\n', "line 2")])
def test_a_failed_new_leaves_nothing(esker, content, said):
    esker.write("bad.csv", content)
    before = files(esker)
    assert said in esker("new", "t.x", "--source", "bad.csv", code=1).err
    assert files(esker) == before


def test_capture_picks_records_that_differ_and_overwrites_nothing(esker):
    rows = ["a,1"] * 50 + ["b-1,"] + ["c,2"] * 50 + ["Ünï,-3"]
    esker.dataset({"k": "string", "n": {"type": "integer", "required": False}}, "k,n\n" + "\n".join(rows))
    added = esker.json("capture", "t.x", "--rows", 3)["files"]
    assert {json.loads((esker.root / name).read_text())["k"] for name in added} == {"a", "b-1", "Ünï"}
    before = files(esker)
    esker("capture", "t.x", "--rows", 1)
    assert files(esker) == before
    assert "3 passed" in esker("test").out


def test_capture_keeps_a_value_with_its_proof(esker):
    esker.dataset({"day": "date", "n": "number"}, "day;n\n01/02/2024;1,5\n13/02/2024;1.234\n")
    esker("capture", "t.x")
    (expected,) = (esker.root / "pipelines/t.x/fixtures").glob("expected_*")
    assert sorted(json.loads(expected.read_text()), key=str) == [
        {"day": "2024-02-01", "n": 1.5},
        {"day": "2024-02-13", "n": 1234},
    ]


def joined(esker):
    esker.dataset(
        {"code": {"type": "string", "from": "K"}, "name": "string"},
        "K,name\n" + "".join(f"k{n},n{n}\n" for n in range(40)),
    )
    esker.write("pipelines/t.sum/rain.csv", "k,mm\n" + "".join(f"k{n},{n}\n" for n in reversed(range(40))))
    esker.pipeline(
        "t.sum",
        schema_version="1.0.0",
        sources={"towns": {"pipeline": "t.x"}, "rain": {"url": "rain.csv"}},
        query="with r as (select k, mm::int as amount from rain) "
        "select t.code, r.amount from towns t join r on t.code = r.k",
        fields={
            "code": "string",
            "amount": {"type": "integer", "hidden": True},
            "cm": {"type": "number", "expr": "amount / 10"},
        },
    )


@pytest.mark.slow
def test_capture_of_a_join_gives_rows(esker):
    joined(esker)
    esker.build()
    esker("capture", "t.sum")
    assert len(json.loads((esker.root / "pipelines/t.sum/fixtures/expected_captured_1.json").read_text())) == 3


def test_lineage_follows_columns_through_queries_and_pipelines(esker):
    joined(esker)
    assert esker("lineage", "t.sum").lines == [
        "  t.sum",
        "    code",
        "      ← t.x · code",
        "        ← in.csv · K",
        "    cm",
        "      ← rain.csv · mm",
    ]
    (field,) = esker.json("lineage", "t.x", "--column", "code")["fields"]
    assert [(link["name"], link["column"]) for link in field["feeds"]] == [("t.sum", "code")]
    assert "did you mean 'code'" in esker("lineage", "--column", "cod", code=1).err


def test_wide_characters_keep_columns_aligned(esker):
    esker.dataset({"k": "string", "n": "integer"}, "k,n\n東京,1\nab,2\n")
    assert esker("preview", "t.x").lines[-3:] == ["  k     n", "  東京  1", "  ab    2"]


def test_preview_shows_rows_and_bad_rows_and_writes_nothing(esker):
    esker.dataset({"k": "string", "n": "integer"}, "Title\nk,n,unused\n\x1b[2J,01,x\nb,N/A,y\nc,3,z\n")
    before = files(esker)
    assert esker("preview", "t.x", "--limit", 1).lines == [
        "  t.x@1.0.0",
        "  3 rows read · 1 bad",
        "",
        "  k        n",
        "  \\x1b[2J  1",
        "",
        "  bad rows",
        "  in.csv · line 4  n  'N/A' is not an integer",
    ]
    (table,) = esker.json("preview", "t.x", "--raw")["tables"]
    assert table["rows"][1] == {"k": "b", "n": "N/A", "unused": "y"}
    assert files(esker) == before


def test_doctor(esker):
    esker.dataset({"k": "string"}, file="{{ env.DATA_FOLDER }}/{{ env.NAME | default('in') }}.csv")
    failed = [check for check in esker.json("doctor", code=1)["checks"] if not check["ok"]]
    assert [check["detail"] for check in failed] == ["DATA_FOLDER is not set (pipelines/t.x/pipeline.yaml:4)"]
    esker.env["DATA_FOLDER"] = "data"
    assert "FAIL" not in esker("doctor").out
    esker.write("blocked", "a file, not a folder")
    esker.write("esker.yaml", "owner: acme\nhub: blocked/hub\n")
    assert "FAIL  hub" in esker("doctor", code=1).out
