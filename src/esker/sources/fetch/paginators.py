"""One class for each value of `paginate.by`. A paginator only says what to ask for next."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar
from urllib.parse import urljoin

from esker.config.json_body import with_member
from esker.config.source import Paginate
from esker.formats.json_values import DECODER, Number, dump
from esker.formats.names import shortened
from esker.formats.nodes import Values
from esker.formats.paths import ABSENT, dotted, value_at
from esker.sources.fetch.page import Page
from esker.sources.fetch.request import Request, is_same_origin, query_of, with_fragment, with_params
from esker.support.errors import did_you_mean
from esker.support.masking import mask

_WHOLE_NUMBER = re.compile(r"(?<=[=/])[0-9]+(?=[&/?]|$)")


@dataclass(frozen=True)
class PageAddress:
    """Where a page is: its URL and, under `in: body`, the JSON of the value for `param`."""

    url: str
    in_body: str = ""

    @property
    def without_numbers(self) -> tuple[str, str]:
        """What is the same in addresses that only count up."""
        return _WHOLE_NUMBER.sub("", self.url), "" if self.in_body.strip('"').isdecimal() else self.in_body


@dataclass(frozen=True)
class Paginator(ABC):
    """Finds the addresses of a request's pages."""

    request: Request
    options: Paginate
    # Whether it asks by page number or offset. Then there is always a next address, even after the last page.
    counts: ClassVar[bool] = False
    default_start: ClassVar[int] = 1

    @property
    def _start(self) -> int:
        return self.default_start if self.options.start is None else self.options.start

    def first_address(self) -> PageAddress:
        return self._with_param(Number(self._start)) if self.counts else PageAddress(self.request.url)

    def request_for(self, address: PageAddress) -> Request:
        if not address.in_body:
            return self.request
        body, value = DECODER.decode((self.request.body or b"{}").decode()), DECODER.decode(address.in_body)
        return replace(self.request, body=dump(with_member(body, self.options.param or "", value)).encode())

    @abstractmethod
    def next_address(self, page: Page, pages: int, records: int) -> PageAddress | None:
        """The address after `page`, given how many pages and records have come with it."""

    def _with_param(self, value: Any) -> PageAddress:
        if self.options.in_ == "body":
            return PageAddress(self.request.url, dump(value))
        return PageAddress(with_params(self.request.url, [(self.options.param or "", str(value))]))

    def _resolved(self, page: Page, link: str) -> str:
        """A link as a whole address, with the configured parameters that it lacks."""
        if re.match(r"&|[^/?:=&]+=", link):
            return with_fragment(page.reply.url, link)
        try:
            url = urljoin(page.reply.url, link)
            own = {name for name, _ in query_of(url)}
            # OData forbids adding its $ options to a next link, and a repeated $skip would drop rows.
            lacking = [pair for pair in self.request.params if pair[0] not in own and not pair[0].startswith("$")]
            return with_params(url, lacking) if is_same_origin(self.request.url, url) else url
        except ValueError:
            raise page.error(f"its next address, {shortened(mask(link))!r}, is not valid") from None

    def _next_value(self, page: Page) -> str | None:
        """The link or cursor at the path `next`."""
        path = self.options.next or ""
        found = page.text_at(path)
        if found is ABSENT and not page.first:
            near = did_you_mean(path, map(dotted, Values([page.document.value], trim=False).columns()))
            said = f"{page.file.label} has no {path!r}, so it is taken for the only page"
            page.file.events.note(f"{said}; {near}" if near else said)
        if isinstance(found, str) and found.startswith("{") and isinstance(value_at(page.document.value, path), dict):
            raise page.error(f"{path!r} is an object, not an address or cursor", "add its key to `next`")
        return None if found is ABSENT or value_at(page.document.value, path) is False else found


class NextUrlPaginator(Paginator):
    def next_address(self, page: Page, pages: int, records: int) -> PageAddress | None:
        link = self._next_value(page)
        return PageAddress(self._resolved(page, link)) if link else None


class LinkHeaderPaginator(Paginator):
    def next_address(self, page: Page, pages: int, records: int) -> PageAddress | None:
        link = page.reply.next_link
        return PageAddress(self._resolved(page, link)) if link else None


class CursorPaginator(Paginator):
    def next_address(self, page: Page, pages: int, records: int) -> PageAddress | None:
        value = page.document.at(self.options.next or "")
        # A body can carry any JSON, so there a cursor goes back as it came.
        cursor = value if self.options.in_ == "body" and type(value) in (Number, list, dict) else self._next_value(page)
        return self._with_param(cursor) if cursor else None


class PageNumberPaginator(Paginator):
    counts = True

    def next_address(self, page: Page, pages: int, records: int) -> PageAddress:
        return self._with_param(Number(self._start + pages))


class OffsetPaginator(Paginator):
    counts, default_start = True, 0

    def next_address(self, page: Page, pages: int, records: int) -> PageAddress:
        return self._with_param(Number(self._start + records))


PAGINATORS: dict[str, type[Paginator]] = {
    "next_url": NextUrlPaginator,
    "link_header": LinkHeaderPaginator,
    "cursor": CursorPaginator,
    "page": PageNumberPaginator,
    "offset": OffsetPaginator,
}
