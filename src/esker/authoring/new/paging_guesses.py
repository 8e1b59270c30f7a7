"""What the first reply of an API suggests: how the next page may be asked for."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

from esker.formats.paths import ABSENT, path_steps
from esker.formats.signals import Signal
from esker.sources.fetch.page import Page
from esker.sources.fetch.request import query_of

SourceKeys = dict[str, Any]

_SIZES = re.compile(r"[$_]?(limit|top|rows|size|perpage|pagesize|maxresults|resultrecordcount)")
_CURSORS = ("cursor", "after", "pageToken", "page_token", "start_cursor", "pagination_token", "token", "next")
_PAGE_NUMBERS = ("page", "pageNumber", "page_number", "page[number]", "pageNo", "p")
_OFFSETS = ("offset", "skip", "start", "$skip", "$offset", "resultOffset", "startIndex", "startAt", "from")
_LAST_IDS = ("starting_after", "after", "after_id", "since_id")
# The parameters that some APIs count from 0 and others from 1, with the less usual start.
_OTHER_STARTS = (("page", "page", 0), ("page", "pageNumber", 0), ("offset", "start", 1), ("offset", "startIndex", 1))
_SOCRATA_PATH = re.compile(r"/resource/[a-z0-9]{4}-[a-z0-9]{4}(\.\w+)?$")
_SOCRATA_LIMIT = 1_000


def is_socrata(page: Page) -> bool:
    """Socrata cuts a reply off at `$limit`, and does not say so."""
    url = page.reply.url
    named = "x-soda2-fields" in page.reply.headers or "$limit" in dict(query_of(url))
    return named or bool(_SOCRATA_PATH.search(urlsplit(url).path))


def size_asked_for(page: Page) -> int | None:
    sizes = (value for name, value in query_of(page.reply.url) if _SIZES.fullmatch(_plain(name)) and value.isdecimal())
    return next(map(int, sizes), _SOCRATA_LIMIT if is_socrata(page) else None)


def guesses(page: Page, more: Sequence[Signal]) -> Iterator[SourceKeys]:
    """Source keys that may page the API, the likeliest first. `more` are the signals that say there is more."""
    if is_socrata(page):
        yield from _socrata(page)
        return
    flags = [signal.path for signal in more if signal.kind == "has_more"]
    options = [*_links(more), *_likeliest_first(page, more, _parameters(page, more))]
    # A link in a list, as OGC and Atom have, moves when a later page gains a link to the one before.
    for paginate in sorted(options, key=lambda option: option["by"] == "next_url" and "[" in option["next"]):
        yield {"paginate": paginate | ({"has_more": flags[0]} if flags else {})}


def _socrata(page: Page) -> Iterator[SourceKeys]:
    paging = {"paginate": {"by": "offset", "param": "$offset"}}
    if "$order" not in dict(query_of(page.reply.url)):
        # Without an order, pages may overlap. A grouped query has no :id, and is refused.
        yield {"url_params": {"$order": ":id"}} | paging
    yield paging


def _links(more: Sequence[Signal]) -> Iterator[SourceKeys]:
    if any(signal.kind == "link_header" for signal in more):
        yield {"by": "link_header"}
    yield from ({"by": "next_url", "next": signal.path} for signal in more if signal.kind == "next_url")


def _parameters(page: Page, more: Sequence[Signal]) -> Iterator[SourceKeys]:
    for signal in more:
        if signal.kind == "cursor" and signal in page.document.signals:
            key = path_steps(signal.path)[-1]
            # nextPageToken is sent back as pageToken, and next_offset as offset.
            stem = re.sub(r"^next[_-]?(.)", lambda found: found[1].lower(), key)
            names = dict.fromkeys((stem, key, *_CURSORS))
            yield from ({"by": "cursor", "next": signal.path, "param": name} for name in names)
    yield from ({"by": "page", "param": name} for name in _PAGE_NUMBERS)
    yield from ({"by": "offset", "param": name} for name in _OFFSETS)
    if page.document.at(last_id := f"{page.file.options.records or ''}[-1].id") is not ABSENT:
        yield from ({"by": "cursor", "next": last_id, "param": name} for name in _LAST_IDS)
    yield from ({"by": by, "param": name, "start": start} for by, name, start in _OTHER_STARTS)


def _likeliest_first(page: Page, more: Sequence[Signal], options: Iterable[SourceKeys]) -> list[SourceKeys]:
    """Cursors that the reply gives come first, and then parameters that the address or the reply names."""
    addresses = [page.reply.url, *(str(signal.value) for signal in more if signal.kind == "next_url")]
    named = {*page.document.members, *(name for address in addresses for name, _ in query_of(address))}
    paths = {signal.path for signal in more}
    if any(path.endswith("exceededTransferLimit") for path in paths):
        named.add("resultOffset")
    return sorted(options, key=lambda option: (option.get("next") not in paths, option["param"] not in named))


def _plain(name: str) -> str:
    return re.sub(r"[-_\[\]]", "", name.lower())
