"""The parts of a running server, and the FastAPI dependencies that hand them to a route."""

import base64
from dataclasses import replace
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from esker.config.project import Project
from esker.contract.references import Dataset
from esker.hub.backends.storage import StorageHub
from esker.server.accounts.access import Access
from esker.server.accounts.registry import Accounts
from esker.server.catalog.data import CatalogData
from esker.server.catalog.links import Links, web_url
from esker.server.catalog.pages import Catalog
from esker.server.rows.comparisons import Comparisons
from esker.server.rows.live import LiveRows
from esker.server.storage import ServerStorage
from esker.server.uploads.handler import UploadHandler
from esker.server.uploads.inspector import Inspector
from esker.server.web.downloads import UploadIndex
from esker.support.events import Events

COOKIE = "esker_token"


class Service:
    def __init__(
        self, project: Project, storage: ServerStorage, accounts: Accounts, private: bool, events: Events
    ) -> None:
        # Errors name their hub, and clients must not learn the store's address.
        self.hub = StorageHub(storage.hub.store, "this hub")
        self.hub.project, self.hub.scratch = project, storage.scratch()
        self.storage, self.limits, self.events = replace(storage, hub=self.hub), project.settings.limits, events
        self.access = Access(accounts, self.limits, private)
        inspector = Inspector(self.storage, self.limits, events)
        self.uploads = UploadHandler(self.hub, accounts, self.access, inspector, self.limits)
        comparisons = Comparisons(self.storage, inspector, self.limits, events)
        self.catalog = Catalog(CatalogData(self.hub), inspector, comparisons, project.root)
        self.rows = LiveRows(self.storage, inspector, self.limits)
        self.upload_index = UploadIndex(self.hub)

    def links(self, request: Request) -> Links:
        address = web_url() or str(request.base_url)
        return Links(request.scope["path"].count("/") - 1, address.rstrip("/"), private=self.access.private)


def presented_token(request: Request) -> str:
    """Empty if there is none. As a password or a cookie it only reads, since a browser resends those unasked."""
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic" and is_read(request):
        try:
            return base64.b64decode(value).decode().partition(":")[2]
        except ValueError:
            return ""
    if scheme.lower() == "bearer":
        return value.strip()
    return request.cookies.get(COOKIE, "") if is_read(request) else ""


def is_read(request: Request) -> bool:
    return request.method in ("GET", "HEAD", "OPTIONS")


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _token(request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> str:
    return presented_token(request)


async def _dataset(owner: str, id: str) -> Dataset:
    return Dataset(owner, id)


TheService = Annotated[Service, Depends(_service)]
TheToken = Annotated[str, Depends(_token)]
TheDataset = Annotated[Dataset, Depends(_dataset)]
