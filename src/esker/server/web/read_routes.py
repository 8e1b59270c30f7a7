"""The routes that read: the files of the layout, and the catalog's pages."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import HTMLResponse

from esker.contract.names import HANDLE
from esker.contract.references import Reference
from esker.hub import layout
from esker.hub.backends.static_site import index_text
from esker.hub.errors import NotOnHub
from esker.hub.heartbeat import read_heartbeat
from esker.hub.log import hint_text
from esker.hub.releases import resolve
from esker.hub.server_api import LossReport, ServerMark
from esker.server.catalog.links import ASSETS
from esker.server.catalog.pages import ASSET_TYPES
from esker.server.web.downloads import CORS, download, download_archive, download_or_restore, download_source
from esker.server.web.routing import Name, read_route
from esker.server.web.service import TheDataset, TheService

router = APIRouter()


def _json(content: bytes | str) -> Response:
    return Response(content, headers=CORS, media_type="application/json")


@read_route(router, f"/{layout.SERVER_MARK}")
async def server_mark(service: TheService) -> ServerMark:
    """Tells a hub server from a static site. It never needs a token."""
    return ServerMark(private=service.access.private)


@read_route(router, f"/{layout.INDEX}")
def datasets(service: TheService) -> Response:
    """Every dataset, as owner/id."""
    return _json(index_text(service.hub.datasets()))


@read_route(router, f"/{ASSETS}/{{name}}", tag="catalog", response_class=Response)
def asset(service: TheService, name: str) -> Response:
    """The catalog's style sheet, script and icon."""
    if name not in ASSET_TYPES:
        raise NotOnHub("there is no such asset")
    return Response(service.catalog.asset(name), media_type=ASSET_TYPES[name])


@read_route(router, "/{owner}/{id}/_log/head.json")
def log_head(service: TheService, dataset: TheDataset) -> Response:
    """The number of the log's newest entry."""
    if not (head := service.hub.state(dataset)):
        raise NotOnHub(f"{dataset} has no log")
    return _json(hint_text(head.number))


@read_route(router, "/{owner}/{id}/_log/heartbeat.json")
def heartbeat(service: TheService, dataset: TheDataset) -> Response:
    """When the dataset was last pushed, if its project sets `heartbeat`."""
    if not (found := read_heartbeat(service.hub, dataset)):
        raise NotOnHub(f"{dataset} has no heartbeat")
    return _json(found.text())


@read_route(router, "/{owner}/{id}/_log/loss.json")
def loss(
    service: TheService, dataset: TheDataset, quick: bool = False, version: Annotated[tuple[str, ...], Query()] = ()
) -> LossReport:
    """The signs that the log has lost its newest entries. `quick` looks only at the latest and at `version`."""
    signs = service.hub.signs_of_loss(dataset, service.hub.state(dataset), version[:1] if quick else None)
    return LossReport(signs=tuple(signs))


@read_route(router, "/{owner}/{id}/_log/{number:int}.json")
def log_entry(service: TheService, dataset: TheDataset, number: Annotated[int, Path(lt=10**18)]) -> Response:
    """One entry of the log, byte for byte."""
    if not (entry := service.hub.entry(dataset, number)):
        raise NotOnHub(f"the log of {dataset} has no entry {number}")
    service.upload_index.add(dataset, entry)
    return _json(entry.stored)


@read_route(router, "/{owner}/{id}/_releases/{upload_id}/{artifact}", response_class=Response)
def release_file(request: Request, service: TheService, dataset: TheDataset, upload_id: str, artifact: str) -> Response:
    """A file of a committed upload. Takes Range, If-Range, If-Match and If-None-Match."""
    return download(request, service.hub, service.upload_index.release(dataset, upload_id), artifact)


@read_route(router, "/{owner}/{id}/_archives/{archive_id}/{file}", response_class=Response)
def archive_file(request: Request, service: TheService, dataset: TheDataset, archive_id: str, file: str) -> Response:
    """A file of a committed archive. Takes Range, If-Range, If-Match and If-None-Match."""
    return download_archive(request, service.hub, dataset, archive_id, file)


@read_route(router, "/{owner}/{id}/_sources/{sha256}", response_class=Response)
def source_file(request: Request, service: TheService, dataset: TheDataset, sha256: str) -> Response:
    """A file that a release keeps under keep_source. Takes Range, If-Range, If-Match and If-None-Match."""
    return download_source(request, service.hub, dataset, sha256)


@read_route(router, "/{owner}/{name}/{artifact}", response_class=Response)
def artifact(request: Request, service: TheService, owner: str, name: Name, artifact: str) -> Response:
    """One of the six artifacts, resolved from the log. Takes Range, If-Range, If-Match and If-None-Match."""
    return download_or_restore(request, service.hub, resolve(service.hub, Reference.parse(f"{owner}/{name}")), artifact)


@read_route(router, "/", tag="catalog", response_class=HTMLResponse)
def search_page(request: Request, service: TheService, q: str = "") -> str:
    """Every dataset, or those that hold all the words of `q`."""
    return service.catalog.list_page(service.links(request), service.catalog.data.listing(), query=q)


@read_route(router, "/{owner}", "/{owner}/", tag="catalog", response_class=HTMLResponse)
def owner_page(request: Request, service: TheService, owner: str, q: str = "") -> str:
    """One owner's datasets."""
    if not HANDLE.fullmatch(owner):
        raise NotOnHub("there is no such page")
    return service.catalog.list_page(service.links(request), service.catalog.data.listing(), owner, q)


@read_route(router, "/{owner}/{name}", "/{owner}/{name}/", tag="catalog", response_class=HTMLResponse)
def dataset_page(request: Request, service: TheService, owner: str, name: Name) -> str:
    """One release of a dataset: the latest, or the one that the name selects."""
    reference, catalog = Reference.parse(f"{owner}/{name}"), service.catalog
    return catalog.dataset_page(service.links(request), reference, catalog.data.listing(for_lineage=True))
