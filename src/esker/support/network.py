"""The HTTP client behind every request of Esker's: its certificates, proxies and timeouts."""

import os
import ssl
import time
import urllib.request
from collections.abc import Iterator
from functools import cache
from typing import Any, cast

import certifi
import httpx
import truststore

from esker.support.errors import PermanentError
from esker.support.waiting import Overdue, Timeouts, Watchdog


class BadNetworkSetting(PermanentError):
    """The environment names a proxy or certificates that cannot be used."""


class Untrusted(httpx.ConnectError):
    """The server's certificate was refused, so trying again is of no use."""


class TooSlow(httpx.ReadTimeout):
    """A body came more slowly than the minimum rate."""


def http_client(timeouts: Timeouts, *, direct_http: bool = False, **options: Any) -> httpx.Client:
    """With `direct_http`, unencrypted requests never go through a proxy."""
    return httpx.Client(timeout=timeouts.seconds, transport=_Transport(timeouts, direct_http), **options)


class _Transport(httpx.BaseTransport):
    """Chooses each request's proxy, since httpx fails on a NO_PROXY that has `[::1]` or an IPv6 range."""

    def __init__(self, timeouts: Timeouts, direct_http: bool) -> None:
        self._timeouts, self._direct_http = timeouts, direct_http
        self._proxies = urllib.request.getproxies()
        self._pools: dict[str | None, httpx.HTTPTransport] = {}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        pool = self._pool(self._proxy_for(request.url))
        # httpx times each read alone, so headers that come a byte at a time would never time out.
        waits = request.extensions["timeout"]
        seconds = self._timeouts.for_size(int(request.headers.get("content-length", 0))) + waits["read"]
        try:
            response = Watchdog(seconds).run(lambda: pool.handle_request(request))
        except Overdue as error:
            raise httpx.ReadTimeout(str(error)) from error
        except httpx.ConnectError as error:
            if "CERTIFICATE_VERIFY_FAILED" not in str(error):
                raise
            remedy = "to trust a private authority, set SSL_CERT_FILE to a file with its certificate"
            raise Untrusted(f"{error}; {remedy}") from error
        response.stream = _PacedBody(cast(httpx.SyncByteStream, response.stream), self._timeouts)
        return response

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()

    def _proxy_for(self, url: httpx.URL) -> str | None:
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        if not proxy or (self._direct_http and url.scheme == "http"):
            return None
        exempt = [name.strip().removeprefix(f"{url.scheme}://") for name in self._proxies.get("no", "").split(",")]
        # Typeshed lacks this function. An IPv6 address may be listed with or without its brackets.
        is_listed = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
        if "*" in exempt or any(is_listed(host, {"no": ",".join(exempt)}) for host in (url.netloc.decode(), url.host)):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def _pool(self, proxy: str | None) -> httpx.HTTPTransport:
        if proxy not in self._pools:
            trust = _trust(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
            try:
                self._pools[proxy] = httpx.HTTPTransport(verify=trust, proxy=proxy)
            except (ValueError, httpx.InvalidURL):
                # It is not quoted, since it may hold a password.
                what = "the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not a valid address"
                raise BadNetworkSetting(what, remedy="write http://HOST:PORT or socks5://HOST:PORT") from None
        return self._pools[proxy]


@cache
def _trust(file: str | None, folder: str | None) -> ssl.SSLContext:
    """The authorities that the environment names. Otherwise the system's, and Mozilla's for a system that has none."""
    if not file and not folder:
        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(certifi.where())
        return context
    try:
        return ssl.create_default_context(cafile=file or None, capath=folder or None)
    except OSError as error:
        what = f"SSL_CERT_FILE is {file}, which cannot be read as certificates: {error}"
        raise BadNetworkSetting(what, remedy="set it to a PEM file") from error


class _PacedBody(httpx.SyncByteStream):
    """A body that must keep up the minimum rate, measured over each timeout's worth of waiting for it."""

    def __init__(self, body: httpx.SyncByteStream, timeouts: Timeouts) -> None:
        self._body, self._timeouts = body, timeouts

    def __iter__(self) -> Iterator[bytes]:
        waited, size, asked = 0.0, 0, None
        for block in self._body:
            # The wait for the first block is the server's time to think.
            waited += time.monotonic() - asked if asked else 0
            size += len(block)
            if waited >= self._timeouts.seconds:
                if size < waited * (least := self._timeouts.bytes_per_second):
                    raise TooSlow(f"{size:,} bytes came in {waited:.0f}s, under min_bytes_per_second ({least:,})")
                waited, size = 0, 0
            yield block
            asked = time.monotonic()

    def close(self) -> None:
        self._body.close()
