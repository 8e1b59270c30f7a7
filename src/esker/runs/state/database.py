"""Opens the state database, SQLite or PostgreSQL, and hands out transactions on it.

Writers take turns, on both kinds, so code inside `writing` may read and then decide without a race.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from esker.config.project import Project
from esker.runs.paths import sqlite_file
from esker.runs.state import tables
from esker.runs.state.tables import REVISION
from esker.support.database import postgres_engine, sqlite_engine, write_lock_statements
from esker.support.errors import ConfigError, EskerError
from esker.support.masking import mask_address


class StateError(EskerError):
    """The state database cannot be used."""


@dataclass(frozen=True)
class Session:
    """One transaction. `now` is the database's clock, and `locks` holds this machine's lease files."""

    connection: sa.Connection
    now: datetime
    locks: Path

    def execute(
        self, statement: sa.Executable, rows: list[dict[str, Any]] | None = None
    ) -> "sa.CursorResult[*tuple[Any, ...]]":
        return self.connection.execute(statement, rows)


class StateDatabase:
    """Close it, or use it in a `with` block. Its transactions may be used from several threads."""

    def __init__(self, project: Project, file: Path | None = None, *, read_only: bool = False) -> None:
        """`file` stands in for the project's database."""
        self.file = file or sqlite_file(project)
        self.name = project.shown(self.file) if self.file else mask_address(project.state_url)
        self.locks = self.file.with_name(f"{self.file.name}.locks") if self.file else project.private_folder / "locks"
        self._engine = sqlite_engine(self.file, read_only) if self.file else _postgres(project)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._engine.dispose()

    def prepare(self, session: Session) -> None:
        """Create the tables, or bring them up to date."""
        stored = self.revision(session)
        if stored is None:
            _create(session.connection)
        elif stored != REVISION:
            from esker.runs.state.migrations import upgrade

            upgrade(session.connection)

    def revision(self, session: Session) -> str | None:
        """None when Esker has no tables here yet."""
        if not sa.inspect(session.connection).has_table(tables.VERSION_TABLE):
            return None
        stored = session.execute(sa.select(tables.version)).scalar() or ""
        if stored > REVISION:
            message = f"{self.name} has format {stored}, and this Esker reads up to {REVISION}"
            raise StateError(message, remedy="upgrade Esker")
        return stored

    def writing(self) -> AbstractContextManager[Session]:
        return self._transaction(write_lock_statements(self._engine))

    def reading(self) -> AbstractContextManager[Session]:
        snapshot = "BEGIN" if self.file else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
        return self._transaction((snapshot,))

    @contextmanager
    def _transaction(self, opening: tuple[str, ...]) -> Iterator[Session]:
        try:
            with self._engine.begin() as connection:
                for statement in opening:
                    connection.exec_driver_sql(statement)
                # SQLite runs inside this process, so its clock is ours.
                now = (
                    datetime.now(UTC) if self.file else connection.exec_driver_sql("SELECT clock_timestamp()").one()[0]
                )
                yield Session(connection, now.astimezone(UTC), self.locks)
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            remedy = "check `state` in esker.yaml, or ESKER_STATE_URL"
            raise StateError(f"cannot use the state database {self.name}: {cause}", remedy=remedy) from error


@contextmanager
def snapshot(project: Project) -> Iterator[Session]:
    """For inspection: nothing is written or created, and a database that does not exist yet reads as empty."""
    with StateDatabase(project, read_only=True) as database:
        if database.file is None or database.file.exists():
            with database.reading() as session:
                if (stored := database.revision(session)) == REVISION:
                    yield session
                    return
            if stored is not None:
                remedy = "the next run, push or tick upgrades it"
                raise StateError(f"{database.name} has an older format", remedy=remedy)
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).begin() as connection:
        tables.metadata.create_all(connection, checkfirst=False)
        yield Session(connection, datetime.now(UTC), database.locks)


def _create(connection: sa.Connection) -> None:
    tables.metadata.create_all(connection, checkfirst=False)
    audit_tables = [tables.requests.name, tables.changes.name]
    for statement in tables.append_only_statements(connection.dialect.name, audit_tables):
        connection.exec_driver_sql(statement)
    connection.execute(tables.version.insert().values(version_num=REVISION))


def _postgres(project: Project) -> sa.Engine:
    if engine := postgres_engine(project.state_url, "state"):
        return engine
    message = f"state: {mask_address(project.state_url)!r} is neither a file nor a postgresql:// URL"
    raise ConfigError(message, where=project.file.at("state"))


def probe_state(project: Project) -> tuple[bool, str]:
    """Whether runs can be recorded, and what was found. It creates nothing."""
    try:
        with StateDatabase(project, read_only=True) as database:
            stored = None
            if file := database.file:
                folder = next(parent for parent in file.parents if parent.exists())
                needed = [folder, file] if file.exists() else [folder]
                if not (folder.is_dir() and all(os.access(path, os.W_OK) for path in needed)):
                    return False, f"{database.name} cannot be written"
            if file is None or file.exists():
                with database.reading() as session:
                    stored = database.revision(session)
    except EskerError as error:
        return False, "; ".join(filter(None, (error.message, error.remedy)))
    if stored is None:
        return True, f"{database.name} will be set up by the first run"
    return True, f"{database.name}, format {stored}{'' if stored == REVISION else '; the next run upgrades it'}"
