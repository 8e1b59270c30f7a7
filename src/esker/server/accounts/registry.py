"""Reads and changes the accounts database: users, organisations, tokens, and who owns each upload."""

import hashlib
import re
import secrets
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError

from esker.contract.names import HANDLE, HANDLE_FORM
from esker.contract.references import Dataset
from esker.server.accounts.records import HandleCheck, Token
from esker.server.accounts.tables import handles, members, open_database, tokens, uploads
from esker.support.errors import PermanentError, did_you_mean

# Paths that the server has or may get, and names that would pass for the hub's own.
RESERVED = frozenset(
    {"about", "account", "admin", "api", "assets", "auth", "docs", "esker", "health", "help", "login", "logout"}
    | {"openapi", "search", "settings", "static", "tokens", "uploads", "whoami"}
)
_UPLOAD_LIFETIME = timedelta(days=7)
_EMAIL = re.compile(r"[^\s@\x00-\x1f]{1,64}@[^\s@\x00-\x1f]{1,255}")


class AccountError(PermanentError):
    """A user, organisation or token cannot be made, found or changed as asked."""


@dataclass(frozen=True)
class TokenHolder:
    """The user behind a token."""

    token: Token
    email: str
    organisations: tuple[str, ...]

    @property
    def owners(self) -> tuple[str, ...]:
        """The handles that this token may publish under."""
        own = (self.token.handle, *self.organisations)
        return tuple(handle for handle in own if self.token.owner in (None, handle))


