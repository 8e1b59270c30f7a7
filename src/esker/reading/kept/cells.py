"""Finds the source record behind a row in the files that its release kept."""

from dataclasses import replace
from typing import Any

import pyarrow.compute as pc

from esker.contract.lineage import Batch
from esker.contract.recipe import KeptFile
from esker.formats.json_values import from_python
from esker.hub.client.cache import CachedRelease
from esker.publishing.keeping.replay import Replay
from esker.publishing.scratch import traceless_folder
from esker.reading.kept.project import KeptRelease
from esker.sources.inputs import Input
from esker.sources.kept import as_fetched
from esker.sources.templates import filled
from esker.support.errors import EskerError
from esker.support.events import SILENT


def source_cells(release: CachedRelease, batch: Batch, record: int) -> dict[str, Any] | None:
    """The record as the source gave it, before any reshaping. Numbers are texts, as they were spelled."""
    holder: CachedRelease | None = release
    try:
        # A row of an incremental dataset may have been fetched for an earlier release.
        while holder and holder.manifest.recipe:
            kept = KeptRelease(holder)
            for day in kept.recipe.days:
                for name, files in day.files.items():
                    if batch.source in (None, name) and (file := next((f for f in files if _holds(f, batch)), None)):
                        return None if file.release else _read_record(kept, name, file, batch, record)
            holder = kept.base()
    except EskerError as error:
        release.events.warn(f"the source record cannot be shown: {error.message}")
    return None


def _holds(file: KeptFile, batch: Batch) -> bool:
    is_member = file.packed and batch.source_url.startswith(f"{file.address}!")
    return file.sha256 == batch.sha256 and (is_member or batch.source_url == file.address)


def _read_record(kept: KeptRelease, source: str, file: KeptFile, batch: Batch, record: int) -> dict[str, Any] | None:
    with traceless_folder() as scratch:
        job = kept.write_pipeline(scratch / "project", scratch / "output")
        kept.write_source(job, file)
        replay = Replay(job)
        reading = filled(replay.reading(replay.plan(), source, scratch), file.values)
        for fetched in as_fetched(reading, SILENT, file):
            if fetched.address == batch.source_url:
                opened = replace(Input.of(reading, SILENT, fetched), whole=True)
                for part in opened.format().parts(opened):
                    if (place := pc.index(part.rows, record).as_py()) >= 0:
                        return dict(from_python(part.slice(range(place, place + 1)).node.values()[0]))
    return None
