"""Reads from the hub what the catalog shows. Schemas and histories never change, so they are cached."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from esker.contract.log import Entry
from esker.contract.manifest import SCHEMA, Manifest
from esker.contract.references import Dataset, Reference
from esker.contract.schema_json import Schema, parse_schema, shape_of
from esker.hub.archive.archives import Archives, read_file
from esker.hub.heartbeat import read_heartbeat
from esker.hub.protocol import Hub
from esker.hub.releases import Release, exact_release, listed_release, newest_entry, resolve
from esker.reading.search import searchable_text
from esker.server.catalog.facts import Freshness, freshness_of
from esker.server.catalog.history import History
from esker.server.catalog.view import ReleaseView
from esker.support.errors import PermanentError

# A listing that was slow to make is reused for this many times as long as it took.
_SLOW_SECONDS, _REUSE = 0.5, 10
# A dataset's page needs the listing only for its lineage, so on a hub of over this many it takes one this old.
_MANY_DATASETS, _LINEAGE_SECONDS = 50, 60


@dataclass(frozen=True)
class DatasetCard:
    """A dataset in a list. `words` is what a search looks in."""

    release: Release
    fields: tuple[str, ...]
    words: str
    freshness: Freshness | None
    checked_at: datetime | None

    @property
    def dataset(self) -> Dataset:
        return self.release.dataset

    @property
    def manifest(self) -> Manifest:
        return self.release.manifest


@dataclass(frozen=True)
class Listing:
    """Of all the `datasets`, those with a live release have `cards`."""

    datasets: list[Dataset]
    cards: list[DatasetCard]
    unreadable: list[Dataset]


@dataclass(frozen=True)
class _KeptListing:
    listing: Listing
    started: float
    ended: float


class CatalogData:
    def __init__(self, hub: Hub) -> None:
        self.hub = hub
        self._kept: _KeptListing | None = None
        self._changed_at = -math.inf
        self._read_schema = lru_cache(maxsize=2048)(self._schema)
        self._archived = lru_cache(maxsize=256)(self._archived_numbers)
        self.history = History(hub, self.schema)

    def view(self, reference: Reference) -> ReleaseView:
        """The release that an address means. If all that it could mean are yanked, the newest of those."""
        head = newest_entry(self.hub, dataset := reference.dataset)
        versions = {name: state for name, state in head.summary.versions.items() if reference.admits(name)}
        if reference.release:
            release = exact_release(self.hub, reference, head)
        elif reference.moment or not versions or any(state.live for state in versions.values()):
            release = resolve(self.hub, reference, head)
        else:
            version = max(versions, key=lambda name: versions[name].newest)
            release = listed_release(self.hub, dataset, head, version, versions[version].newest)
        archived = release.number in self._archived(dataset, head.stored) - head.summary.purged
        return ReleaseView(release, head, bool(reference.release or reference.moment), archived)

    def schema(self, release: Release) -> Schema:
        return self._read_schema(release.entry.stored)

    def listing(self, *, for_lineage: bool = False) -> Listing:
        if (kept := self._kept) and kept.started > self._changed_at:
            took, age = kept.ended - kept.started, time.monotonic() - kept.ended
            is_large = len(kept.listing.datasets) > _MANY_DATASETS
            if (took > _SLOW_SECONDS and age < took * _REUSE) or (for_lineage and is_large and age < _LINEAGE_SECONDS):
                return kept.listing
        started, datasets = time.monotonic(), self.hub.datasets()
        with ThreadPoolExecutor(8) as pool:
            found = list(pool.map(self._card, datasets))
        cards = [card for card in found if isinstance(card, DatasetCard)]
        listing = Listing(datasets, cards, [damaged for damaged in found if isinstance(damaged, Dataset)])
        self._kept = _KeptListing(listing, started, time.monotonic())
        return listing

    def checked_at(self, release: Release) -> datetime | None:
        """When a push last made this release or found it unchanged, if the heartbeat says so."""
        heartbeat = read_heartbeat(self.hub, release.dataset)
        return heartbeat.checked_at if heartbeat and heartbeat.changed_at == release.manifest.published_at else None

    def invalidate_listing(self) -> None:
        """A listing that is being made now may miss the change too."""
        self._changed_at = time.monotonic()

    def _card(self, dataset: Dataset) -> DatasetCard | Dataset | None:
        """None if nothing is live, and the dataset itself if it is damaged, which must not hide the others."""
        try:
            if not (head := self.hub.state(dataset)) or not head.summary.live:
                return None
            release = resolve(self.hub, Reference(dataset), head)
            fields = shape_of(self.schema(release)).fields
        except PermanentError:
            return dataset
        manifest, checked_at = release.manifest, self.checked_at(release)
        words = searchable_text(release, fields)
        return DatasetCard(release, tuple(fields), words, freshness_of(manifest, checked_at), checked_at)

    def _schema(self, stored_entry: bytes) -> Schema:
        release = Release.of(Entry.parse(stored_entry))
        assert release
        return parse_schema(read_file(self.hub, release, SCHEMA))

    def _archived_numbers(self, dataset: Dataset, stored_head: bytes) -> frozenset[int]:
        with Archives(self.hub, dataset, Entry.parse(stored_head)) as archives:
            return frozenset(number for archive in archives for number in archive.index.releases)
