"""Replies kept for revalidation. A copy is used only after the server has said that it is current."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

from esker.formats.signals import signals_in_headers
from esker.sources.fetch.http_headers import next_link, timestamp
from esker.sources.fetch.request import Request
from esker.support.files import replacing, sha256_of
from esker.support.masking import mask

_FOLDER = "http-2"
_KEPT_HEADERS = ("etag", "last-modified", "content-type", "content-disposition")
_SEARCHED_BYTES = 2**22


class CacheEntry:
    """A file named by a hash of the request: a line of JSON with the headers and the body's hash, then the body."""

    def __init__(self, cache: Path, request: Request) -> None:
        client = astuple(request.oauth2) if request.oauth2 else None
        key = json.dumps([request.url, sorted(request.headers.items()), request.login or client])
        self._path = cache / _FOLDER / hashlib.sha256(key.encode()).hexdigest()
        self.headers: dict[str, str] = {}
        with suppress(OSError, ValueError, TypeError), self._path.open("rb") as file:
            self.headers = dict(json.loads(file.readline(2**20)))

    def conditions(self) -> dict[str, str]:
        names = {"etag": "if-none-match", "last-modified": "if-modified-since"}
        return {condition: self.headers[name] for name, condition in names.items() if name in self.headers}

    def is_confirmed_by(self, headers: Mapping[str, str]) -> bool:
        """Whether a 304 is about this copy. A file put back to an older version gets one too."""
        name = "etag" if "etag" in self.headers else "last-modified"
        return name not in headers or headers[name].removeprefix("W/") == self.headers[name].removeprefix("W/")

    def restore(self, target: Path) -> bool:
        """False if the copy is damaged or was replaced meanwhile."""
        with suppress(FileNotFoundError), self._path.open("rb") as file, target.open("wb") as copy:
            file.readline(2**20)
            shutil.copyfileobj(file, copy)
        return target.exists() and sha256_of(target) == self.headers.get("sha256")

    def store(self, body: Path, sha256: str, headers: Mapping[str, str]) -> None:
        kept = {name: headers[name] for name in _KEPT_HEADERS if name in headers}
        line = json.dumps(kept | {"sha256": sha256})
        # A cache that cannot be written costs only time.
        with suppress(OSError):
            if not _may_keep(headers) or mask(line) != line or _holds_secret(body):
                self._path.unlink(missing_ok=True)
                return
            with replacing(self._path) as temporary, temporary.open("wb") as file, body.open("rb") as content:
                file.write(line.encode() + b"\n")
                shutil.copyfileobj(content, file)


def _may_keep(headers: Mapping[str, str]) -> bool:
    # A 304 need not repeat the headers that tell of further pages.
    if "no-store" in headers.get("cache-control", "") or signals_in_headers(headers, next_link(headers)):
        return False
    if "etag" in headers or "last-modified" not in headers:
        return "etag" in headers
    # A file that is served in the second of its last change can change again under the same date.
    modified = timestamp(headers["last-modified"])
    return modified is None or modified != timestamp(headers.get("date", ""))


def _holds_secret(path: Path) -> bool:
    """APIs repeat the key that they were given, in links and echoes of the query, near an end of the reply."""
    with path.open("rb") as file:
        content = file.read(_SEARCHED_BYTES)
        file.seek(max(file.tell(), path.stat().st_size - _SEARCHED_BYTES))
        text = (content + file.read()).decode(errors="replace").replace("\\/", "/")
    return mask(text) != text
