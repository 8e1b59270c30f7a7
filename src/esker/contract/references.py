"""Versions, the names of published datasets, and the references that pick a release."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from esker.contract.manifest import ARTIFACTS
from esker.contract.names import DATASET_ID, DATASET_ID_FORM, HANDLE, HANDLE_FORM, VERSION
from esker.support.errors import PermanentError

# An id is a folder beside the pages of a static site, and must not be mistaken for a file of the layout.
_RESERVED_IDS = ("index.html", "head.json", *ARTIFACTS)
_LONGEST_ID = 200
_PART = r"(?:0|[1-9][0-9]{0,17})"
_SELECTOR = re.compile(
    rf"\^(?P<range>{_PART}(?:\.{_PART}){{0,2}})"
    rf"|(?P<version>{_PART}\.{_PART}\.{_PART})(?:\+r(?P<release>[1-9][0-9]{{0,17}}))?"
    r"|(?P<moment>[0-9]{4}-[0-9]{2}-[0-9]{2}(?:T[0-9]{2}:[0-9:.]+(?:Z|[+-][0-9:]+)?)?)"
)
_FORMS = "write owner/id, owner/id@1.2.0, owner/id@^1.2, owner/id@1.2.0+r7 or owner/id@2026-11-03"


class BadReference(PermanentError):
    pass


class Version(NamedTuple):
    major: int
    minor: int = 0
    patch: int = 0

    @classmethod
    def of(cls, text: str) -> "Version":
        if not VERSION.fullmatch(text):
            raise BadReference(f"{text!r} is not a version such as 1.2.0")
        return cls(*map(int, text.split(".")))


def highest(versions: Iterable[str]) -> str | None:
    return max(versions, key=Version.of, default=None)


@dataclass(frozen=True, order=True)
class Dataset:
    """A published dataset's name, `owner/id`. It is validated when made, so it is safe to use as a path."""

    owner: str
    id: str

    def __post_init__(self) -> None:
        if not HANDLE.fullmatch(self.owner):
            raise BadReference(f"{self.owner!r} is not {HANDLE_FORM}")
        if not DATASET_ID.fullmatch(self.id):
            raise BadReference(f"{self.id!r} is not {DATASET_ID_FORM}")
        if self.id in _RESERVED_IDS:
            raise BadReference(f"the id {self.id!r} is reserved for a file of the hub", remedy="choose another id")
        if len(self.id) > _LONGEST_ID:
            raise BadReference(f"an id has at most {_LONGEST_ID} characters", remedy="choose a shorter id")

    def __str__(self) -> str:
        return f"{self.owner}/{self.id}"


@dataclass(frozen=True)
class Reference:
    """Selects a release: `owner/id`, optionally followed by `@version`, `@^range`, `@version+rN` or `@moment`."""

    dataset: Dataset
    version: str | None = None
    release: int | None = None
    range: str | None = None
    # A day or an instant, as it was written.
    moment: str | None = None

    def __post_init__(self) -> None:
        if self.moment:
            _instant_of(self.moment)

    @classmethod
    def parse(cls, text: str) -> "Reference":
        name, at, selector = text.partition("@")
        owner, slash, id = name.partition("/")
        match = _SELECTOR.fullmatch(selector)
        if not slash or (at and not match):
            raise BadReference(f"{text!r} is not a reference", remedy=_FORMS)
        if not match:
            return cls(Dataset(owner, id))
        release = int(match["release"]) if match["release"] else None
        return cls(Dataset(owner, id), match["version"], release, match["range"], match["moment"])

    @property
    def instant(self) -> datetime | None:
        return _instant_of(self.moment) if self.moment else None

    @property
    def is_final(self) -> bool:
        """Whether no push or yank can change which release it means."""
        return bool(self.release or (self.instant and self.instant < datetime.now(UTC)))

    def admits(self, version: str) -> bool:
        """Whether the version fits. A range stays within its major version, even for 0.x."""
        if self.range:
            lowest, candidate = Version(*map(int, self.range.split("."))), Version.of(version)
            return candidate.major == lowest.major and candidate >= lowest
        return self.version in (None, version)

    def __str__(self) -> str:
        selector = f"^{self.range}" if self.range else self.version or self.moment
        return f"{self.dataset}{f'@{selector}' if selector else ''}{f'+r{self.release}' if self.release else ''}"


def _instant_of(moment: str) -> datetime:
    """A day stands for its end in UTC."""
    try:
        instant = datetime.fromisoformat(moment if "T" in moment else f"{moment}T23:59:59.999999Z")
    except ValueError:
        remedy = "write it as 2026-11-03 (year, month, day) or 2026-11-03T12:00:00Z"
        raise BadReference(f"{moment!r} is not a day or an instant", remedy=remedy) from None
    if not instant.tzinfo:
        raise BadReference(f"{moment!r} has no time zone", remedy=f"write {moment}Z for UTC, or add an offset")
    return instant
