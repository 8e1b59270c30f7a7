"""The pages of an HTTP address. Whatever is doubtful about their end is an error, never a shorter dataset."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from email.message import Message
from itertools import count
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from esker.config.source import Paginate
from esker.config.source_rules import format_by_extension
from esker.errors import EskerError, did_you_mean
from esker.masking import mask
from esker.sources.chunks import Reading
from esker.sources.errors import FetchError
from esker.sources.fetch.addresses import Address
from esker.sources.fetch.archives import unpacked
from esker.sources.fetch.http import Client, Reply
from esker.sources.fetch.local import with_values_named
from esker.sources.fetch.request import Request, request_for
from esker.sources.fetch.urls import is_same_origin, query_of, with_fragment, with_params
from esker.sources.formats import json_file
from esker.sources.formats.detection import format_of, parts_of
from esker.sources.formats.json_file import ABSENT, value_at
from esker.sources.json_values import Values, as_cell, dump
from esker.sources.names import shortened
from esker.sources.parts import Fetched, Input
from esker.sources.paths import dotted

_LINK = re.compile(r"""<([^>]*)>((?:[^<"]|"[^"]*")*)""")
_NEXT = re.compile(r""";\s*rel\s*=\s*(?:"(?:[^"]*\s)?next[\s"]|'?next\b(?!-))""", re.IGNORECASE)
_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False, None: False}


def pages(client: Client, reading: Reading, address: Address) -> Iterator[Fetched]:
    client.reading, request = reading, request_for(reading, address)
    if reading.source.paginate and not reading.override:
        return _Pager(client, request, address, reading.source.paginate).pages()
    reply = client.get(request, request.url, request.recorded)
    return unpacked(Input(reading, client.events, _batch(request, reply, address)))


def _batch(request: Request, reply: Reply, address: Address) -> Fetched:
    disposition = Message()
    disposition["content-disposition"] = reply.headers.get("content-disposition", "")
    own, final = (unquote(urlsplit(url).path).rstrip("/").rpartition("/")[2] for url in (request.url, reply.url))
    name = next((name for name in (own, disposition.get_filename(""), final) if format_by_extension(name)), own)
    shown = unquote(request.recorded.partition("?")[0].rstrip("/").rpartition("/")[2])
    return Fetched(
        path=reply.path,
        name=name,
        label=with_values_named(mask(shown), address.values),
        address=request.recorded,
        sha256=reply.sha256,
        size=reply.path.stat().st_size,
        fetched_at=datetime.now(UTC),
        content_type=reply.headers.get("content-type", ""),
        values=address.values,
    )


@dataclass(frozen=True)
class _Page:
    given: Input
    records: int
    # Of the records alone where that is possible, since the rest of a reply may hold the time.
    digest: str
    document: Any = None

    def text_at(self, path: str) -> Any:
        """A text, None or ABSENT. In XML, the path may leave out the root."""
        value = value_at(self.document, path)
        if value is ABSENT and self.given.file.format == "xml":
            value = value_at(next(iter(self.document.values())), path)
        return value if value is ABSENT else (as_cell(value) or "").strip() or None


