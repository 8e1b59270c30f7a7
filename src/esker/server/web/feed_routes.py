"""The routes that feed readers and search engines ask for."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from esker.server.catalog import discovery
from esker.server.catalog.feeds import MEDIA_TYPE
from esker.server.catalog.links import FEED
from esker.server.web.downloads import CORS
from esker.server.web.routing import read_route
from esker.server.web.service import TheDataset, TheService

router = APIRouter()


@read_route(router, f"/{FEED}", tag="catalog", response_class=Response)
def hub_feed(request: Request, service: TheService) -> Response:
    """The releases and yanks of every dataset, newest first."""
    return _atom(service.catalog.feeds.of_many(service.links(request), service.hub.datasets()))


@read_route(router, f"/{{owner}}/{FEED}", tag="catalog", response_class=Response)
def owner_feed(request: Request, service: TheService, owner: str) -> Response:
    """The releases and yanks of one owner's datasets, newest first."""
    return _atom(service.catalog.feeds.of_many(service.links(request), service.hub.datasets(), owner))


@read_route(router, f"/{{owner}}/{{id}}/{FEED}", tag="catalog", response_class=Response)
def dataset_feed(request: Request, service: TheService, dataset: TheDataset) -> Response:
    """A dataset's releases and yanks, newest first."""
    return _atom(service.catalog.feeds.of_dataset(service.links(request), dataset))


@read_route(router, f"/{discovery.SITEMAP}", tag="catalog", response_class=Response)
def sitemap(request: Request, service: TheService) -> Response:
    """The main page of every live dataset, for search engines."""
    text = discovery.sitemap(service.links(request), service.catalog.data.listing())
    return Response(text, media_type="application/xml")


@read_route(router, f"/{discovery.ROBOTS}", tag="catalog", response_class=PlainTextResponse)
def robots(request: Request, service: TheService) -> str:
    """Leads crawlers to the sitemap, and away from searches."""
    return discovery.robots(service.links(request))


def _atom(text: str) -> Response:
    return Response(text, headers=CORS, media_type=f"{MEDIA_TYPE}; charset=utf-8")
