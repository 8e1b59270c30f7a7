"""`type: period` and `type: time`, from a cell to what readers get."""

import json
import sqlite3
from contextlib import closing
from datetime import date, time, timedelta

import duckdb
import jsonschema
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness.cells import BAD, read

from esker.build.sql.macros import PERIOD_MACROS
from esker.contract.compatibility import changes, required_bump
from esker.contract.fields import Shape
from esker.contract.schema_json import schema_json, shape_of
from esker.fieldtypes.field import Field
from esker.fieldtypes.parsing.period_spellings import Period
from esker.server.uploads.column_stats import column_profiles


def period(**keys):
    return {"type": "period", **keys}


def all_are(value, cells):
    return dict.fromkeys(cells.split("|"), value)


@pytest.mark.parametrize(
    ("field", "cells"),
    [
        (
            "period",
            all_are("2024", "2024|2024.0|2024-A1|２０２４年")
            | all_are("2024-S2", "2024-H2|2024S2|H2 2024|2H2024|2nd half 2024")
            | all_are("2024-Q1", "2024 Q1|Q1 2024|2024q1|1Q2024|Q1/2024|2024K1|2024 Quarter 1|1st quarter of 2024")
            | all_are("2024-09", "2024-09|2024M09|2024-M9|2024 SEP|Sept. 2024|September, 2024|09/2024|2024年9月")
            | all_are("2020-W53", "2020-W53|2020W53|Week 53 2020")
            | all_are(BAD, "2024-Q5|2024-Q0|2024-S3|2024M13|2024-00|2024-W53|0000|24|2024 Foo|Q1|2024-01-01|2024-A2")
            | all_are(BAD, "2024-1|202401|2011/12|2023-24|2024.10|2024-T1|Jan-24|2024 Jan-Mar"),
        ),
        (
            period(frequency="quarter"),
            all_are("2024-Q2", "2024 Q2|2024-2|20242|2024.2|2024T2|2024-04-01")
            | all_are(BAD, "2024|2024-02|2024-04-02|2024-05-01|2024-04-01 09:30"),
        ),
        (period(frequency="month"), all_are("2011-12", "201112|2011/12|2011.12|2011-12-01") | {"2011.1": BAD}),
        (period(frequency="month", date_format=["%b-%y", "excel"]), all_are("2024-01", "Jan-24|45292|2024M01")),
        (period(frequency="week"), all_are("2025-W01", "202501|2024-12-30") | {"2025-01": BAD}),
        (
            period(minimum="2025 Q1", maximum=2026),
            {cell: cell for cell in ("2025", "2025-01", "2025-W01", "2026-Q4", "2026-12", "2026-W53")}
            | all_are(BAD, "2024-12|2024-W52|2027-01"),
        ),
        (period(minimum="2024-Q2", maximum="2024-08"), {"2024-Q2": "2024-Q2"} | all_are(BAD, "2024|2024-S1|2024-Q3")),
        (period(enum=["Q1 2024"]), {"2024Q1": "2024-Q1", "2024Q2": BAD}),
        (
            "time",
            all_are(time(21, 30), "21:30|21:30:00|9:30 PM|9:30p.m.|２１：３０")
            | {"12:00 am": time(0), "9am": time(9), "0:00:01.25": time(0, 0, 1, 250_000)}
            | all_are(BAD, "24:00|9:60|930|13:00 pm|09:30Z|09:30+01:00|2024-01-31 09:30|1:02:03.1234567|-1:00"),
        ),
        ({"type": "time", "date_format": "%H%M", "maximum": "9:45"}, {"0930": time(9, 30), "0950": BAD}),
    ],
)
def test_cells(esker, field, cells):
    assert read(esker, field, cells) == cells