class Accounts:
    """Nothing is remembered between calls, so a change is seen at once by every server process."""

    def __init__(self, address: str) -> None:
        self._engine = open_database(address)

    def close(self) -> None:
        self._engine.dispose()

    def add_user(self, handle: str, email: str, check: HandleCheck) -> None:
        if not _EMAIL.fullmatch(email):
            raise AccountError(f"{email!r} is not an email address")
        self._validate_handle(handle)
        if handle not in self._emails():
            check(handle)
        if not self._insert(handles, handle=handle, email=email, created_at=time.time()):
            kind = "a user" if self._emails()[handle] else "an organisation"
            raise AccountError(f"{handle!r} is already {kind}", remedy="choose another handle")

    def add_member(self, organisation: str, handle: str, check: HandleCheck) -> bool:
        """Add a user to an organisation, creating it if need be. Returns whether it was created."""
        self._require_user(handle)
        created = False
        if organisation not in self._emails():
            self._validate_handle(organisation)
            check(organisation)
            created = self._insert(handles, handle=organisation, email=None, created_at=time.time())
        if self._emails()[organisation]:
            raise AccountError(f"{organisation!r} is a user, and only an organisation has members")
        self._insert(members, member=handle, organisation=organisation)
        return created

    def remove_member(self, organisation: str, handle: str) -> None:
        self._require_user(handle)
        if not self._change(members.delete().filter_by(member=handle, organisation=organisation)):
            remedy = did_you_mean(organisation, self._organisations(handle))
            raise AccountError(f"{handle!r} is not a member of {organisation!r}", remedy=remedy)

    def create_token(self, handle: str, owner: str | None, lifetime: timedelta | None) -> tuple[str, Token]:
        """Returns the secret, of which only a hash is stored, and the token's record."""
        self._require_user(handle)
        if owner is not None and owner not in (handle, *self._organisations(handle)):
            remedy = f"run 'esker hub.add-member {owner} {handle}' first"
            raise AccountError(f"{handle!r} is not a member of {owner!r}", remedy=remedy)
        secret, id, now = f"esk_{secrets.token_hex(32)}", secrets.token_hex(6), time.time()
        times = {"created_at": now, "expires_at": None if lifetime is None else now + lifetime.total_seconds()}
        self._change(tokens.insert().values(id=id, sha256=_hashed(secret), handle=handle, owner=owner, **times))
        return secret, _token(self._rows(tokens.select().filter_by(id=id))[0])

    def tokens(self, handle: str | None = None) -> list[Token]:
        query = tokens.select().order_by(tokens.c.handle, tokens.c.created_at)
        if handle is not None:
            self._require_user(handle)
            query = query.filter_by(handle=handle)
        return [_token(row) for row in self._rows(query)]

    def revoke_token(self, id_or_secret: str) -> Token:
        named = (tokens.c.id == id_or_secret) | (tokens.c.sha256 == _hashed(id_or_secret))
        self._change(tokens.update().where(named, tokens.c.revoked_at.is_(None)).values(revoked_at=time.time()))
        if not (rows := self._rows(tokens.select().where(named))):
            raise AccountError("there is no such token", remedy="'esker hub.tokens' lists their ids")
        return _token(rows[0])

    def holder(self, secret: str) -> TokenHolder | None:
        """Who holds this token, whatever its state."""
        users = tokens.join(handles, tokens.c.handle == handles.c.handle)
        rows = self._rows(
            sa.select(tokens, handles.c.email, members.c.organisation)
            .select_from(users.outerjoin(members, members.c.member == tokens.c.handle))
            .where(tokens.c.sha256 == _hashed(secret))
        )
        organisations = tuple(sorted(row.organisation for row in rows if row.organisation))
        return TokenHolder(_token(rows[0]), rows[0].email, organisations) if rows else None

    def begin_upload(self, dataset: Dataset, handle: str, log_length: int) -> str:
        """A new upload id. It is made here, so that no user can name the files of another."""
        upload_id, now = uuid.uuid4().hex, time.time()
        self._change(uploads.delete().where(uploads.c.created_at < now - _UPLOAD_LIFETIME.total_seconds()))
        known = {"upload_id": upload_id, "dataset": str(dataset), "handle": handle, "log_length": log_length}
        self._change(uploads.insert().values(**known, created_at=now))
        return upload_id

    def upload_began_after(self, dataset: Dataset, handle: str, upload_id: str) -> int | None:
        """The length of the log when the upload began. None unless it is this user's upload to this dataset."""
        rows = self._rows(uploads.select().filter_by(upload_id=upload_id, dataset=str(dataset), handle=handle))
        return int(rows[0].log_length) if rows else None

    def _validate_handle(self, handle: str) -> None:
        if not HANDLE.fullmatch(handle):
            raise AccountError(f"{handle!r} is not {HANDLE_FORM}")
        if handle in RESERVED:
            raise AccountError(f"{handle!r} is reserved for the server's own use", remedy="choose another handle")

    def _require_user(self, handle: str) -> None:
        emails = self._emails()
        if handle in emails and not emails[handle]:
            raise AccountError(f"{handle!r} is an organisation, and this needs a user")
        if handle not in emails:
            close = did_you_mean(handle, [user for user, email in emails.items() if email])
            raise AccountError(f"there is no user {handle!r}", remedy=close or "add one with 'esker hub.add-user'")

    def _emails(self) -> dict[str, str | None]:
        return {row.handle: row.email for row in self._rows(handles.select())}

    def _organisations(self, handle: str) -> list[str]:
        return [row.organisation for row in self._rows(members.select().filter_by(member=handle))]

    def _rows(self, query: sa.Executable) -> list[Any]:
        with self._engine.connect() as connection:
            return list(connection.execute(query))

    def _change(self, statement: sa.Executable) -> int:
        with self._engine.begin() as connection:
            return connection.execute(statement).rowcount

    def _insert(self, table: sa.Table, **values: Any) -> bool:
        """False if the key is taken."""
        try:
            self._change(table.insert().values(values))
        except IntegrityError:
            return False
        return True


def _hashed(secret: str) -> str:
    # A token is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _token(row: Any) -> Token:
    expired = row.expires_at is not None and row.expires_at <= time.time()
    return Token(
        id=row.id,
        handle=row.handle,
        owner=row.owner,
        created_at=datetime.fromtimestamp(int(row.created_at), UTC),
        expires_at=None if row.expires_at is None else datetime.fromtimestamp(int(row.expires_at), UTC),
        state="revoked" if row.revoked_at is not None else "expired" if expired else "active",
    )
