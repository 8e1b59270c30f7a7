"""The earlier builds that may stand in for a new one: the local output, and the hub's last release."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from esker.contract.lineage import Lineage
from esker.contract.manifest import DATA
from esker.contract.outcome import BuildOutcome
from esker.hub.heartbeat import read_heartbeat
from esker.hub.releases import verified_chunks
from esker.publishing.job import Job
from esker.publishing.outputs import output_of
from esker.support.errors import EskerError
from esker.support.files import sha256_of

if TYPE_CHECKING:
    from esker.hub.client.cache import CachedRelease


@dataclass(frozen=True)
class EarlierBuild:
    """`copy_rows` writes its Parquet file to a path, and says whether that has the lineage's hash."""

    outcome: BuildOutcome
    lineage: Lineage
    copy_rows: Callable[[Path], bool]


def earlier_builds(job: Job, last: "CachedRelease | None") -> Iterator[EarlierBuild]:
    """The nearest first. One that cannot be read is passed over, since the rows can always be built."""
    output = output_of(job)
    with suppress(OSError, ValidationError):
        local = Lineage.model_validate_json(output.lineage_path.read_bytes())
        yield from _builds_of(local, partial(copy_verified, output.parquet, local.content_hash))
    with suppress(EskerError):
        if last and (published := last.lineage()).content_hash == last.manifest.content_hash:
            yield from _builds_of(published, partial(_download, last))
            # A push that found its data unchanged made no release, so only the heartbeat has its digest.
            if job.project.settings.heartbeat and (heartbeat := read_heartbeat(last.connect(), last.release.dataset)):
                yield from _builds_of(published, partial(_download, last), heartbeat.outcome)


def _builds_of(
    lineage: Lineage, copy_rows: Callable[[Path], bool], outcome: BuildOutcome | None = None
) -> Iterator[EarlierBuild]:
    outcome = outcome or (lineage.build.outcome if lineage.build else None)
    if outcome and outcome.result == lineage.result_digest():
        yield EarlierBuild(outcome, lineage, copy_rows)


def copy_verified(file: Path, hash: str, target: Path) -> bool:
    """The copy is what is checked, since another build may replace the file at any moment."""
    try:
        shutil.copyfile(file, target)
    except FileNotFoundError:
        return False
    return sha256_of(target) == hash.removeprefix("sha256:")


def _download(last: "CachedRelease", target: Path) -> bool:
    """Past the reader's cache, which would keep a second copy of every release."""
    artifact = last.manifest.artifacts[DATA]
    if copy_verified(last.cache.path(artifact.sha256, DATA), artifact.sha256, target):
        return True
    try:
        if _copy_hashed(last, target):
            return True
        with last.events.progress(f"{last.release} {DATA}", artifact.bytes) as advance, target.open("wb") as file:
            for chunk in verified_chunks(last.connect(), last.release, DATA):
                advance(file.write(chunk))
    except EskerError:
        return False
    return True


def _copy_hashed(last: "CachedRelease", target: Path) -> bool:
    """Copies from a folder hub the file that this push has hashed, if nothing writes to it until the copy is made."""
    store, path, sha256 = last.connect().store, last.release.path(DATA), last.manifest.artifacts[DATA].sha256
    if not (store and store.folder and store.known_sha256(path) == sha256):
        return False
    with suppress(FileNotFoundError):
        shutil.copyfile(store.folder / path, target)
    return store.known_sha256(path) == sha256
