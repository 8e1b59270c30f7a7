"""`capture` finds the records that give rows."""

import json

import pytest

SALES = "town,n\n" + "".join(f"x{n},{n}\n" for n in range(10)) + "t17,100\nt17,101\n"
TOWNS = "town,name\n" + "".join(f"t{n},Town {n}\n" for n in range(12, 20))


def expected(esker):
    esker("capture", "t.x")
    esker("test", "t.x")
    return [json.loads(path.read_text()) for path in sorted(esker.root.glob("pipelines/t.x/fixtures/expected_*"))]


def test_a_filter(esker):
    esker.dataset({"n": "integer"}, "n\n" + "".join(f"{n}\n" for n in range(2500)), where="n in (700, 2400)")
    assert {"n": 700} in (cases := expected(esker))
    assert all(cases)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("query", "row"),
    [
        ("select name, n from sales join towns using (town)", {"name": "Town 17", "n": 100}),
        ("select coalesce(name, '?') as name, n from sales left join towns using (town)", {"name": "Town 17"}),
        ("select name, n from sales left join towns using (town) where n::int > 99", {"name": "Town 17", "n": 101}),
        ("select name, count(*) n from sales join towns using (town) group by 1 having count(*) > 1", {"n": 2}),
    ],
)
def test_a_join(esker, query, row):
    esker.write("pipelines/t.x/sales.csv", SALES)
    esker.write("pipelines/t.x/towns.csv", TOWNS)
    sources = {name: {"url": f"{name}.csv"} for name in ("towns", "sales")}
    esker.pipeline(
        "t.x", schema_version="1.0.0", sources=sources, query=query, fields={"name": "string", "n": "integer"}
    )
    (rows,) = expected(esker)
    assert any(row.items() <= one.items() for one in rows)
    raw = json.loads((esker.root / "pipelines/t.x/fixtures/raw_captured_1.json").read_text())
    assert max(map(len, raw.values())) <= 4


def test_no_record_gives_a_row(esker):
    esker.dataset({"n": "integer"}, "n\n1\n", where="n > 1")
    assert "the fixture expects none" in esker("capture", "t.x").err
