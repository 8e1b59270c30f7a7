"""Origins and query strings. A URL's own query is kept byte for byte, since servers sign and compare it."""

from collections.abc import Iterable, Sequence
from urllib.parse import quote, unquote_plus, urlsplit

Pairs = Sequence[tuple[str, str]]
_PORTS = {"http": 80, "https": 443}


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
