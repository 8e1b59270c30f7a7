"""One page of an API, and the tally that holds an address's pages to the totals that they announce."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from esker.formats.document import ParsedPage, announced_total, check_total
from esker.formats.empty import EMPTY_FILE
from esker.formats.errors import FetchError
from esker.formats.json_values import as_cell, dump
from esker.formats.names import listed, shortened
from esker.formats.paths import ABSENT
from esker.formats.registry import FORMATS
from esker.formats.signals import Signal, doubt_partial, flag_of, saying_more, signals_in_headers
from esker.sources.fetch.http import Reply
from esker.sources.inputs import Input
from esker.support.errors import EskerError
from esker.support.masking import mask

_QUOTED_LENGTH = 200
# Members by which a reply with status 200 reports a failure, each with the values that do.
_FAILURES = {
    r"errors?|exception|fault": r"(?!(null|false|0|\[\]|\{\}|\"\")$).*",
    r"ok|success": r"false",
    r"status": r'"(error|fail|failed|failure)"',
}


@dataclass
class Page:
    """A fetched page. `first` is the address's first page, or None if this is it."""

    file: Input
    reply: Reply
    first: "Page | None"
    count: int = 0
    signals: list[Signal] = field(default_factory=list)
    # Empty unless the format has `read_page`.
    document: ParsedPage = field(default_factory=lambda: ParsedPage(None, None))
    records: Sequence[str] = ()

    def read(self) -> None:
        file, format, paginate = self.file, self.file.format(), self.file.options.paginate
        self.signals = signals_in_headers(self.reply.headers, self.reply.next_link)
        if format is EMPTY_FILE or (self.first and self.reply.status == 204):
            return
        if format.read_page:
            if paginate and paginate.in_ == "body" and (error := format.listed_error(file)):
                # GraphQL leaves null or leaves out the data that an error concerns.
                raise self.error(f"it reports errors, and the first is {mask(error)[:_QUOTED_LENGTH]}")
            self.document = format.read_page(file, self.first.document if self.first else None)
            self.signals += self.document.signals
            self.records = list(map(dump, self.document.records))
            self.count = len(self.records)
            self._require_no_failure()
        elif paginate and (paginate.next or paginate.has_more):
            pageable = " or ".join(spec.name.upper() for spec in FORMATS.values() if spec.read_page)
            raise file.error(f"it is {format.name}, but `next` and `has_more` need {pageable}", option="paginate")
        elif file.size >= 16 or file.path.read_bytes().strip():
            self.count = sum(part.count for part in format.parts(file))

    @property
    def digest(self) -> str:
        """A hash of the records alone where that is possible, since the rest of a reply may hold the time."""
        if not self.records:
            return self.file.fetched.sha256
        return hashlib.sha256("\n".join(self.records).encode(errors="replace")).hexdigest()

    @property
    def leads_on(self) -> bool:
        """Whether it has a next link, a cursor or a true flag, even one that `paginate` does not name."""
        return any(signal.kind not in ("total", "count", "pages") for signal in saying_more(self.signals, 0))

    def error(self, what: str, remedy: str | None = None) -> EskerError:
        return FetchError(f"{self.file.label}: {what}", remedy=remedy, where=self.file.reading.at("paginate"))

    def text_at(self, path: str) -> Any:
        """The text at a path, None or ABSENT. In XML, the path may leave out the root."""
        value = self.document.at(path)
        return value if value is ABSENT else (as_cell(value) or "").strip() or None

    def has_more(self, path: str) -> bool | None:
        """The flag at `path`, or None if the page leaves it out."""
        text = self.text_at(path)
        if text is ABSENT:
            first = self.first
            if first and first.text_at(path) is not ABSENT and (new := self.document.new_keys(first.document, path)):
                what = f"has_more, at {path!r}, is not in it, and unlike the first page it has {listed(new)}"
                raise self.error(what, "it may be an error message; check `has_more`")
            return None
        if (more := flag_of(text or "false")) is None:
            raise self.error(f"has_more, at {path!r}, is {shortened(text)!r}, not true or false", "check `has_more`")
        return more

    def total(self) -> int | None:
        """The number at the source's `total`. Some APIs count only for the first page, or give 0 after the last."""
        path = self.file.options.total
        if not path or "total" not in self.file.format().options:
            return None
        if self.first and self.document.at(path) in (ABSENT, None):
            return None
        total = announced_total(self.file, self.document.value)
        return None if self.first and not total else total

    def _require_no_failure(self) -> None:
        """Raises if an empty page reports an error, which would otherwise be taken for the end."""
        if self.count or not self.first:
            return
        for key, value in self.document.members.items():
            text = dump(value)
            patterns = (values for name, values in _FAILURES.items() if re.fullmatch(name, key.lower()))
            reports = any(re.fullmatch(values, text.lower()) for values in patterns)
            if reports and value != self.first.document.members.get(key):
                raise self.error(f"it has no records, and its {key!r} is {shortened(mask(text))}")


