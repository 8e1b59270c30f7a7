"""esker.lock: the exact release of each dataset that a project reads."""

import hashlib
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from pydantic import PositiveInt, ValidationError, model_validator

from esker.config.project import Project
from esker.contract.manifest import Hash
from esker.contract.names import VersionText
from esker.contract.references import BadReference, Dataset, Reference
from esker.hub.releases import Release
from esker.support.errors import ConfigError, Location
from esker.support.files import replace_text
from esker.support.masking import mask_address
from esker.support.models import Record

LOCK_FILE = "esker.lock"
LOCK_VERSION = 1
_HEADER = "# Written by 'esker add', 'remove' and 'upgrade'. Commit this file; 'esker sync' restores what it lists.\n"


class Locked(Record):
    """One locked dataset. `entry_hash` pins the release's log entry, and through its manifest every other file."""

    reference: str
    hub: str
    version: VersionText
    release: PositiveInt
    content_hash: Hash
    entry_hash: Hash

    @model_validator(mode="after")
    def _reference_parses(self) -> Self:
        try:
            Reference.parse(self.reference)
        except BadReference as error:
            raise ValueError(error.message) from None
        return self

    @classmethod
    def of(cls, asked: Reference, hub: str, release: Release) -> "Locked":
        return cls(
            reference=str(asked),
            hub=hub,
            version=release.version,
            release=release.number,
            content_hash=release.manifest.content_hash,
            entry_hash=f"sha256:{release.entry.sha256}",
        )

    @property
    def dataset(self) -> Dataset:
        return Reference.parse(self.reference).dataset

    @property
    def exact(self) -> Reference:
        return Reference(self.dataset, self.version, self.release)

    def fits(self, reference: Reference) -> bool:
        """Whether a source with this reference reads the locked release. A moment must be the one that was locked."""
        if reference.moment:
            return reference.instant == Reference.parse(self.reference).instant
        return reference.admits(self.version) and reference.release in (None, self.release)

    def pins(self, release: Release) -> bool:
        return self == Locked.of(Reference.parse(self.reference), self.hub, release)


Lock = dict[Dataset, Locked]


def read_lock(project: Project) -> Lock:
    try:
        content = tomllib.loads((project.root / LOCK_FILE).read_bytes().decode("utf-8-sig"))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise _invalid(f"it is not TOML: {error}") from None
    if content.get("lock_version") != LOCK_VERSION:
        message = f"{LOCK_FILE} has lock_version {content.get('lock_version')!r}, and this Esker reads {LOCK_VERSION}"
        raise ConfigError(message, remedy="upgrade Esker", where=Location(LOCK_FILE))
    try:
        listed = [Locked.model_validate(table) for table in content.get("dataset", ())]
    except TypeError:
        raise _invalid("dataset is not a list of tables") from None
    except ValidationError as error:
        fault = error.errors()[0]
        raise _invalid(": ".join([*map(str, fault["loc"]), fault["msg"]])) from None
    lock = {locked.dataset: locked for locked in listed}
    if len(lock) != len(listed):
        raise _invalid("it lists a dataset twice")
    return lock


def _invalid(reason: str) -> ConfigError:
    remedy = "restore it from version control, or delete it and 'esker add' each dataset again"
    return ConfigError(f"{LOCK_FILE} is invalid: {reason}", remedy=remedy, where=Location(LOCK_FILE))


@contextmanager
def changing_lock(project: Project) -> Iterator[Lock]:
    """Yields the lock to change. It is written, whole, only if the block changed it and did not raise."""
    import tomli_w
    from filelock import FileLock

    guard = project.private_folder / f"{LOCK_FILE}.lock"
    if not project.exists:
        # A folder with no project gets nothing but the lock itself.
        guard = project.consumer_cache / "locks" / hashlib.sha256(os.fsencode(project.root.resolve())).hexdigest()
    guard.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(guard):
        before = read_lock(project)
        yield (lock := dict(before))
        if lock != before:
            tables = [f"\n[[dataset]]\n{tomli_w.dumps(lock[dataset].model_dump())}" for dataset in sorted(lock)]
            replace_text(project.root / LOCK_FILE, f"{_HEADER}lock_version = {LOCK_VERSION}\n{''.join(tables)}")


def recorded_hub(project: Project, url: str) -> str:
    """A hub's address as the lock keeps it: without secrets, and relative where the project's own files are."""
    if "://" in url:
        return mask_address(url).rstrip("/")
    return project.settings.hub if url == _resolved(project, project.settings.hub) else project.shown(Path(url))


def locked_hub(project: Project, locked: Locked, flag: str | None = None) -> str:
    """Where a locked dataset is read from. ESKER_HUB_URL overrides the project's own hub, but not others."""
    if flag:
        return project.hub_url(flag)
    own = (project.settings.hub.rstrip("/"), recorded_hub(project, project.hub_url()))
    return project.hub_url() if locked.hub.rstrip("/") in own else _resolved(project, locked.hub)


def _resolved(project: Project, address: str) -> str:
    return address if "://" in address else project.hub_url(str(project.root / Path(address).expanduser()))
