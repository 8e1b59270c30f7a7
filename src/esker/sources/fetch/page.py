"""One page of an API: its records, and its paging signals."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from esker.formats.document import ParsedPage, announced_total
from esker.formats.errors import FetchError
from esker.formats.json_values import as_cell, dump
from esker.formats.names import listed, shortened
from esker.formats.paths import ABSENT
from esker.formats.registry import FORMATS
from esker.formats.signals import Signal, flag_of, saying_more, signals_in_headers
from esker.sources.fetch.http import Reply
from esker.sources.inputs import Input
from esker.support.errors import EskerError
from esker.support.masking import mask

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
        if self.first and self.reply.status == 204:
            return
        if format.read_page:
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
        """A text, None or ABSENT. In XML, the path may leave out the root."""
        value = self.document.at(path)
        return value if value is ABSENT else (as_cell(value) or "").strip() or None

    def has_more(self, path: str) -> bool | None:
        """The flag at `path`, or None if the page leaves it out."""
        text = self.text_at(path)
        if text is ABSENT:
            if (
                self.first
                and self.first.text_at(path) is not ABSENT
                and (new := self.document.new_keys(self.first.document, path))
            ):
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
        """An error message in place of the records would pass for the page after the last."""
        if self.count or not self.first:
            return
        for key, value in self.document.members.items():
            text = dump(value)
            reports = any(
                re.fullmatch(name, key.lower()) and re.fullmatch(values, text.lower())
                for name, values in _FAILURES.items()
            )
            if reports and value != self.first.document.members.get(key):
                raise self.error(f"it has no records, and its {key!r} is {shortened(mask(text))}")
