"""The subject of a dataset's page: one exact release, and where it stands in the log."""

from dataclasses import dataclass

from esker.contract.log import Entry, Yanked
from esker.contract.references import Version, highest
from esker.hub.releases import Release


@dataclass(frozen=True)
class ReleaseView:
    """`head` is the log's newest entry. `exact` is set if the address names the release, and not only its version."""

    release: Release
    head: Entry
    exact: bool
    archived: bool

    @property
    def yanked(self) -> Yanked | None:
        return self.head.summary.yanked.get(self.release.number)

    @property
    def mark(self) -> str | None:
        return ("purged" if self.yanked.purged else "yanked") if self.yanked else None

    @property
    def is_live(self) -> bool:
        """Whether readers of its version get this release."""
        return self.head.summary.live.get(self.release.version) == self.release.number

    @property
    def is_latest(self) -> bool:
        return self.is_live and self.release.version == self.latest_version

    @property
    def latest_version(self) -> str | None:
        return highest(self.head.summary.live)

    @property
    def live_versions(self) -> list[str]:
        return sorted(self.head.summary.live, key=Version.of, reverse=True)

    @property
    def is_withdrawn(self) -> bool:
        """Whether the page may show no rows: the release is purged, or a version's address has only yanked ones."""
        return bool(self.yanked and (self.yanked.purged or not self.exact))
