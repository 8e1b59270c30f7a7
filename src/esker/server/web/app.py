"""The FastAPI application: its routes, and the middleware that admits requests and turns errors into responses."""

import warnings
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic.warnings import UnsupportedFieldAttributeWarning
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from esker import __version__
from esker.hub import layout
from esker.hub.errors import DamagedHub, FailedAfterCommit, OutcomeUnknown
from esker.hub.server_api import Failure
from esker.server.catalog.links import ASSETS, FEED
from esker.server.catalog.pages import ASSET_TYPES
from esker.server.errors import LengthRequired, TokenMissing, Unauthorized, status_of
from esker.server.web import feed_routes, read_routes, row_routes, sign_in, write_routes
from esker.server.web.downloads import CORS, PREFLIGHT
from esker.server.web.service import Service, is_read, presented_token
from esker.support.errors import EskerError, LimitExceeded, explain

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'"
)
# A private hub gives these to anyone. Its sign-in page needs the assets.
_PUBLIC_PATHS = {f"/{layout.SERVER_MARK}", *(f"/{ASSETS}/{name}" for name in ASSET_TYPES)}


def create_app(service: Service) -> FastAPI:
    # FastAPI silences this false alarm while it declares a route, but Esker's models are built later, on first use.
    warnings.filterwarnings("ignore", category=UnsupportedFieldAttributeWarning)
    app = FastAPI(
        title="Esker hub",
        version=__version__,
        summary="Read and publish datasets.",
        # FastAPI's own viewers load their scripts from another host.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        responses={"4XX": {"model": Failure}, "5XX": {"model": Failure}},
        exception_handlers={HTTPException: _no_route, RequestValidationError: _malformed},
    )
    app.state.service = service
    app.include_router(write_routes.router)
    app.include_router(sign_in.router)
    app.include_router(feed_routes.router)
    app.include_router(row_routes.router)
    app.include_router(read_routes.router)
    app.add_middleware(_AccessMiddleware, service=service)
    return app


class _AccessMiddleware:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service
        self._headers = {
            "Cache-Control": "private, no-cache" if service.access.private else "no-cache",
            "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
            "X-Content-Type-Options": "nosniff",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, answered = Request(scope), False

        async def answer(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = True
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        try:
            await run_in_threadpool(self._admit, request)
            route = Response(status_code=204, headers=PREFLIGHT) if request.method == "OPTIONS" else self._app
            await route(scope, receive, answer)
        except ClientDisconnect:
            pass
        except Exception as error:
            response = self._error_response(request, explain(error))
            if not answered:
                await response(scope, receive, answer)

    def _admit(self, request: Request) -> None:
        is_form = request.method == "POST" and request.scope["path"] in (sign_in.SIGN_IN, sign_in.SIGN_OUT)
        public = is_form or request.method == "OPTIONS" or request.scope["path"] in _PUBLIC_PATHS
        writes = not (is_read(request) or is_form)
        address = request.client.host if request.client else ""
        self._service.access.admit(presented_token(request), address, writes=writes, public=public)
        # These bodies are read into memory.
        if request.method == "POST":
            if "Transfer-Encoding" in request.headers:
                raise LengthRequired("this request needs a Content-Length")
            length = int(request.headers.get("Content-Length", 0))
            if is_form and length > sign_in.FORM_BYTES:
                raise Unauthorized("that is too long to be a token")
            if length > (most := self._service.limits.upload_other_bytes):
                message = f"the request is larger than this server's limit of {most:,} bytes"
                raise LimitExceeded(message, "upload_other_bytes")

    def _error_response(self, request: Request, error: EskerError) -> Response:
        status, kind = status_of(error), type(error).__name__
        failure = Failure(type=kind, message=error.message, details=error.details, remedy=error.remedy)
        if isinstance(error, LimitExceeded):
            failure = failure.model_copy(update={"remedy": f"{error.remedy}, where the server runs"})
        if status >= 500:
            self._service.events.warn(f"{request.method} {request.scope['path']}: {'; '.join(error.lines())}")
            if not isinstance(error, DamagedHub | FailedAfterCommit | OutcomeUnknown):
                # A library's message may name the server's paths, buckets and hosts.
                failure = Failure(type=kind, message="the server failed; its log says why")
        return _failure(request, status, failure)


def _failure(request: Request, status: int, failure: Failure) -> Response:
    headers = dict(CORS) if is_read(request) else {}
    for_browser = is_read(request) and "text/html" in request.headers.get("Accept", "")
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        headers["Retry-After"] = "1"
    if status == HTTPStatus.UNAUTHORIZED:
        if for_browser:
            return sign_in.sign_in_page(request, None if failure.type == TokenMissing.__name__ else failure.message)
        # Feed readers know only passwords, and some send one only when they are asked.
        headers["WWW-Authenticate"] = 'Basic realm="Esker"' if request.scope["path"].endswith(FEED) else "Bearer"
    if not for_browser or failure.type == "ConfigError":
        return JSONResponse(failure.model_dump(), status, headers)
    service: Service = request.app.state.service
    page = service.catalog.error_page(service.links(request), HTTPStatus(status).phrase, failure.message)
    return HTMLResponse(page, status, headers)


async def _no_route(request: Request, error: HTTPException) -> Response:
    kind = HTTPStatus(error.status_code).phrase.replace(" ", "")
    return _failure(request, error.status_code, Failure(type=kind, message=error.detail))


async def _malformed(request: Request, error: RequestValidationError) -> Response:
    details = tuple(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"[:300] for fault in error.errors()[:10])
    return _failure(request, 422, Failure(type="BadRequest", message="the request is malformed", details=details))
