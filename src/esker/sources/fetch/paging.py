"""Fetches the pages of an HTTP address, and decides where they end."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from email.message import Message
from urllib.parse import unquote, urlsplit

from esker.config.source import Paginate
from esker.formats.errors import FetchRefused, UnreadableSource
from esker.formats.registry import format_by_extension
from esker.formats.signals import check_unpaged, doubt_partial, saying_more, signals_in_headers
from esker.sources.chunks import Reading
from esker.sources.fetch.addresses import Address
from esker.sources.fetch.archives import unpacked
from esker.sources.fetch.http import Client, Reply
from esker.sources.fetch.page import Page, PageTally
from esker.sources.fetch.paginators import PAGINATORS, PageAddress
from esker.sources.fetch.request import Request, request_for
from esker.sources.inputs import Fetched, Input, with_values_named
from esker.support.events import SILENT

# How many empty pages in a row end a source: when their links only count up, and whatever their links are.
_EMPTY_COUNTED_PAGES = 3
_EMPTY_PAGES = 20


def pages(client: Client, reading: Reading, address: Address) -> Iterator[Fetched]:
    client.reading, request = reading, request_for(reading, address)
    if reading.source.paginate and not reading.override:
        return _Pager(client, request, address, reading.source.paginate).pages()
    reply = client.get(request, request.url, request.recorded)
    file = Input.of(reading, client.events, batch_of_reply(request, reply, address))
    if signals := signals_in_headers(reply.headers, reply.next_link):
        # The reader reports a fault when it comes to the file, perhaps with other options.
        with suppress(UnreadableSource):
            check_unpaged(file, signals, _count_records(file))
    return unpacked(file)


def _count_records(file: Input) -> int:
    inputs = (Input.of(file.reading, SILENT, fetched) for fetched in unpacked(file))
    return sum(part.count for each in inputs for part in each.format().parts(each))


def batch_of_reply(request: Request, reply: Reply, address: Address) -> Fetched:
    disposition = Message()
    disposition["content-disposition"] = reply.headers.get("content-disposition", "")
    own, final = (unquote(urlsplit(url).path).rstrip("/").rpartition("/")[2] for url in (request.url, reply.url))
    name = next((name for name in (own, disposition.get_filename(""), final) if format_by_extension(name)), own)
    shown = unquote(request.recorded.partition("?")[0].rstrip("/").rpartition("/")[2])
    label, size = with_values_named(shown, address.values), reply.path.stat().st_size
    content_type = reply.headers.get("content-type", "")
    return Fetched(reply.path, name, label, request.recorded, reply.sha256, size, content_type, values=address.values)


class _Pager:
    """Fetches the pages of one address in turn."""

    def __init__(self, client: Client, request: Request, address: Address, paginate: Paginate) -> None:
        self._client, self._reading = client, client.reading
        self._request, self._address, self._flag = request, address, paginate.has_more
        self._paginator = PAGINATORS[paginate.by](request, paginate)
        self._tally = PageTally(by_position=self._paginator.counts)
        self._first: Page | None = None
        self._asked: set[PageAddress] = set()
        self._digests: set[str] = set()
        # The next addresses of the empty pages since the last record.
        self._after_empty: list[PageAddress] = []
        # Whether the page before may have been the last, so that a repeat is the end and not a fault.
        self._may_be_over = False

    def pages(self) -> Iterator[Fetched]:
        address: PageAddress | None = self._paginator.first_address()
        with self._client.events.progress(f"paging {self._request.recorded}", unit="pages") as advance:
            while address and (page := self._fetch(address)):
                advance(1)
                self._tally.add(page)
                if page.count and self._tally.pages > page.file.limits.pages:
                    raise page.file.over_limit("the number of pages", "pages")
                address = self._next_address(page)
                if page.count or not page.first:
                    yield page.file.fetched
        self._tally.finish()

    def _fetch(self, address: PageAddress) -> Page | None:
        """The page at an address, or None if the reply shows that the one before was the last."""
        number = self._tally.pages + 1
        self._asked.add(address)
        label = self._request.recorded + f" (page {number})" * (number > 1)
        try:
            reply = self._client.get(self._paginator.request_for(address), address.url, label)
        except FetchRefused as error:
            if self._tally.reached_total and error.status in range(400, 500):
                return None
            raise
        page = self._opened(reply, number)
        if page.count:
            if (digest := page.digest) in self._digests:
                if self._may_be_over:
                    return None
                raise page.error("it repeats an earlier page", "check that the API knows this `param`")
            self._digests.add(digest)
        return page

    def _opened(self, reply: Reply, number: int) -> Page:
        fetched = batch_of_reply(self._request, reply, self._address)
        if self._first:
            address, label = f"{fetched.address}#page={number}", f"{fetched.label} page {number}"
            fetched = replace(fetched, address=address, label=label, continues=True, format=self._first.file.format())
        file = Input.of(self._reading, self._client.events, fetched)
        file, *others = map(file.with_file, unpacked(file))
        if others:
            raise file.error("a page holds several files", "let `member` choose one", "member")
        page = Page(file.with_file(replace(file.fetched, format=file.format())), reply, self._first)
        page.read()
        self._first = self._first or page
        return page

    def _next_address(self, page: Page) -> PageAddress | None:
        """The address of the next page, or None after the last."""
        tally, more = self._tally, self._has_more(page)
        if more is False or (not page.count and tally.reached_total):
            return None
        if self._paginator.counts and tally.records == tally.total and not more and not page.leads_on:
            return None
        self._may_be_over = not more and (tally.reached_total or bool(self._flag and not page.leads_on))
        address = self._paginator.next_address(page, tally.pages, tally.records)
        if address is None:
            if more:
                raise page.error("has_more says that more follows, but it does not say where")
            if not page.first and tally.total is None and (signals := saying_more(page.signals, page.count)):
                doubt_partial(page.file, signals, page.count, "`paginate` finds no next page; check `by` and `next`")
            return None
        if not page.count:
            return address if self._goes_past_empty(page, address, more) else None
        self._after_empty.clear()
        if address in self._asked and not self._may_be_over:
            raise page.error("its next address or cursor repeats an earlier one", "check `next`")
        return None if address in self._asked else address

    def _has_more(self, page: Page) -> bool | None:
        """What the page's `has_more` flag says, or None if that is unknown."""
        if not self._flag:
            return None
        more = page.has_more(self._flag)
        if more is None and not page.first:
            label = page.file.label
            self._client.events.note(f"{label} has no {self._flag!r}, so `has_more` cannot tell where the pages end")
        # ArcGIS sends its flag only while it is true. A link or cursor that leads on is still followed.
        if more is None and page.first and self._paginator.counts and page.first.has_more(self._flag):
            return False
        return more

    def _goes_past_empty(self, page: Page, address: PageAddress, more: bool | None) -> bool:
        """Whether to follow an empty page. Some APIs send them midway, and others link to them without end."""
        if address in self._asked and more:
            raise page.error("has_more says that more follows, but it is empty and leads to no new address")
        if address in self._asked or (self._paginator.counts and not more and not page.leads_on):
            return False
        self._after_empty.append(address)
        latest = self._after_empty[-_EMPTY_COUNTED_PAGES:]
        only_counting = len({each.without_numbers for each in latest}) == 1
        if len(latest) == _EMPTY_COUNTED_PAGES and only_counting and not more:
            return False
        if len(self._after_empty) == _EMPTY_PAGES:
            what = f"{page.file.label}: paging stopped after {_EMPTY_PAGES} empty pages that each lead to another"
            self._client.events.doubt("partial_reply", what, "set `total` or `has_more`, or ask for larger pages")
            return False
        return True