def test_sql_agrees_with_the_calendar():
    days = [date(2019, 12, 1) + timedelta(weeks=n) for n in range(380)]
    periods = {Period.containing(day, kind) for day in days for kind in ("year", "half", "quarter", "month", "week")}
    with duckdb.connect() as sql:
        sql.execute(PERIOD_MACROS).register("t", pa.table({"x": [*periods, None]}))
        found = sql.sql("SELECT x, period_start(x), period_end(x), period_frequency(x) FROM t").fetchall()
    assert set(found) == {(p, p.start, p.end, p.frequency) for p in periods} | {(None,) * 4}


def test_the_functions_serve_queries_filters_and_checks(esker):
    checks = [{"assert": "period_end(p) >= day"}, {"sql": "select * from this where period_frequency(p) = 'year'"}]
    keys = {"query": "select p, period_start(p) as day from source", "where": "period_frequency(p) != 'year'"}
    esker.dataset({"p": "period", "day": "date"}, "p\n2024\n2024-S2\n", checks=checks, **keys)
    assert esker.build() == [("2024-S2", date(2024, 7, 1))]
    esker.dataset({"day": {"type": "date", "expr": "period_start(raw.p)", "required": False}}, "p\nQ1 2024\n")
    assert "Q1 2024 is not a stored period" in esker.fails()


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("p >= '2024-Q2'", ["2024-05", "2024-11", "2025"]),
        ("p > '2024-Q2'", ["2024-11", "2025"]),
        ("'2024-06' > P", ["2024-Q1", "2024-05"]),
        ("p <= 2024", ["2024", "2024-Q1", "2024-05", "2024-11"]),
        ("p not between '2024-01' and '2024-S1'", ["2024", "2024-11", "2025"]),
    ],
)
def test_expressions_compare_periods_by_their_days(esker, where, kept):
    esker.dataset({"p": "period"}, "p\n2024\n2024-Q1\n2024-05\n2024-11\n2025\n", where=where)
    assert esker.build() == list(zip(kept))


def test_max_age_counts_from_the_latest_end(esker):
    esker.dataset({"p": "period"}, "p\n2024-Q1\n2024-11\n2024-W05\n", checks=[{"field": "p", "max_age": "10d"}])
    esker.build("--run-date", "2024-12-10")
    assert "the newest p is 2024-11" in esker.fails("--run-date", "2024-12-11")


@pytest.mark.parametrize(
    ("cells", "lookback", "since"),
    [("2020-Q1|2020-11|2999", None, "2020-11"), ("2020-Q3", "1d", "2020-Q2"), ("2021-W01", "7d", "2020-W53")],
)
def test_a_cursor_is_the_latest_period_that_has_begun(esker, cells, lookback, since):
    incremental = {"field": "p", "start": "Q1 2019"} | ({"lookback": lookback} if lookback else {})
    esker.dataset({"p": "period"}, file="{{ since }}.csv", key=["p"], incremental=incremental)
    esker.write("pipelines/t.x/2019-Q1.csv", "p\n" + cells.replace("|", "\n") + "\n")
    esker.write(f"pipelines/t.x/{since}.csv", "p\n2022\n")
    esker.push()
    esker.push()
    assert sorted(esker.table()["p"].to_pylist()) == sorted([*cells.split("|"), "2022"])


def schema(field):
    return json.loads(schema_json(Shape("t.x", {"v": Field.model_validate(field)})))


@pytest.mark.parametrize(
    ("old", "new", "bump"),
    [
        (period(), period(frequency="month"), "minor"),
        (period(frequency="month"), period(frequency="year"), "major"),
        (period(minimum="2024-Q1"), period(minimum="2024-06"), "minor"),
        (period(maximum="2024-Q4"), period(maximum="2024-06"), "minor"),
        (period(maximum="2024-Q2"), period(maximum="2024"), "major"),
        (period(), period(marks=["p"]), "patch"),
        ("string", period(), "major"),
        ({"type": "time", "minimum": "09:00"}, {"type": "time", "minimum": "10:00"}, "minor"),
    ],
)
def test_compatibility(old, new, bump):
    assert required_bump(changes(schema(old), schema(new))) == bump
    assert json.loads(schema_json(shape_of(schema(new)))) == schema(new)


