"""OAuth 2 access tokens for client credentials, kept in memory until they expire."""

import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from urllib.parse import parse_qsl

import httpx

from esker.formats.errors import FetchRefused
from esker.sources.fetch.request import ClientCredentials
from esker.support.masking import mask_address, remember_token

# The share of its lifetime for which a token is used, so that it does not expire on the way.
_USED_SHARE = 0.9


@dataclass(frozen=True)
class _AccessToken:
    text: str
    renew_at: float


class AccessTokens:
    """The tokens of one HTTP client. `require_success` raises for a failed response, given a name for it."""

    def __init__(self, client: httpx.Client, require_success: Callable[[httpx.Response, str], None]) -> None:
        self._client, self._require_success = client, require_success
        self._tokens: dict[ClientCredentials, _AccessToken] = {}

    def get(self, credentials: ClientCredentials) -> str:
        token = self._tokens.get(credentials)
        if not token or time.monotonic() >= token.renew_at:
            token = self._tokens[credentials] = self._fetch(credentials)
        return token.text

    def forget(self, credentials: ClientCredentials) -> None:
        del self._tokens[credentials]

    def _fetch(self, credentials: ClientCredentials) -> _AccessToken:
        label, asked_at = f"an access token from {mask_address(credentials.token_url)}", time.monotonic()
        self._require_success(response := self._ask(credentials), label)
        try:
            is_form = response.headers.get("content-type", "").startswith("application/x-www-form-urlencoded")
            grant = dict(parse_qsl(response.text)) if is_form else response.json()
            text, seconds = grant.get("access_token"), float(grant.get("expires_in") or math.inf)
        except (ValueError, TypeError, AttributeError):
            text = None
        if not isinstance(text, str) or not re.fullmatch(r"[ -~]+", text):
            # The reply is not quoted, since it may hold other tokens.
            what = f"cannot fetch {label}: the reply is not JSON with an access_token"
            raise FetchRefused(what, remedy="check `token_url`")
        remember_token(text, credentials.client_secret)
        return _AccessToken(text, asked_at + seconds * _USED_SHARE)

    def _ask(self, credentials: ClientCredentials) -> httpx.Response:
        """RFC 6749 has every provider take Basic authentication, but some take the id and secret only in the form."""
        form = {"grant_type": "client_credentials"} | ({"scope": credentials.scope} if credentials.scope else {})
        post = partial(self._client.post, credentials.token_url, headers={"accept": "application/json"})
        response = post(data=form, auth=(credentials.client_id, credentials.client_secret))
        if response.status_code not in (400, 401, 403, 422):
            return response
        return post(data=form | {"client_id": credentials.client_id, "client_secret": credentials.client_secret})
