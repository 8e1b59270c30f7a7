"""The tables of the accounts database, on SQLite or PostgreSQL. Times are seconds since 1970."""

from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from esker.support.database import parse_url, postgres_engine, sqlite_engine, write_lock_statements
from esker.support.errors import EskerError, PermanentError, UsageError
from esker.support.masking import mask_address

FORMAT = 1

# The prefix lets these share a PostgreSQL database with the state of runs.
tables = sa.MetaData()
format_version = sa.Table("hub_format", tables, sa.Column("version", sa.Integer, nullable=False))
handles = sa.Table(
    "hub_handles",
    tables,
    sa.Column("handle", sa.Text, primary_key=True),
    sa.Column("email", sa.Text, comment="Null for an organisation."),
    sa.Column("created_at", sa.Double, nullable=False),
)
members = sa.Table(
    "hub_members",
    tables,
    sa.Column("member", sa.ForeignKey(handles.c.handle), primary_key=True),
    sa.Column("organisation", sa.ForeignKey(handles.c.handle), primary_key=True),
)
tokens = sa.Table(
    "hub_tokens",
    tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("sha256", sa.Text, nullable=False, unique=True),
    sa.Column("handle", sa.ForeignKey(handles.c.handle), nullable=False),
    sa.Column("owner", sa.ForeignKey(handles.c.handle)),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double),
    sa.Column("revoked_at", sa.Double),
)
uploads = sa.Table(
    "hub_uploads",
    tables,
    sa.Column("upload_id", sa.Text, primary_key=True),
    sa.Column("dataset", sa.Text, nullable=False),
    sa.Column("handle", sa.ForeignKey(handles.c.handle), nullable=False),
    sa.Column("log_length", sa.BigInteger, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False, index=True),
)


class AccountsUnavailable(EskerError):
    """The accounts database cannot be opened."""


class NewerAccounts(PermanentError):
    """A later Esker wrote the accounts database."""


def open_database(address: str) -> sa.Engine:
    """`address` is a SQLite file's path or a database URL. The tables are made on first use."""
    engine = _engine(address)
    try:
        version = _stored_format(engine)
    except SQLAlchemyError as error:
        engine.dispose()
        raise AccountsUnavailable(
            f"cannot open the accounts database {mask_address(address)}",
            details=str(getattr(error, "orig", error)).strip().splitlines()[:1],
            remedy="check --accounts",
        ) from error
    if version > FORMAT:
        engine.dispose()
        raise NewerAccounts(f"the accounts database has format {version}, from a later Esker", remedy="upgrade Esker")
    return engine


def sqlite_file(address: str) -> Path | None:
    """The file that a path or a sqlite:// URL names."""
    if "://" not in address:
        return Path(address).resolve()
    url = parse_url(address)
    return Path(url.database).resolve() if url and url.get_backend_name() == "sqlite" and url.database else None


def _engine(address: str) -> sa.Engine:
    if file := sqlite_file(address):
        file.parent.mkdir(parents=True, exist_ok=True)
        if not file.exists():
            file.touch(mode=0o600)
        return sqlite_engine(file)
    if engine := postgres_engine(address, "accounts", max_overflow=10):
        return engine
    raise UsageError(f"--accounts is a SQLite file or a postgresql:// URL, not {mask_address(address)}")


def _stored_format(engine: sa.Engine) -> int:
    with engine.begin() as connection:
        if not sa.inspect(connection).has_table(format_version.name):
            # Several servers may start at once: the first creates everything, and the others wait for it.
            for statement in write_lock_statements(engine):
                connection.exec_driver_sql(statement)
            tables.create_all(connection)
            if connection.scalar(sa.select(format_version.c.version)) is None:
                connection.execute(format_version.insert().values(version=FORMAT))
        return int(connection.execute(sa.select(format_version.c.version)).scalar_one())
