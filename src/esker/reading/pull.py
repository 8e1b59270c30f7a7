"""Copies a release's files from the cache into a folder, for `pull --output`."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from esker.contract.manifest import MANIFEST, Manifest
from esker.support.events import Events
from esker.support.files import replace_text, replacing


def copy_release(manifest: Manifest, cached: Mapping[str, Path], folder: Path, events: Events) -> dict[str, Path]:
    """Returns the path of each copy, the manifest's too, by its name."""
    _warn_of_replacing(folder, manifest, events)
    for name, file in cached.items():
        with replacing(folder / name) as temporary:
            shutil.copyfile(file, temporary)
    replace_text(folder / MANIFEST, manifest.text())
    return {name: folder / name for name in (*cached, MANIFEST)}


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
