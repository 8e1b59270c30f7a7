"""Finds datasets by the words that describe them, for `search` and for the catalog."""

from collections.abc import Iterable

from esker.contract.references import Reference
from esker.hub.errors import DamagedHub
from esker.hub.protocol import Hub
from esker.hub.releases import Release, resolve
from esker.reading.results import FoundDataset


def searchable_text(release: Release, field_names: Iterable[str] = ()) -> str:
    """What a search looks in. It is in lower case, since the catalog's script searches it too."""
    texts = (str(release.dataset), release.manifest.title, release.manifest.description, *field_names)
    return " ".join(filter(None, texts)).lower()


def matches(text: str, query: str) -> bool:
    """Whether every word of the query occurs in the text, whatever its case."""
    return all(word in text.casefold() for word in query.casefold().split())


def search_hub(hub: Hub, query: str) -> tuple[list[FoundDataset], list[DamagedHub]]:
    """The latest release of each dataset that matches, and the errors of the datasets that are damaged."""
    found, errors = [], []
    for dataset in hub.datasets():
        try:
            if not (head := hub.state(dataset)) or not head.summary.live:
                continue
            release = resolve(hub, Reference(dataset), head)
            if matches(searchable_text(release), query):
                facts = release.manifest.model_dump(include=set(FoundDataset.model_fields))
                found.append(FoundDataset(dataset=str(dataset), version=release.version, **facts))
        except DamagedHub as error:
            errors.append(error)
    return found, errors
