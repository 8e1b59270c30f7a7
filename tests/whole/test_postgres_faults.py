"""PostgreSQL that is frozen, slow or set up unusually, as a source and as the state database."""

import contextlib
from datetime import UTC, datetime

import psutil
import psycopg
import pytest
from harness.services import wait_until

from esker.support import database
from esker.support import postgres as watched


def query(esker, url, sql, kind="integer"):
    esker.pipeline("t.x", schema_version="1.0.0", source={"database": {"url": url, "query": sql}}, fields={"a": kind})


@contextlib.contextmanager
def frozen(url):
    with psycopg.connect(url) as connection:
        server = psutil.Process(connection.info.backend_pid).parent()
    server.suspend()
    processes = [server, *server.children()]
    try:
        for process in processes:
            process.suspend()
        yield
    finally:
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()


def is_sleeping(url):
    with psycopg.connect(url) as connection:
        sql = "select 1 from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"
        return connection.execute(sql).fetchone()


@pytest.mark.slow
def test_a_source_that_freezes_in_a_query(esker, postgres):
    esker.env["ESKER_HTTP_TIMEOUT"] = "1"
    query(esker, postgres, "select 1 as a from pg_sleep(60)")
    with esker.start("run", "t.x") as child:
        wait_until(lambda: is_sleeping(postgres))
        with frozen(postgres):
            assert "did not answer in 1s" in child.communicate(timeout=50)[1]


@pytest.mark.slow
def test_a_slow_query_has_until_query_wait(esker, postgres):
    esker.env["ESKER_HTTP_TIMEOUT"] = "1"
    query(esker, postgres, "select 1 as a from pg_sleep(1.6)")
    assert esker.build() == [(1,)]
    esker.write("esker.yaml", "limits: {query_wait: 0.1s}")
    assert "query_wait" in esker.fails()


@pytest.mark.slow
def test_a_frozen_state_database_ends_a_statement(postgres, monkeypatch):
    monkeypatch.setattr(watched, "_CHECK_AFTER_SECONDS", 0.05)
    monkeypatch.setattr(watched, "_CHECK_SECONDS", 2)
    engine = database.postgres_engine(postgres, "state")
    with engine.connect() as connection:
        assert connection.exec_driver_sql("select 1 from pg_sleep(0.2)").scalar() == 1
        with frozen(postgres), pytest.raises(Exception, match="the server stopped answering"):
            connection.exec_driver_sql("select 1")


def test_a_date_style_that_is_not_iso(esker, postgres):
    with psycopg.connect(postgres) as connection:
        connection.execute(f"alter database {connection.info.dbname} set DateStyle = 'SQL, DMY'")
    esker.env["ESKER_STATE_URL"] = postgres
    query(esker, postgres, "select '01/02/2024 10:00+01'::timestamptz as a", "datetime")
    assert esker.build() == [(datetime(2024, 2, 1, 9, tzinfo=UTC),)]


def test_psycopg2_is_read_only(esker, postgres):
    with psycopg.connect(postgres) as connection:
        connection.execute("create sequence numbers")
    query(esker, postgres.replace("://", "+psycopg2://"), "select nextval('numbers') as a")
    assert "read-only transaction" in esker.fails()
