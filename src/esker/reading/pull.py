"""Copies a release's files from the cache into a folder, for `pull --output` and `sync --output`."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from esker.contract.manifest import MANIFEST, Manifest
from esker.contract.references import Dataset
from esker.hub.client.lockfile import Lock
from esker.support.errors import AlreadyExists, PermanentError
from esker.support.events import Events
from esker.support.files import replace_text, replacing, sha256_of


class BadCopy(PermanentError):
    pass


def copy_release(manifest: Manifest, cached: Mapping[str, Path], folder: Path, events: Events) -> dict[str, Path]:
    """Returns the path of each copy, the manifest's too, by its name."""
    _warn_of_replacing(folder, manifest, events)
    for name, file in cached.items():
        with replacing(folder / name) as temporary:
            shutil.copyfile(file, temporary)
    replace_text(folder / MANIFEST, manifest.text())
    return {name: folder / name for name in (*cached, MANIFEST)}


def copy_locked(lock: Lock, dataset: Dataset, data: Path, folder: Path) -> Path:
    """Copies a locked dataset's verified file to `<id>.parquet`. A file that is already right is left untouched."""
    path = folder / f"{dataset.id}.parquet"
    if others := [str(other) for other in lock if other.id == dataset.id and other != dataset]:
        raise AlreadyExists(
            f"{dataset} was not copied, since {' and '.join(others)} would be {path} too",
            remedy=f"give it a folder of its own: esker pull {lock[dataset].exact} -o {folder / dataset.owner}",
        )
    wanted = sha256_of(data)
    # Through a link, an edit of the copy would reach the cache.
    if not path.is_file() or path.samefile(data) or sha256_of(path) != wanted:
        with replacing(path) as temporary:
            shutil.copyfile(data, temporary)
            if sha256_of(temporary) != wanted:
                raise BadCopy(f"the copy of {dataset} in {folder} has another hash", remedy="check the disk")
    return path


def _warn_of_replacing(folder: Path, manifest: Manifest, events: Events) -> None:
    """Every release's files have the same names. Replacing a release of the same dataset is an update."""
    try:
        existing = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        if not any((folder / name).exists() for name in (*manifest.artifacts, MANIFEST)):
            return
        held = "files of the same names"
    else:
        if (existing.owner, existing.domain_id) == (manifest.owner, manifest.domain_id):
            return
        held = f"the files of {existing.reference}"
    events.warn(f"{folder} held {held}, which {manifest.reference} replaces; give each dataset its own folder")
