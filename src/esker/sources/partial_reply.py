"""The doubt about a reply that says that there is more than was read."""

from collections.abc import Sequence

from esker.sources.parts import Input
from esker.sources.signals import Signal, saying_more


def check_unpaged(given: Input, signals: Sequence[Signal], records: int) -> None:
    """Raises the doubt for a file that was read on its own, and not as one of an address's pages."""
    paginate, override = given.source.paginate, given.reading.override
    if paginate and not override:
        return
    if given.source.total and not paginate:
        # The pipeline says which number is the total, and falling short of that is an error.
        signals = [signal for signal in signals if signal.kind not in ("total", "count") or signal.value == records]
    if more := saying_more(signals, records):
        if override:
            remedy = "--source reads no further pages; give it a whole reply, or read the API with `paginate`"
        else:
            remedy = "read the other pages from the API with `paginate`"
        doubt_partial(given, more, records, remedy)


def doubt_partial(given: Input, signals: Sequence[Signal], records: int, remedy: str) -> None:
    came = f"{records:,} record{'s' * (records != 1)}"
    what = f"{given.file.label} says that there is more than the {came} read: {', '.join(map(_described, signals))}"
    given.events.doubt("partial_reply", what, remedy)


def _described(signal: Signal) -> str:
    """Links and cursors are not quoted, since they may hold a secret."""
    match signal.kind:
        case "link_header":
            return "its Link header has a next page"
        case "next_url":
            return f"{signal.path!r} is a next link"
        case "cursor":
            return f"{signal.path!r} is a cursor"
        case "has_more":
            return f"{signal.path!r} is true"
        case _:
            return f"{signal.path!r} is {signal.value:,}"
