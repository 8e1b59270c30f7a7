"""Follows lineage across the hub: the releases that one was made from, and the datasets made from it."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from pydantic import ValidationError

from esker.contract.lineage import Lineage, Upstream
from esker.contract.log import Entry
from esker.contract.manifest import LINEAGE, Manifest
from esker.contract.references import Dataset, Reference
from esker.hub.archive.archives import read_file
from esker.hub.releases import Release
from esker.server.catalog.data import CatalogData, Listing
from esker.server.catalog.facts import plural, web_address
from esker.server.catalog.graph import GraphNode
from esker.server.catalog.links import Links
from esker.server.catalog.view import ReleaseView
from esker.server.uploads.inspector import Inspector
from esker.server.uploads.profile import SourceSummary, origins_of
from esker.support.errors import PermanentError

_LEVELS = 2
# A larger lineage.json is left to the worker that profiles its release.
_READ_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Dependent:
    """The latest release of a dataset, and the release of an input that it was `made_from`."""

    manifest: Manifest
    made_from: ReleaseView


class LineageFinder:
    def __init__(self, data: CatalogData, inspector: Inspector) -> None:
        self._data, self._inspector = data, inspector
        self._read = lru_cache(maxsize=8192)(self._read_origins)
        self._by_input: tuple[Listing, dict[str, list[tuple[Release, Upstream]]]] | None = None

    def tree(self, links: Links, release: Release, listing: Listing) -> GraphNode:
        detail = f"{release.version}+r{release.number} · {plural(release.manifest.record_count, 'row')}"
        return GraphNode("this", release.dataset.id, detail, inputs=self._inputs(links, release, listing, _LEVELS))

    def readers(self, view: ReleaseView, listing: Listing) -> list[Dependent]:
        """The datasets whose latest release was made from this dataset or, at an exact address, from this release."""
        dataset, found = view.release.dataset, {}
        for release, upstream in self._readers_by_input(listing).get(dataset.id, ()):
            used = self._published(upstream, release, listing)
            if used and used.release.dataset == dataset and (used.release == view.release or not view.exact):
                found[str(release), used.release.number] = Dependent(release.manifest, used)
        return list(found.values())

    def _inputs(self, links: Links, release: Release, listing: Listing, levels: int) -> tuple[GraphNode, ...]:
        origins = self._origins(release, wait=links.static)
        return tuple(self._node(links, origin, release, listing, levels - 1) for origin in origins)

    def _node(self, links: Links, origin: SourceSummary, reader: Release, listing: Listing, levels: int) -> GraphNode:
        records = plural(origin.records, "record") if origin.batches else ""
        if not (upstream := origin.upstream):
            files = plural(origin.batches, "file") if origin.batches > 1 else ""
            return GraphNode("source", origin.name, _dotted(origin.host, files, records), web_address(origin.address))
        if not (view := self._published(upstream, reader, listing)):
            behind = [self._node(links, _named(each), reader, listing, 0) for each in upstream.built_from]
            detail, cut = _dotted("not on this hub", records), bool(behind) and not levels
            return GraphNode("dataset", origin.name, detail, inputs=tuple(behind) if levels else (), more=cut)
        release, mark = view.release, view.mark
        return GraphNode(
            "dataset",
            origin.name if release.dataset.owner == reader.dataset.owner else str(release.dataset),
            _dotted(f"{release.version}+r{release.number}", records),
            links.release(release.manifest),
            self._inputs(links, release, listing, levels) if levels and mark != "purged" else (),
            mark=mark,
            more=not levels and mark != "purged",
        )

    def _published(self, upstream: Upstream, reader: Release, listing: Listing) -> ReleaseView | None:
        """The release with the very bytes that were read. A local output names no owner, so each is tried."""
        others = [dataset.owner for dataset in listing.datasets if dataset.id == upstream.id]
        for owner in [upstream.owner] if upstream.owner else dict.fromkeys([reader.dataset.owner, *others]):
            with suppress(PermanentError):
                if reference := self._reference(Dataset(owner, upstream.id), upstream, reader):
                    view = self._data.view(reference)
                    if view.release.manifest.content_hash == upstream.content_hash:
                        return view
        return None

    def _reference(self, dataset: Dataset, upstream: Upstream, reader: Release) -> Reference | None:
        """Of several releases with an output's bytes, the last one before its reader, or else the first."""
        if upstream.release:
            return Reference(dataset, upstream.version, upstream.release)
        found = None
        for release in self._data.history.releases(dataset, head) if (head := self._data.hub.state(dataset)) else ():
            if release.manifest.content_hash == upstream.content_hash:
                found = Reference(dataset, release.version, release.number)
                if release.manifest.published_at <= reader.manifest.published_at:
                    break
        return found

    def _readers_by_input(self, listing: Listing) -> dict[str, list[tuple[Release, Upstream]]]:
        if (kept := self._by_input) and kept[0] is listing:
            return kept[1]
        releases, found = [card.release for card in listing.cards], defaultdict(list)
        with ThreadPoolExecutor(8) as pool:
            for release, origins in zip(releases, pool.map(self._origins, releases), strict=True):
                for upstream in filter(None, (origin.upstream for origin in origins)):
                    for each in (upstream, *upstream.built_from):
                        found[each.id].append((release, each))
        self._by_input = (listing, found)
        return found

    def _origins(self, release: Release, *, wait: bool = False) -> tuple[SourceSummary, ...]:
        """Empty if the lineage cannot be read, which must not spoil another dataset's page."""
        if (file := release.manifest.artifacts.get(LINEAGE)) and file.bytes > _READ_BYTES:
            profile = self._inspector.profile(release, wait=wait)
            return profile.origins if profile else ()
        with suppress(PermanentError, ValidationError):
            return self._read(release.entry.stored)
        return ()

    def _read_origins(self, stored_entry: bytes) -> tuple[SourceSummary, ...]:
        release = Release.of(Entry.parse(stored_entry))
        assert release
        lineage = Lineage.model_validate_json(read_file(self._data.hub, release, LINEAGE))
        origins = origins_of(lineage)
        drawn = {
            each for origin in origins if origin.upstream for each in (origin.upstream, *origin.upstream.built_from)
        }
        # These only gave a `for_each` its values, or are summed up among the other sources.
        return (*origins, *(_named(upstream) for upstream in lineage.upstreams if upstream not in drawn))


def _named(upstream: Upstream) -> SourceSummary:
    return SourceSummary(name=upstream.id, batches=0, records=0, upstream=upstream)


def _dotted(*parts: str) -> str:
    return " · ".join(filter(None, parts))
