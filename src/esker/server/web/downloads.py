"""Finds a committed file and sends it, whole or in part, as HTTP caches and Parquet readers expect."""

import hashlib
import io
import re
from collections.abc import Callable, Iterator
from typing import BinaryIO

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from esker.contract.archive import FILES, ROWS, SPANS
from esker.contract.log import Entry
from esker.contract.manifest import ARROW_SCHEMA, DATA, MANIFEST, TYPESCRIPT, UPLOADED, Artifact
from esker.contract.references import Dataset
from esker.hub import layout
from esker.hub.archive.archives import archive_records, fetch_file, is_archived, scratch_folder
from esker.hub.backends.storage import StorageHub
from esker.hub.errors import DamagedHub, NotOnHub
from esker.hub.protocol import Hub
from esker.hub.releases import Release

CORS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Expose-Headers": "Accept-Ranges, Content-Length, Content-Range, ETag",
}
PREFLIGHT = CORS | {
    "Access-Control-Allow-Methods": "GET, HEAD",
    "Access-Control-Allow-Headers": "Authorization, Cache-Control, If-Match, If-None-Match, If-Range, Range",
    "Access-Control-Max-Age": "86400",
}
_SOURCE = "a kept source"
_TYPES = {
    _SOURCE: "application/octet-stream",
    **dict.fromkeys((DATA, ROWS, SPANS, FILES), "application/vnd.apache.parquet"),
    ARROW_SCHEMA: "application/vnd.apache.arrow.stream",
    TYPESCRIPT: "text/plain",
}
_ONE_RANGE = re.compile(r"bytes=(?:([0-9]{1,20})-([0-9]{1,20})?|-([0-9]{1,20}))", re.IGNORECASE)
_CHUNK_BYTES = 2**19


class UploadIndex:
    """Finds the release that an upload became. Entries are never rewritten, so each is searched at most once."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._numbers: dict[tuple[Dataset, str], int] = {}
        self._searched: dict[Dataset, int] = {}

    def add(self, dataset: Dataset, entry: Entry | None) -> None:
        """Remember an entry. Readers fetch it just before its files, so this usually saves the search."""
        if entry and entry.upload_id:
            self._numbers[dataset, entry.upload_id] = entry.number

    def release(self, dataset: Dataset, upload_id: str) -> Release:
        if head := self._hub.state(dataset):
            number = self._numbers.get((dataset, upload_id)) or self._search(dataset, upload_id, head)
            yanked = head.summary.yanked.get(number)
            if yanked and yanked.purged:
                raise NotOnHub(f"release {number} of {dataset} was purged")
            if number and (found := Release.of(self._hub.entry(dataset, number))) and found.upload_id == upload_id:
                return found
        raise NotOnHub(f"no release of {dataset} has this upload id")

    def _search(self, dataset: Dataset, upload_id: str, head: Entry) -> int:
        for number in (*head.summary.live.values(), *range(head.number, self._searched.get(dataset, 0), -1)):
            self.add(dataset, self._hub.entry(dataset, number))
            if (dataset, upload_id) in self._numbers:
                return self._numbers[dataset, upload_id]
        self._searched[dataset] = head.number
        return 0


def download(request: Request, hub: StorageHub, release: Release, name: str) -> Response:
    """One of a release's six files, as it is stored."""
    if name == MANIFEST:
        text = release.manifest.text().encode()
        described = Artifact(sha256=hashlib.sha256(text).hexdigest(), bytes=len(text))
        return _send(request, name, described, lambda: io.BytesIO(text))
    if not (artifact := release.manifest.artifacts.get(name)):
        raise NotOnHub(f"{release.manifest.reference} has no file {name!r}")
    try:
        return _send(request, name, artifact, lambda: hub.seekable(release.path(name)))
    except DamagedHub:
        if is_archived(hub, release):
            raise NotOnHub(f"{release} is archived", remedy="upgrade Esker, which then restores it") from None
        raise


def download_or_restore(request: Request, hub: StorageHub, release: Release, name: str) -> Response:
    """As `download`, for clients that know no archives. An archived release is restored for each request."""
    if name not in UPLOADED or not is_archived(hub, release):
        return download(request, hub, release, name)
    with scratch_folder(hub) as folder:
        sha256 = fetch_file(hub, release, name, path := folder / name)
        # The open file outlives its folder.
        return _send(request, name, Artifact(sha256=sha256, bytes=path.stat().st_size), lambda: path.open("rb"))


def download_archive(request: Request, hub: StorageHub, dataset: Dataset, archive_id: str, name: str) -> Response:
    """A file of one of the archives that the log names now."""
    named = {record.id: record.files for record in archive_records(hub, dataset, hub.state(dataset)).values()}
    if not (artifact := named.get(archive_id, {}).get(name)):
        raise NotOnHub(f"{dataset} has no such archive file")
    return _send(request, name, artifact, lambda: hub.seekable(layout.archive_path(dataset, archive_id, name)))


def download_source(request: Request, hub: StorageHub, dataset: Dataset, sha256: str) -> Response:
    """A file that a release keeps. Only those who know its hash can ask for it."""
    path = layout.source_path(dataset, sha256)
    try:
        with hub.seekable(path) as file:
            kept = Artifact(sha256=sha256, bytes=file.seek(0, io.SEEK_END))
    except DamagedHub:
        raise NotOnHub(f"{dataset} keeps no such file") from None
    return _send(request, _SOURCE, kept, lambda: hub.seekable(path))


def _send(request: Request, name: str, artifact: Artifact, open_file: Callable[[], BinaryIO]) -> Response:
    tag, size = f'"{artifact.sha256}"', artifact.bytes
    headers = CORS | {"ETag": tag, "Accept-Ranges": "bytes"}
    if not _matches_etag(request.headers.get("If-Match", "*"), tag):
        return Response(status_code=412, headers=headers)
    if _matches_etag(request.headers.get("If-None-Match", ""), tag):
        return Response(status_code=304, headers=headers)
    part = _range(request.headers.get("Range", ""), size) if request.headers.get("If-Range", tag) == tag else None
    if part is None:
        status, part = 200, range(size)
    elif part:
        status, headers["Content-Range"] = 206, f"bytes {part.start}-{part.stop - 1}/{size}"
    else:
        return Response(status_code=416, headers=headers | {"Content-Range": f"bytes */{size}"})
    headers["Content-Length"] = str(len(part))
    kind = _TYPES.get(name, "application/json")
    if request.method == "HEAD":
        return Response(None, status, headers, kind)
    file = open_file()
    if file.seek(0, io.SEEK_END) != size:
        file.close()
        raise DamagedHub(f"{request.url.path} does not have the size that the log gives")
    return StreamingResponse(_chunks(file, part), status, headers, kind)


def _matches_etag(header: str, tag: str) -> bool:
    return any(each.strip().removeprefix("W/") in ("*", tag) for each in header.split(","))


def _range(header: str, size: int) -> range | None:
    """Empty if it lies past the end. None for no range, a malformed one or several: then the whole file is sent."""
    if not (match := _ONE_RANGE.fullmatch(header.strip())):
        return None
    first, last, tail = (None if text is None else int(text) for text in match.groups())
    if first is None:
        return range(size)[max(size - (tail or 0), 0) :]
    return None if last is not None and last < first else range(size)[first : None if last is None else last + 1]


def _chunks(file: BinaryIO, part: range) -> Iterator[bytes]:
    with file:
        file.seek(part.start)
        for start in part[::_CHUNK_BYTES]:
            yield file.read(min(_CHUNK_BYTES, part.stop - start))
