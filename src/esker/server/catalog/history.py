"""A dataset's log as the catalog tells it: each release beside the one that readers had before it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from esker.contract.compatibility import Change, changes
from esker.contract.log import Entry
from esker.contract.manifest import SCHEMA, Manifest
from esker.contract.references import Dataset
from esker.contract.schema_json import Schema
from esker.hub.compatibility import baseline_release
from esker.hub.log import require_link
from esker.hub.protocol import Hub
from esker.hub.releases import Release
from esker.support.errors import PermanentError

RECENT = 20


@dataclass(frozen=True)
class HistoryItem:
    """A release, compared with the one `before` it. `summary` is shown when there are no `changes`."""

    manifest: Manifest
    yanked: str | None
    purged: bool
    before: Release | None
    changes: list[Change]
    summary: str

    @property
    def growth(self) -> int:
        return self.manifest.record_count - self.before.manifest.record_count if self.before else 0


class History:
    """An entry never changes and the next one holds its hash, so it is cached under the next one's bytes."""

    def __init__(self, hub: Hub, schema: Callable[[Release], Schema]) -> None:
        self._hub, self._schema = hub, schema
        self._earlier = lru_cache(maxsize=4096)(self._read_earlier)

    def entries(self, dataset: Dataset, start: Entry) -> Iterator[Entry]:
        """The log from `start` back to its first entry."""
        entry: Entry | None = start
        while entry:
            yield entry
            entry = self._earlier(dataset, entry.stored) if entry.previous else None

    def releases(self, dataset: Dataset, start: Entry) -> Iterator[Release]:
        return filter(None, map(Release.of, self.entries(dataset, start)))

    def recent(self, dataset: Dataset, start: Entry, head: Entry) -> tuple[list[HistoryItem], Manifest | None]:
        """The releases from `start` back, and the next older one if there are more."""
        releases = list(islice(self.releases(dataset, start), RECENT + 1))
        older = releases[RECENT].manifest if len(releases) > RECENT else None
        return [self.item(release, head) for release in releases[:RECENT]], older

    def after(self, release: Release, head: Entry) -> Manifest | None:
        """The next release in the log."""
        entries = (self._hub.entry(release.dataset, number) for number in range(release.number + 1, head.number + 1))
        return next((entry.manifest for entry in entries if entry and entry.manifest), None)

    def before(self, release: Release) -> Release | None:
        """The release that `check` held it to. One that had been yanked by then is passed over."""
        if not (then := next(islice(self.entries(release.dataset, release.entry), 1, None), None)):
            return None
        number = baseline_release(then, release.version)
        earlier = self.releases(release.dataset, then) if number else ()
        return next((each for each in earlier if each.number == number), None)

    def item(self, release: Release, head: Entry) -> HistoryItem:
        before, yanked = self.before(release), head.summary.yanked.get(release.number)
        found, summary = self._compared(before, release, head) if before else ([], _alone(release))
        reason, purged = (yanked.reason, yanked.purged) if yanked else (None, False)
        return HistoryItem(release.manifest, reason, purged, before, found, summary)

    def _compared(self, before: Release, release: Release, head: Entry) -> tuple[list[Change], str]:
        old, new = before.manifest, release.manifest
        if before.version == release.version:
            return [], "Same data, newly described" if old.data_hash == new.data_hash else "New data, same schema"
        if old.artifacts.get(SCHEMA) == new.artifacts.get(SCHEMA):
            return [], f"Same schema as {before.version}"
        with suppress(PermanentError):
            if not head.summary.purged & {before.number, release.number}:
                return changes(self._schema(before), self._schema(release)), f"Same schema as {before.version}"
        return [], f"Cannot be compared with {before.version}"

    def _read_earlier(self, dataset: Dataset, stored: bytes) -> Entry | None:
        entry = Entry.parse(stored)
        require_link(dataset, earlier := self._hub.entry(dataset, entry.number - 1), entry)
        return earlier


def _alone(release: Release) -> str:
    is_first = release.entry.summary.versions.keys() == {release.version}
    return "First release" if is_first else "No earlier release was live"
