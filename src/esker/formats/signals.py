"""Paging signals in a reply (next links, cursors, flags, totals, page counts), and the doubt `partial_reply`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from esker.formats.file import SourceFile
from esker.formats.json_values import TEXT_KEY

SignalKind = Literal["has_more", "link_header", "next_url", "cursor", "total", "count", "pages"]

# Names are matched in lower case, without punctuation. These mean paging wherever they stand.
_PAGING_NAMES: dict[SignalKind, str] = {
    "has_more": r"hasmore(pages|results|records|items|data)?|hasnext(page)?|exceededtransferlimit|istruncated"
    r"|more(results|records|available)",
    "cursor": r"(odata)?next(page|records)?(link|url|uri|href|cursor|token|offset|marker)|nextpage(number)?"
    r"|(next)?continuation(token)?|resumptiontoken|endcursor",
    "total": r"total(count|results?|records?|rows|items|entries|elements|hits|size|features)(count)?"
    r"|(odata|full)count|numfound|numbermatched|nbhits|nhits|recordstotal",
    "pages": r"(total|num|nb|numberof)pages|pagecount|lastpage",
}
# These may as well name data, so they count only beside the records or in an object of paging details.
_COMMON_NAMES: dict[SignalKind, str] = {
    "has_more": r"more|truncated",
    "cursor": r"next|after|cursor|pagetoken",
    "total": r"total",
    "count": r"count",
    "pages": r"pages",
}
_PAGING_DETAILS = re.compile(r"meta|pag(e|ing|ination)|link|cursor|info|summary|result|response|header|properties")
# A signal may be an object, as in {"next": {"href": ...}} and {"total": {"value": ...}}.
_INNER_KEYS = ("href", "url", "uri", "link", "value", "after", "cursor", "token", "offset", "page", TEXT_KEY)
_HEADERS: dict[str, SignalKind] = {
    "x-total-count": "total",
    "x-total": "total",
    "x-wp-total": "total",
    "x-total-pages": "pages",
    "x-wp-totalpages": "pages",
    "x-next-page": "cursor",
}
_FLAGS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


@dataclass(frozen=True)
class Signal:
    """One paging hint in a reply. `path` is its dotted path, or the name of its header.

    The value is a bool for `has_more`, a text for links and cursors, and otherwise a number. A `count` is a total in
    some APIs and the size of the page in others.
    """

    kind: SignalKind
    path: str
    value: bool | int | str


def flag_of(value: Any) -> bool | None:
    """The truth of a `has_more` value, or None if it is neither true nor false."""
    return _FLAGS.get(str(value).strip().lower())


def signals_in_headers(headers: Mapping[str, str], next_link: str | None) -> list[Signal]:
    found = [Signal("link_header", "Link", next_link)] if next_link else []
    for name, kind in _HEADERS.items():
        found += _signal(kind, name.title(), headers.get(name))
    if rows := re.fullmatch(r"(?!bytes)(?:\w+ )?[0-9*-]+/([0-9]+)", headers.get("content-range", "")):
        found += _signal("total", "Content-Range", rows[1])
    return found


def signals_in(document: Any, records_path: Sequence[str]) -> list[Signal]:
    """The signals around the records of a JSON or XML document. A record's own fields are never signals."""
    return list(_around(document, records_path, ""))


def saying_more(signals: Sequence[Signal], records: int) -> list[Signal]:
    """The signals that indicate more data than the `records` that came."""
    totals = {signal.value for signal in signals if signal.kind == "total"}
    denied = {signal.value for signal in signals if signal.kind == "has_more"} == {False}

    def says_more(signal: Signal) -> bool:
        match signal.kind:
            case "has_more":
                return bool(signal.value)
            case "link_header" | "next_url":
                # CKAN gives a next link even when every record has come.
                return not denied and totals != {records}
            case "cursor":
                return not denied
            case "total":
                return int(signal.value) > records
            case "count":
                return int(signal.value) > records and not totals and not denied
            case "pages":
                return int(signal.value) > 1

    return list(filter(says_more, signals))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _around(value: Any, steps: Sequence[str], prefix: str) -> Iterator[Signal]:
    """The signals in a value that holds the records, `steps` further down."""
    if not steps or not isinstance(value, (dict, list)):
        return
    if isinstance(value, list) and steps[0] != "*" and not steps[0].isdecimal():
        # An XML path has no star for an element that repeats.
        steps = ["*", *steps]
    for key, item in value.items() if isinstance(value, dict) else ((str(n), item) for n, item in enumerate(value)):
        # A key may hold dots itself.
        used = key.count(".") + 1
        if steps[0] == "*":
            # Groups of records are data too: an order's `total` does not count its lines.
            inside = _around(item, steps[1:], f"{prefix}{key}.")
            yield from (signal for signal in inside if signal.kind == "has_more")
        elif _plain(key) == _plain("".join(steps[:used])):
            yield from _around(item, steps[used:], f"{prefix}{key}.")
        else:
            yield from _beside(key, item, prefix, about_paging=True)


