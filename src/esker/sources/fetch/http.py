"""One download: redirects, retries, the rate limit and the cache."""

import re
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import httpx

from esker.config.addresses import is_http
from esker.config.amounts import duration_text
from esker.config.source_rules import seconds_between
from esker.formats.errors import FetchError, FetchRefused
from esker.sources.chunks import Reading
from esker.sources.fetch.archives import DAMAGE, OPENERS, Unpacker
from esker.sources.fetch.http_cache import CacheEntry
from esker.sources.fetch.http_headers import is_passing, next_link, requested_wait
from esker.sources.fetch.oauth import AccessTokens
from esker.sources.fetch.request import Request, is_same_origin, without_params
from esker.sources.inputs import Input, batch_of, scratch_path
from esker.support.errors import LimitExceeded
from esker.support.events import Events
from esker.support.files import sha256_of
from esker.support.masking import mask, mask_address
from esker.support.network import TooSlow, Untrusted, http_client
from esker.support.retry import TryAgain, retrying

# The pauses before the second and later attempts, in seconds.
BACKOFF = (0.5, 1.0, 2.0, 4.0)
# GitHub asks for a minute when it names a secondary rate limit and no header says how long it lasts.
_SECONDARY_LIMIT_PAUSE = 60.0
_REDIRECTS = (301, 302, 303, 307, 308)
_QUOTED_BYTES = 4_096
_QUOTED_LENGTH = 200


@dataclass(frozen=True)
class Reply:
    """A whole, decoded body, with the address that it came from after redirects."""

    path: Path
    sha256: str
    url: str
    headers: Mapping[str, str]
    status: int = 200

    @property
    def next_link(self) -> str | None:
        return next_link(self.headers)


