"""Finds what is wrong with a dataset's archives, for hub.verify and hub.repair."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from esker.contract.log import summary_of
from esker.hub import layout
from esker.hub.archive.archives import Archives
from esker.hub.archive.sweeping import dead_archives
from esker.hub.errors import DamagedHub
from esker.hub.releases import Release


@dataclass
class ArchiveCheck:
    """`held` has the numbers of the archived releases, and `proved` of those that were restored and compared."""

    held: set[int] = field(default_factory=set)
    proved: set[int] = field(default_factory=set)
    faults: list[DamagedHub] = field(default_factory=list)


def check_archives(archives: Archives, releases: Iterable[Release]) -> ArchiveCheck:
    check, by_number = ArchiveCheck(), {release.number: release for release in releases}
    purged = summary_of(archives.head).purged
    for archive in archives:
        folder = layout.archive_folder(archive.dataset, archive.record.id)
        try:
            check.held |= archive.index.releases.keys()
            for name in archive.record.files:
                archive.file(name)
            for number in archive.index.releases.keys() - purged:
                archive.contents.prove(by_number[number])
                check.proved.add(number)
        except DamagedHub as fault:
            check.faults.append(
                DamagedHub(fault.message, remedy=f"restore {folder} from a backup or a copy of the hub")
            )
    return check


def purged_remains(archives: Archives, check: ArchiveCheck) -> Iterator[str]:
    """Where the rows of purged releases may still be. An Esker that knows no archives leaves them when it purges."""
    purged = summary_of(archives.head).purged
    yield from (f"r{number} was purged, but is still in an archive" for number in sorted(check.held & purged))
    if purged and archives.hub.store:
        for folder in dead_archives(archives.hub, archives.dataset, archives.head):
            yield f"{folder} is no longer used, and may hold purged rows"