def _beside(key: str, value: Any, prefix: str, about_paging: bool, depth: int = 4) -> Iterator[Signal]:
    """The signals in one member of an object that is not on the way to the records."""
    name, path = _plain(key), prefix + key
    for names in (_PAGING_NAMES, _COMMON_NAMES) if about_paging else (_PAGING_NAMES,):
        for kind, pattern in names.items():
            if re.fullmatch(pattern, name):
                yield from _signal(kind, path, value)
    if name in ("link", "links"):
        yield from _next_links(value, path)
    if isinstance(value, dict) and depth:
        details = key.isdecimal() or bool(_PAGING_DETAILS.search(name))
        if details or not _is_collection(value):
            for inner, item in value.items():
                yield from _beside(inner, item, f"{path}.", details, depth - 1)


def _is_collection(value: dict[str, Any]) -> bool:
    """Whether an object has records of its own, which its signals are then about."""
    return any(isinstance(item, list) and item and isinstance(item[0], dict) for item in value.values())


def _next_links(value: Any, path: str) -> Iterator[Signal]:
    """Links written as {"rel": "next", "href": ...}, as Atom, OGC and FHIR do."""
    links = {f"{path}[{n}]": link for n, link in enumerate(value)} if isinstance(value, list) else {path: value}
    for place, link in links.items():
        if isinstance(link, dict) and "next" in (link.get("rel"), link.get("@rel"), link.get("relation")):
            yield from _signal("cursor", place, link)


def _signal(kind: SignalKind, path: str, value: Any) -> Iterator[Signal]:
    """The signal, if the value is one that its kind can have."""
    if isinstance(value, dict):
        keys = (key for name in _INNER_KEYS for key in (name, f"@{name}") if value.get(key))
        if key := next(keys, None):
            yield from _signal(kind, path if key == TEXT_KEY else f"{path}.{key}", value[key])
    elif kind == "has_more" or (kind == "cursor" and value is True):
        if isinstance(value, (str, bool)) and (flag := flag_of(value)) is not None:
            yield Signal("has_more", path, flag)
    elif isinstance(value, str):
        text = value.strip()
        if kind != "cursor":
            if number := re.fullmatch(r"([0-9]{1,18})(\.0)?", text):
                yield Signal(kind, path, int(number[1]))
        elif text.lower() not in ("", "0", "-1", "null", "none", "false"):
            is_url = re.match(r"https?://|[/&]|[^?]*\?.*=", text)
            yield Signal("next_url" if is_url else "cursor", path, text)


def check_unpaged(file: SourceFile, signals: Sequence[Signal], records: int) -> None:
    """Raises the doubt for a file that was read on its own, and not as one of an address's pages."""
    if file.paged and not file.overridden:
        return
    if file.options.total and not file.paged:
        # The pipeline says which number is the total, and falling short of that is an error.
        signals = [signal for signal in signals if signal.kind not in ("total", "count") or signal.value == records]
    if more := saying_more(signals, records):
        remedy = "read the other pages from the API with `paginate`"
        if file.overridden:
            remedy = "--source reads no further pages; give it a whole reply, or read the API with `paginate`"
        doubt_partial(file, more, records, remedy)


def doubt_partial(file: SourceFile, signals: Sequence[Signal], records: int, remedy: str) -> None:
    came = f"{records:,} record{'s' * (records != 1)}"
    what = f"{file.label} says that there is more than the {came} read: {', '.join(map(described, signals))}"
    file.events.doubt("partial_reply", what, remedy)


def described(signal: Signal) -> str:
    """Links and cursors are not quoted, since they may hold a secret."""
    if signal.kind == "link_header":
        return "its Link header has a next page"
    what = {"next_url": "a next link", "cursor": "a cursor", "has_more": "true"}.get(signal.kind)
    return f"{signal.path!r} is {what or format(signal.value, ',')}"
