"""Writes the catalog as files. With a copy of the datasets beside them, the site is a read-only hub."""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from pathlib import Path

from esker.config.project import Project
from esker.contract.log import number_of
from esker.contract.manifest import MANIFEST, UPLOADED
from esker.contract.references import Dataset, Reference
from esker.contract.schema_json import BadSchema, shape_of
from esker.hub import layout
from esker.hub.archive.archives import Archives, archive_records
from esker.hub.archive.sweeping import delete_archived_files, delete_dead_archives
from esker.hub.backends.static_site import index_text
from esker.hub.backends.storage import StorageHub
from esker.hub.backends.table import open_store, require_folder
from esker.hub.copies import Copies
from esker.hub.errors import DamagedHub, NotOnHub
from esker.hub.heartbeat import read_heartbeat
from esker.hub.kept_sources import kept_files, source_chunks
from esker.hub.layout import PAGE
from esker.hub.releases import Release, entries_back, verified_chunks
from esker.server.catalog.data import CatalogData, Listing
from esker.server.catalog.discovery import SITEMAP, sitemap
from esker.server.catalog.hosts import host_files
from esker.server.catalog.left_out import delete_purged, purged_uploads, readable_entries
from esker.server.catalog.links import ASSETS, CSV, FEED, Links, web_url
from esker.server.catalog.pages import ASSET_TYPES, Catalog
from esker.server.rows.comparisons import Comparisons
from esker.server.rows.static_csv import StaticCsv
from esker.server.storage import ServerStorage
from esker.server.uploads.inspector import Inspector
from esker.support.errors import PermanentError
from esker.support.events import Events
from esker.support.files import replace_text, replacing


class AnotherHub(PermanentError):
    """The site's folder already holds a different log for this dataset."""


@dataclass
class Site:
    """`is_overlay` is set if the folder is to be uploaded over the store's own files."""

    folder: Path
    csv: StaticCsv
    is_overlay: bool
    datasets: int = 0
    pages: int = 0
    unreadable: list[str] = field(default_factory=list)

    def write_page(self, path: str, html: str) -> None:
        replace_text(self.folder / path / PAGE, html)
        self.pages += 1

    def clear_release(self, release: Release) -> None:
        """Whatever shows a release's rows belongs in its own folder, which a purge empties."""
        if (folder := self.folder / str(release)).exists():
            shutil.rmtree(folder)
        if self.is_overlay:
            # An upload replaces files and deletes none, so an earlier upload's rows must be written over.
            replace_text(folder / CSV, "")


def write_site(project: Project, store: ServerStorage, folder: Path, pages_only: bool, events: Events) -> Site:
    require_folder(store.hub)
    source, datasets, limits = store.hub, store.hub.datasets(), project.settings.limits
    folder.mkdir(parents=True, exist_ok=True)
    if not pages_only and not (source.folder and source.folder.resolve() == folder):
        # The pages are made from the copy, so that a push meanwhile cannot put them ahead of their downloads.
        store = replace(store, hub=open_store(project, str(folder)))
    inspector = Inspector(store, limits, events)
    site = Site(folder, StaticCsv(store, inspector, limits.site_csv_bytes), pages_only)
    catalog = Catalog(CatalogData(store.hub), inspector, Comparisons(store, inspector, limits, events), project.root)

    def for_each_dataset(step: Callable[[Dataset], None]) -> None:
        for dataset in datasets:
            try:
                if str(dataset) not in site.unreadable:
                    step(dataset)
            except (BadSchema, DamagedHub, NotOnHub) as error:
                events.warn(f"{dataset} is left out: {error.message}")
                site.unreadable.append(str(dataset))
                _leave_out(site, catalog, source, store.hub, dataset)
            advance(1)

    # Every copy comes before any page, since a page names other datasets too.
    with events.progress("writing the site", 2 * len(datasets), "steps") as advance:
        for_each_dataset(partial(_copy, source, store.hub))
        for_each_dataset(partial(_write_dataset, site, catalog, _listing(site, catalog, datasets)))
    _write_lists(site, catalog, _listing(site, catalog, datasets))
    return site


def _copy(source: StorageHub, copy: StorageHub, dataset: Dataset) -> None:
    """Add what the copy lacks, each release's files or archive before its entry."""
    if copy is source or not (head := source.state(dataset)):
        return
    source.require_no_loss(dataset, head)
    copied = copy.state(dataset)
    if copied and (not (same := source.entry(dataset, copied.number)) or same.stored != copied.stored):
        raise AnotherHub(f"{copy.url} holds another hub's {dataset}", remedy="write the site to a new folder")
    missing = list(takewhile(lambda entry: entry.number > number_of(copied), entries_back(source, dataset, head)))
    with Archives(source, dataset, head) as archives:
        for archive in archives:
            if archive.record not in archive_records(copy, dataset, copied).values():
                for name in archive.record.files:
                    _write(copy, layout.archive_path(dataset, archive.record.id, name), archive.chunks(name))
        for entry in reversed(missing):
            release = Release.of(entry)
            if release and release.number not in head.summary.purged and not archives.holding(release):
                for name in set(UPLOADED) & set(release.manifest.artifacts):
                    _write(copy, release.path(name), verified_chunks(source, release, name))
            if release and release.number not in head.summary.purged:
                _copy_sources(source, copy, release)
            copy.store.replace(layout.entry_path(dataset, entry.number), entry.stored)
    Copies(copy, dataset).refresh()
    delete_archived_files(copy, dataset, head)
    delete_dead_archives(copy, dataset, head)
    if heartbeat := read_heartbeat(source, dataset):
        copy.write_heartbeat(dataset, heartbeat)


