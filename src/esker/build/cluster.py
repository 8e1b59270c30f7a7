"""The files of a many-file source, built as parts on a Dask cluster."""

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
class _Delivery:
    """A part in the shared scratch folder, with its files' hashes and what was said while it was built."""

    part: BuiltPart
    url: str
    hashes: dict[str, str]
    said: list[Event]


def read_on_cluster(plan: Plan, reading: Reading, scratch: Path, events: Events) -> list[BuiltPart]:
    """The source's parts in order, fetched into `scratch`. None if it is not a source of many files."""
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
        shares = [files[start : start + size] for start in range(0, len(files), size)]
        futures = [
            client.submit(_build_share, plan, reading, share, shared, _versions(), pure=False) for share in shares
        ]
        try:
            parts, said = [], dict[Event, None]()
            # In source order, so that the first error is the one that a local build meets.
            for number, (share, future) in enumerate(zip(shares, futures, strict=True)):
                delivery = _awaited(plan, client, future)
                parts.append(_collected(plan, delivery, scratch / f"part-{number}"))
                said |= dict.fromkeys(delivery.said)
                advance(len(share))
        finally:
            client.cancel(futures)
            with suppress(OSError):
                store.rm(folder, recursive=True)
    for event in said:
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


def _awaited(plan: Plan, client: Any, future: Any) -> _Delivery:
    where, last_seen = plan.project.file.at("cluster"), time.monotonic()
    while True:
        try:
            result: _Delivery | EskerError = future.result(timeout=1)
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


def _collected(plan: Plan, delivery: _Delivery, folder: Path) -> BuiltPart:
    store, remote = fsspec.url_to_fs(delivery.url)
    folder.mkdir()
    for name, sha256 in delivery.hashes.items():
        with suppress(FileNotFoundError):
            store.get_file(f"{remote}/{name}", str(folder / name))
        if not (folder / name).exists() or sha256_of(folder / name) != sha256:
            remedy = "scratch must be a place that this machine and every worker share"
            where = plan.project.file.at("cluster", "scratch")
            raise ClusterError("a worker's part is missing from scratch, or damaged", remedy=remedy, where=where)
    return replace(delivery.part, folder=folder)


def _build_share(
    plan: Plan, reading: Reading, share: Sequence[Address], shared: str, versions: str
) -> _Delivery | EskerError:
    """Runs on a worker. Each attempt has a folder of its own, so one that is cut short harms nothing."""
    said: list[Event] = []
    events = Events(lambda event: said.append(event) if event.kind in ("note", "warning") else None)
    url = f"{shared}/{uuid.uuid4().hex}"
    try:
        if versions != _versions():
            raise PermanentError(
                f"a worker has {_versions()}, and this machine {versions}", remedy="install the same on both"
            )
        with tempfile.TemporaryDirectory(prefix="esker-") as name:
            folder = Path(name)
            cells = open_source(replace(reading, scratch=folder, caching=False), events, only=share)
            part = write_part(plan, cells, folder / "part", events)
            store, remote = fsspec.url_to_fs(url)
            store.makedirs(remote, exist_ok=True)
            written = [path for name in (ROWS, REJECTS, DROPPED) if (path := part.folder / name).exists()]
            for path in written:
                store.put_file(str(path), f"{remote}/{path.name}")
            return _Delivery(part, url, {path.name: sha256_of(path) for path in written}, said)
    except Exception as error:
        return explain(error)
