"""What follows from a dataset's log and can always be made again: the hint, the plain copies, and purged files gone."""

import hashlib
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from esker.contract.log import Entry
from esker.contract.manifest import ARTIFACTS, MANIFEST, UPLOADED
from esker.contract.references import Dataset, highest
from esker.hub import layout
from esker.hub.errors import StoreFailed
from esker.hub.log import hint_text
from esker.hub.releases import Release, listed_release, verify_artifact
from esker.hub.store import PIECE_BYTES, TEMPORARY

if TYPE_CHECKING:
    from esker.hub.backends.storage import StorageHub

# Reading every old version's large files at each push would make a push's cost grow with the dataset's past.
_ALWAYS_HASHED_BYTES = 64 * 2**20
_ROUNDS = 100


class Copies:
    """Each copy is judged by its own hash, except large files of versions outside `versions`, when that is given."""

    def __init__(self, hub: "StorageHub", dataset: Dataset, versions: Collection[str] | None = None) -> None:
        self.hub, self.store, self.dataset = hub, hub.store, dataset
        self._versions = None if versions is None else {None, *versions}
        self._sound: set[str] = set()
        self.changed: list[str] = []

    def refresh(self) -> None:
        """Another writer may be at the same work for another entry, so go on until the log has stood still."""
        for _ in range(_ROUNDS):
            if (head := self.hub.state(self.dataset)) is None:
                return
            failures = self._match(head)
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
        thorough = not manifest_is_right or self._versions is None or version in self._versions

        def is_right(name: str) -> bool:
            artifact = release.manifest.artifacts.get(name)
            if artifact is None or sizes.get(name) != artifact.bytes:
                return artifact is None and name not in sizes
            unhashed = not thorough and artifact.bytes > _ALWAYS_HASHED_BYTES
            return unhashed or self._sha256(f"{folder}/{name}") == artifact.sha256

        return [name for name in UPLOADED if not is_right(name)] + ([] if manifest_is_right else [MANIFEST])

    def _match(self, head: Entry) -> list[Exception]:
        """One failure does not keep the other folders from being mended."""
        failures: list[Exception] = []

        def attempt(work: Callable[..., None], *arguments: object) -> None:
            try:
                work(*arguments)
            except Exception as error:
                failures.append(error)

        attempt(self.refresh_hint, head)
        for version, release in self.wanted(head).items():
            attempt(self._match_folder, version, release)
        for yanked in head.summary.yanked.values():
            if yanked.purged:
                attempt(self._purge, yanked.version, yanked.upload_id)
        return failures

    def refresh_hint(self, head: Entry) -> None:
        path, text = layout.hint_path(self.dataset), hint_text(head.number)
        if self.store.read(path) != text:
            self.store.replace(path, text)
            self.changed.append(path)

    def _match_folder(self, version: str | None, release: Release | None) -> None:
        folder, names = layout.copies_folder(self.dataset, version), self.stale(version, release)
        if names and self._versions is not None:
            self._versions.add(version)
        # When the folder goes, its manifest goes first.
        for name in names if release else reversed(names):
            path = f"{folder}/{name}"
            if release and name == MANIFEST:
                self.store.replace(path, release.manifest.text().encode())
            elif release and name in release.manifest.artifacts:
                self._require_sound(release, name)
                self.store.copy(release.path(name), path)
            else:
                self.store.delete(path)
            self.changed.append(path)
        if names and version and not release:
            self.store.delete(folder)

    def _require_sound(self, release: Release, name: str) -> None:
        if release.path(name) not in self._sound:
            verify_artifact(self.hub, release, name)
            self._sound.add(release.path(name))

    def _purge(self, version: str, upload_id: str) -> None:
        if not self.store.list(upload := layout.upload_folder(self.dataset, upload_id)):
            return
        # A writer that was killed may have left part of the release beside the plain copies.
        for folder in (layout.copies_folder(self.dataset), layout.copies_folder(self.dataset, version)):
            for item in self.store.list(folder):
                if TEMPORARY.fullmatch(item.name):
                    self.store.delete(f"{folder}/{item.name}")
        self.hub.delete_upload(self.dataset, upload_id)
        self.changed.append(upload)

    def _sha256(self, path: str) -> str | None:
        digest = hashlib.sha256()
        try:
            with self.store.open(path) as file:
                while piece := file.read(PIECE_BYTES):
                    digest.update(piece)
        except FileNotFoundError:
            return None
        return digest.hexdigest()
