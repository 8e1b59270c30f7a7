"""A read-only hub on any static web server. ServerHub reads in the same way."""

import json
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from esker import __version__
from esker.config.project import http_timeout
from esker.contract.references import Dataset, Reference
from esker.hub import layout
from esker.hub.errors import DamagedHub, HubUnreachable, NotOnHub
from esker.hub.log import VERIFY
from esker.hub.protocol import Hub
from esker.support.errors import EskerError
from esker.support.masking import mask_address

_LARGEST_DOCUMENT = 64 * 2**20


class HubSaidNo(HubUnreachable):
    """The hub answered with an HTTP error."""

    named = False


class StaticSiteHub(Hub):
    def __init__(self, url: str, **client_options: Any) -> None:
        self.url = mask_address(url).rstrip("/")
        self.client = httpx.Client(
            base_url=url,
            timeout=http_timeout(),
            follow_redirects=True,
            # A cached "no such entry" would hide a new release.
            headers={"User-Agent": f"esker/{__version__}", "Cache-Control": "no-cache"},
            **client_options,
        )

    @contextmanager
    def get(self, path: str) -> Iterator[httpx.Response]:
        """The streamed response, which is 200 or 404."""
        try:
            with self.client.stream("GET", path) as response:
                if response.status_code not in (200, 404):
                    raise self.refusal(response)
                yield response
        except httpx.HTTPError as error:
            message = f"{self.url} did not answer: {type(error).__name__}: {error}"
            raise HubUnreachable(message, remedy="check the hub's address and the network") from error

    def refusal(self, response: httpx.Response) -> EskerError:
        """The error for an unexpected status. The body has not been read yet."""
        return HubSaidNo(
            f"hub {response.status_code}: {response.reason_phrase}", details=[mask_address(str(response.url))]
        )

    def read(self, path: str) -> bytes | None:
        with self.get(path) as response:
            if response.status_code == 404:
                return None
            content = bytearray()
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > _LARGEST_DOCUMENT:
                    raise DamagedHub(f"{self.url}/{path} is larger than any document of a hub")
            return bytes(content)

    def open(self, dataset: Dataset, upload_id: str, name: str) -> Generator[bytes, None, None]:
        with self.get(path := layout.upload_path(dataset, upload_id, name)) as response:
            if response.status_code == 404:
                raise DamagedHub(f"{path} is missing from {self.url}", remedy=VERIFY)
            yield from response.iter_bytes()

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
