"""Fetches a release's files and runs the worker on them: to check an upload, or to profile it for the catalog."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path

from esker.config.limits import Limits
from esker.contract.manifest import DATA, LINEAGE, UPLOADED, Manifest
from esker.contract.references import Dataset
from esker.hub import layout
from esker.hub.archive.archives import fetch_file
from esker.hub.errors import DamagedHub
from esker.hub.releases import Release
from esker.server.background import BackgroundJobs
from esker.server.errors import BadUpload
from esker.server.storage import ServerStorage
from esker.server.uploads.processes import ExaminationFailed, inspect_in_worker
from esker.server.uploads.profile import Profile, ProfileCache
from esker.server.uploads.worker import InspectionJob, InspectionResult
from esker.support.events import Events
from esker.support.files import sha256_of

_SMALL_BYTES, _SMALL_ROWS = 4 * 2**20, 200_000
_MAX_WORKERS = 2


class Inspector:
    """Small releases have workers of their own, so that they never wait for a large one."""

    def __init__(self, storage: ServerStorage, limits: Limits, events: Events) -> None:
        self._storage, self._limits = storage, limits
        self.profiles = ProfileCache(storage.private_folder / "profiles")
        self._workers, self._small_workers = threading.Semaphore(_MAX_WORKERS), threading.Semaphore(_MAX_WORKERS)
        self._check_once = lru_cache(maxsize=32)(self._check)
        self._profiling = BackgroundJobs(events)

    def check(self, dataset: Dataset, upload_id: str, manifest: Manifest) -> Profile | None:
        """Raises BadUpload unless the upload is what the manifest says. Returns its profile."""
        # A commit that lost a race is repeated with the same files. Caching keeps it from losing again by being slow.
        placeholders = {"release": 1, "published_at": manifest.ingested_at, "supersedes": None, "extra": {}}
        return self._check_once(dataset, upload_id, manifest.model_copy(update=placeholders).model_dump_json())

    def _check(self, dataset: Dataset, upload_id: str, manifest_text: str) -> Profile | None:
        manifest = Manifest.model_validate_json(manifest_text)
        with self._verified_folder(dataset, upload_id, manifest, UPLOADED) as folder:
            result = self._run(folder, manifest, check=True)
        if result.fault:
            raise BadUpload(result.fault)
        return result.profile

    def profile(self, release: Release, *, wait: bool) -> Profile | None:
        """The cached profile. A missing one is computed, in the background unless it is small or `wait` is set."""
        manifest = release.manifest
        if cached := self.profiles.get(manifest):
            return cached
        seconds = None if wait or is_small(manifest) else 0
        self._profiling.run(release.upload_id, partial(self._compute, release), seconds, f"{release} has no profile")
        return self.profiles.get(manifest)

    def has_failed(self, release: Release) -> bool:
        return self._profiling.has_failed(release.upload_id)

    def _compute(self, release: Release) -> None:
        with self.release_folder(release) as folder:
            result = self._run(folder, release.manifest, check=False)
        if not result.profile:
            raise ExaminationFailed(str(result.fault or result.profile_error))
        self.profiles.put(release.manifest, result.profile)

    def _run(self, folder: Path, manifest: Manifest, *, check: bool) -> InspectionResult:
        memory = self._limits.upload_memory_bytes
        with tempfile.TemporaryDirectory(dir=self._storage.scratch()) as spill:
            job = InspectionJob(
                folder=folder.absolute(),
                manifest=manifest,
                check=check,
                scratch=Path(spill).absolute(),
                memory_bytes=memory,
            )
            small = is_small(manifest)
            with self._small_workers if small else self._workers:
                return inspect_in_worker(job, keep=small)

    @contextmanager
    def release_folder(self, release: Release) -> Iterator[Path]:
        """A folder that holds a release's data and lineage, restored if it is archived."""
        names = DATA, LINEAGE
        with ExitStack() as stack:
            try:
                whole = self._verified_folder(release.dataset, release.upload_id, release.manifest, names)
                folder = stack.enter_context(whole)
            except BadUpload:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self._storage.scratch())))
                for name in names:
                    fetch_file(self._storage.hub, release, name, folder / name)
            yield folder

    @contextmanager
    def _verified_folder(
        self, dataset: Dataset, upload_id: str, manifest: Manifest, names: tuple[str, ...]
    ) -> Iterator[Path]:
        """A folder that holds these files, verified."""
        with tempfile.TemporaryDirectory(dir=self._storage.scratch()) as scratch:
            root = self._storage.hub.folder
            folder = root / layout.upload_folder(dataset, upload_id) if root else Path(scratch)
            for name in names:
                path, stated = folder / name, manifest.artifacts.get(name)
                if not root:
                    with suppress(DamagedHub):
                        self._download(dataset, upload_id, path)
                if not path.is_file() or not stated:
                    raise BadUpload(f"{name} is missing")
                if path.stat().st_size != stated.bytes or sha256_of(path) != stated.sha256:
                    raise BadUpload(f"{name} does not have the hash and size that the manifest gives")
            yield folder

    def _download(self, dataset: Dataset, upload_id: str, path: Path) -> None:
        with closing(self._storage.hub.open(dataset, upload_id, path.name)) as chunks:
            first = next(chunks, b"")
            with path.open("wb") as file:
                file.write(first)
                file.writelines(chunks)


def is_small(manifest: Manifest) -> bool:
    size = sum(artifact.bytes for artifact in manifest.artifacts.values())
    return size <= _SMALL_BYTES and manifest.record_count <= _SMALL_ROWS
