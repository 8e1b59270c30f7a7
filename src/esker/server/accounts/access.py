"""Authenticates requests, checks who may publish under a handle, and applies the rate limits."""

import threading
import time
from collections.abc import Callable

from esker.config.limits import Limits
from esker.server.accounts.registry import Accounts, TokenHolder
from esker.server.errors import Forbidden, TokenExpired, TokenMissing, TooFast, Unauthorized

_NEW_TOKEN = "ask the hub's administrator for a new one, and run 'esker login'"
BURST_SECONDS = 2


class RateLimit:
    """A leaky bucket for each user, in each process: `per_second` on average, in bursts of `BURST_SECONDS` worth."""

    def __init__(self, per_second: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.per_second, self._clock = per_second, clock
        # When each user's bucket will be empty.
        self._clear_at: dict[str, float] = {}
        self._swept_at = clock()
        self._lock = threading.Lock()

    def admits(self, user: str) -> bool:
        with self._lock:
            now = self._clock()
            if now - self._swept_at > BURST_SECONDS:
                self._clear_at = {name: moment for name, moment in self._clear_at.items() if moment > now}
                self._swept_at = now
            clear_at = max(self._clear_at.get(user, now), now) + 1 / self.per_second
            if round(clear_at - now, 6) > BURST_SECONDS:
                return False
            self._clear_at[user] = clear_at
            return True


class Access:
    def __init__(self, accounts: Accounts, limits: Limits, private: bool) -> None:
        self._accounts, self.private = accounts, private
        self._rates = {"reads": RateLimit(limits.reads_per_second), "writes": RateLimit(limits.writes_per_second)}

    def admit(self, token: str, address: str, *, writes: bool, public: bool) -> None:
        """Count a request against its user, or else its address. What anyone may read needs no valid token."""
        refusal = None
        try:
            who = f"user {self.user(token).token.handle}"
        except Unauthorized as error:
            who, refusal = f"address {address}", error
        kind = "writes" if writes else "reads"
        if not (rate := self._rates[kind]).admits(who):
            raise TooFast(f"more than this server's limit of {rate.per_second:,} {kind} a second", f"{kind}_per_second")
        if refusal and (writes or (self.private and not public)):
            raise refusal

    def user(self, token: str) -> TokenHolder:
        """The token's holder. Raises unless the token is active."""
        if not token:
            raise TokenMissing("this needs a token", remedy="send it as 'Authorization: Bearer TOKEN'")
        if not (holder := self._accounts.holder(token)):
            raise Unauthorized("the token is not known here", remedy=_NEW_TOKEN)
        if holder.token.state == "revoked":
            raise Unauthorized("the token was revoked", remedy=_NEW_TOKEN)
        if holder.token.state == "expired":
            raise TokenExpired("the token has expired", remedy=_NEW_TOKEN)
        return holder

    def member(self, token: str, owner: str) -> TokenHolder:
        """The token's holder. Raises unless the token may publish as `owner`."""
        holder = self.user(token)
        if owner in holder.owners:
            return holder
        if holder.token.owner not in (None, owner):
            raise Forbidden(f"this token publishes only as {holder.token.owner}, not as {owner}")
        remedy = f"the hub's administrator can run 'esker hub.add-member {owner} {holder.token.handle}'"
        raise Forbidden(f"{holder.token.handle} is not a member of {owner}", remedy=remedy)
