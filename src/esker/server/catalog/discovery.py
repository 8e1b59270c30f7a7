"""What search engines read: a release as a schema.org Dataset, the sitemap, and robots.txt."""

from typing import Any

from lxml.builder import ElementMaker  # type: ignore[import-not-found]
from lxml.etree import tostring

from esker.contract.fields import Shape
from esker.contract.manifest import DATA, Manifest
from esker.server.catalog.data import Listing
from esker.server.catalog.facts import plural, web_address
from esker.server.catalog.links import Links
from esker.server.catalog.view import ReleaseView

SITEMAP, ROBOTS = "sitemap.xml", "robots.txt"
# The most that the sitemap protocol allows in one file.
_MOST_ADDRESSES = 50_000
# Google's Dataset Search asks for a description of this length.
_SHORTEST, _LONGEST = 50, 5_000
_MOST_VARIABLES = 200
_NAMESPACE = "http://www.sitemaps.org/schemas/sitemap/0.9"


def dataset_markup(links: Links, view: ReleaseView, shape: Shape) -> dict[str, Any]:
    """The JSON-LD of a page. Addresses must be absolute, so they are left out if the site's own is unknown."""
    manifest, terms = view.release.manifest, view.release.manifest.license
    variables = (
        _present({"@type": "PropertyValue", "name": name, "description": field.description, "unitText": field.unit})
        for name, field in list(shape.fields.items())[:_MOST_VARIABLES]
    )
    markup = {
        "@context": "https://schema.org/",
        "@type": "Dataset",
        "name": manifest.title or manifest.domain_id,
        "alternateName": str(view.release.dataset),
        "description": _description(manifest, shape),
        "identifier": manifest.reference,
        "version": f"{manifest.schema_version}+r{manifest.release}",
        "dateModified": manifest.published_at.isoformat(timespec="seconds"),
        "creator": {"@type": "Organization", "name": manifest.owner},
        "creditText": manifest.attribution,
        "license": terms and (web_address(terms) or {"@type": "CreativeWork", "name": terms}),
        "isAccessibleForFree": not links.private,
        "variableMeasured": list(variables),
    }
    return _present(markup | (_addresses(links.absolute(), view) if links.address else {}))


def _addresses(links: Links, view: ReleaseView) -> dict[str, Any]:
    manifest = view.release.manifest
    main = links.page(manifest.owner, manifest.domain_id)
    is_main = view.is_latest and not view.exact
    download = {
        "@type": "DataDownload",
        "encodingFormat": "application/vnd.apache.parquet",
        "contentUrl": links.file(manifest, DATA),
    }
    return {
        "url": main if is_main else links.release(manifest),
        "sameAs": None if is_main else main,
        "includedInDataCatalog": {"@type": "DataCatalog", "name": "Esker catalog", "url": links.page()},
        "distribution": [download] if links.has_files else None,
    }


def _description(manifest: Manifest, shape: Shape) -> str:
    text = (manifest.description or "").strip()
    if len(text) < _SHORTEST:
        table = f"A table of {plural(manifest.record_count, 'row')}, published by {manifest.owner}"
        text = f"{text}\n\n{table} as {manifest.domain_id}. Its fields: {', '.join(shape.fields)}.".strip()
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…"


def _present(members: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value not in (None, "")}


def sitemap(links: Links, listing: Listing) -> str:
    """The front page, and the main page of each live dataset and of its owner."""
    links, xml = links.absolute(), ElementMaker(namespace=_NAMESPACE, nsmap={None: _NAMESPACE})
    changed = {(card.dataset.owner, card.dataset.id): card.manifest.published_at for card in listing.cards}
    urls = [
        xml.url(xml.loc(links.page())),
        *(
            xml.url(xml.loc(links.page(*name)), xml.lastmod(at.isoformat("T", "seconds")))
            for name, at in changed.items()
        ),
        *(xml.url(xml.loc(links.page(owner))) for owner in sorted({owner for owner, _ in changed})),
    ]
    return tostring(xml.urlset(*urls[:_MOST_ADDRESSES]), encoding="utf-8", xml_declaration=True).decode()


def robots(links: Links) -> str:
    """Searches, sorts and filters have no end, and each costs a server work."""
    return f"User-agent: *\nDisallow: /*?\n\nSitemap: {links.address}/{SITEMAP}\n"
