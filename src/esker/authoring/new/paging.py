"""Drafts `records`, `total` and `paginate` for an API: its first reply suggests ways to page, and each is tried."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any, Literal
from urllib.parse import urlsplit

from esker.authoring.new.paging_guesses import SourceKeys, guesses, is_socrata, size_asked_for
from esker.config.addresses import is_http
from esker.config.source import Source
from esker.formats.json_values import dump, from_python
from esker.formats.registry import format_by_extension
from esker.formats.signals import Signal, described, saying_more, signals_in_headers
from esker.sources.chunks import Reading
from esker.sources.fetch.addresses import Address
from esker.sources.fetch.archives import unpacked
from esker.sources.fetch.http import Client
from esker.sources.fetch.page import Page
from esker.sources.fetch.paging import batch_of_reply, pages
from esker.sources.fetch.request import request_for
from esker.sources.inputs import Input
from esker.support.errors import EskerError, PermanentError
from esker.support.events import SILENT, Events

_ADDRESS = Address(0)


class UnsettledPaging(PermanentError):
    pass


def api_options(reading: Reading, events: Events) -> SourceKeys:
    """The source keys that read all of an API; none for a file. Raises if there are pages that it cannot reach."""
    if not _may_be_api(_ADDRESS.url(reading)):
        return {}
    with closing(Client(reading, SILENT)) as client:
        if not (first := _first_page(client, reading)):
            return {}
        keys = _reading_keys(first)
        more = saying_more(first.signals, first.count)
        reasons = list(map(described, more)) or _fills_its_limit(first)
        if not reasons and not is_socrata(first):
            return keys
        if paging := _proved_paging(client, first, keys, more):
            events.note("the source is paged, so all its pages are read; check `paginate` against the API's manual")
            return keys | paging
    if not reasons:
        return keys
    raise UnsettledPaging(
        f"{first.file.label} seems to have more than the {first.count:,} records that came: {', '.join(reasons)}",
        details=["none of the usual ways to ask for a second page gave one, so nothing was drafted"],
        remedy="give the first page's address, or ask for all records at once; else save a reply, "
        "draft from that file, and add `url` and `paginate` as the API's manual says",
    )


def _may_be_api(url: str) -> bool:
    """Spares a plain file, such as a large CSV, one more download."""
    parts = urlsplit(url) if is_http(url) else None
    if not parts:
        return False
    format = format_by_extension(parts.path)
    return not format or bool(format.read_page or parts.query or "/resource/" in parts.path)


def _first_page(client: Client, reading: Reading) -> Page | None:
    """The reply to the address as it was given. None if it is an archive, or shows no sign of being a page."""
    request = request_for(reading, _ADDRESS)
    reply = client.get(request, request.url, request.recorded)
    file = Input.of(reading, SILENT, batch_of_reply(request, reply, _ADDRESS))
    if next(unpacked(file)) is not file.fetched:
        return None
    page, format = Page(file, reply, None), file.format()
    if format.read_page and file.size <= file.limits.document_bytes:
        survey = file.format().survey
        if path := file.options.records or (survey and survey(file).get("records")):
            page.file = Input.of(_with_keys(reading, {"records": path}), SILENT, file.fetched)
    elif not (signals_in_headers(reply.headers, reply.next_link) or is_socrata(page) or size_asked_for(page)):
        return None
    try:
        page.read()
    except EskerError:
        return None  # the survey finds the options that it lacks, or says what is wrong with it
    return page


def _with_keys(reading: Reading, keys: SourceKeys) -> Reading:
    written = reading.source.model_dump(by_alias=True, exclude_unset=True)
    return replace(reading, filled=Source.model_validate(written | keys))


def _reading_keys(first: Page) -> SourceKeys:
    """`records` and `total`. A `count` is taken for the total only if it is more than the page holds."""
    keys = {"records": first.file.options.records} if first.file.options.records else {}
    signals = first.document.signals
    totals = [signal for signal in saying_more(signals, first.count) if signal.kind in ("total", "count")]
    totals += [signal for signal in signals if signal.kind == "total" and signal.value == first.count]
    return keys | ({"total": totals[0].path} if totals and "total" in first.file.format().options else {})


def _fills_its_limit(first: Page) -> list[str]:
    """A reply with no signals at all may still have been cut off at the size that was asked for."""
    if first.signals or first.count != size_asked_for(first):
        return []
    return ["that is as many as the address's limit allows"]


def _proved_paging(client: Client, first: Page, keys: SourceKeys, more: list[Signal]) -> SourceKeys | None:
    """The first guess that gives a second page or, if the reply does not promise one, a clean end."""
    promised = any(signal.kind in ("has_more", "total", "count", "pages") for signal in more)
    ending = []
    for guess in guesses(first, more):
        outcome = _outcome(client, first, keys | guess)
        if outcome == "second page":
            return guess
        if outcome == "end" and not promised:
            # Only the name of a parameter that the API has not shown can be a wrong guess.
            if "param" not in guess["paginate"] or is_socrata(first):
                return guess
            ending.append(guess)
    # If a cursor ends the data under any name, the API takes unknown parameters for filters.
    cursors = [guess for guess in ending if guess["paginate"]["by"] == "cursor"]
    return ending[0] if ending and len(cursors) < 2 else None


def _outcome(client: Client, first: Page, keys: SourceKeys) -> Literal["second page", "end", "wrong"]:
    """Fetches two pages as a build would."""
    reading, doubts = _with_keys(first.file.reading, keys), list[Any]()
    client.events = Events(lambda event: doubts.append(event) if event.doubt else None)
    try:
        files = islice(pages(client, reading, _ADDRESS), 2)
        start, *later = [list(_records(Input.of(reading, SILENT, file))) for file in files]
    except EskerError:
        return "wrong"
    # Counting from the wrong number would leave out the first page or record. Another order may change them all.
    counts = keys["paginate"]["by"] in ("page", "offset") and "url_params" not in keys
    if counts and start[:1] != list(islice(_records(first.file), 1)):
        return "wrong"
    if not later:
        return "wrong" if doubts else "end"
    overlaps = later[0][0] in start and len(set(start)) == len(start)
    return "wrong" if overlaps else "second page"


def _records(file: Input) -> Iterator[str]:
    return (dump(from_python(record)) for part in file.format().parts(file) for record in part.node.values())
