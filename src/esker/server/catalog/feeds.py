"""Atom feeds (RFC 4287) of releases and yanks."""

import heapq
import re
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice

from lxml.builder import ElementMaker  # type: ignore[import-not-found]
from lxml.etree import _Element, tostring

from esker.contract.log import Entry, Yank
from esker.contract.references import Dataset, Reference
from esker.hub.errors import NotOnHub
from esker.hub.releases import Release, newest_entry
from esker.reading.wording import sample_lines
from esker.server.catalog.changes import changes_of
from esker.server.catalog.data import CatalogData
from esker.server.catalog.links import Links
from esker.server.rows.comparisons import Comparisons
from esker.support.errors import PermanentError

MEDIA_TYPE = "application/atom+xml"
MOST_ENTRIES = 100
# How long a live feed waits for the comparisons that it lacks.
_WAIT_SECONDS = 20
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ATOM, _XHTML = (
    ElementMaker(namespace=name, nsmap={None: name})
    for name in ("http://www.w3.org/2005/Atom", "http://www.w3.org/1999/xhtml")
)


@dataclass(frozen=True)
class _News:
    """A release or a yank, with the newest entry of its log."""

    dataset: Dataset
    entry: Entry
    head: Entry


class Feeds:
    def __init__(self, data: CatalogData, comparisons: Comparisons) -> None:
        self._data, self._comparisons = data, comparisons

    def of_dataset(self, links: Links, dataset: Dataset) -> str:
        news = self._news(dataset, newest_entry(self._data.hub, dataset))
        return self._feed(links, (dataset.owner, dataset.id), news)

    def empty(self, links: Links, dataset: Dataset) -> str:
        return self._feed(links, (dataset.owner, dataset.id), iter(()))

    def of_many(self, links: Links, datasets: Sequence[Dataset], owner: str | None = None) -> str:
        """The hub's feed, or an owner's. A damaged dataset must not hide the others."""
        datasets = [dataset for dataset in datasets if owner in (None, dataset.owner)]
        if owner and not datasets and not links.static:
            raise NotOnHub(f"{owner} has published nothing here")
        with ThreadPoolExecutor(8) as pool:
            logs = [self._news(*each) for each in zip(datasets, pool.map(self._head, datasets), strict=True)]
        news = heapq.merge(*map(_until_damage, logs), key=lambda each: each.entry.at, reverse=True)
        return self._feed(links, (owner,) if owner else (), news)

    def _head(self, dataset: Dataset) -> Entry | None:
        with suppress(PermanentError):
            return self._data.hub.state(dataset)
        return None

    def _news(self, dataset: Dataset, head: Entry | None) -> Iterator[_News]:
        if head:
            entries = self._data.history.entries(dataset, head)
            yield from (_News(dataset, entry, head) for entry in entries if entry.kind != "gc")

    def _feed(self, links: Links, names: tuple[str, ...], news: Iterator[_News]) -> str:
        links, listed = links.absolute(), list(islice(news, MOST_ENTRIES))
        deadline, entries = time.monotonic() + _WAIT_SECONDS, []
        for each in listed:
            seconds = None if links.static else max(deadline - time.monotonic(), 0)
            with suppress(PermanentError):
                entries.append(self._entry(links, each, seconds))
        feed = _ATOM.feed(
            _ATOM.id(_urn(f"{links.address or ''}/{'/'.join(names)}")),
            _ATOM.title(f"Releases of {'/'.join(names)}" if names else "Releases on this Esker hub"),
            _ATOM.updated(_date(max((each.entry.at for each in listed), default=datetime.fromtimestamp(0, UTC)))),
            _ATOM.link(rel="self", type=MEDIA_TYPE, href=links.feed(*names)),
            _ATOM.link(rel="alternate", type="text/html", href=links.page(*names)),
            *entries,
        )
        return tostring(feed, encoding="utf-8", xml_declaration=True).decode() + "\n"

    def _entry(self, links: Links, news: _News, seconds: float | None) -> _Element:
        entry = news.entry
        if release := Release.of(entry):
            reference = Reference(news.dataset, release.version, release.number)
            title, (summary, *more), samples = self._release_text(release, news.head, seconds)
        else:
            assert entry.yank
            reference = Reference(news.dataset, entry.yank.version, entry.yank.release)
            title, summary, more, samples = f"{reference} was {_verb(entry.yank)}", _yank_text(entry.yank), [], []
        body = [_XHTML.p(_text(line)) for line in (summary, *more)]
        body += [_XHTML.pre(_text("\n".join(samples)))] if samples else []
        element: _Element = _ATOM.entry(
            # The log's own hash, so that an entry is the same one in every feed and on every mirror.
            _ATOM.id(_urn(entry.sha256)),
            _ATOM.title(_text(title)),
            _ATOM.published(_date(entry.at)),
            _ATOM.updated(_date(entry.at)),
            _ATOM.author(_ATOM.name(news.dataset.owner)),
            _ATOM.link(rel="alternate", type="text/html", href=links.exact(reference)),
            _ATOM.category(term=entry.kind),
            _ATOM.summary(_text(summary)),
            _ATOM.content(_XHTML.div(*body), type="xhtml"),
        )
        return element

    def _release_text(self, release: Release, head: Entry, seconds: float | None) -> tuple[str, list[str], list[str]]:
        """The title, the paragraphs, and the lines of sample rows."""
        item = self._data.history.item(release, head)
        changes = changes_of(self._comparisons, release, item, head.summary.purged, seconds)
        lines = [changes.headline, *changes.notes]
        lines += [f"{item.before} → {release}"] if item.before else []
        lines += [change.message for change in item.changes]
        lines += [f"! {finding}" for finding in changes.rows.findings] if changes.rows else []
        if item.yanked is not None:
            lines.append(f"This release has since been {'purged' if item.purged else 'yanked'}: {item.yanked}")
        title = f"{release}: {release.manifest.title}" if release.manifest.title else str(release)
        return title, lines, list(sample_lines(changes.rows.samples)) if changes.rows else []


def _until_damage(news: Iterator[_News]) -> Iterator[_News]:
    with suppress(PermanentError):
        yield from news


def _verb(yank: Yank) -> str:
    return "restored" if yank.undo else "purged" if yank.purge else "yanked"


def _yank_text(yank: Yank) -> str:
    return f"{_verb(yank).capitalize()}: {yank.reason}" if yank.reason else f"{_verb(yank).capitalize()}."


def _urn(name: str) -> str:
    return uuid.uuid5(uuid.NAMESPACE_URL, name).urn


def _date(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat()


def _text(text: str) -> str:
    """XML has no way to write most control characters."""
    return _NOT_XML.sub("\ufffd", text)
