"""Writes a release's CSV file into a static site, if it is small enough."""

from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from esker.contract.fields import Shape
from esker.contract.manifest import DATA
from esker.hub.releases import Release
from esker.server.catalog.links import CSV
from esker.server.rows.csv_file import csv_chunks
from esker.server.storage import ServerStorage
from esker.server.uploads.inspector import Inspector
from esker.support.files import replace_text, replacing
from esker.support.models import Record

_NOTE = "_csv.json"
# Each line holds at least a lineage id, two commas and its end.
_LEAST_LINE_BYTES = 39


class CsvNote(Record):
    """What a run found, so that the next need not write the file again. `bytes` is None if it is over the limit."""

    version: Literal[1] = 1
    content_hash: str
    limit: int
    bytes: int | None


class _TooLarge(Exception):
    pass


@dataclass(frozen=True)
class StaticCsv:
    storage: ServerStorage
    inspector: Inspector
    limit: int

    def write(self, release: Release, shape: Shape, folder: Path) -> CsvNote:
        path, content_hash = folder / CSV, release.manifest.content_hash
        with suppress(OSError, ValidationError):
            size = path.stat().st_size if path.exists() else None
            found = CsvNote(content_hash=content_hash, limit=self.limit, bytes=size)
            if CsvNote.model_validate_json((folder / _NOTE).read_bytes()) == found:
                return found
        self.delete(folder)
        size = None
        if release.manifest.record_count * _LEAST_LINE_BYTES <= self.limit:
            with suppress(_TooLarge):
                size = self._write_file(release, shape, path)
        note = CsvNote(content_hash=content_hash, limit=self.limit, bytes=size)
        replace_text(folder / _NOTE, note.model_dump_json())
        return note

    def delete(self, folder: Path) -> None:
        for name in (_NOTE, CSV):
            (folder / name).unlink(missing_ok=True)

    def _write_file(self, release: Release, shape: Shape, path: Path) -> int:
        with (
            self.inspector.release_folder(release) as source,
            closing(csv_chunks(source / DATA, shape, self.storage.scratch())) as chunks,
            replacing(path) as temporary,
            temporary.open("wb") as file,
        ):
            for chunk in chunks:
                if file.tell() + len(chunk) > self.limit:
                    raise _TooLarge
                file.write(chunk)
            return file.tell()