def _copy_sources(source: StorageHub, copy: StorageHub, release: Release) -> None:
    files = {file.sha256: file for file in kept_files(source, release)}
    for sha256 in copy.missing_sources(release.dataset, list(files.values())) if files else ():
        _write(copy, layout.source_path(release.dataset, sha256), source_chunks(source, release, files[sha256]))


def _write(copy: StorageHub, path: str, chunks: Iterable[bytes]) -> None:
    with replacing(Path(copy.url, path)) as temporary, temporary.open("wb") as file:
        file.writelines(chunks)


def _write_dataset(site: Site, catalog: Catalog, listing: Listing, dataset: Dataset) -> None:
    if not (head := catalog.data.hub.state(dataset)) or not head.summary.versions:
        return
    for release in catalog.data.history.releases(dataset, head):
        if release.number in head.summary.purged:
            site.clear_release(release)
            catalog.forget_purged(dataset, [release])
        else:
            replace_text(site.folder / str(release) / MANIFEST, release.manifest.text())
        site.write_page(str(release), _dataset_page(site, catalog, listing, Reference.parse(str(release))))
    for version in (*head.summary.versions, None):
        page = _dataset_page(site, catalog, listing, Reference(dataset, version))
        site.write_page(layout.copies_folder(dataset, version), page)
    replace_text(site.folder / str(dataset) / FEED, catalog.feeds.of_dataset(_links(2), dataset))


def _dataset_page(site: Site, catalog: Catalog, listing: Listing, reference: Reference) -> str:
    """Also writes the CSV that the page offers. A release has one while the site has its Parquet."""
    view, csv = catalog.data.view(reference), None
    folder = site.folder / str(release := view.release)
    if not _links(2).of(view).has_files:
        site.csv.delete(folder)
    elif not view.is_withdrawn:
        csv = site.csv.write(release, shape_of(catalog.data.schema(release)), folder)
    return catalog.dataset_page(_links(2), reference, listing, csv)


def _leave_out(site: Site, catalog: Catalog, source: StorageHub, copy: StorageHub, dataset: Dataset) -> None:
    """Replaces what earlier runs wrote of a damaged dataset, since it may show a release that is now purged."""
    entries = readable_entries(source, dataset)
    uploads, copied = purged_uploads(entries), [] if copy is source else readable_entries(copy, dataset)
    releases = list(filter(None, map(Release.of, (*entries, *copied))))
    if copy is not source:
        delete_purged(copy, dataset, uploads)
    catalog.forget_purged(dataset, purged := [release for release in releases if release.upload_id in uploads])
    for release in purged:
        site.clear_release(release)
    written = (site.folder / dataset.owner).glob(f"{dataset.id}@*/{PAGE}")
    paths = {str(dataset), *(f"{dataset.owner}/{page.parent.name}" for page in written)}
    paths |= {path for release in releases for path in (str(release), layout.copies_folder(dataset, release.version))}
    page = catalog.error_page(_links(2), "Left out", f"{dataset} could not be read when this site was written.")
    for path in paths:
        replace_text(site.folder / path / PAGE, page)
    replace_text(site.folder / str(dataset) / FEED, catalog.feeds.empty(_links(2), dataset))


def _listing(site: Site, catalog: Catalog, datasets: list[Dataset]) -> Listing:
    listing = catalog.data.listing()
    unreadable = [each for each in datasets if str(each) in site.unreadable or each in listing.unreadable]
    readable = set(datasets) - set(unreadable)
    return Listing(datasets, [card for card in listing.cards if card.dataset in readable], unreadable)


def _write_lists(site: Site, catalog: Catalog, listing: Listing) -> None:
    site.datasets, owners = len(listing.cards), {card.dataset.owner for card in listing.cards}
    readable = [dataset for dataset in listing.datasets if dataset not in listing.unreadable]
    for owner in {dataset.owner for dataset in listing.datasets}:
        if owner in owners:
            site.write_page(owner, catalog.list_page(_links(1), listing, owner))
        else:
            page = catalog.error_page(_links(1), owner, f"{owner} has no live release here.")
            replace_text(site.folder / owner / PAGE, page)
        replace_text(site.folder / owner / FEED, catalog.feeds.of_many(_links(1), readable, owner))
    site.write_page("", catalog.list_page(links := _links(0), listing))
    files = {
        FEED: catalog.feeds.of_many(links, readable),
        layout.INDEX: index_text(listing.datasets),
        **{f"{ASSETS}/{name}": catalog.asset(name) for name in ASSET_TYPES},
        **host_files(listing.datasets),
    }
    for name, text in files.items():
        replace_text(site.folder / name, text)
    # A sitemap can hold no relative address.
    if links.address:
        replace_text(site.folder / SITEMAP, sitemap(links, listing))
    else:
        (site.folder / SITEMAP).unlink(missing_ok=True)


def _links(depth: int) -> Links:
    return Links(depth, web_url(), static=True)
