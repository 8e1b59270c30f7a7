"""Builds the files of a many-file source in parallel, on a Dask cluster."""

import logging
import tempfile
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import fsspec
import pyarrow as pa

from esker import __version__
from esker.build.parts import DROPPED, REJECTS, ROWS, BuiltPart, write_part
from esker.build.plan import Plan
from esker.config.project import http_timeout
from esker.sources.chunks import Reading
from esker.sources.reader import Address, addresses, open_source
from esker.support.errors import EskerError, MissingExtra, PermanentError, explain
from esker.support.events import Event, Events
from esker.support.files import sha256_of

# Enough tasks that the loss of a worker costs little, and few enough that small files share one.
_TASKS_PER_THREAD = 4
_CONNECT_SECONDS = 10


class ClusterError(EskerError):
    pass


@dataclass(frozen=True)
class _RemotePart:
    """A part in the shared scratch folder, with its files' hashes and the notes and warnings of its build."""

    part: BuiltPart
    url: str
    hashes: dict[str, str]
    messages: list[Event]


def read_on_cluster(plan: Plan, reading: Reading, scratch: Path, events: Events) -> list[BuiltPart]:
    """Builds the source's parts and downloads them into `scratch`, in order. Empty if the source cannot be split."""
    files = addresses(reading) if reading.source.url or reading.override else []
    # Requests from several machines could not keep to one rate limit.
    if len(files) < 2 or reading.source.rate_limit:
        return []
    project = plan.project
    shared = project.setting("cluster", "scratch")
    shared = f"{shared.rstrip('/') if '://' in shared else project.root / shared}/esker-{uuid.uuid4().hex}"
    store, folder = fsspec.url_to_fs(shared)
    with _client(plan) as client, events.progress(f"building {plan.pipeline.id}", len(files), "files") as advance:
        size = -(-len(files) // (_TASKS_PER_THREAD * max(1, sum(client.nthreads().values()))))
        groups = [files[start : start + size] for start in range(0, len(files), size)]
        futures = [
            client.submit(_build_on_worker, plan, reading, group, shared, _versions(), pure=False) for group in groups
        ]
        try:
            parts, messages = [], dict[Event, None]()
            # In source order, so that the first error is the one that a local build meets.
            for number, (group, future) in enumerate(zip(groups, futures, strict=True)):
                built = _wait_for(plan, client, future)
                parts.append(_download(plan, built, scratch / f"part-{number}"))
                messages |= dict.fromkeys(built.messages)
                advance(len(group))
        finally:
            client.cancel(futures)
            with suppress(OSError):
                store.rm(folder, recursive=True)
    for event in messages:
        events.callback(event)
    return parts


def _versions() -> str:
    import duckdb

    return f"esker {__version__}, duckdb {duckdb.__version__}, pyarrow {pa.__version__}"


def _client(plan: Plan) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise MissingExtra("a build on a cluster", "cluster") from None
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    address = plan.project.setting("cluster", "address")
    try:
        return Client(address, timeout=min(_CONNECT_SECONDS, http_timeout()), set_as_default=False)
    except (OSError, ValueError) as error:
        remedy = "start the scheduler, or remove `cluster` to build on this machine"
        where = plan.project.file.at("cluster", "address")
        raise ClusterError(f"cannot reach the cluster at {address}: {error}", remedy=remedy, where=where) from error


def _wait_for(plan: Plan, client: Any, future: Any) -> _RemotePart:
    where, last_seen = plan.project.file.at("cluster"), time.monotonic()
    while True:
        try:
            result: _RemotePart | EskerError = future.result(timeout=1)
        except TimeoutError:
            last_seen = time.monotonic() if client.nthreads() else last_seen
            if time.monotonic() - last_seen > http_timeout():
                raise ClusterError(
                    "the cluster has no workers", remedy="start one with: dask worker", where=where
                ) from None
        except Exception as error:
            remedy = "workers need the same version of Esker installed, and enough memory"
            raise ClusterError(f"the cluster failed: {explain(error).message}", remedy=remedy, where=where) from error
        else:
            if isinstance(result, EskerError):
                raise result
            return result


def _download(plan: Plan, built: _RemotePart, folder: Path) -> BuiltPart:
    store, remote = fsspec.url_to_fs(built.url)
    folder.mkdir()
    for name, sha256 in built.hashes.items():
        with suppress(FileNotFoundError):
            store.get_file(f"{remote}/{name}", str(folder / name))
        if not (folder / name).exists() or sha256_of(folder / name) != sha256:
            remedy = "scratch must be a place that this machine and every worker share"
            where = plan.project.file.at("cluster", "scratch")
            raise ClusterError("a worker's part is missing from scratch, or damaged", remedy=remedy, where=where)
    return replace(built.part, folder=folder)


def _build_on_worker(
    plan: Plan, reading: Reading, group: Sequence[Address], shared: str, versions: str
) -> _RemotePart | EskerError:
    """Runs on a worker. Each attempt has a folder of its own, so one that is cut short harms nothing."""
    messages: list[Event] = []
    events = Events(lambda event: messages.append(event) if event.kind in ("note", "warning") else None)
    url = f"{shared}/{uuid.uuid4().hex}"
    try:
        if versions != _versions():
            raise PermanentError(
                f"a worker has {_versions()}, and this machine {versions}", remedy="install the same on both"
            )
        with tempfile.TemporaryDirectory(prefix="esker-") as name:
            folder = Path(name)
            cells = open_source(replace(reading, scratch=folder, caching=False), events, only=group)
            part = write_part(plan, cells, folder / "part", events)
            store, remote = fsspec.url_to_fs(url)
            store.makedirs(remote, exist_ok=True)
            written = [path for name in (ROWS, REJECTS, DROPPED) if (path := part.folder / name).exists()]
            for path in written:
                store.put_file(str(path), f"{remote}/{path.name}")
            return _RemotePart(part, url, {path.name: sha256_of(path) for path in written}, messages)
    except Exception as error:
        return explain(error)
