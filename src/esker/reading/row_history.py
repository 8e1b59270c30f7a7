"""Follows one row through a dataset's releases.

Archived releases are searched without being restored, and their log entries are read only where the row changed.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from esker.contract.fields import ID_COLUMN, ROW_COLUMN, Shape
from esker.contract.log import Entry
from esker.contract.manifest import LINEAGE, SCHEMA
from esker.contract.references import Version
from esker.contract.schema_json import parse_schema, shape_of
from esker.hub.archive.archives import Archives
from esker.hub.client.cache import CachedRelease, parse_lineage
from esker.hub.log import linked_entries
from esker.hub.releases import Release, listed_release, newest_entry
from esker.reading.results import Row, RowVersion
from esker.reading.rows import parquet_file, row_at
from esker.reading.trace import (
    NoSuchRow,
    Wanted,
    batch_of,
    described,
    find_matches,
    interpretations,
    locate,
    origin_of,
)

_NUMBERS_SHOWN = 5


def row_history(last: CachedRelease, values: Sequence[str]) -> tuple[Row | None, tuple[RowVersion, ...]]:
    """The row that the --key values identify in `last`, if it is there, and each value that it had, oldest first."""
    candidates, row = interpretations(last, values), None
    if found := locate(last, candidates):
        wanted, row = found
        candidates = [_key_texts(row, shape_of(last.schema()).key) or wanted]
    hub, dataset = last.connect(), last.release.dataset
    head = newest_entry(hub, dataset)
    with Archives(hub, dataset, head) as archives:
        past = _Predecessors(last, head, archives)
        for wanted in candidates:
            if any((rows := past.follow(wanted)).values()):
                past.warn_of_gaps(rows)
                return row, past.row_versions(list(_row_changes(rows)))
    raise NoSuchRow(f"no row of {last.release}, or of a release before it, has {described(candidates[0])}")


class _RowChange(NamedTuple):
    number: int
    before: Row | None
    after: Row | None


def _row_changes(rows: dict[int, Row | None]) -> Iterator[_RowChange]:
    before = None
    for number in sorted(rows):
        after = rows[number]
        if (before is None) != (after is None) or _changed_fields(before, after):
            yield _RowChange(number, before, after)
        before = after


def _changed_fields(before: Row | None, after: Row | None) -> tuple[str, ...]:
    """A field that one of the two lacks counts as null there."""
    if not before or not after:
        return ()
    names = [name for name in after | before if not name.startswith("esker_")]
    return tuple(name for name in names if before.get(name) != after.get(name))


class _Predecessors:
    """The releases that led up to `last`, whole or archived, in which a row is looked for."""

    def __init__(self, last: CachedRelease, head: Entry, archives: Archives) -> None:
        self._last, self._head, self._archives = last, head, archives
        self._hub, self._dataset = last.connect(), last.release.dataset
        self._shapes: dict[str, Shape] = {}
        self._archived_rows = cache(lambda *wanted: archives.rows_with(dict(wanted)))
        versions = {number: archive.record.version for archive in archives for number in archive.index.releases}
        self._releases = {last.number: last.release}
        self._read_entries(number for number in range(1, last.number) if number not in versions)
        versions |= {number: release.version for number, release in self._releases.items()}
        self._versions = dict(self._in_succession(versions))

    def _read_entries(self, numbers: Iterable[int]) -> None:
        unread = set(numbers) - self._releases.keys()
        entries = linked_entries(self._hub, self._dataset, self._head, unread, remote=not self._hub.folder)
        self._releases |= {release.number: release for release in map(Release.of, entries) if release}

    def _in_succession(self, versions: dict[int, str]) -> Iterator[tuple[int, str]]:
        """Leaves out the versions above `last`'s, and what was pushed to a version after a higher one replaced it."""
        highest, limit = Version(0), Version.of(self._last.version)
        for number, version in sorted(versions.items()):
            if number <= self._last.number and highest <= Version.of(version) <= limit:
                yield number, version
                if number not in self._head.summary.yanked:
                    highest = Version.of(version)

    def follow(self, wanted: Wanted) -> dict[int, Row | None]:
        """The row in each release, or None where it is absent. A release that cannot tell is left out.

        It goes back in time. Where the fields that identify the row are missing or repeat, the older key takes over.
        """
        rows: dict[int, Row | None] = {}
        later: Row = {}
        for number in sorted(self._versions.keys() - self._head.summary.purged, reverse=True):
            shape = self._shape(number)
            if not all(name in shape.fields or (name == ID_COLUMN and shape.entity_type) for name in wanted):
                if not (older := _key_texts(later | wanted, shape.key) or self._renamed(number, wanted)):
                    continue
                wanted = older
            count, row = self._matches(number, wanted)
            if count > 1 and (older := _key_texts(later, shape.key)):
                count, row = self._matches(number, wanted := older)
            if count <= 1:
                rows[number], later = row, row or later
        return rows

    def _renamed(self, number: int, wanted: Wanted) -> Wanted | None:
        """The same values for a key of as many fields, which is what a renamed key looks like."""
        if len(key := self._shape(number).key) != len(wanted):
            return None
        older = dict(zip(key, wanted.values(), strict=True))
        self._last.events.warn(f"r{number} has another key, so the row is taken to be the one with {described(older)}")
        return older

    def _shape(self, number: int) -> Shape:
        if (version := self._versions[number]) not in self._shapes:
            release = self._releases.get(number) or listed_release(
                self._hub, self._dataset, self._head, version, number
            )
            self._shapes[version] = shape_of(parse_schema(self._archives.read(release, SCHEMA)))
        return self._shapes[version]

    def _matches(self, number: int, wanted: Wanted) -> tuple[int, Row | None]:
        """How many rows match, and one of them."""
        if (rows := self._archived_rows(*wanted.items()).get(number)) is not None:
            return len(rows), rows[0] if rows else None
        with parquet_file(replace(self._last, release=self._releases[number]).data()) as file:
            count, position = find_matches(file, self._shape(number), wanted)
            return count, row_at(file, position) if count else None

    def warn_of_gaps(self, rows: dict[int, Row | None]) -> None:
        gaps, purged = self._versions.keys() - rows.keys(), self._head.summary.purged
        for numbers, reason in ((gaps & purged, "purged"), (gaps - purged, "the key picks no single row there")):
            if named := [f"r{number}" for number in sorted(numbers)]:
                more = f" and {len(named) - _NUMBERS_SHOWN:,} more" if named[_NUMBERS_SHOWN:] else ""
                self._last.events.warn(f"the history leaves out {', '.join(named[:_NUMBERS_SHOWN])}{more}: {reason}")

    def row_versions(self, changes: Sequence[_RowChange]) -> tuple[RowVersion, ...]:
        self._read_entries(change.number for change in changes)
        return tuple(self._row_version(self._releases[number], before, after) for number, before, after in changes)

    def _row_version(self, release: Release, before: Row | None, after: Row | None) -> RowVersion:
        yanked, origin = self._head.summary.yanked.get(release.number), None
        if after:
            lineage = parse_lineage(release, self._archives.read(release, LINEAGE))
            origin = origin_of(0, release, batch_of(release, lineage, after), after.get(ROW_COLUMN))
        return RowVersion(
            reference=str(release),
            version=release.version,
            release=release.number,
            published_at=release.manifest.published_at,
            yanked=yanked.reason if yanked else None,
            change="removed" if not after else "changed" if before else "added",
            changed=_changed_fields(before, after),
            row=after,
            origin=origin,
        )


def _key_texts(row: Row, key: Sequence[str]) -> Wanted | None:
    """The row's values of a key, as they would be typed. None if it lacks one, or there is no key."""
    if not key or any(row.get(name) is None for name in key):
        return None
    return {name: row[name] if isinstance(row[name], str) else json.dumps(row[name]) for name in key}
