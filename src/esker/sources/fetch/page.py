"""One page of an API: how many records it has, and what it says about the others."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from esker.formats.detection import parts_of
from esker.formats.errors import FetchError, UnreadableSource
from esker.formats.json import reader as json_file
from esker.formats.json.reader import ABSENT, path_steps, value_at
from esker.formats.json_values import as_cell, dump
from esker.formats.names import listed, shortened
from esker.formats.parts import Input
from esker.formats.signals import Signal, flag_of, saying_more, signals_in, signals_in_headers
from esker.sources.fetch.http import Reply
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

    given: Input
    reply: Reply
    first: "Page | None"
    count: int = 0
    signals: list[Signal] = field(default_factory=list)
    # JSON and XML only.
    document: Any = None
    records: Sequence[str] = ()

    def read(self) -> None:
        given, paginate = self.given, self.given.source.paginate
        format = given.file.format or ""
        self.signals = signals_in_headers(self.reply.headers, self.reply.next_link)
        if self.first and self.reply.status == 204:
            return
        if format in ("json", "xml"):
            self.records = list(map(dump, self._json_records() if format == "json" else self._xml_records()))
            self.count = len(self.records)
            self._require_no_failure()
        elif paginate and (paginate.next or paginate.has_more):
            raise given.error(f"it is {format}, but `next` and `has_more` need JSON or XML", option="paginate")
        elif given.file.size >= 16 or given.file.path.read_bytes().strip():
            self.count = sum(part.count for part in parts_of(given, format))

    @property
    def digest(self) -> str:
        """A hash of the records alone where that is possible, since the rest of a reply may hold the time."""
        if not self.records:
            return self.given.file.sha256
        return hashlib.sha256("\n".join(self.records).encode(errors="replace")).hexdigest()

    @property
    def leads_on(self) -> bool:
        """Whether it has a next link, a cursor or a true flag, even one that `paginate` does not name."""
        return any(signal.kind not in ("total", "count", "pages") for signal in saying_more(self.signals, 0))

    def error(self, what: str, remedy: str | None = None) -> EskerError:
        return FetchError(f"{self.given.file.label}: {what}", remedy=remedy, where=self.given.reading.at("paginate"))

    def text_at(self, path: str) -> Any:
        """A text, None or ABSENT. In XML, the path may leave out the root."""
        value = value_at(self.document, path)
        if value is ABSENT and self.given.file.format == "xml":
            value = value_at(self._members(), path)
        return value if value is ABSENT else (as_cell(value) or "").strip() or None

    def has_more(self, path: str) -> bool | None:
        """The flag at `path`, or None if the page leaves it out."""
        text = self.text_at(path)
        if text is ABSENT:
            if self.first and self.first.text_at(path) is not ABSENT and (new := self._new_keys(self.first, path)):
                what = f"has_more, at {path!r}, is not in it, and unlike the first page it has {listed(new)}"
                raise self.error(what, "it may be an error message; check `has_more`")
            return None
        if (more := flag_of(text or "false")) is None:
            raise self.error(f"has_more, at {path!r}, is {shortened(text)!r}, not true or false", "check `has_more`")
        return more

    def total(self) -> int | None:
        """The number at the source's `total`. Some APIs count only for the first page, or give 0 after the last."""
        path = self.given.source.total
        if not path or self.given.file.format != "json":
            return None
        if self.first and value_at(self.document, path) in (ABSENT, None):
            return None
        total = json_file.announced_total(self.given, self.document)
        return None if self.first and not total else total

    def _json_records(self) -> list[Any]:
        given, path = self.given, self.given.source.records or ""
        self.document = json_file.read_document(given)
        self.signals += signals_in(self.document, path_steps(path))
        try:
            return json_file.records_in(given, self.document)
        except UnreadableSource:
            # Google's APIs leave out a list that is empty.
            if self.first and _along(self.document, path)[-1] is ABSENT and not self._new_keys(self.first, path):
                return []
            raise

    def _xml_records(self) -> list[Any]:
        from esker.formats.xml.reader import XmlFile

        xml = XmlFile(self.given)
        self.document = xml.document()
        # Unlike most error pages, the page after the last has the same root as the first.
        may_lack = bool(self.first and xml.root in self.first.document)
        records = [record for record, _, _ in xml.records(may_lack)]
        self.signals += xml.signals
        return records

    def _members(self) -> dict[str, Any]:
        """The top level of the document; in XML, what the root holds."""
        top = self.document
        if top and self.given.file.format == "xml":
            (top,) = top.values()
        return top if isinstance(top, dict) else {}

    def _new_keys(self, first: "Page", path: str) -> list[str]:
        """The keys that the first page lacked, at the top and in the objects on the way to `path`."""
        levels = zip(_along(self.document, path), _along(first.document, path), strict=False)
        objects = [(self._members(), first._members()), *levels]
        new = (
            key for own, old in objects if isinstance(own, dict) and isinstance(old, dict) for key in own.keys() - old
        )
        return sorted(set(new))

    def _require_no_failure(self) -> None:
        """An error message in place of the records would pass for the page after the last."""
        if self.count or not self.first:
            return
        for key, value in self._members().items():
            text = dump(value)
            reports = any(
                re.fullmatch(name, key.lower()) and re.fullmatch(values, text.lower())
                for name, values in _FAILURES.items()
            )
            if reports and value != self.first._members().get(key):
                raise self.error(f"it has no records, and its {key!r} is {shortened(mask(text))}")


def _along(document: Any, path: str) -> list[Any]:
    """The document and each value on the way down `path`, as far as they are objects. A missing one is ABSENT."""
    values = [document]
    for step in path_steps(path):
        if step == "*" or not isinstance(values[-1], dict):
            break
        values.append(value_at(values[-1], step, nested=False))
    return values
