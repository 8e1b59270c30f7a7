"""Renders the catalog's pages from templates/catalog/.

A project may hold a copy of any earlier template, so a name that templates were once given keeps its meaning.
"""

from collections import Counter
from pathlib import Path

from esker.contract.log import Entry
from esker.contract.references import Dataset, Reference, Version
from esker.contract.schema_json import shape_of, type_name
from esker.hub.errors import NotOnHub
from esker.hub.releases import Release
from esker.reading.search import matches
from esker.server.catalog.changes import ReleaseChanges, changes_of
from esker.server.catalog.chart import plots_of
from esker.server.catalog.data import CatalogData, Listing
from esker.server.catalog.discovery import dataset_markup
from esker.server.catalog.facts import FILTERS, fields_of, freshness_of
from esker.server.catalog.feeds import Feeds
from esker.server.catalog.graph import left_to_right, top_to_bottom
from esker.server.catalog.lineage import LineageFinder
from esker.server.catalog.links import Links
from esker.server.catalog.typescript import RowConversion
from esker.server.rows.cells import cell_text
from esker.server.rows.comparisons import Comparisons
from esker.server.rows.query import TESTS, RowQuery
from esker.server.rows.records import LIVE_ROWS, STATIC_ROWS, RowPage, page_size
from esker.server.rows.static_csv import CsvNote
from esker.server.uploads.inspector import Inspector, is_small
from esker.support.errors import EskerError, LimitExceeded
from esker.support.templates import TemplateFiles

ASSET_TYPES = {"catalog.css": "text/css", "catalog.js": "text/javascript", "icon.svg": "image/svg+xml"}


class Catalog:
    def __init__(self, data: CatalogData, inspector: Inspector, comparisons: Comparisons, project_root: Path) -> None:
        self.data, self._inspector, self._comparisons = data, inspector, comparisons
        self.feeds, self._lineage = Feeds(data, comparisons), LineageFinder(data, inspector)
        self._templates = TemplateFiles(project_root)
        self._templates.environment.filters.update(FILTERS, cell_text=cell_text)

    def follow(self, dataset: Dataset, entry: Entry) -> None:
        """After a change through the server. A large release is compared now, to be ready when a feed is read."""
        self._comparisons.forget_purged(dataset, entry.summary.purged)
        if (release := Release.of(entry)) and not is_small(release.manifest):
            self._changes(release, entry, wait=False)

    def forget_purged(self, dataset: Dataset, purged: list[Release]) -> None:
        """Deletes the rows of these releases from the caches."""
        self._comparisons.forget_purged(dataset, {release.number for release in purged})
        for release in purged:
            self._inspector.profiles.delete(release.manifest)

    def asset(self, name: str) -> str:
        """panels.css follows catalog.css as one file, so a project that replaces catalog.css still has it."""
        names = (name, "panels.css") if name == "catalog.css" else (name,)
        return "\n".join(self._templates.render(f"catalog/assets/{each}") for each in names)

    def error_page(self, links: Links, heading: str, message: str) -> str:
        return self._templates.render("catalog/error.html", links=links, heading=heading, message=message)

    def sign_in_page(self, links: Links, reason: str | None, destination: str) -> str:
        return self._templates.render("catalog/sign_in.html", links=links, reason=reason, destination=destination)

    def rows_page(self, links: Links, release: Release, query: RowQuery, found: RowPage | EskerError) -> str:
        """A live page of rows, or of why there are none. Either way it has the form, to ask again."""
        fields, problem = fields_of(shape_of(self.data.schema(release))), None
        if isinstance(found, EskerError):
            # Only the administrator can raise a limit.
            remedy = None if isinstance(found, LimitExceeded) else found.remedy
            problem = "; ".join(filter(None, (found.message, remedy)))
        return self._templates.render(
            "catalog/rows.html",
            links=links,
            view=self.data.view(Reference(release.dataset, release.version, release.number)),
            manifest=release.manifest,
            fields=fields,
            query=query,
            tests=TESTS,
            size=page_size(len(fields), LIVE_ROWS),
            page=None if problem else found,
            problem=problem,
        )

    def list_page(self, links: Links, listing: Listing, owner: str | None = None, query: str = "") -> str:
        owned = [card for card in listing.cards if owner in (None, card.dataset.owner)]
        if owner and not owned:
            raise NotOnHub(f"{owner} has published nothing here")
        return self._templates.render(
            "catalog/list.html",
            links=links,
            owner=owner,
            query=query,
            cards=(cards := [card for card in owned if matches(card.words, query)]),
            all_cards=owned,
            found={card.dataset for card in cards},
            owners=sorted(Counter(card.dataset.owner for card in owned).items()),
            unreadable=[dataset for dataset in listing.unreadable if owner in (None, dataset.owner)],
        )

    def dataset_page(self, links: Links, reference: Reference, listing: Listing, csv: CsvNote | None = None) -> str:
        """The page of the one release that the reference means. Every link to its rows names that release."""
        view = self.data.view(reference)
        release, links = view.release, links.of(view)
        # An exact address lists what led up to it, so that later pushes leave its page as it is.
        history, older = self.data.history.recent(
            release.dataset, release.entry if view.exact else view.head, view.head
        )
        standing = {
            "links": links,
            "view": view,
            "manifest": release.manifest,
            "history": history,
            "history_is_cut": older is not None,
            "older": older,
            "newer": self.data.history.after(release, view.head) if view.exact else None,
            "readers": self._lineage.readers(view, listing),
        }
        if view.is_withdrawn:
            return self._templates.render("catalog/withdrawn.html", **standing)
        shape, profile = shape_of(self.data.schema(release)), self._inspector.profile(release, wait=links.static)
        tree = self._lineage.tree(links, release, listing)
        checked_at = self.data.checked_at(release)
        return self._templates.render(
            "catalog/dataset.html",
            **standing,
            versions=sorted({*view.live_versions, release.version}, key=Version.of, reverse=True),
            freshness=freshness_of(release.manifest, checked_at),
            checked_at=checked_at,
            fields=fields_of(shape),
            key=shape.key,
            interface=type_name(release.dataset.id),
            typescript=RowConversion(shape),
            profile=profile,
            plots=plots_of(profile.charts) if profile and profile.charts else [],
            shown_rows=STATIC_ROWS if links.static else LIVE_ROWS,
            query=RowQuery(),
            tests=TESTS,
            csv=csv,
            has_csv=not links.static or bool(csv and csv.bytes),
            pending=not self._inspector.has_failed(release),
            changes=self._changes(release, view.head, wait=links.static),
            markup=None if view.yanked else dataset_markup(links, view, shape),
            wide=left_to_right(tree),
            narrow=top_to_bottom(tree),
        )

    def _changes(self, release: Release, head: Entry, *, wait: bool) -> ReleaseChanges:
        """Small releases are always waited for."""
        item = self.data.history.item(release, head)
        wait = wait or all(is_small(each.manifest) for each in (release, item.before) if each)
        return changes_of(self._comparisons, release, item, head.summary.purged, None if wait else 0)
