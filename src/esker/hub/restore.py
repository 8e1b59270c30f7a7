"""Finds a release's damaged or missing files, and restores them from any copy that has their hash."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from esker.contract.log import summary_of
from esker.contract.manifest import UPLOADED, Artifact
from esker.hub import layout
from esker.hub.archive.archives import is_safely_archived
from esker.hub.protocol import Hub
from esker.hub.releases import Release, history
from esker.hub.server_api import Restoration
from esker.hub.soundness import is_sound
from esker.hub.store import CHUNK_BYTES, Store
from esker.support.files import sha256_of

# For a file's name, the places on this machine where a copy of it may be.
LocalCopies = Mapping[str, Iterable[Path]]


def restore(hub: Hub, release: Release, local: LocalCopies, *, thorough: bool = False) -> Restoration:
    """Restores what it can from the hub's own copies, and the rest from `local`."""
    own = hub.restore_from_copies(release.dataset, release.entry, thorough=thorough)
    restored, lost = list(own.restored), []
    for name in own.lost:
        artifact = release.manifest.artifacts[name]
        if file := next((file for file in local.get(name, ()) if is_copy_of(artifact, file)), None):
            hub.restore_file(release.dataset, release.entry, name, file)
            restored.append(name)
        else:
            lost.append(name)
    return Restoration(restored=tuple(restored), lost=tuple(lost))


def is_copy_of(artifact: Artifact, file: Path) -> bool:
    return file.is_file() and file.stat().st_size == artifact.bytes and sha256_of(file) == artifact.sha256


def restore_within(hub: Hub, store: Store, release: Release, thorough: bool) -> Restoration:
    """Restores a release's files from others in the same store."""
    restored, lost, damaged = [], [], _damaged(store, release, thorough)
    if damaged and is_safely_archived(hub, release):
        return Restoration()
    for name in damaged:
        with tempfile.TemporaryDirectory() as scratch:
            # A copy is fetched before it is judged, since another writer may replace a plain copy at any moment.
            file, artifact = Path(scratch, name), release.manifest.artifacts[name]
            if any(_fetch(store, path, file) and is_copy_of(artifact, file) for path in _copies(hub, release, name)):
                write_back(hub, store, release, name, file)
                restored.append(name)
            else:
                lost.append(name)
    return Restoration(restored=tuple(restored), lost=tuple(lost))


def write_back(hub: Hub, store: Store, release: Release, name: str, file: Path) -> None:
    """Replaces one file of a release, unless the release is purged."""
    if not _is_purged(hub, release):
        store.overwrite(release.path(name), file)
    # A purge that ran meanwhile has not seen the new file.
    if _is_purged(hub, release):
        store.delete_folder(layout.upload_folder(release.dataset, release.upload_id))


def _is_purged(hub: Hub, release: Release) -> bool:
    yanked = summary_of(hub.state(release.dataset)).yanked.get(release.number)
    return bool(yanked and yanked.purged)


def _damaged(store: Store, release: Release, thorough: bool) -> list[str]:
    sizes = {item.name: item.size for item in store.list(layout.upload_folder(release.dataset, release.upload_id))}
    entry = layout.entry_path(release.dataset, release.number) if store.remote and not thorough else None
    return [
        name
        for name, artifact in release.manifest.artifacts.items()
        if name in UPLOADED and not is_sound(store, release.path(name), sizes.get(name), artifact, entry)
    ]


def _copies(hub: Hub, release: Release, name: str) -> Iterator[str]:
    """The paths that may hold the same bytes: the plain copies, then other releases' files."""
    for version in (release.version, None):
        yield f"{layout.copies_folder(release.dataset, version)}/{name}"
    for other, _ in history(hub, release.dataset):
        if other.number != release.number and other.manifest.artifacts.get(name) == release.manifest.artifacts[name]:
            yield other.path(name)


def _fetch(store: Store, path: str, file: Path) -> bool:
    with suppress(FileNotFoundError), store.open(path) as source, file.open("wb") as target:
        shutil.copyfileobj(source, target, CHUNK_BYTES)
        return True
    return False
