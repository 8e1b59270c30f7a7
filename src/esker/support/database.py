"""Connects to Esker's own databases, the state of runs and the server's accounts, on SQLite or PostgreSQL."""

import sqlite3
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import sqlalchemy as sa

from esker.support.errors import MissingExtra
from esker.support.masking import DATABASE_LOGIN, remember

_WAIT_SECONDS = 60
_CONNECT_SECONDS = 10
_ADVISORY_LOCK = int.from_bytes(b"esker")
# SQLAlchemy's cache of compiled statements, for all SQLite files. It is keyed by dialect, so they share that too.
_COMPILED: dict[Any, Any] = {}


def parse_url(address: str) -> sa.URL | None:
    """None if the address is not a database URL."""
    try:
        if login := DATABASE_LOGIN.match(address):
            # SQLAlchemy would end the password at its first @, and take the rest of it for the host.
            url = sa.make_url(f"{address[: login.start('password')]}@{address[login.end() :]}")
            if url.database and "@" in url.database:
                # In `me:a@b/c@d`, the host b and the database c@d may have been meant as the password a@b/c.
                remember(url.host or "")
                remember(url.database.rpartition("@")[0])
            return url.set(password=unquote(login["password"]))
        return sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        return None


def sqlite_engine(file: Path, read_only: bool = False) -> sa.Engine:
    """Each statement commits by itself, unless the caller has sent BEGIN."""

    # No write-ahead log: readers would have to create files, and a copy of the one file would miss commits.
    def connect() -> sqlite3.Connection:
        if not read_only:
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise sqlite3.OperationalError(f"its folder cannot be made: {error.strerror}") from error
        # Even a reader opens it for writing, since it may have to undo what a killed writer left half done.
        uri = f"{file.as_uri()}?mode={'rw' if read_only else 'rwc'}"
        connection = sqlite3.connect(
            uri, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        connection.execute(f"PRAGMA query_only = {read_only}")
        return connection

    dialect = _sqlite_dialect()
    pool = sa.QueuePool(connect, max_overflow=-1, dialect=dialect)  # type: ignore[arg-type]
    return sa.Engine(pool, dialect, sa.make_url("sqlite://"), execution_options={"compiled_cache": _COMPILED})


@cache
def _sqlite_dialect() -> sa.Dialect:
    """A dialect learns what the library supports from its first connection."""
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).connect() as connection:
        return connection.dialect


def postgres_engine(address: str, purpose: str, max_overflow: int = -1) -> sa.Engine | None:
    """None if the address is not a PostgreSQL URL. `max_overflow` limits the connections beyond the pool's five."""
    if not (url := parse_url(address)) or url.get_backend_name() not in ("postgresql", "postgres"):
        return None
    url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": str(_CONNECT_SECONDS), **url.query})
    try:
        engine = sa.create_engine(url, pool_pre_ping=True, max_overflow=max_overflow)
    except ImportError:
        raise MissingExtra(f"a PostgreSQL {purpose} database", "postgres") from None
    from esker.support.postgres import WatchedConnection

    sa.event.listen(engine, "do_connect", lambda dialect, record, _, parameters: WatchedConnection.open(parameters))
    return engine


def write_lock_statements(engine: sa.Engine) -> tuple[str, ...]:
    """The statements that start a transaction which waits for, and then excludes, all others that start so."""
    if engine.dialect.name == "sqlite":
        return ("BEGIN IMMEDIATE",)
    return (
        f"SET LOCAL idle_in_transaction_session_timeout = '{_WAIT_SECONDS}s'",
        f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})",
    )
