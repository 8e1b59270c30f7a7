"""OAuth 2 access tokens for client credentials, kept in memory until they expire."""

import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass

import httpx

from esker.config.project import http_timeout
from esker.formats.errors import FetchRefused
from esker.sources.fetch.request import ClientCredentials
from esker.support.masking import mask_address, remember

# The share of its lifetime for which a token is used, so that it does not expire on the way.
_USED_SHARE = 0.9


@dataclass(frozen=True)
class _AccessToken:
    text: str
    renew_at: float


class AccessTokens:
    """The tokens of one HTTP client. `require_success` raises for a failed response, given a name for it."""

    def __init__(self, user_agent: str, require_success: Callable[[httpx.Response, str], None]) -> None:
        self._user_agent, self._require_success = user_agent, require_success
        self._tokens: dict[ClientCredentials, _AccessToken] = {}

    def get(self, credentials: ClientCredentials) -> str:
        token = self._tokens.get(credentials)
        if not token or time.monotonic() >= token.renew_at:
            token = self._tokens[credentials] = self._fetch(credentials)
        return token.text

    def forget(self, credentials: ClientCredentials) -> None:
        del self._tokens[credentials]

    def _fetch(self, credentials: ClientCredentials) -> _AccessToken:
        from httpx_auth import GrantNotProvided, OAuth2ClientCredentials

        label, asked_at = f"an access token from {mask_address(credentials.token_url)}", time.monotonic()
        with httpx.Client(
            headers={"user-agent": self._user_agent, "accept": "application/json"},
            event_hooks={"response": [lambda response: self._require_success(response, label)]},
        ) as client:
            # Only its request is used: its own cache is process-wide, and fails on a token with no stated lifetime.
            grant = OAuth2ClientCredentials(
                credentials.token_url,
                credentials.client_id,
                credentials.client_secret,
                scope=credentials.scope,
                client=client,
                timeout=math.ceil(http_timeout()),
            )
            try:
                _, text, *lifetime = grant.request_new_token()
                seconds = float(lifetime[0]) if lifetime else math.inf
            except (GrantNotProvided, ValueError, TypeError, AttributeError):
                text = None
        if not isinstance(text, str) or not re.fullmatch(r"[ -~]+", text):
            # The reply is not quoted, since it may hold other tokens.
            what = f"cannot fetch {label}: the reply is not JSON with an access_token"
            raise FetchRefused(what, remedy="check `token_url`")
        remember(text)
        return _AccessToken(text, asked_at + seconds * _USED_SHARE)
