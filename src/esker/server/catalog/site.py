"""Writes the catalog as files. With a copy of the datasets beside them, the site is a read-only hub."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product, takewhile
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
from esker.hub.releases import Release, entries_back, verified_chunks
from esker.server.catalog.data import CatalogData
from esker.server.catalog.links import ASSETS, PAGE, Links, web_url
from esker.server.catalog.pages import ASSET_TYPES, Catalog
from esker.server.catalog.view import ReleaseView
from esker.server.rows.static_csv import StaticCsv
from esker.server.storage import ServerStorage
from esker.server.uploads.inspector import Inspector
from esker.support.errors import PermanentError
from esker.support.events import Events
from esker.support.files import replace_text, replacing

# It is served at any depth, so it can have no relative links.
_NOT_FOUND_PAGE = '<!doctype html>\n<html lang="en">\n<title>Not found</title>\n<h1>Not found</h1>\n</html>\n'


class AnotherHub(PermanentError):
    """The site's folder already holds a different log for this dataset."""


@dataclass
class Site:
    folder: Path
    csv: StaticCsv
    datasets: int = 0
    pages: int = 0
    unreadable: list[str] = field(default_factory=list)

    def write_page(self, path: str, html: str | None) -> None:
        """None deletes a page that an earlier run wrote: its sample may show a release that is now purged."""
        if html is None:
            (self.folder / path / PAGE).unlink(missing_ok=True)
        else:
            replace_text(self.folder / path / PAGE, html)
            self.pages += 1


def write_site(project: Project, store: ServerStorage, folder: Path, pages_only: bool, events: Events) -> Site:
    require_folder(store.hub)
    source, datasets, limits = store.hub, store.hub.datasets(), project.settings.limits
    folder.mkdir(parents=True, exist_ok=True)
    if not pages_only and not (source.folder and source.folder.resolve() == folder):
        # The pages are made from the copy, so that a push meanwhile cannot put them ahead of their downloads.
        store = replace(store, hub=open_store(project, str(folder)))
    inspector = Inspector(store, limits, events)
    site = Site(folder, StaticCsv(store, inspector, limits.site_csv_bytes))
    catalog = Catalog(CatalogData(store.hub), inspector, project.root)

    # Every copy comes before any page, since a page draws its upstream datasets too.
    with events.progress("writing the site", 2 * len(datasets), "steps") as advance:
        steps = partial(_copy, source, store.hub), partial(_write_dataset, site, catalog)
        for step, dataset in product(steps, datasets):
            try:
                if str(dataset) not in site.unreadable:
                    step(dataset)
            except (BadSchema, DamagedHub, NotOnHub) as error:
                events.warn(f"{dataset} is left out: {error.message}")
                site.unreadable.append(str(dataset))
            advance(1)
    _write_lists(site, catalog, datasets)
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


def _write_dataset(site: Site, catalog: Catalog, dataset: Dataset) -> None:
    if not (head := catalog.data.hub.state(dataset)) or not head.summary.versions:
        return
    for release in catalog.data.history.releases(dataset, head):
        _write_release(site, catalog, catalog.data.view(Reference(dataset, release.version, release.number)))
    for version in (*head.summary.versions, None):
        page = _dataset_page(site, catalog, Reference(dataset, version))
        site.write_page(layout.copies_folder(dataset, version), page)


def _write_release(site: Site, catalog: Catalog, view: ReleaseView) -> None:
    """Whatever shows a release's rows belongs in this folder, which a purge empties."""
    folder = site.folder / str(release := view.release)
    if not view.is_withdrawn:
        replace_text(folder / MANIFEST, release.manifest.text())
    elif folder.exists():
        shutil.rmtree(folder)
    site.write_page(str(release), _dataset_page(site, catalog, Reference.parse(str(release))))


def _dataset_page(site: Site, catalog: Catalog, reference: Reference) -> str:
    """Also writes the CSV that the page offers. A release has one while the site has its Parquet."""
    view, csv = catalog.data.view(reference), None
    folder = site.folder / str(release := view.release)
    if not _links(2).of(view).has_files:
        site.csv.delete(folder)
    elif not view.is_withdrawn:
        csv = site.csv.write(release, shape_of(catalog.data.schema(release)), folder)
    return catalog.dataset_page(_links(2), reference, csv)


def _write_lists(site: Site, catalog: Catalog, datasets: list[Dataset]) -> None:
    listing = catalog.data.listing()
    cards = [card for card in listing.cards if card.dataset in datasets and str(card.dataset) not in site.unreadable]
    listing, site.datasets = replace(listing, cards=cards), len(cards)
    owners = {card.dataset.owner for card in cards}
    for owner in {dataset.owner for dataset in datasets}:
        site.write_page(owner, catalog.list_page(_links(1), listing, owner) if owner in owners else None)
    site.write_page("", catalog.list_page(_links(0), listing))
    for name in ASSET_TYPES:
        replace_text(site.folder / ASSETS / name, catalog.asset(name))
    replace_text(site.folder / layout.INDEX, index_text(datasets))
    # Without it, GitHub Pages leaves out every name that starts with an underscore.
    replace_text(site.folder / ".nojekyll", "")
    # Without it, Cloudflare Pages answers every missing path with the index, and readers cannot find a log's end.
    replace_text(site.folder / "404.html", _NOT_FOUND_PAGE)


def _links(depth: int) -> Links:
    return Links(depth, web_url(), static=True)
