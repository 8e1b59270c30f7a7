"""A read-only hub on any static web server. ServerHub reads in the same way."""

import json
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import httpx

from esker import __version__
from esker.contract.references import Dataset, Reference
from esker.hub import layout
from esker.hub.errors import DamagedHub, HubUnreachable, NotOnHub
from esker.hub.log import VERIFY
from esker.hub.protocol import Hub
from esker.support.errors import EskerError
from esker.support.masking import mask_address
from esker.support.network import http_client
from esker.support.retry import TryAgain, retrying
from esker.support.waiting import Timeouts

_LARGEST_DOCUMENT = 64 * 2**20
_PAUSES = (0.2, 1.0)
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}
_LONGEST_WAIT = 30


class HubSaidNo(HubUnreachable):
    """The hub answered with an HTTP error."""

    named = False


class _PassingFailure(TryAgain):
    """A failed read that is worth repeating. `error` is raised if it was the last."""

    def __init__(self, error: HubUnreachable, wait: float | None = None) -> None:
        super().__init__(error.message, wait)
        self.error = error


class StaticSiteHub(Hub):
    def __init__(self, url: str, timeouts: Timeouts, **client_options: Any) -> None:
        self.url = mask_address(url).rstrip("/")
        self.client = http_client(
            timeouts,
            base_url=url,
            follow_redirects=True,
            # A cached "no such entry" would hide a new release.
            headers={"User-Agent": f"esker/{__version__}", "Cache-Control": "no-cache"},
            **client_options,
        )

    def _content(self, path: str) -> Generator[bytes, None, None]:
        """A file in chunks, each byte once however often the request is repeated. A 404 is a FileNotFoundError."""
        delivered = 0
        try:
            for attempt in retrying(_PAUSES):
                with attempt, self._get(path) as response:
                    position = 0
                    for chunk in response.iter_bytes():
                        position += len(chunk)
                        if (new := position - delivered) > 0:
                            delivered = position
                            yield chunk[-new:]
        except _PassingFailure as last:
            raise last.error from last.__cause__

    @contextmanager
    def _get(self, path: str) -> Iterator[httpx.Response]:
        """The streamed response, if it is a 200."""
        try:
            with self.client.stream("GET", path) as response:
                if response.status_code == httpx.codes.NOT_FOUND:
                    raise FileNotFoundError(path)
                if response.status_code == httpx.codes.OK:
                    yield response
                    return
                refusal = self.refusal(response)
                if response.status_code in _PASSING_STATUSES and isinstance(refusal, HubUnreachable):
                    asked = response.headers.get("Retry-After", "")
                    raise _PassingFailure(refusal, min(int(asked), _LONGEST_WAIT) if asked.isdecimal() else None)
                raise refusal
        except httpx.HTTPError as error:
            message = f"{self.url} did not answer: {type(error).__name__}: {error}"
            raise _PassingFailure(HubUnreachable(message, remedy="check the hub's address and the network")) from error

    def refusal(self, response: httpx.Response) -> EskerError:
        """The error for an unexpected status. The body has not been read yet."""
        return HubSaidNo(
            f"hub {response.status_code}: {response.reason_phrase}", details=[mask_address(str(response.url))]
        )

    def read(self, path: str) -> bytes | None:
        content = bytearray()
        with suppress(FileNotFoundError), closing(self._content(path)) as chunks:
            for chunk in chunks:
                content += chunk
                if len(content) > _LARGEST_DOCUMENT:
                    raise DamagedHub(f"{self.url}/{path} is larger than any document of a hub")
            return bytes(content)
        return None

    def stream(self, path: str) -> Generator[bytes, None, None]:
        try:
            yield from self._content(path)
        except FileNotFoundError:
            raise DamagedHub(f"{path} is missing from {self.url}", remedy=VERIFY) from None

    def is_server(self) -> bool:
        try:
            return json.loads(self.read(layout.SERVER_MARK) or b"")["server"] is True
        except (ValueError, LookupError, TypeError, RecursionError):
            return False

    def datasets(self) -> list[Dataset]:
        if (index := self.read(layout.INDEX)) is None:
            raise NotOnHub(
                f"{self.url} is a static site that does not list its datasets",
                remedy=f"its publisher can add {layout.INDEX} with 'esker hub.site'",
            )
        try:
            return sorted(Reference.parse(name).dataset for name in json.loads(index)["datasets"])
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, EskerError) as error:
            raise DamagedHub(f"{self.url}/{layout.INDEX} is not a list of datasets") from error


def index_text(datasets: list[Dataset]) -> str:
    """The content of layout.INDEX."""
    return json.dumps({"index_version": 1, "datasets": [str(dataset) for dataset in datasets]}, indent=2) + "\n"
