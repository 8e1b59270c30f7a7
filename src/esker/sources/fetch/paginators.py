"""One class for each value of `paginate.by`. A paginator only says which address comes next."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import urljoin

from esker.config.source import Paginate
from esker.formats.names import shortened
from esker.formats.nodes import Values
from esker.formats.paths import ABSENT, dotted, value_at
from esker.sources.fetch.page import Page
from esker.sources.fetch.request import Request, is_same_origin, query_of, with_fragment, with_params
from esker.support.errors import did_you_mean
from esker.support.masking import mask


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

    def first_url(self) -> str:
        return self._with_param(self._start) if self.counts else self.request.url

    @abstractmethod
    def next_url(self, page: Page, pages: int, records: int) -> str | None:
        """The address after `page`, given how many pages and records have come with it."""

    def _with_param(self, value: object) -> str:
        return with_params(self.request.url, [(self.options.param or "", str(value))])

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
    def next_url(self, page: Page, pages: int, records: int) -> str | None:
        link = self._next_value(page)
        return link and self._resolved(page, link)


class LinkHeaderPaginator(Paginator):
    def next_url(self, page: Page, pages: int, records: int) -> str | None:
        link = page.reply.next_link
        return link and self._resolved(page, link)


class CursorPaginator(Paginator):
    def next_url(self, page: Page, pages: int, records: int) -> str | None:
        cursor = self._next_value(page)
        return cursor and self._with_param(cursor)


class PageNumberPaginator(Paginator):
    counts = True

    def next_url(self, page: Page, pages: int, records: int) -> str:
        return self._with_param(self._start + pages)


class OffsetPaginator(Paginator):
    counts, default_start = True, 0

    def next_url(self, page: Page, pages: int, records: int) -> str:
        return self._with_param(self._start + records)


PAGINATORS: dict[str, type[Paginator]] = {
    "next_url": NextUrlPaginator,
    "link_header": LinkHeaderPaginator,
    "cursor": CursorPaginator,
    "page": PageNumberPaginator,
    "offset": OffsetPaginator,
}
