"""What the accounts take and return. This module imports no database library, so that signing in stays quick."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal

from esker.support.models import Record

# Called with a handle that is about to be created. It raises to refuse it.
HandleCheck = Callable[[str], None]


class Token(Record):
    """A token's record, without its hash. With an `owner`, it publishes under that handle alone."""

    id: str
    handle: str
    owner: str | None
    created_at: datetime
    expires_at: datetime | None
    state: Literal["active", "expired", "revoked"]
