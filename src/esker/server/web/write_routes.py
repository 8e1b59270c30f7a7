"""The routes that need a token: who am I, upload, commit, restore, yank and heartbeat."""

import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated

import anyio
from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from esker.contract.heartbeat import Heartbeat
from esker.contract.log import Entry, Yank
from esker.contract.references import Dataset
from esker.hub.protocol import Proposal
from esker.hub.server_api import API, Changed, Identity, MissingSources, Restoration, SourceQuery, Upload, UploadPlan
from esker.server.errors import BadUpload
from esker.server.web.service import Service, TheDataset, TheService, TheToken
from esker.support.errors import EskerError
from esker.support.events import Event, Events

router = APIRouter(prefix=f"/{API}", tags=["publishing"])
_BYTES = {"requestBody": {"required": True, "content": {"application/octet-stream": {}}}}
_STALLED_SECONDS = 300
_Number = Annotated[int, Field(gt=0, lt=10**18)]


@router.get("/whoami")
def whoami(service: TheService, token: TheToken, owner: str | None = None) -> Identity:
    """The token's user. With `owner`, 403 unless the token may publish under that handle."""
    holder = service.access.user(token) if owner is None else service.access.member(token, owner)
    user = holder.token.handle
    return Identity(user=user, email=holder.email, handle=holder.token.owner or user, owners=holder.owners)


@router.post("/{owner}/{id}/uploads", status_code=201)
def begin_upload(service: TheService, token: TheToken, dataset: TheDataset, plan: UploadPlan) -> Upload:
    """Begin an upload, which belongs to the token's user."""
    return Upload(upload_id=service.uploads.begin(token, dataset, plan.sizes))


@router.put("/{owner}/{id}/uploads/{upload_id}/{name}", status_code=204, openapi_extra=_BYTES)
async def upload_file(
    request: Request, service: TheService, token: TheToken, dataset: TheDataset, upload_id: str, name: str
) -> None:
    """Send one of the five files, once. No reader sees it before the commit, and a cut one is not kept."""
    uploads = service.uploads
    await run_in_threadpool(uploads.require_upload, token, dataset, upload_id)
    async with _received(request, service, name, uploads.check_file) as file:
        await run_in_threadpool(uploads.put, token, dataset, upload_id, file)


@router.post("/{owner}/{id}/sources")
def missing_sources(service: TheService, token: TheToken, dataset: TheDataset, query: SourceQuery) -> MissingSources:
    """Which of the files that a release is to keep the hub lacks."""
    return MissingSources(missing=tuple(service.uploads.missing_sources(token, dataset, query)))


@router.put("/{owner}/{id}/sources/{sha256}", status_code=204, openapi_extra=_BYTES)
async def upload_source(
    request: Request, service: TheService, token: TheToken, dataset: TheDataset, sha256: str
) -> None:
    """Send a file that a release is to keep. 422 unless it has this hash."""
    await run_in_threadpool(service.access.member, token, dataset.owner)
    async with _received(request, service, sha256, service.uploads.check_source) as file:
        await run_in_threadpool(service.uploads.put_source, token, dataset, file)


@router.post("/{owner}/{id}/releases/{number}/restore")
def restore(
    service: TheService, token: TheToken, dataset: TheDataset, number: _Number, thorough: bool = False
) -> Restoration:
    """Check a release's files, and restore the damaged ones from the store's other files."""
    return service.uploads.restore_from_copies(token, dataset, number, thorough)


@router.put("/{owner}/{id}/releases/{number}/{name}", status_code=204, openapi_extra=_BYTES)
async def restore_file(
    request: Request, service: TheService, token: TheToken, dataset: TheDataset, number: _Number, name: str
) -> None:
    """Send a file of a release again. 422 unless it has the hash that the release's manifest gives."""
    await run_in_threadpool(service.uploads.require_release, token, dataset, number)
    async with _received(request, service, name, service.uploads.check_file) as file:
        await run_in_threadpool(service.uploads.restore_file, token, dataset, number, file)


@asynccontextmanager
async def _received(
    request: Request, service: Service, name: str, check: Callable[[str, int], None]
) -> AsyncIterator[Path]:
    """The request's body, as a scratch file of this name. `check` judges the name and the size so far."""
    check(name, int(request.headers.get("Content-Length", 0)))
    with tempfile.TemporaryDirectory(dir=service.storage.scratch()) as scratch:
        path, chunks, size = Path(scratch, name), request.stream(), 0
        async with await anyio.open_file(path, "wb") as file:
            while True:
                with anyio.move_on_after(_STALLED_SECONDS) as wait:
                    chunk = await anext(chunks, None)
                if wait.cancelled_caught:
                    raise BadUpload(f"nothing more of {name} arrived for {_STALLED_SECONDS} seconds")
                if chunk is None:
                    break
                check(name, size := size + len(chunk))
                await file.write(chunk)
        yield path


@router.post("/{owner}/{id}/commit")
def commit(service: TheService, token: TheToken, dataset: TheDataset, proposal: Proposal) -> Changed:
    """Check an upload and make it a release. 409 Overtaken if `after` is no longer the log's length."""
    return _changed(service, dataset, lambda events: service.uploads.commit(token, dataset, proposal, events))


@router.post("/{owner}/{id}/yank")
def yank(service: TheService, token: TheToken, dataset: TheDataset, yank: Yank) -> Changed:
    """Take a release out of resolution, put it back, or delete its files."""
    changed = _changed(service, dataset, lambda events: service.uploads.yank(token, dataset, yank, events))
    if yank.purge and (entry := service.hub.entry(dataset, yank.release)) and entry.manifest:
        service.rows.copies.drop(entry.manifest.reference)
    return changed


@router.put("/{owner}/{id}/heartbeat", status_code=204)
def write_heartbeat(service: TheService, token: TheToken, dataset: TheDataset, heartbeat: Heartbeat) -> None:
    """Record a successful push. The server sets `checked_at`."""
    service.uploads.write_heartbeat(token, dataset, heartbeat)
    service.catalog.data.invalidate_listing()


@router.post("/{owner}/{id}/mend")
def mend(service: TheService, token: TheToken, dataset: TheDataset, version: str) -> Changed:
    """Bring the store's plain copies in line with the log, as a push with nothing new does."""
    return _changed(service, dataset, lambda events: service.uploads.repair_copies(token, dataset, version, events))


def _changed(service: Service, dataset: Dataset, change: Callable[[Events], Entry | None]) -> Changed:
    received: list[Event] = []
    entry = change(Events(lambda event: received.append(event) if event.kind == "warning" else None))
    service.catalog.data.invalidate_listing()
    if entry:
        # The change is committed, whatever becomes of the catalog's caches.
        with suppress(EskerError, OSError):
            service.catalog.follow(dataset, entry)
    return Changed(entry=entry.stored.decode() if entry else None, warnings=tuple(event.text for event in received))
