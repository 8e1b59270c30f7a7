"""A `database` source. Its rows stream to scratch files, because a batch's hash comes before its first row."""

import hashlib
import os
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pyarrow as pa
import sqlalchemy
from sqlalchemy.exc import DBAPIError, NoSuchModuleError, SQLAlchemyError

from esker.config.amounts import duration_text
from esker.config.escaping import SqlDialect
from esker.config.source import Database
from esker.formats.database import QUERY_RESULT
from esker.formats.database import reader as arrow_folder
from esker.formats.errors import FetchError
from esker.formats.parts import PART_RECORDS
from esker.sources.chunks import Reading
from esker.sources.fetch.sql_since import with_sql_since
from esker.sources.inputs import Fetched, published_path, scratch_path, with_values_named
from esker.support.database import parse_url
from esker.support.errors import ConfigError, LimitExceeded, MissingExtra
from esker.support.events import Events
from esker.support.masking import remember
from esker.support.waiting import Overdue, Watchdog

_MYSQL = ("mysql", "mariadb")
# Column types in MySQL's protocol.
_FLOAT, _TIMESTAMP, _TIME, _BIT = 4, 7, 11, 16


def query_result(reading: Reading, events: Events, database: Database, values: dict[str, Any]) -> Fetched:
    scope, fetch = reading.scope.with_values(**values), partial(_run_query, reading, events, database, values)
    # A SQLite file is a local file: each build reads that of its own tree.
    if not reading.shared or (url := scope.render(database.url, reading.at("database", "url"))).startswith("sqlite"):
        return fetch()
    query = with_sql_since(scope, reading.pipeline, database.query).render(database.query, reading.at("database"))
    return reading.once((url, query, values), fetch)


def _run_query(reading: Reading, events: Events, database: Database, values: dict[str, Any]) -> Fetched:
    scope, where = reading.scope.with_values(**values), reading.at("database", "url")
    url = _parsed(reading, scope.render(database.url, where))
    address = scope.recorded(database.url, where)
    if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:" and "uri" not in url.query:
        path = Path(os.path.normpath(reading.folder / Path(url.database).expanduser()))
        if not path.is_file():
            raise FetchError(f"there is no SQLite file {reading.project.shown(path)}", where=where)
        url = url.set(database=path.as_uri()).update_query_dict({"mode": "ro", "uri": "true"})
        address = f"sqlite:///{published_path(reading, path)}"
    folder = scratch_path(reading)
    folder.mkdir()
    engine, digest = _engine(reading, url), hashlib.sha256()
    silence, longest = reading.project.timeouts.seconds, reading.project.settings.limits.query_wait
    watchdog, connected = Watchdog(silence), threading.Event()

    def save_rows() -> int:
        with (
            _connected(reading, engine, address) as connection,
            events.progress(f"querying {address}", unit="rows") as advance,
        ):
            watchdog.allow(longest.total_seconds())
            connected.set()
            query = with_sql_since(scope, reading.pipeline, database.query).render_sql(
                database.query, _dialect(connection), reading.at("database", "query")
            )
            size = 0
            for number, batch in enumerate(_batches(connection, query, events)):
                watchdog.allow(longest.total_seconds())
                digest.update(content := arrow_folder.write(folder, number, batch))
                size += len(content)
                advance(batch.num_rows)
        return size

    remedy = "check the server; ESKER_HTTP_TIMEOUT allows more seconds"
    silent = FetchError(f"{address} did not answer in {silence:g}s", remedy=remedy, where=where)
    try:
        size = watchdog.run(save_rows, partial(_require_answer, engine, silence, silent), every=silence)
    except Overdue:
        what = f"{address} gave no rows for {duration_text(longest)}"
        raise LimitExceeded(what, "query_wait", where=where) if connected.is_set() else silent from None
    label = with_values_named(address, values)
    return Fetched(folder, "", label, address, digest.hexdigest(), size, format=QUERY_RESULT, values=values)


def _parsed(reading: Reading, text: str) -> sqlalchemy.URL:
    if not (url := parse_url(text)):
        remedy = "write one such as sqlite:///data.db or postgresql://user@host/name"
        raise ConfigError("database.url is not a SQLAlchemy URL", remedy=remedy, where=reading.at("database"))
    remember(url.password or "")
    if url.drivername in _MYSQL and not find_spec("MySQLdb"):
        return url.set(drivername=f"{url.drivername}+pymysql")
    return url.set(drivername="postgresql+psycopg") if url.drivername in ("postgres", "postgresql") else url


def _require_answer(engine: sqlalchemy.Engine, seconds: float, otherwise: FetchError) -> None:
    """A second connection tells a slow query from a frozen server. A refusal is an answer too."""
    try:
        with suppress(SQLAlchemyError):
            Watchdog(seconds).run(lambda: engine.connect().close())
    except Overdue:
        raise otherwise from None


def _engine(reading: Reading, url: sqlalchemy.URL) -> sqlalchemy.Engine:
    where = reading.at("database", "url")
    try:
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    except (ImportError, NoSuchModuleError) as error:
        if url.drivername == "postgresql+psycopg":
            raise MissingExtra("reading from PostgreSQL", "postgres") from error
        if url.drivername.endswith("+pymysql"):
            raise MissingExtra("reading from MySQL", "mysql") from error
        message = f"no driver for {url.drivername}: {error}"
        raise ConfigError(message, remedy="install it with pip", where=where) from error
    if engine.driver == "pymysql":
        sqlalchemy.event.listen(engine, "handle_error", _abandon_result)
    return engine


