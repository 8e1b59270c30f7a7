"""An incremental load of a changing source equals a full read of it, or says that it may not."""

import random
from datetime import UTC, date, datetime, timedelta, timezone
from urllib.parse import parse_qs, urlsplit
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy

pytestmark = pytest.mark.slow

QUERY = "select k, at from t where at >= '{{ since }}'"
DRIVERS = {"sqlite": "sqlite", "postgres": "postgresql+psycopg", "mysql": "mysql+pymysql"}


@pytest.fixture
def sqlite(tmp_path):
    return f"sqlite:///{tmp_path}/in.db"


def execute(url, driver, *statements):
    engine = sqlalchemy.create_engine(sqlalchemy.make_url(url).set(drivername=driver), poolclass=sqlalchemy.NullPool)
    with engine.begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def feed(esker, url, query=QUERY, zone="UTC", start="2024-01-01"):
    esker.pipeline(
        "t.x",
        schema_version="1.0.0",
        source={"database": {"url": url, "query": query}},
        fields={"k": "integer", "at": {"type": "datetime", "assume_timezone": zone}},
        key=["k"],
        incremental={"field": "at", "start": start},
    )


def local(instant, zone, chance):
    return instant.astimezone(ZoneInfo(zone)).replace(tzinfo=None).isoformat(" ")


def with_offset(instant, zone, chance):
    return instant.astimezone(timezone(timedelta(hours=chance.choice([-12, -5, 1, 14])))).isoformat(" ")


def any_text(instant, zone, chance):
    texts = [local(instant, zone, chance), with_offset(instant, zone, chance), f"{local(instant, 'UTC', chance)}Z"]
    return chance.choice(texts).replace(" ", chance.choice(" T"))


# Each run starts shortly before the zone's clocks go forward.
@pytest.mark.parametrize(
    ("zone", "first"), [("America/Chicago", "2024-03-10T02"), ("Pacific/Auckland", "2024-09-28T08")]
)
@pytest.mark.parametrize(
    ("server", "column", "spell"),
    [
        ("sqlite", "text", any_text),
        ("postgres", "text", any_text),
        ("postgres", "timestamp", local),
        ("postgres", "timestamptz", with_offset),
        ("mysql", "datetime(6)", local),
        ("mysql", "timestamp(6)", with_offset),
    ],
)
def test_a_changing_table_is_loaded_whole(esker, request, server, column, spell, zone, first):
    url, chance = request.getfixturevalue(server), random.Random(f"{server} {column} {zone}")
    execute(url, DRIVERS[server], f"create table t (k integer, at {column})")
    feed(esker, url, zone=zone)
    now, truth = datetime.fromisoformat(first).replace(tzinfo=UTC), {}
    for _ in range(3):
        statements = []
        for k in chance.sample(range(12), 5):
            truth[k] = now = now + timedelta(seconds=chance.choice([0, 0.25, 1800, 3 * 3600, 5 * 3600]))
            statements += [f"delete from t where k = {k}", f"insert into t values ({k}, '{spell(now, zone, chance)}')"]
        execute(url, DRIVERS[server], *statements)
        assert esker.build() == sorted(truth.items())


@pytest.mark.parametrize("seed", range(3))
def test_a_changing_api_is_loaded_whole_or_doubted(esker, web, seed):
    chance, today, truth, loaded = random.Random(seed), date(2024, 3, 1), {}, {}

    def reply(request):
        since = parse_qs(urlsplit(request.path).query)["since"][0]
        return [{"k": k, "at": str(at), "n": n} for k, (at, n) in truth.items() if str(at) >= since]

    web.reply = reply
    esker.dataset(
        {"k": "integer", "at": "date", "n": "integer"},
        file=f"{web.url}/a.json",
        source={"url_params": {"since": "{{ since }}"}},
        key=["k"],
        where="n > 0",
        incremental={"field": "at", "start": "2024-01-01", "lookback": "2d"},
    )
    for step in range(5):
        today += timedelta(days=chance.randrange(3))
        for k in chance.sample(range(8), 4):
            truth[k] = chance.choice([today, today, today - timedelta(days=2), date(2204, 1, 1)]), chance.randrange(5)
        truth[100 + step] = today, 1
        expected = {k: row for k, row in truth.items() if row[1]}
        went_back = any(k in loaded and row[0] < loaded[k][0] for k, row in expected.items())
        assert ("[older_row]" in esker("run", "t.x").text) == went_back
        loaded = {row["k"]: (row["at"], row["n"]) for row in esker.table().to_pylist()}
        assert loaded == expected


def test_a_change_to_a_page_that_was_read_already_comes_next_time(esker, web):
    truth = dict.fromkeys((1, 2), datetime(2024, 3, 1, tzinfo=UTC))

    def reply(request):
        if len(web.requests) == 2:
            for k in truth:
                truth[k] = datetime.now(UTC) - timedelta(microseconds=100 * (2 - k))
        asked = parse_qs(urlsplit(request.path).query)
        rows = [{"k": k, "at": str(at)} for k, at in truth.items() if at >= datetime.fromisoformat(asked["since"][0])]
        return rows[int(asked["o"][0]) :][:1]

    web.reply = reply
    esker.dataset(
        {"k": "integer", "at": "datetime"},
        file=f"{web.url}/a.json",
        source={"url_params": {"since": "{{ since }}"}, "paginate": {"by": "offset", "param": "o"}},
        key=["k"],
        incremental={"field": "at", "start": "2024-01-01"},
    )
    assert esker.build() != list(truth.items())
    assert esker.build() == list(truth.items())


def test_only_recent_rows_are_fetched_again_and_none_before_the_start(esker, sqlite):
    rows = "(1, '2023-12-31 23:00:00'), (2, '2024-01-01'), (3, '2024-03-03 23:00:00'), (4, '2024-03-05 09:00:00')"
    execute(sqlite, "sqlite", "create table t (k, at)", f"insert into t values {rows}")
    feed(esker, sqlite)
    assert [k for k, _ in esker.build()] == [2, 3, 4]
    execute(sqlite, "sqlite", "update t set k = k + 10")
    assert [k for k, _ in esker.build()] == [2, 3, 4, 14]


@pytest.mark.parametrize("limit", ["limit 2", "LIMIT 0, 2", "limit {{ 1 + 1 }} offset 0 -- a few at a time"])
def test_a_query_with_a_row_limit_moves_on(esker, sqlite, limit):
    rows = ", ".join(f"({k}, '2024-03-05 0{k}:00:00')" for k in range(4))
    execute(sqlite, "sqlite", "create table t (k, at)", f"insert into t values {rows}")
    feed(esker, sqlite, f"{QUERY} order by at {limit}")
    for count in (2, 3, 4, 4):
        assert "[missed_changes]" not in esker("run", "t.x").text
        assert len(esker.table()) == count


def test_a_row_limit_that_old_rows_use_up_is_doubted(esker, sqlite):
    rows = ", ".join(f"({k}, '2024-03-05T0{k}:00:00')" for k in range(4))
    execute(sqlite, "sqlite", "create table t (k, at)", f"insert into t values {rows}")
    feed(esker, sqlite, f"{QUERY} order by at limit 2")
    assert ["[missed_changes]" in esker("run", "t.x").text for _ in range(2)] == [False, True]
    feed(
        esker, sqlite, "select k, at from t where at >= '{{ since.strftime('%Y-%m-%dT%H:%M:%S') }}' order by 2 limit 2"
    )
    assert [len(esker.build()) for _ in range(2)] == [3, 4]
