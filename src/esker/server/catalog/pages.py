"""Renders the catalog's pages from templates/catalog/."""

from collections import Counter
from pathlib import Path

from esker.contract.references import Reference
from esker.contract.schema_json import shape_of, type_name
from esker.hub.errors import NotOnHub
from esker.reading.search import matches
from esker.server.catalog.data import CatalogData, Listing
from esker.server.catalog.facts import FILTERS, fields_of, freshness_of, plural, web_address
from esker.server.catalog.graph import GraphNode, left_to_right, top_to_bottom
from esker.server.catalog.links import Links
from esker.server.uploads.inspector import Inspector
from esker.server.uploads.profile import Profile, SourceSummary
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

    def list_page(self, links: Links, listing: Listing, owner: str | None = None, query: str = "") -> str:
        owned = [card for card in listing.cards if owner in (None, card.dataset.owner)]
        if owner and not owned:
            raise NotOnHub(f"{owner} has published nothing here")
        return self._templates.render(
            "catalog/list.html",
            links=links,
            owner=owner,
            query=query,
            cards=[card for card in owned if matches(card.words, query)],
            owners=sorted(Counter(card.dataset.owner for card in owned).items()),
            unreadable=[dataset for dataset in listing.unreadable if owner in (None, dataset.owner)],
        )

    def dataset_page(self, links: Links, reference: Reference) -> str:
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
            profile=profile,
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
