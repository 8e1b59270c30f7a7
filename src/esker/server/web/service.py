"""The parts of a running server, and the FastAPI dependencies that hand them to a route."""

import base64
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from esker.config.limits import Limits
from esker.contract.references import Dataset
from esker.server.accounts.access import Access
from esker.server.catalog.pages import Catalog, Links, web_url
from esker.server.storage import ServerStorage
from esker.server.uploads.handler import UploadHandler
from esker.server.web.downloads import UploadIndex
from esker.support.events import Events


@dataclass(frozen=True)
class Service:
    storage: ServerStorage
    access: Access
    uploads: UploadHandler
    catalog: Catalog
    upload_index: UploadIndex
    limits: Limits
    events: Events

    def links(self, request: Request) -> Links:
        address = web_url() or str(request.base_url)
        return Links(request.scope["path"].count("/") - 1, address.rstrip("/"), private=self.access.private)


def presented_token(request: Request) -> str:
    """Empty if there is none. A browser can give it as a password, but only to read: it would resend it unasked."""
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic" and is_read(request):
        try:
            return base64.b64decode(value).decode().partition(":")[2]
        except ValueError:
            return ""
    return value.strip() if scheme.lower() == "bearer" else ""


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
