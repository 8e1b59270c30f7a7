"""Counts the records of an address's pages, and holds them to the totals that the pages announce."""

from esker.formats.document import check_total
from esker.formats.signals import Signal, doubt_partial
from esker.sources.fetch.page import Page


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
        """Ending short of `total` is an error. Ending short by a sign that the pipeline does not name is a doubt."""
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
