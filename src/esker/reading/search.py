"""Finds datasets by the words that describe them."""

from collections.abc import Iterator

from esker.contract.references import Reference
from esker.hub.errors import DamagedHub
from esker.hub.protocol import Hub
from esker.hub.releases import Release, resolve


def search(hub: Hub, text: str) -> Iterator[Release | DamagedHub]:
    """The latest release of each dataset that matches. A damaged dataset does not hide the others."""
    for dataset in hub.datasets():
        try:
            head = hub.state(dataset)
            if head and head.summary.live and matches(release := resolve(hub, Reference(dataset), head), text):
                yield release
        except DamagedHub as error:
            yield error


def matches(release: Release, text: str) -> bool:
    """Whether every word occurs in the name, title or description, whatever its case."""
    described = f"{release.dataset} {release.manifest.title or ''} {release.manifest.description or ''}".casefold()
    return all(word in described for word in text.casefold().split())
