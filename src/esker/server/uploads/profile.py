"""A release's profile: the statistics, sample rows and sources that its catalog page shows, and their cache."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from esker.contract.lineage import Upstream
from esker.contract.manifest import Manifest
from esker.support.files import replace_text
from esker.support.models import Record


class Bar(Record):
    label: str
    rows: int


class ColumnStats(Record):
    """`top` holds the commonest values; `bins` a histogram of the values, or of their `measure`."""

    nulls: int
    distinct: int | None = None
    estimated: bool = False
    top: tuple[Bar, ...] = ()
    bins: tuple[Bar, ...] = ()
    low: str | None = None
    high: str | None = None
    measure: Literal["characters", "items"] | None = None


class SourceSummary(Record):
    """One or more batches of the lineage. `address` is that of the first."""

    name: str
    host: str = ""
    address: str | None = None
    batches: int
    records: int
    upstream: Upstream | None = None


class Profile(Record):
    profile_version: Literal[1] = 1
    columns: dict[str, ColumnStats]
    sample: tuple[tuple[str | None, ...], ...]
    origins: tuple[SourceSummary, ...]
    # The source columns of each field.
    sources: dict[str, tuple[str, ...]]


class ProfileCache:
    """A cache: a file that is missing, damaged or of another version is computed again."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, manifest: Manifest) -> Profile | None:
        try:
            return Profile.model_validate_json(self._path(manifest).read_bytes())
        except (OSError, ValidationError):
            return None

    def put(self, manifest: Manifest, profile: Profile) -> None:
        replace_text(self._path(manifest), profile.model_dump_json())

    def delete(self, manifest: Manifest) -> None:
        self._path(manifest).unlink(missing_ok=True)

    def _path(self, manifest: Manifest) -> Path:
        name = hashlib.sha256(f"{manifest.content_hash} {manifest.lineage_hash}".encode()).hexdigest()
        return self._folder / f"{name}.json"
