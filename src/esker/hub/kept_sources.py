"""The files that `keep_source` stores beside a dataset's releases, once for each hash.

A file may serve several releases, and a push may come to rely on one while a purge deletes it. So each looks again
when it is done: the push for files that are missing, and the purge for releases that are new.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from pydantic import ValidationError

from esker.contract.log import Entry, number_of, summary_of
from esker.contract.manifest import SHA256, Artifact
from esker.contract.recipe import LARGEST_RECIPE_BYTES, Recipe
from esker.contract.references import Dataset
from esker.hub import layout
from esker.hub.errors import DamagedHub, UploadGone
from esker.hub.protocol import Hub
from esker.hub.releases import Release, checked_chunks, history
from esker.hub.soundness import is_sound
from esker.hub.store import Store
from esker.support.files import TEMPORARY, temporary_name


def source_chunks(hub: Hub, release: Release, file: Artifact) -> Iterator[bytes]:
    """A kept file in chunks, which may be trusted only once the last has come without an error."""
    path = layout.source_path(release.dataset, file.sha256)
    return checked_chunks(hub.stream(path), file, f"{path}, which {release} keeps,")


def read_recipe(hub: Hub, release: Release) -> Recipe:
    kept = release.manifest.recipe
    assert kept, "only a release under keep_source has one"
    if kept.bytes > LARGEST_RECIPE_BYTES:
        raise DamagedHub(f"the recipe of {release} is larger than {LARGEST_RECIPE_BYTES:,} bytes")
    try:
        return Recipe.model_validate_json(b"".join(source_chunks(hub, release, kept)))
    except ValidationError as error:
        fault = error.errors()[0]
        details = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"]
        raise DamagedHub(f"the recipe of {release} is not one that this Esker reads", details=details) from error


def kept_files(hub: Hub, release: Release) -> list[Artifact]:
    """All that a release keeps, with its recipe last. Empty if it keeps nothing."""
    return [*read_recipe(hub, release).stored, release.manifest.recipe] if release.manifest.recipe else []


def missing_from(store: Store, dataset: Dataset, files: Iterable[Artifact], thorough: bool) -> list[str]:
    """The hashes of the files that the store lacks. Unless `thorough`, one of the right size counts as there."""
    sizes = {item.name: item.size for item in store.list(layout.sources_folder(dataset))}

    def is_there(file: Artifact) -> bool:
        path, size = layout.source_path(dataset, file.sha256), sizes.get(file.sha256)
        return is_sound(store, path, size, file) if thorough else size == file.bytes

    return [file.sha256 for file in files if not is_there(file)]


def require_sources(hub: Hub, release: Release) -> None:
    """Raises unless the hub holds all that a proposed release says that it keeps."""
    if (recipe := release.manifest.recipe) and (
        hub.missing_sources(release.dataset, [recipe]) or hub.missing_sources(release.dataset, kept_files(hub, release))
    ):
        raise UploadGone(f"some of the sources that {release} keeps are not on the hub", remedy="push again")


def source_faults(hub: Hub, entries: Sequence[Entry], advance: Callable[[int], None]) -> Iterator[DamagedHub]:
    """The kept files that are damaged or missing, and those that a purge has left behind."""
    yanked, seen = summary_of(entries[-1] if entries else None).yanked, set[Artifact]()
    for release in filter(None, map(Release.of, entries)):
        if release.number in yanked and yanked[release.number].purged:
            if hub.store and _has_recipe(hub, release):
                yield DamagedHub(f"{release} was purged, but its sources are kept", remedy="run 'esker hub.repair'")
            continue
        files: list[Artifact] = []
        try:
            files = kept_files(hub, release)
        except DamagedHub as fault:
            yield _with_remedy(fault)
        for file in [file for file in files if file not in seen]:
            seen.add(file)
            try:
                for chunk in source_chunks(hub, release, file):
                    advance(len(chunk))
            except DamagedHub as fault:
                yield _with_remedy(fault)


def _with_remedy(fault: DamagedHub) -> DamagedHub:
    remedy = "restore the file from a backup, or purge the release; its rows can still be read"
    return DamagedHub(fault.message, details=fault.details, remedy=remedy)


def _has_recipe(hub: Hub, release: Release) -> bool:
    return bool(release.manifest.recipe and not hub.missing_sources(release.dataset, [release.manifest.recipe]))


class SourceSweep:
    """Deletes the kept files of a dataset that no release needs. Its methods return the paths deleted."""

    def __init__(self, hub: Hub, dataset: Dataset) -> None:
        assert hub.store, "only a hub with a store can delete"
        self._hub, self._store, self._dataset = hub, hub.store, dataset
        self._folder = layout.sources_folder(dataset)
        self._needed: set[str] = set()
        self._read_to = 0

    def purged(self, head: Entry) -> list[str]:
        """What only purged releases keep. A recipe goes last, so one that is still there marks an unfinished purge."""
        numbers = [number for number, yanked in head.summary.yanked.items() if yanked.purged]
        if not numbers or not (names := self._names()):
            return []
        releases = filter(None, (Release.of(self._hub.entry(self._dataset, number)) for number in numbers))
        unfinished = [each for each in releases if each.manifest.recipe and each.manifest.recipe.sha256 in names]
        recipes = {release.manifest.recipe.sha256 for release in unfinished if release.manifest.recipe}
        try:
            hashes = [file.sha256 for release in unfinished for file in kept_files(self._hub, release)]
        except DamagedHub:
            # What it kept is unknown, so all goes that no other release needs. A push at work sends its files again.
            hashes = sorted(filter(SHA256.fullmatch, names))
        deleted = self._delete([sha256 for sha256 in hashes if sha256 not in recipes], names)
        # No push can come to rely on another's recipe, so it is not set aside, where a kill would leave it unnoticed.
        for path in (f"{self._folder}/{sha256}" for sha256 in sorted(recipes - self._needed)):
            self._store.delete(path)
            deleted.append(path)
        return deleted

    def abandoned(self, is_old: Callable[[str], bool]) -> list[str]:
        """What failed pushes and killed writers have left, once it is old."""
        if not (names := self._names()):
            return []
        self._read_log()
        old = [name for name in names if name not in self._needed and is_old(f"{self._folder}/{name}")]
        temporaries = [f"{self._folder}/{name}" for name in old if TEMPORARY.fullmatch(name)]
        for path in temporaries:
            self._store.delete(path)
        return [*temporaries, *self._delete(list(filter(SHA256.fullmatch, old)), set(filter(SHA256.fullmatch, names)))]

    def _names(self) -> set[str]:
        return {item.name for item in self._store.list(self._folder)}

    def _read_log(self) -> None:
        """Notes what the releases that are not purged keep. Only entries that are new are read again."""
        if not self._read_to:
            head = self._hub.state(self._dataset)
            found = history(self._hub, self._dataset, head)
            releases = [release for release, yanked in found if not (yanked and yanked.purged)]
            self._read_to = number_of(head)
        else:
            releases = []
        while entry := self._hub.entry(self._dataset, self._read_to + 1):
            releases += filter(None, [Release.of(entry)])
            self._read_to += 1
        self._needed |= {file.sha256 for release in releases for file in kept_files(self._hub, release)}

    def _delete(self, hashes: Sequence[str], names: Collection[str]) -> list[str]:
        deleted, temporaries = [], list(filter(TEMPORARY.fullmatch, names))
        if hashes:
            self._read_log()
        for sha256 in dict.fromkeys(hashes):
            if sha256 not in self._needed:
                for name in (name for name in temporaries if sha256 in name):
                    self._store.delete(f"{self._folder}/{name}")
                if sha256 in names and self._delete_one(sha256):
                    deleted.append(f"{self._folder}/{sha256}")
        return deleted

    def _delete_one(self, sha256: str) -> bool:
        """The file is set aside, and put back if a release that keeps it was committed meanwhile."""
        path, aside = f"{self._folder}/{sha256}", f"{self._folder}/{temporary_name(sha256)}"
        try:
            self._store.copy(path, aside)
        except FileNotFoundError:
            return False
        self._store.delete(path)
        self._read_log()
        if sha256 in self._needed:
            self._store.copy(aside, path)
        self._store.delete(aside)
        return sha256 not in self._needed
