"""Getting a release's data: `get`, `path` and `pull`."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from esker.api._document import Document, Folder
from esker.config.project import find_project
from esker.contract.manifest import DATA, MANIFEST, Manifest
from esker.hub.client.reader import Reader
from esker.support.events import DEFAULT_EVENTS, Events
from esker.support.files import replace_text, replacing

if TYPE_CHECKING:
    import pyarrow as pa

Address = str | os.PathLike[str] | None


class PullDocument(Document):
    """`path` is the cached Parquet file, or the folder that was asked for."""

    document: Literal["esker/pull/1"] = "esker/pull/1"
    reference: str
    version: str
    release: int
    record_count: int
    content_hash: str
    path: Path
    files: dict[str, Path]


def reader_for(hub: Address, project: Folder, events: Events, *, needs_project: bool = False) -> Reader:
    return Reader(find_project(project, required=needs_project), events, os.fspath(hub) if hub else None)


def get(
    ref: str,
    columns: Sequence[str] | None = None,
    hub: Address = None,
    *,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> "pa.Table":
    """A release's rows, verified against its hash. A bare id resolves through esker.lock."""
    from esker.reading.rows import read_table

    wanted = [columns] if isinstance(columns, str) else columns
    return read_table(path(ref, hub, project=project, events=events), wanted)


def path(ref: str, hub: Address = None, *, project: Folder = None, events: Events = DEFAULT_EVENTS) -> Path:
    """A release's verified Parquet file, in the cache."""
    return reader_for(hub, project, events).find(ref).data()


def pull(
    ref: str, *, output: Folder = None, hub: Address = None, project: Folder = None, events: Events = DEFAULT_EVENTS
) -> PullDocument:
    """Download and verify a release's files. With `output`, copy all six artifacts into that folder."""
    release = reader_for(hub, project, events).find(ref)
    files, manifest = release.files(), release.manifest
    if output is not None:
        folder = Path(output).expanduser().absolute()
        _warn_of_replacing(folder, manifest, events)
        for name, cached in files.items():
            with replacing(folder / name) as temporary:
                shutil.copyfile(cached, temporary)
        replace_text(folder / MANIFEST, manifest.text())
        files = {name: folder / name for name in (*files, MANIFEST)}
    return PullDocument(
        reference=manifest.reference,
        version=release.version,
        release=release.number,
        record_count=manifest.record_count,
        content_hash=manifest.content_hash,
        path=files[DATA] if output is None else files[DATA].parent,
        files=files,
    )


def _warn_of_replacing(folder: Path, manifest: Manifest, events: Events) -> None:
    """Every release's files have the same names. Replacing a release of the same dataset is an update."""
    try:
        there = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        if not any((folder / name).exists() for name in (*manifest.artifacts, MANIFEST)):
            return
        held = "files of the same names"
    else:
        if (there.owner, there.domain_id) == (manifest.owner, manifest.domain_id):
            return
        held = f"the files of {there.reference}"
    events.warn(f"{folder} held {held}, which {manifest.reference} replaces; give each dataset its own folder")