@contextmanager
def _connected(reading: Reading, engine: sqlalchemy.Engine, address: str) -> Iterator[sqlalchemy.Connection]:
    """A connection whose transaction is never committed."""
    where = reading.at("database", "url")
    try:
        with engine.connect() as connection:
            where = reading.at("database", "query")
            if engine.name == "postgresql":
                _prepare_postgres(connection)
            elif engine.name in _MYSQL:
                connection.exec_driver_sql("SET time_zone = '+00:00'")
                connection.exec_driver_sql("START TRANSACTION READ ONLY")
            yield connection
    except SQLAlchemyError as error:
        first, *rest = str(error.orig if isinstance(error, DBAPIError) else error).strip().splitlines() or [""]
        raise FetchError(f"{address}: {first}", details=rest, where=where) from error


def _abandon_result(context: sqlalchemy.engine.ExceptionContext) -> None:
    """PyMySQL would try to read the rest of a result from a lost connection, and print a traceback each time."""
    if context.is_disconnect and context.connection:
        with suppress(AttributeError):
            driver: Any = context.connection.connection.driver_connection
            driver._result.unbuffered_active = False


def _dialect(connection: sqlalchemy.Connection) -> SqlDialect:
    """How to quote values for this server, whose settings decide what a backslash means."""
    name = connection.engine.name
    if name in _MYSQL:
        mode = connection.exec_driver_sql("SELECT @@sql_mode").scalar_one()
        return SqlDialect("mysql", backslashes="NO_BACKSLASH_ESCAPES" not in mode)
    if name == "postgresql":
        conforming = connection.exec_driver_sql("SELECT current_setting('standard_conforming_strings')").scalar_one()
        return SqlDialect(name, backslashes=conforming == "off")
    return SqlDialect(name)


def _prepare_postgres(connection: sqlalchemy.Connection) -> None:
    if connection.engine.driver == "psycopg":
        from psycopg.types.string import TextLoader

        driver: Any = connection.connection.driver_connection
        # As text, JSON keeps the spelling of its numbers, an interval its months, and a time its offset.
        for kind in ("json", "jsonb", "interval", "timetz"):
            driver.adapters.register_loader(kind, TextLoader)
    connection.exec_driver_sql("SET TRANSACTION READ ONLY")
    connection.exec_driver_sql("SET LOCAL TIME ZONE 'UTC'")
    # psycopg reads a timestamptz in no other style. The order of day and month in the query's own dates stays.
    connection.exec_driver_sql("SET LOCAL DateStyle = ISO")


def _batches(connection: sqlalchemy.Connection, query: str, events: Events) -> Iterator[pa.RecordBatch]:
    """The query's rows in batches. An empty result gives one empty batch."""
    options = {"stream_results": True, "no_parameters": True, "max_row_buffer": PART_RECORDS}
    with connection.exec_driver_sql(query.strip().removesuffix(";"), execution_options=options) as result:
        names = list(result.keys())
        mysql_columns = result.cursor.description if connection.engine.name in _MYSQL else ()
        # MySQL's drivers give these types in a misleading form.
        decoders = {_TIMESTAMP: _in_utc, _TIME: _time_text, _BIT: _bits_number}
        rows = result.fetchmany(PART_RECORDS)
        while True:
            columns: list[Sequence[Any]] = list(zip(*rows, strict=True)) if rows else [()] * len(names)
            for place, (name, kind, *_) in enumerate(mysql_columns):
                if kind in decoders:
                    columns[place] = list(map(decoders[kind], columns[place]))
                elif kind == _FLOAT:
                    _doubt_rounding(name, columns[place], events)
            yield pa.RecordBatch.from_arrays([_array(column) for column in columns], names)
            if not (rows := result.fetchmany(PART_RECORDS)):
                return


def _doubt_rounding(name: str, values: Sequence[Any], events: Events) -> None:
    """MySQL sends six digits of a FLOAT. A value that needs them all has probably lost some."""
    if any(value and (abs(value) >= 1e6 or float(f"{value:.5g}") != value) for value in values):
        what = f"MySQL rounds the FLOAT column {name!r} to six digits"
        events.doubt("rounded_floats", what, f"select cast({name} as double) instead")


def _in_utc(value: Any) -> Any:
    """A TIMESTAMP comes without a zone, in that of the connection. A zero date comes as text."""
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) else value


def _time_text(value: Any) -> Any:
    """A TIME as MySQL writes it. It may be negative, or longer than a day."""
    if not isinstance(value, timedelta):
        return value
    hours, rest = divmod(abs(value), timedelta(hours=1))
    return f"{'-' if value < timedelta(0) else ''}{hours:02}:{str(rest).removeprefix('0:')}"


def _bits_number(value: Any) -> Any:
    return int.from_bytes(value, "big") if isinstance(value, bytes) else value


def _array(values: Sequence[Any]) -> pa.Array:
    """Values of one type keep it. A mixed column, which SQLite allows, becomes text."""
    kinds = set(map(type, values)) - {type(None)}
    if (len(kinds) <= 1 or kinds == {int, float}) and kinds.isdisjoint((dict, uuid.UUID)):
        with suppress(pa.ArrowException, OverflowError, TypeError):
            return pa.array(values)
    return arrow_folder.as_texts(list(values))