class Client:
    def __init__(self, reading: Reading, events: Events) -> None:
        self.reading, self.events = reading, events
        headers = {"user-agent": f"esker/{version('esker')}", "accept": "*/*", "accept-encoding": "gzip"}
        self._client = http_client(reading.project.timeouts, headers=headers)
        self._limits = reading.project.settings.limits
        self._where, self._last_sent = reading.at("url"), float("-inf")
        self._tokens = AccessTokens(self._client, self._require_success)

    def close(self) -> None:
        self._client.close()

    def get(self, request: Request, url: str, label: str) -> Reply:
        """Downloads `url`: the request's own, or a later page's. `label` names it in messages."""
        sent = (request.method, url, sorted(request.headers.items()), request.body, request.login, request.oauth2)
        return self.reading.once(sent, lambda: self._get_with_retries(request, url, label))

    def _get_with_retries(self, request: Request, url: str, label: str) -> Reply:
        def attempt() -> Reply:
            try:
                return self._follow(request, url, label)
            except (
                httpx.UnsupportedProtocol,
                httpx.LocalProtocolError,
                httpx.InvalidURL,
                UnicodeError,
                Untrusted,
            ) as error:
                raise FetchRefused(f"cannot fetch {label}: {error}", where=self._where) from None
            except TooSlow as error:
                remedy = "to wait for a slower source, lower limits: {min_bytes_per_second: ...} in esker.yaml"
                raise FetchError(f"{label} is too slow: {error}", remedy=remedy, where=self._where) from None
            except httpx.TransportError as error:
                raise TryAgain(f"{type(error).__name__}: {error}") from error

        def announce(pause: float) -> None:
            if pause > BACKOFF[-1]:
                self.events.note(f"waiting {pause:.0f}s, as {label} asks", urgent=True)

        try:
            return retrying(BACKOFF, before_pause=announce)(attempt)
        except TryAgain as again:
            remedy = "ESKER_HTTP_TIMEOUT allows more seconds" if "Timeout" in again.reason else None
            message = f"cannot fetch {label} in {len(BACKOFF) + 1} attempts: {again.reason}"
            raise FetchError(message, remedy=remedy, where=self._where) from None

    def _follow(self, request: Request, url: str, label: str) -> Reply:
        for _ in range(self._limits.redirects + 1):
            outcome = self._exchange(self._fit_for(request, url, label), label)
            if isinstance(outcome, Reply):
                return outcome
            status, url = outcome
            if status == 303 or (status in (301, 302) and request.method == "POST"):
                request = replace(request, method="GET", body=None)
        what = f"{label} redirects more than {self._limits.redirects} times"
        raise LimitExceeded(what, "redirects", where=self._where)

    def _fit_for(self, request: Request, url: str, label: str) -> Request:
        """The request to send to `url`. Another origin gets no configured headers, parameters or login."""
        try:
            at_home = is_same_origin(request.url, url)
        except ValueError:
            at_home = None
        if at_home is None or not is_http(url):
            raise FetchRefused(f"{label} leads to {mask_address(url)}, which is not an http(s) address")
        if at_home:
            return replace(request, url=url)
        host = urlsplit(url).netloc.rpartition("@")[2]
        if request.body:
            message = f"{label} leads to {host}, and json_body is never sent to another origin"
            raise FetchRefused(message, remedy="if you trust it, put it in `url`", where=self._where)
        if (bare := without_params(url, request.params)) != url:
            self.events.warn(f"{request.recorded} leads to {host}, which is not given the configured parameters")
        return Request(request.method, bare, request.recorded, {})

    def _exchange(self, request: Request, label: str) -> Reply | tuple[int, str]:
        """The reply, or a redirect's status and address."""
        cache, paginate = self.reading.project.source_cache, self.reading.source.paginate
        # An unchanged page may have gained a next one, and a 304 need not repeat the Link header.
        cacheable = request.method == "GET" and not (paginate and paginate.by == "link_header")
        entry = CacheEntry(cache, request) if cacheable else None
        conditions, target = entry.conditions() if entry else {}, scratch_path(self.reading)
        while True:
            with closing(self._send(request, conditions)) as response:
                if response.status_code in _REDIRECTS and "location" in response.headers:
                    return response.status_code, urljoin(request.url, response.headers["location"])
                if response.status_code != 304 or not entry or not conditions:
                    self._require_success(response, label)
                    path = self._download(response, target, label)
                    break
            if entry.is_confirmed_by(response.headers) and entry.restore(target):
                return Reply(target, entry.headers["sha256"], request.url, dict(response.headers) | entry.headers)
            conditions = {}
        reply = Reply(path, sha256_of(path), request.url, dict(response.headers), response.status_code)
        if entry and self.reading.caching:
            entry.store(path, reply.sha256, reply.headers)
        return reply

    def _send(self, request: Request, conditions: dict[str, str], may_renew: bool = True) -> httpx.Response:
        """The response, with its body still to be read. An access token that is refused is renewed once."""
        self._keep_pace()
        token = {"authorization": f"Bearer {self._tokens.get(request.oauth2)}"} if request.oauth2 else {}
        headers = {name.encode(): value.encode() for name, value in (request.headers | conditions | token).items()}
        built = self._client.build_request(request.method, request.url, headers=headers, content=request.body)
        response = self._client.send(built, auth=request.login, stream=True)
        if response.status_code == 401 and request.oauth2 and may_renew:
            response.close()
            self._tokens.forget(request.oauth2)
            return self._send(request, conditions, may_renew=False)
        return response

    def _keep_pace(self) -> None:
        if rate := self.reading.source.rate_limit:
            time.sleep(max(0, self._last_sent + seconds_between(rate) - time.monotonic()))
            self._last_sent = time.monotonic()

    def _require_success(self, response: httpx.Response, label: str) -> None:
        status = response.status_code
        if status in (200, 201, 203, 204):
            return
        said = f"HTTP {status} {response.reason_phrase}".strip()
        pause = requested_wait(status, response.headers)
        text = _quoted(response) if status < 500 else ""
        if pause is None and "secondary rate limit" in text:
            pause = _SECONDARY_LIMIT_PAUSE
        if is_passing(status, pause):
            if pause and pause > self._limits.retry_after.total_seconds():
                longest = duration_text(self._limits.retry_after)
                what = f"{label} asks for a wait of {pause:,.0f}s, over the limit of {longest}"
                raise LimitExceeded(what, "retry_after", where=self._where)
            raise TryAgain(said, pause)
        remedy = "check `auth` and `headers`; some servers want a User-Agent" if status in (401, 403) else None
        details = [f"it says: {text}"] if text else []
        error = FetchRefused(f"cannot fetch {label}: {said}", details=details, remedy=remedy, where=self._where)
        error.status = status
        raise error

    def _download(self, response: httpx.Response, target: Path, label: str) -> Path:
        """Saves the raw body and then decodes it, since httpx would not notice that a compressed body is cut short."""
        length = response.headers.get("content-length", "")
        progress = self.events.progress(f"fetching {label}", int(length) if length.isdecimal() else None)
        with target.open("wb") as file, progress as advance:
            for block in response.iter_raw():
                advance(file.write(block))
        coding = response.headers.get("content-encoding", "").lower().strip().removeprefix("x-")
        if coding in ("br", "compress"):
            raise FetchRefused(f"{label} came as {coding}", remedy="remove any Accept-Encoding header")
        if coding not in OPENERS:
            return target
        unpacker = Unpacker(Input.of(self.reading, self.events, batch_of(target, label, label)))
        try:
            with OPENERS[coding](target) as stream:
                return unpacker.copy(stream)
        except DAMAGE as error:
            raise TryAgain(f"the {coding} body is damaged or cut short: {error}") from error
        finally:
            target.unlink()


def _quoted(response: httpx.Response) -> str:
    """The start of a refusal's body, as one line of plain text."""
    # Masked before it is shortened, or half of a secret could remain.
    text = mask(next(response.iter_bytes(_QUOTED_BYTES), b"").decode(errors="replace"))
    return " ".join(re.sub(r"<[^>]*>|[\x00-\x1f\x7f-\x9f]", " ", text).split())[:_QUOTED_LENGTH]
