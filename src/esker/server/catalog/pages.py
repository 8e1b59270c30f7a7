"""Renders the catalog's pages from templates/catalog/."""

from collections import Counter
from pathlib import Path

from esker.contract.references import Reference
from esker.contract.schema_json import shape_of, type_name
from esker.hub.errors import NotOnHub
from esker.hub.releases import Release
from esker.reading.search import matches
from esker.server.catalog.chart import plots_of
from esker.server.catalog.data import CatalogData, Listing
from esker.server.catalog.facts import FILTERS, fields_of, freshness_of, plural, web_address
from esker.server.catalog.graph import GraphNode, left_to_right, top_to_bottom
from esker.server.catalog.links import Links
from esker.server.catalog.typescript import RowConversion
from esker.server.rows.query import TESTS, RowQuery
from esker.server.rows.records import LIVE_ROWS, STATIC_ROWS, RowPage, page_size
from esker.server.rows.static_csv import CsvNote
from esker.server.uploads.inspector import Inspector
from esker.server.uploads.profile import Profile, SourceSummary
from esker.support.errors import EskerError, LimitExceeded
from esker.support.templates import TemplateFiles

ASSET_TYPES = {"catalog.css": "text/css", "catalog.js": "text/javascript", "icon.svg": "image/svg+xml"}


class Catalog:
    def __init__(self, data: CatalogData, inspector: Inspector, project_root: Path) -> None:
        self.data, self._inspector = data, inspector
        self._templates = TemplateFiles(project_root)
        self._templates.environment.filters.update(FILTERS)

    def asset(self, name: str) -> str:
        return self._templates.render(f"catalog/assets/{name}")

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
            cards=owned,
            found={card.dataset for card in owned if matches(card.words, query)},
            owners=sorted(Counter(card.dataset.owner for card in owned).items()),
            unreadable=[dataset for dataset in listing.unreadable if owner in (None, dataset.owner)],
        )

    def dataset_page(self, links: Links, reference: Reference, csv: CsvNote | None = None) -> str:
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
            "older": older,
            "newer": self.data.history.after(release, view.head) if view.exact else None,
        }
        if view.is_withdrawn:
            return self._templates.render("catalog/withdrawn.html", **standing)
        shape, profile = shape_of(self.data.schema(release)), self._inspector.profile(release, wait=links.static)
        detail = f"{release.version} · {plural(release.manifest.record_count, 'row')}"
        inputs = self._inputs(links, release.dataset.owner, profile, deeper=True)
        tree = GraphNode("this", release.dataset.id, detail, inputs=inputs)
        checked_at = self.data.checked_at(release)
        return self._templates.render(
            "catalog/dataset.html",
            **standing,
            versions=view.live_versions,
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
            pending=not self._inspector.has_failed(release),
            wide=left_to_right(tree),
            narrow=top_to_bottom(tree),
        )

    def _inputs(self, links: Links, owner: str, profile: Profile | None, *, deeper: bool) -> tuple[GraphNode, ...]:
        return tuple(self._node(links, owner, origin, deeper) for origin in (profile.origins if profile else ()))

    def _node(self, links: Links, owner: str, origin: SourceSummary, deeper: bool) -> GraphNode:
        records = plural(origin.records, "record")
        if not origin.upstream:
            parts = (origin.host, plural(origin.batches, "file") if origin.batches > 1 else "", records)
            link = web_address(origin.address)
            return GraphNode("source", origin.name, " · ".join(filter(None, parts)), link)
        if not (release := self.data.upstream(owner, origin.upstream)):
            return GraphNode("dataset", origin.name, f"dataset · {records}")
        owner, profile = release.dataset.owner, self._inspector.profile(release, wait=links.static) if deeper else None
        detail, link = f"{release.version}+r{release.number} · {records}", links.page(owner, release.dataset.id)
        return GraphNode("dataset", origin.name, detail, link, self._inputs(links, owner, profile, deeper=False))
