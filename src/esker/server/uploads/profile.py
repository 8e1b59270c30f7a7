"""A release's profile: the statistics, charts, first rows and sources that its catalog page shows, and their cache."""

import hashlib
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from pydantic import ValidationError

from esker.contract.lineage import Batch, Lineage, Upstream
from esker.contract.manifest import Manifest
from esker.server.rows.records import RowPage
from esker.support.files import replace_text
from esker.support.models import Record

_MAX_UNGROUPED = 6
_SAMPLE_ROWS = 10


class Bar(Record):
    """`cut` counts the characters that are left out of a very long label."""

    label: str
    rows: int
    cut: int = 0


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


class ChartPoint(NamedTuple):
    """One row: its instant in microseconds since 1970, and its time and value as exact text."""

    instant: int
    time: str
    value: str | None


class Series(Record):
    """`points` are some or all of its `values`, with its nulls. A step over `longest_step` is a gap."""

    names: tuple[str, ...]
    frequency: str
    points: tuple[ChartPoint, ...]
    values: int
    longest_step: int


class FieldChart(Record):
    field: str
    series: tuple[Series, ...]


class TimeCharts(Record):
    """The fields in `by` tell the `series` apart, and so does the frequency if periods are `mixed`.

    `left_out` counts the numeric fields that have no chart because of the release's size.
    """

    time: str
    by: tuple[str, ...]
    series: int = 0
    mixed: bool = False
    charts: tuple[FieldChart, ...] = ()
    left_out: int


class SourceSummary(Record):
    """One or more batches of the lineage. `address` is that of the first."""

    name: str
    host: str = ""
    address: str | None = None
    batches: int
    records: int
    upstream: Upstream | None = None


class Profile(Record):
    profile_version: Literal[2] = 2
    columns: dict[str, ColumnStats]
    first_rows: RowPage
    charts: TimeCharts | None
    origins: tuple[SourceSummary, ...]
    # The source columns of each field.
    sources: dict[str, tuple[str, ...]]

    @property
    def sample(self) -> list[tuple[str | None, ...]]:
        """A few rows as plain cells, for a project's own sample.html."""
        return [row.cells for row in self.first_rows.rows[:_SAMPLE_ROWS]]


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


def origins_of(lineage: Lineage) -> tuple[SourceSummary, ...]:
    """Each upstream dataset and each file; files are grouped by source and host when there are many."""
    read = [batch for batch in lineage.batches if not batch.inputs]
    groups: dict[object, list[Batch]] = defaultdict(list)
    for number, batch in enumerate(read):
        alone = len(read) <= _MAX_UNGROUPED or batch.upstream
        groups[number if alone else (batch.source, _host_and_name(batch)[0])].append(batch)
    kept, rest = list(groups.values())[: _MAX_UNGROUPED * 2], list(groups.values())[_MAX_UNGROUPED * 2 :]
    others = [batch for group in rest for batch in group]
    summed = [SourceSummary(name="other sources", batches=len(others), records=_records(others))] if others else []
    return (*map(_origin, kept), *summed)


def _origin(batches: list[Batch]) -> SourceSummary:
    first, (host, name) = batches[0], _host_and_name(batches[0])
    if len(batches) > 1 and (last := _host_and_name(batches[-1])[1]) != name:
        name = f"{name} … {last}"
    return SourceSummary(
        name=first.upstream.id if first.upstream else name,
        host=host,
        address=first.source_url,
        batches=len(batches),
        records=_records(batches),
        upstream=first.upstream,
    )


def _records(batches: list[Batch]) -> int:
    return sum(batch.record_count for batch in batches)


def _host_and_name(batch: Batch) -> tuple[str, str]:
    """The host, if there is one, and a short name."""
    try:
        parts = urlsplit(batch.source_url)
    except ValueError:
        return "", batch.source_url
    return parts.hostname or "", unquote(PurePosixPath(parts.path).name) or batch.source_url
