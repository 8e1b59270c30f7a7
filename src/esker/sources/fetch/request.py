"""The request that a source's options describe, and edits to its URL.

A URL's own query is kept byte for byte, since servers sign and compare it.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import quote, unquote, unquote_plus, urlsplit

from esker.config.secrets import own_secrets
from esker.config.source import OAuth2
from esker.config.templating import Scope
from esker.sources.chunks import Reading
from esker.sources.fetch.addresses import Address
from esker.support.errors import ConfigError, Location
from esker.support.masking import DISTINCTIVE, is_secret_name, mask_address, remember, without_credentials

Pairs = Sequence[tuple[str, str]]
_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class ClientCredentials:
    """`auth.oauth2`, with its templates filled in."""

    token_url: str
    client_id: str
    client_secret: str
    scope: str


@dataclass(frozen=True)
class Request:
    """An HTTP request. `url` includes `params`, and `recorded` is `url` without secrets."""

    method: str
    url: str
    recorded: str
    headers: dict[str, str]
    params: Pairs = ()
    body: bytes | None = None
    # The user name and password for Basic authentication.
    login: tuple[str, str] | None = None
    # Its token is added only as it is sent, so that a new token does not make it another request.
    oauth2: ClientCredentials | None = None


def request_for(reading: Reading, address: Address) -> Request:
    source, scope, url = reading.source, address.scope(reading), address.url(reading)
    try:
        parts = urlsplit(url)
        valid = parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ConfigError(f"{mask_address(url)!r} is not a valid address", where=reading.at("url"))
    login = None
    if parts.username is not None:
        login = _login(unquote(parts.username), unquote(parts.password or ""))
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    if reading.override:
        return Request("GET", url, without_credentials(url), {}, login=login)

    where = reading.at("url_params")
    written = [(name, text) for name, texts in source.url_params.items() for text in texts]
    params = [(name, scope.render(text, where)) for name, text in written]
    url, recorded = with_params(url, params), address.recorded(reading)
    if "://" in recorded:
        recorded = without_credentials(with_params(recorded, [(name, scope.recorded(text)) for name, text in written]))
    own = own_secrets(reading.project, reading.pipeline, reading.scope)
    secrets = [(name, value) for name, value in query_of(url) if is_secret_name(name) or own.mask(value) != value]
    for _, value in secrets:
        if len(value) >= DISTINCTIVE:
            remember(value)
    body, headers = None, _headers(reading, address)
    if source.json_body is not None:
        body = json.dumps(scope.render_all(source.json_body, reading.at("json_body"))).encode()
        headers.setdefault("content-type", "application/json")
    method = "POST" if body and "method" not in source.model_fields_set else source.method.upper()
    if (auth := source.auth) and auth.user is not None:
        login = _login(*(scope.render(text or "", reading.at("auth")) for text in (auth.user, auth.password)))
    elif auth or "authorization" in headers:
        login = None
    oauth2 = _client_credentials(auth.oauth2, scope, reading.at("auth", "oauth2")) if auth and auth.oauth2 else None
    return Request(method, url, recorded, headers, [*dict.fromkeys(params + secrets)], body, login, oauth2)


def _client_credentials(oauth2: OAuth2, scope: Scope, where: Location) -> ClientCredentials:
    written = dict(oauth2) | {"scope": " ".join(oauth2.scope)}
    filled = {name: scope.render(text, where).strip() for name, text in written.items()}
    remember(filled["client_secret"])
    for name, text in filled.items():
        if not text and name != "scope":
            raise ConfigError(f"auth.oauth2.{name} is empty", where=where)
    return ClientCredentials(**filled)


def _headers(reading: Reading, address: Address) -> dict[str, str]:
    scope, auth = address.scope(reading), reading.source.auth
    headers = {
        name.lower(): scope.render(text, reading.at("headers", name)).strip()
        for name, text in reading.source.headers.items()
    }
    if auth and auth.bearer is not None:
        bearer = scope.render(auth.bearer, reading.at("auth"))
        remember(bearer)
        headers["authorization"] = f"Bearer {bearer.strip()}"
    for name, value in headers.items():
        if any(mark in value for mark in "\r\n\0"):
            raise ConfigError(f"the header {name} holds a line break", where=reading.at("headers"))
    return headers


def _login(user: str, password: str) -> tuple[str, str]:
    remember(password)
    return user, password


def is_same_origin(home: str, url: str) -> bool:
    """A move from http to https on the same host counts as staying."""
    first, second = ((u.scheme, u.hostname, u.port or _PORTS.get(u.scheme)) for u in map(urlsplit, (home, url)))
    return first == second or (first, second) == (("http", first[1], 80), ("https", first[1], 443))


def _pieces(query: str) -> list[str]:
    return [piece for piece in query.split("&") if piece]


def _pair(piece: str) -> tuple[str, str]:
    name, _, value = piece.partition("=")
    return unquote_plus(name), unquote_plus(value)


def _with_query(url: str, pieces: Iterable[str]) -> str:
    return urlsplit(url)._replace(query="&".join(pieces), fragment="").geturl()


def query_of(url: str) -> list[tuple[str, str]]:
    return list(map(_pair, _pieces(urlsplit(url).query)))


def with_fragment(url: str, fragment: str) -> str:
    """The URL with the parameters of a query such as `&page=2`, in place of any of those names."""
    new = _pieces(fragment)
    names = {_pair(piece)[0] for piece in new}
    kept = [piece for piece in _pieces(urlsplit(url).query) if _pair(piece)[0] not in names]
    return _with_query(url, [*kept, *new]) if new else url


def with_params(url: str, params: Pairs) -> str:
    return with_fragment(url, "&".join(f"{quote(name, safe='')}={quote(value, safe='*')}" for name, value in params))


def without_params(url: str, params: Pairs) -> str:
    pieces = _pieces(urlsplit(url).query)
    kept = [piece for piece in pieces if _pair(piece) not in params]
    return url if kept == pieces else _with_query(url, kept)
