"""Lets a browser into a private hub: its token goes into a cookie, which is accepted only for reading."""

import re
from http import HTTPStatus
from urllib.parse import parse_qsl, quote

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse

from esker.hub.errors import NotOnHub
from esker.server.errors import Forbidden, Unauthorized
from esker.server.web.service import COOKIE, Service, TheService

SIGN_IN, SIGN_OUT = "/_sign-in", "/_sign-out"
FORM_BYTES = 32_768
# A path below the hub's root, none of whose parts is empty or starts with a dot, and any query.
_OWN_PAGE = re.compile(r"(\w[\w.@+%^~:-]*/?)*+(\?[!-~]*)?", re.ASCII)
router = APIRouter(tags=["catalog"])


def sign_in_page(request: Request, reason: str | None, destination: str | None = None) -> Response:
    """`reason` is why a token was refused. `destination` follows the sign-in; by default it is this page."""
    service: Service = request.app.state.service
    if destination is None:
        path, query = quote(request.scope["path"][1:], safe="/@+"), request.scope["query_string"].decode("latin-1")
        destination = f"{path}?{query}" if query else path
    page = service.catalog.sign_in_page(service.links(request), reason, destination)
    return HTMLResponse(page, HTTPStatus.UNAUTHORIZED, {"WWW-Authenticate": _challenge(request)})


def _challenge(request: Request) -> str:
    """Some scripts ask for HTML, and send a password only if challenged. A browser would cover the page."""
    is_browser = any(name in request.headers for name in ("Upgrade-Insecure-Requests", "Sec-Fetch-Dest"))
    return "Bearer" if is_browser else 'Basic realm="Your token is the password"'


@router.post(SIGN_IN, response_class=RedirectResponse, status_code=HTTPStatus.SEE_OTHER)
async def sign_in(request: Request, service: TheService) -> Response:
    """Takes the form of a private hub's sign-in page: `token`, and `next`, a page of this hub."""
    _require_own_form(request, service)
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    token, destination = form.get("token", "").strip(), form.get("next", "")
    if not _OWN_PAGE.fullmatch(destination) or f"/{destination}" in (SIGN_IN, SIGN_OUT):
        destination = ""
    try:
        await run_in_threadpool(service.access.user, token)
    except Unauthorized as error:
        return sign_in_page(request, error.message, destination)
    return _redirect(request, destination, token)


@router.post(SIGN_OUT, response_class=RedirectResponse, status_code=HTTPStatus.SEE_OTHER)
async def sign_out(request: Request, service: TheService) -> Response:
    """Deletes the browser's cookie. The token stays valid."""
    _require_own_form(request, service)
    return _redirect(request, "", "")


def _require_own_form(request: Request, service: Service) -> None:
    if not service.access.private:
        raise NotOnHub("this hub is open to all, and has no sign-in")
    if request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        raise Forbidden("this form works only from the hub's own pages")


def _redirect(request: Request, destination: str, token: str) -> Response:
    """An empty token deletes the cookie. Without a Path, it belongs to the hub's root, wherever a proxy puts that."""
    response = RedirectResponse(f"./{destination}", HTTPStatus.SEE_OTHER)
    addresses = str(request.url), request.app.state.service.links(request).address
    secure = any(address.startswith("https:") for address in addresses)
    response.set_cookie(COOKIE, token, None if token else 0, path=None, secure=secure, httponly=True, samesite="lax")
    return response
