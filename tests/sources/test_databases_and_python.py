import gc
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
import sqlalchemy

from esker.sources.fetch import database


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(database, "PART_RECORDS", 2)


def test_sqlite(read):
    with closing(sqlite3.connect(read.write("my data.db", ""))) as connection, connection:
        connection.execute("create table t (n, late, amount, mixed)")
        connection.execute("insert into t values (1, null, 1, 7), (2, null, 2, 8), (3, ' x', 2.5, 'n/a')")

    def source(query, file="my data.db"):
        return {"database": {"url": f"sqlite:///{file}", "query": query}}

    cells = read("N,late,amount,mixed", **source("select * from t where ':a%' <> '';"))
    assert cells.rows == [(1, None, 1.0, "7"), (2, None, 2.0, "8"), (3, " x", 2.5, "n/a")]
    assert (cells.numbers, cells.batches[0].source_url) == ([1, 2, 3], "sqlite:///pipelines/t.x/my data.db")
    assert read("n,k", for_each={"k": [3, 9]}, **source("select n from t where n = {{ k }}")).rows == [(3, "3")]
    assert "no column 'm'" in read.error("m", **source("select n from t where 0"))
    assert "no such table: u" in read.error("n", **source("select * from u"))
    assert "readonly" in read.error("n", **source("delete from t returning n"))
    assert "no SQLite file" in read.error("n", **source("select 1", "other.db"))
    assert not list(read.esker.root.rglob("other.db"))


def test_postgres(read, postgres):
    read.esker.env["PASSWORD"] = "hush-hush"
    url = postgres.replace("esker@", "esker:{{ env.PASSWORD }}@")
    query = """select n, (10 ^ (2 - n))::numeric(9, 2) as fee, date '2024-01-31' as day, array[n] as l,
        timestamptz '2024-01-31 12:00+02' as at, '{"k": 1.10}'::jsonb as j, md5('')::uuid as id,
        (select count(*) from pg_cursors where name <> '') as cursors
        from generate_series(1, 3) n where 'a' like '%'"""
    cells = read("n,fee,day,l,at,j,id,cursors", database={"url": url, "query": query})
    same = (datetime(2024, 1, 31, 10, tzinfo=UTC), '{"k": 1.10}', "d41d8cd9-8f00-b204-e980-0998ecf8427e", 1)
    assert cells.rows == [(n, Decimal(fee), date(2024, 1, 31), [n], *same) for n, fee in ((1, 10), (2, 1), (3, "0.1"))]
    assert cells.batches[0].source_url == postgres.replace("esker@", "")
    assert read("n", database={"url": url, "query": query}).batches[0].sha256 == cells.batches[0].sha256
    error = read.error("n", database={"url": url + "_gone", "query": query})
    assert ("does not exist" in error, "hush" in error) == (True, False)


def test_text_that_sqlite_holds_as_a_blob(esker):
    query = "select cast('é' as blob) as v union all select 'b' union all select cast('c' as blob)"
    source = {"database": {"url": "sqlite://", "query": query}}
    esker.pipeline("t.x", schema_version="1.0.0", source=source, fields={"v": "string"})
    assert esker.build() == [("é",), ("b",), ("c",)]


def test_a_postgres_time_keeps_its_offset(read, postgres):
    assert read("v", database={"url": postgres, "query": "select timetz '10:00+02' as v"}).rows == [("10:00:00+02",)]


def test_mysql(esker, mysql):
    engine = sqlalchemy.create_engine(mysql.replace("mysql:", "mysql+pymysql:"), poolclass=sqlalchemy.NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql("create table t (at timestamp, bits bit(16), span time(1), big serial, f float)")
        connection.exec_driver_sql(f"insert into t values ('2024-01-31 05:00', 12594, '-100:01:02.5', {2**63}, 0.5)")
    fields = {"at": "datetime", "bits": "integer", "span": "string", "big": "string"}

    def select(query):
        esker.pipeline(
            "t.x", schema_version="1.0.0", source={"database": {"url": mysql, "query": query}}, fields=fields
        )

    select("select * from t")
    assert esker.build() == [(datetime(2024, 1, 31, 12, tzinfo=UTC), 12594, "-100:01:02.500000", str(2**63))]
    assert "[rounded_floats]" not in esker("run", "t.x").text
    select("select at, bits, span, big, cast(1234567 as float) as f from t")
    assert "column 'f' to six digits [rounded_floats]" in esker("run", "t.x").text
    select("delete from t")
    assert "READ ONLY" in esker.fails()


@pytest.mark.parametrize(
    ("server", "options"),
    [
        ("mysql", ""),
        ("mysql", "?sql_mode=NO_BACKSLASH_ESCAPES"),
        ("postgres", ""),
        ("postgres", "?options=-cstandard_conforming_strings%3Doff"),
    ],
)
def test_a_backslash_stays_text_whatever_the_server_makes_of_it(read, request, server, options):
    read.esker.env["V"] = value = r"C:\new\' or '1"
    source = {"url": request.getfixturevalue(server) + options, "query": "select '{{ env.V }}' as v"}
    assert read("v", database=source).rows == [(value,)]


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_lost_mysql_connection_is_a_plain_error(read, mysql, monkeypatch, caplog):
    engine = sqlalchemy.create_engine(mysql.replace("mysql:", "mysql+pymysql:"), poolclass=sqlalchemy.NullPool)
    to_array = database._array

    def end_the_query(values):
        monkeypatch.setattr(database, "_array", to_array)
        with engine.connect() as connection:
            others = "select id from information_schema.processlist where db = database() and id <> connection_id()"
            connection.exec_driver_sql(f"kill {connection.exec_driver_sql(others).scalar_one()}")
        return to_array(values)

    monkeypatch.setattr(database, "_array", end_the_query)
    query = "with recursive n(k) as (select 1 union all select k + 1 from n where k < 900) select space(9e4) v from n"
    assert "Lost connection" in read.error("v", database={"url": mysql, "query": query})
    gc.collect()
    assert not caplog.records


@pytest.mark.parametrize(
    ("parameters", "year"), [("values", "values['year']"), ("year", "year"), ("**all", "all['year']")]
)
def test_a_python_source_is_called_once_with_the_template_values(read, parameters, year):
    calls = read.write("calls", "")
    read.write(
        "make.py",
        f"import decimal, pathlib\ndef rows({parameters}):\n"
        f"    with pathlib.Path({str(calls)!r}).open('a') as file: file.write('x')\n"
        f"    yield {{'next': {year} + 1, 'o': {{'fee': decimal.Decimal('1.50')}}}}\n",
    )
    cells = read("year,next,o.fee", python="make.py:rows", for_each={"year": {"from": 1, "to": 2}})
    list(cells.reader.chunks())
    assert (cells.rows, calls.read_text()) == ([("1", "2", "1.50"), ("2", "3", "1.50")], "xx")
    assert cells.batches[0].source_url == "pipelines/t.x/make.py:rows"


@pytest.mark.parametrize(
    ("body", "said"), [("yield {'a': 1}; 1 / 0", "make.py:2"), ("yield 5", "not a dict"), ("pass", "must yield")]
)
def test_a_failing_python_source(read, body, said):
    read.write("make.py", f"def rows():\n    {body}\n")
    assert said in read.error("a", python="make.py:rows")