def test_typed_sources(esker):
    fields = {"year": "period", "month": period(frequency="month"), "at": "time"}
    esker.dataset(fields, file="in.parquet")
    table = {"year": [2024], "month": [date(2024, 2, 1)], "at": pa.array([time(9, 30)], pa.time32("s"))}
    pq.write_table(pa.table(table), esker.root / "pipelines/t.x/in.parquet")
    assert esker.build() == [("2024", "2024-02", time(9, 30))]
    esker.pipeline("t.y", schema_version="1.0.0", source={"pipeline": "t.x"}, fields=fields)
    assert esker.build(id="t.y") == [("2024", "2024-02", time(9, 30))]


def test_readers_get_both_types(esker):
    fields = {"p": period(minimum=2000), "at": "time", "until": "time", "all": {"type": "list", "items": "time"}}
    for until in ("10:00", "10:00:00.5"):
        rows = [{"p": "Q1 2024", "at": "9:30", "until": until, "all": ["1:00"]}]
        esker.dataset(fields, json.dumps(rows), file="in.json", key=["p", "at"], entity_type="slot")
        esker.push()
    assert "10:00:00.5" in esker("diff", "acme/t.x@1.0.0+r1", "acme/t.x@1.0.0+r2").out
    assert "in.json" in esker("trace", "acme/t.x", "--key", "p=2024Q1", "--key", "at=9:30").out
    row = json.loads(esker("export", "acme/t.x", "--as", "jsonl").out)
    assert [row[name] for name in fields] == ["2024-Q1", "09:30:00", "10:00:00.5", ["01:00:00"]]
    release = esker.root / "hub/acme/t.x"
    jsonschema.validate(row, json.loads(next(release.rglob("schema.json")).read_text()))
    assert "A time of day" in next(release.rglob("schema.d.ts")).read_text()
    esker("export", "acme/t.x", "--as", "datapackage")
    described = json.loads((esker.root / "t.x/datapackage.json").read_text())["resources"][0]["schema"]["fields"]
    assert [(field["type"], field["constraints"]) for field in described[:2]] == [
        ("string", {"required": True}),
        ("time", {"required": True}),
    ]
    esker("capture", "t.x")
    esker("test", "t.x")


def test_the_catalog_charts_both_types(esker):
    rows = "".join(f"{cell},9:{n:02}\n" for n, cell in enumerate(["2024-Q1", "2024-12", *range(2000, 2020)]))
    esker.dataset({"p": "period", "at": "time"}, "p,at\n" + rows)
    esker.build()
    profiles = column_profiles(esker.root / "output/t.x.parquet", esker.root)
    assert [(each.low, each.high) for each in profiles.values()] == [
        ("2000", "2024-12"),
        ("09:00:00", "09:21:00"),
    ]


def test_cells_of_workbooks_and_databases(esker):
    fields = {"year": "period", "month": period(frequency="month"), "at": "time"}
    book = openpyxl.Workbook()
    for row in (list(fields), [2024, date(2024, 2, 1), time(9, 30)]):
        book.active.append(row)
    esker.dataset(fields, file="in.xlsx")
    book.save(esker.root / "pipelines/t.x/in.xlsx")
    assert esker.build() == [("2024", "2024-02", time(9, 30))]
    with closing(sqlite3.connect(esker.root / "in.db")) as database:
        database.executescript("create table t as select 2024 as year, 202402 as month, '09:30:00' as at")
    source = {"database": {"url": f"sqlite:///{esker.root}/in.db", "query": "select * from t"}}
    esker.pipeline("t.x", schema_version="1.0.0", source=source, fields=fields)
    assert esker.build() == [("2024", "2024-02", time(9, 30))]
