"""Finds the releases that were built from a release, by reading the lineage of those published since."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import takewhile

from pydantic import ValidationError

from esker.contract.lineage import Lineage, Upstream
from esker.contract.log import Yanked, summary_of
from esker.contract.manifest import LINEAGE, Manifest
from esker.contract.references import Dataset
from esker.hub.archive.archives import Archives
from esker.hub.protocol import Hub
from esker.hub.releases import Release, entries_back
from esker.support.errors import EskerError, explain

# Clocks differ, and a dataset may have been pushed shortly before the input that it was built from.
_SLACK = timedelta(days=1)


@dataclass(frozen=True)
class Derived:
    """A release, with the datasets that its lineage names."""

    release: Release
    yanked: Yanked | None
    inputs: tuple[Upstream, ...]

    def was_built_from(self, manifest: Manifest) -> bool:
        """An input with no release number was a local output, and is known by its bytes."""
        return any(
            (each.owner or manifest.owner, each.id) == (manifest.owner, manifest.domain_id)
            and (each.release == manifest.release if each.release else each.content_hash == manifest.content_hash)
            for each in self.inputs
        )


@dataclass
class DownstreamReleases:
    """`releases` has the nearest first. `unreadable` says what could not be searched."""

    releases: list[Derived] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


def built_from(hub: Hub, origin: Release) -> DownstreamReleases:
    """Directly or through other releases, yanked ones included."""
    found, readers = DownstreamReleases(), defaultdict(list)
    for dataset in hub.datasets():
        try:
            for derived in _releases_since(hub, dataset, origin.manifest.published_at - _SLACK):
                for id in {each.id for each in derived.inputs}:
                    readers[id].append(derived)
        except (EskerError, ValidationError) as error:
            found.unreadable.append(f"{dataset}: {explain(error).lines()[0]}")
    seen, pending = {str(origin)}, [origin.manifest]
    for manifest in pending:
        for derived in reversed(readers[manifest.domain_id]):
            if str(derived.release) not in seen and derived.was_built_from(manifest):
                seen.add(str(derived.release))
                pending.append(derived.release.manifest)
                found.releases.append(derived)
    return found


def _releases_since(hub: Hub, dataset: Dataset, since: datetime) -> Iterator[Derived]:
    head = hub.state(dataset)
    entries = takewhile(lambda entry: entry.at >= since, entries_back(hub, dataset, head))
    with Archives(hub, dataset, head) as archives:
        for release in filter(None, map(Release.of, entries)):
            yanked = summary_of(head).yanked.get(release.number)
            if not (yanked and yanked.purged):
                lineage = Lineage.model_validate_json(archives.read(release, LINEAGE))
                yield Derived(release, yanked, lineage.upstreams)
