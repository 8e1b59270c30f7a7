"""Rebuilds head.json and the plain copies from the log, and deletes purged files."""

from collections.abc import Callable, Collection

from esker.contract.log import Entry
from esker.contract.manifest import ARTIFACTS, DATA, MANIFEST, UPLOADED
from esker.contract.references import Dataset, highest
from esker.hub import layout
from esker.hub.archive.archives import fetch_file, is_restoration, scratch_folder
from esker.hub.archive.sweeping import delete_partial_copies
from esker.hub.errors import DamagedHub, StoreFailed
from esker.hub.kept_sources import SourceSweep
from esker.hub.log import hint_text
from esker.hub.protocol import Hub
from esker.hub.releases import Release, listed_release, verify_artifact
from esker.hub.soundness import is_sound

_MAX_ROUNDS = 100


class Copies:
    """A dataset's plain copies: the files of each version's newest live release, under names that need no log to find.

    Each is checked by its hash. If `versions` is given, large files are judged by size and time, except for those
    versions' on a local disk.
    """

    def __init__(self, hub: Hub, dataset: Dataset, versions: Collection[str] | None = None) -> None:
        assert hub.store, "only a hub with a store has plain copies"
        self.hub, self.store, self.dataset = hub, hub.store, dataset
        self._versions = None if versions is None else {None, *versions}
        self._rewritten: set[str | None] = set()
        self._verified: set[str] = set()
        self.changed: list[str] = []

    def refresh(self) -> None:
        """Update the copies. Another writer may commit meanwhile, so repeat until the log has stopped growing."""
        for _ in range(_MAX_ROUNDS):
            if (head := self.hub.state(self.dataset)) is None:
                return
            failures = self._update(head)
            if self.hub.entry(self.dataset, head.number + 1) is None:
                if failures:
                    raise failures[0]
                return
        raise StoreFailed("the log kept changing")

    def wanted(self, head: Entry) -> dict[str | None, Release | None]:
        """The release that each version's folder should show. None stands for the folder of the latest."""
        live = {v: listed_release(self.hub, self.dataset, head, v, number) for v, number in head.summary.live.items()}
        latest = highest(live)
        return {version: live.get(version) for version in head.summary.versions} | {None: live.get(latest or "")}

    def stale(self, version: str | None, release: Release | None) -> list[str]:
        """The names in a folder that are missing, wrong or should not be there, the manifest last."""
        folder = layout.copies_folder(self.dataset, version)
        sizes = {item.name: item.size for item in self.store.list(folder)}
        if release is None:
            return [name for name in ARTIFACTS if name in sizes]
        manifest_is_right = self.store.read(f"{folder}/{MANIFEST}") == release.manifest.text().encode()
        is_cheap = self._versions is not None and (self.store.remote or version not in self._versions)
        vouched = is_cheap and manifest_is_right and version not in self._rewritten

        def is_right(name: str) -> bool:
            artifact = release.manifest.artifacts.get(name)
            if artifact is None:
                return name not in sizes
            manifest = f"{folder}/{MANIFEST}" if vouched else None
            if is_sound(self.store, f"{folder}/{name}", sizes.get(name), artifact, manifest):
                return True
            # Under another release's manifest the copy is simply out of date, and the archives need no look.
            may_be_restored = name == DATA and name in sizes and manifest_is_right
            return may_be_restored and is_restoration(self.hub, release, f"{folder}/{name}")

        return [name for name in UPLOADED if not is_right(name)] + ([] if manifest_is_right else [MANIFEST])

    def _update(self, head: Entry) -> list[Exception]:
        """Update every folder, even if some fail, and return the failures."""
        failures: list[Exception] = []

        def attempt(work: Callable[..., None], *arguments: object) -> None:
            try:
                work(*arguments)
            except Exception as error:
                failures.append(error)

        attempt(self.refresh_hint, head)
        for version, release in self.wanted(head).items():
            attempt(self._update_folder, version, release)
        for yanked in head.summary.yanked.values():
            if yanked.purged:
                attempt(self._purge, yanked.version, yanked.upload_id)
        attempt(self._purge_sources, head)
        return failures

    def _purge_sources(self, head: Entry) -> None:
        with self.hub.writing():
            self.changed += SourceSweep(self.hub, self.dataset).purged(head)

    def refresh_hint(self, head: Entry) -> None:
        path, text = layout.hint_path(self.dataset), hint_text(head.number)
        if self.store.read(path) != text:
            self.store.replace(path, text)
            self.changed.append(path)

    def _update_folder(self, version: str | None, release: Release | None) -> None:
        folder, names = layout.copies_folder(self.dataset, version), self.stale(version, release)
        if names:
            self._rewritten.add(version)
        # When the folder goes, its manifest goes first.
        for name in names if release else reversed(names):
            path = f"{folder}/{name}"
            if release and name == MANIFEST:
                self.store.replace(path, release.manifest.text().encode())
            elif release and name in release.manifest.artifacts:
                self._copy(release, name, path)
            else:
                self.store.delete(path)
            self.changed.append(path)
        if names and version and not release:
            self.store.delete(folder)

    def _copy(self, release: Release, name: str, path: str) -> None:
        try:
            self._verify_once(release, name)
            self.store.copy(release.path(name), path)
        except (DamagedHub, FileNotFoundError):
            # A yank can make an archived release the newest live one.
            with scratch_folder(self.hub) as folder:
                fetch_file(self.hub, release, name, folder / name)
                self.store.overwrite(path, folder / name)

    def _verify_once(self, release: Release, name: str) -> None:
        if release.path(name) not in self._verified:
            verify_artifact(self.hub, release, name)
            self._verified.add(release.path(name))

    def _purge(self, version: str, upload_id: str) -> None:
        if not self.store.list(upload := layout.upload_folder(self.dataset, upload_id)):
            return
        delete_partial_copies(self.hub, self.dataset, version)
        with self.hub.writing():
            self.store.delete_folder(upload)
        self.changed.append(upload)
