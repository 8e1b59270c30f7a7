"""The routes that read a release's rows: a page of them, or all as CSV."""

from collections.abc import Generator
from http import HTTPStatus
from itertools import chain

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, StreamingResponse
from starlette.types import Receive, Scope, Send

from esker.contract.references import Reference
from esker.hub.releases import resolve
from esker.server.catalog.links import CSV
from esker.server.errors import OldProtocol, status_of
from esker.server.rows.copies import StillFetching
from esker.server.rows.query import BadRowQuery, RowQuery
from esker.server.web.downloads import CORS
from esker.server.web.routing import Name, read_route
from esker.server.web.service import TheService
from esker.support.errors import LimitExceeded

router = APIRouter()


@read_route(router, "/{owner}/{name}/rows", tag="catalog", response_class=HTMLResponse)
def rows_page(request: Request, service: TheService, owner: str, name: Name) -> Response:
    """A page of a release's rows. Takes `page`, `sort`, `row`, and `field`, `test` and `value` for each filter."""
    release = resolve(service.hub, Reference.parse(f"{owner}/{name}"))
    query, links = RowQuery.parse(request.query_params.multi_items()), service.links(request)
    try:
        page = service.rows.page(release, service.catalog.data.schema(release), query)
    except (BadRowQuery, LimitExceeded, StillFetching) as error:
        headers = {"Retry-After": "1"} if (status := status_of(error)) == HTTPStatus.TOO_MANY_REQUESTS else {}
        return HTMLResponse(service.catalog.rows_page(links, release, query, error), status, headers)
    return HTMLResponse(service.catalog.rows_page(links, release, query, page))


@read_route(router, f"/{{owner}}/{{name}}/{CSV}", response_class=Response)
def csv_file(request: Request, service: TheService, owner: str, name: Name) -> Response:
    """A release as `esker export --as csv` writes it. If it fails midway, the response lacks its last chunk."""
    release = resolve(service.hub, Reference.parse(f"{owner}/{name}"))
    if request.scope["http_version"] == "1.0":
        raise OldProtocol("CSV needs HTTP/1.1, in which a cut download can be told from a whole one")
    headers = CORS | {"Content-Disposition": f'attachment; filename="{release.dataset.id}.csv"'}
    if request.method == "HEAD":
        return StreamingResponse(iter(()), headers=headers, media_type="text/csv")
    return _CsvResponse(service.rows.csv(release, service.catalog.data.schema(release)), headers)


class _CsvResponse(StreamingResponse):
    """Takes the first chunk at once, so that a refusal still has its status, and frees its place however it ends."""

    def __init__(self, chunks: Generator[bytes, None, None], headers: dict[str, str]) -> None:
        self._chunks = chunks
        super().__init__(chain([next(chunks)], chunks), headers=headers, media_type="text/csv")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._chunks.close()
