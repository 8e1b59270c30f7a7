"""Resolves a reference to a release, from the lockfile, the cache or the hub, and warns if it is out of date."""

from contextlib import suppress
from functools import cached_property

from esker.config.project import Project
from esker.contract.log import Entry, number_of, summary_of
from esker.contract.names import DATASET_ID
from esker.contract.references import BadReference, Reference, highest
from esker.hub.backends.table import open_hub
from esker.hub.client.cache import Cache, CachedRelease
from esker.hub.client.lockfile import LOCK_FILE, Lock, Locked, locked_hub, read_lock
from esker.hub.errors import DamagedHub, HubUnreachable, ServerDamaged
from esker.hub.protocol import Hub
from esker.hub.releases import Release, listed_release, newest_entry, resolve
from esker.support.errors import EskerError, PermanentError, did_you_mean
from esker.support.events import Events
from esker.support.masking import mask_address


class NotLocked(PermanentError):
    """The name does not match exactly one dataset in the lockfile."""


class Reader:
    """Finds releases for one project, and opens each hub at most once. `hub` is a --hub flag."""

    def __init__(self, project: Project, events: Events, hub: str | None = None) -> None:
        self.project, self.events, self.flag = project, events, hub
        self.cache = Cache(project.consumer_cache)
        self.warns_of_superseded = True
        self._hubs: dict[str, Hub] = {}

    @cached_property
    def lock(self) -> Lock:
        return read_lock(self.project)

    def hub(self, url: str | None = None) -> Hub:
        url = self.project.hub_url(url or self.flag)
        if url not in self._hubs:
            self._hubs[url] = open_hub(self.project, url)
        return self._hubs[url]

    def hub_of(self, locked: Locked) -> str:
        return locked_hub(self.project, locked, self.flag)

    def head(self, reference: Reference, url: str | None = None) -> Entry:
        """The newest entry of the dataset's log, with a warning if the hub shows that later ones are lost."""
        hub, dataset = self.hub(url), reference.dataset
        head = hub.state(dataset)
        version = highest(filter(reference.admits, summary_of(head).versions))
        # A site need not serve the plain copies.
        with suppress(EskerError):
            if signs := hub.signs_of_loss(dataset, head, [version] if version else []):
                self.events.warn(
                    f"entry {number_of(head) + 1} of the log of {dataset} is missing, as {signs[0]} shows, so newer "
                    "releases may be lost; its publisher should run 'esker hub.repair'"
                )
        return head if head and head.summary.versions else newest_entry(hub, dataset)

    def find(self, text: str, *, prefer_lock: bool = False) -> CachedRelease:
        """A bare id goes through the lock. A full reference does too with `prefer_lock`, if the locked release fits."""
        if "/" not in text:
            return self.from_lock(self.locked(text))
        reference = Reference.parse(text)
        if prefer_lock and (locked := self.lock.get(reference.dataset)):
            if locked.fits(reference):
                return self.from_lock(locked)
            held = locked.reference if reference.moment else locked.exact
            self.events.warn(f"{LOCK_FILE} holds {held}, which is not {reference}; reading the hub instead")
        return self.from_hub(reference)

    def locked(self, name: str) -> Locked:
        """The lock's record of an id or an `owner/id`. An owner is never guessed."""
        found = [locked for dataset, locked in self.lock.items() if name in (dataset.id, str(dataset))]
        if len(found) > 1:
            both = " and ".join(str(locked.dataset) for locked in found)
            raise NotLocked(f"{name!r} is ambiguous: {LOCK_FILE} lists {both}", remedy="give the owner too")
        if found:
            return found[0]
        if not DATASET_ID.fullmatch(name.rpartition("/")[2]):
            raise BadReference(f"{name!r} is not a reference", remedy="write owner/id, or the id of a locked dataset")
        full = name if "/" in name else f"OWNER/{name}"
        remedy = did_you_mean(name, [dataset.id for dataset in self.lock])
        raise NotLocked(
            f"{name!r} is not in {LOCK_FILE}", remedy=remedy or f"give its owner (owner/id), or run 'esker add {full}'"
        )

    def from_hub(self, reference: Reference, url: str | None = None) -> CachedRelease:
        url = self.project.hub_url(url or self.flag)
        try:
            head = self.head(reference, url)
            release = resolve(self.hub(url), reference, head, self.events)
        except (HubUnreachable, ServerDamaged):
            # What an exact reference means can never change.
            if not reference.release or not (known := self.cache.lookup(reference, mask_address(url))):
                raise
            self.events.warn(f"the hub cannot be reached, so {known} is read from the cache; it may have been yanked")
            self._warn(known, None, url, exact=True)
            return self._cached(known, url)
        self._warn(release, head, url, exact=bool(reference.release))
        return self._cached(release, url)

    def from_lock(self, locked: Locked, *, ask_hub: bool = False) -> CachedRelease:
        """The locked release. Once it is cached no network is used, unless `ask_hub` asks whether it was yanked."""
        url = self.hub_of(locked)
        release = self.cache.release(locked.entry_hash.removeprefix("sha256:"))
        head = None
        if release is None:
            head = self.head(locked.exact, url)
            release = resolve(self.hub(url), locked.exact, head)
        elif ask_hub or "://" not in url:
            with suppress(EskerError):
                head = self.hub(url).state(locked.dataset)
        if not locked.pins(release):
            raise DamagedHub(
                f"hash mismatch: {locked.exact} on {mask_address(url)} is not the release that {LOCK_FILE} holds",
                remedy=f"if the hub was rebuilt and you trust it, run 'esker upgrade {locked.dataset}'",
            )
        self._warn(release, head, url, exact=False)
        return self._cached(release, url)

    def _cached(self, release: Release, url: str) -> CachedRelease:
        # A cache that cannot be written can still be read, and commands that show a manifest need none.
        with suppress(OSError):
            self.cache.store(release, mask_address(url))
        return CachedRelease(release, self.cache, lambda: self.hub(url), self.events)

    def _warn(self, release: Release, head: Entry | None, url: str, exact: bool) -> None:
        """Warn if the release is yanked, superseded or deprecated."""
        live = summary_of(head).live
        is_newest = live.get(release.version, 0) <= release.number
        if yanked := summary_of(head).yanked.get(release.number):
            self.events.warn(f"{release} was yanked{' and purged' if yanked.purged else ''}: {yanked.reason}")
        if self.warns_of_superseded:
            if (latest := highest([*live, release.version])) != release.version:
                self.events.warn(f"{release.dataset}@{release.version} is superseded by {latest}")
            elif exact and not is_newest:
                self.events.warn(f"{release} is superseded by r{live[release.version]}")
        # A later release deprecates the whole version, so readers who are locked to an earlier one are warned too.
        newest = release
        if head and not is_newest:
            with suppress(EskerError):
                newest = listed_release(self.hub(url), release.dataset, head, release.version, live[release.version])
        if deprecated := newest.manifest.deprecated or release.manifest.deprecated:
            self.events.warn(f"{release.dataset}@{release.version} is deprecated: {deprecated}")