class PageTally:
    """The pages and records so far. `by_position` says that a page is asked for by its number or offset."""

    def __init__(self, by_position: bool) -> None:
        self.pages = self.records = 0
        # The latest number at the source's `total`.
        self.total: int | None = None
        self._by_position = by_position
        self._announced: Signal | None = None
        self._previous: Page | None = None
        self._doubted = False

    @property
    def reached_total(self) -> bool:
        return self.total is not None and self.records >= self.total

    def add(self, page: Page) -> None:
        self.pages += 1
        self.records += page.count
        if (total := page.total()) is not None:
            self.total = total
            self._announce(page, Signal("total", page.file.options.total or "", total))
        elif not page.file.options.total:
            # A number that the page itself fills may be only the page's size.
            totals = (signal for signal in page.signals if signal.kind == "total" and int(signal.value) > page.count)
            if signal := next(totals, None):
                self._announce(page, signal)
        if self._by_position and self._previous and _overlaps(self._previous, page):
            self._doubt_shift(page, "it starts with a record of the page before")
        self._previous = page

    def finish(self) -> None:
        """Checks that all records came. Too few for `total` is an error; too few for another signal is a doubt."""
        if not self._previous:
            return
        file = self._previous.file
        if self.total is not None:
            check_total(file, self.total, self.records)
        elif self._announced and int(self._announced.value) > self.records:
            remedy = "check `paginate`; if the API gives only so many records for a query, split it with `for_each`"
            doubt_partial(file, [self._announced], self.records, remedy)
        elif self._previous.first and (signals := self._still_saying_more(self._previous)):
            doubt_partial(file, signals, self.records, "the pages end there; check `paginate`, and its `start`")

    def _still_saying_more(self, last: Page) -> list[Signal]:
        """The last page's true flags, and its page counts above the pages that came."""
        pages = self.pages if last.count else self.pages - 1
        return [
            signal
            for signal in last.signals
            if signal.value is True
            or (signal.kind == "pages" and self._by_position and int(signal.value) > max(pages, 1))
        ]

    def _announce(self, page: Page, total: Signal) -> None:
        if self._announced and self._announced.value != total.value:
            self._doubt_shift(page, f"the total went from {self._announced.value:,} to {total.value:,}")
        self._announced = total

    def _doubt_shift(self, page: Page, evidence: str) -> None:
        if not self._doubted:
            what = f"{page.file.label}: {evidence}, so records may have been missed or repeated"
            remedy = "run again when the source is not changing, or ask for an order that puts new records last"
            page.file.events.doubt("total_changed", what, remedy)
        self._doubted = True


def _overlaps(previous: Page, page: Page) -> bool:
    """Whether the first record came before, in data that otherwise has no equal records."""
    if not page.records or page.records[0] not in previous.records:
        return False
    return all(len(set(each.records)) == each.count for each in (previous, page))