class _Pager:
    def __init__(self, client: Client, request: Request, address: Address, paginate: Paginate) -> None:
        self._client, self._reading = client, client.reading
        self._request, self._address, self._paginate = request, address, paginate
        self._start = int(paginate.by == "page") if paginate.start is None else paginate.start
        self._records = 0
        self._total: int | None = None
        self._first: _Page | None = None

    def pages(self) -> Iterator[Fetched]:
        request, limit = self._request, self._reading.project.settings.limits.pages
        url = self._with_param(self._start) if self._paginate.by in ("page", "offset") else request.url
        asked, seen = {url}, set()
        with self._client.events.progress(f"paging {request.recorded}", unit="pages") as advance:
            for number in count(1):
                reply = self._client.get(request, url, request.recorded + f" (page {number})" * (number > 1))
                page = self._opened(reply, number)
                advance(1)
                if page.records and page.digest in seen:
                    raise self._error(page, "it repeats an earlier page", "check that the API knows this `param`")
                if page.records and number > limit:
                    raise page.given.over_limit("the number of pages", "pages")
                seen.add(page.digest)
                self._records += page.records
                following = self._following(page, reply, number)
                if following in asked:
                    raise self._error(page, "its next address or cursor repeats an earlier one", "check `next`")
                if following is None and self._total is not None:
                    json_file.check_total(page.given, self._total, self._records)
                if page.records or number == 1:
                    yield page.given.file
                if following is None:
                    return
                asked.add(url := following)

    def _error(self, page: _Page, what: str, remedy: str | None = None) -> EskerError:
        return FetchError(f"{page.given.file.label}: {what}", remedy=remedy, where=self._reading.at("paginate"))

    def _opened(self, reply: Reply, number: int) -> _Page:
        file = _batch(self._request, reply, self._address)
        if self._first:
            first = self._first.given.file
            address, label = f"{file.address}#page={number}", f"{file.label} page {number}"
            file = replace(file, address=address, label=label, continues=True, format=first.format)
        given = Input(self._reading, self._client.events, file)
        given.file, *others = unpacked(given)
        if others:
            raise given.error("a page holds several files", "let `member` choose one", "member")
        given.file = replace(given.file, format=format_of(given))
        page = self._examined(given)
        self._first = self._first or page
        return page

    def _examined(self, given: Input) -> _Page:
        file, paginate = given.file, self._paginate
        if file.format == "json":
            document = json_file.read_document(given)
            records = json_file.records_in(given, document)
            # Some APIs count only for the first page.
            if (path := given.source.total) and (
                not self._first or (records and value_at(document, path) not in (ABSENT, None))
            ):
                self._total = json_file.announced_total(given, document)
            return _Page(given, len(records), _digest(records), document)
        if file.format == "xml":
            from esker.sources.formats.xml_file import XmlFile

            xml = XmlFile(given)
            document = xml.document()
            # Unlike an error page, the page after the last has the same root as the first.
            may_lack = bool(self._first and xml.root in self._first.document)
            records = [record for record, _, _ in xml.records(may_lack)]
            return _Page(given, len(records), _digest(records), document)
        if paginate.next or paginate.has_more:
            raise given.error(f"it is {file.format}, but `next` and `has_more` need JSON or XML", option="paginate")
        blank = file.size < 16 and not file.path.read_bytes().strip()
        return _Page(given, 0 if blank else sum(part.count for part in parts_of(given, file.format or "")), file.sha256)

    def _has_more(self, page: _Page) -> bool | None:
        if not (path := self._paginate.has_more):
            return None
        text = page.text_at(path)
        if text is ABSENT and not page.records:
            return None
        if text is ABSENT or (more := _TRUTH.get(text and text.lower())) is None:
            found = "is not in it" if text is ABSENT else f"is {shortened(text)!r}, not true or false"
            raise self._error(page, f"has_more, at {path!r}, {found}", "check `has_more`")
        return more

    def _following(self, page: _Page, reply: Reply, number: int) -> str | None:
        """The address of the next page, or None after the last."""
        more = self._has_more(page)
        if more is False or (self._total is not None and self._records >= self._total and not more):
            return None
        following = self._next_address(page, reply, number) if page.records else None
        if following is None and more:
            fault = "it does not say where" if page.records else "it is empty"
            raise self._error(page, f"has_more says that more follows, but {fault}")
        return following

    def _next_address(self, page: _Page, reply: Reply, number: int) -> str | None:
        by = self._paginate.by
        if by in ("page", "offset"):
            return self._with_param(self._start + (number if by == "page" else self._records))
        if by == "link_header":
            links = _LINK.findall(reply.headers.get("link", ""))
            found = next((target for target, options in links if _NEXT.search(options)), None)
        else:
            found = self._next_value(page, number)
        if found is None:
            return None
        if by == "cursor":
            return self._with_param(found)
        if re.match(r"&|[^/?:=&]+=", found):
            return with_fragment(reply.url, found)
        try:
            url = urljoin(reply.url, found)
            own = {name for name, _ in query_of(url)}
            lacking = [pair for pair in self._request.params if pair[0] not in own]
            return with_params(url, lacking) if is_same_origin(self._request.url, url) else url
        except ValueError:
            raise self._error(page, f"its next address, {shortened(mask(found))!r}, is not valid") from None

    def _next_value(self, page: _Page, number: int) -> str | None:
        path = self._paginate.next or ""
        found = page.text_at(path)
        if found is ABSENT and number == 1:
            near = did_you_mean(path, map(dotted, Values([page.document], trim=False).columns()))
            said = f"{page.given.file.label} has no {path!r}, so it is taken for the only page"
            self._client.events.note(f"{said}; {near}" if near else said)
        if isinstance(found, str) and found.startswith("{") and isinstance(value_at(page.document, path), dict):
            raise self._error(page, f"{path!r} is an object, not an address or cursor", "add its key to `next`")
        return None if found is ABSENT or value_at(page.document, path) is False else found

    def _with_param(self, value: object) -> str:
        return with_params(self._request.url, [(self._paginate.param or "", str(value))])


def _digest(records: list[Any]) -> str:
    return hashlib.sha256(dump(records).encode(errors="replace")).hexdigest()
