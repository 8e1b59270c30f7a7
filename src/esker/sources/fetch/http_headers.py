"""What a reply's headers say: where the next page is, how long to wait, and when it was written."""

import re
import time
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime

import httpx

# httpx cuts a Link header at each ; and =, even in an address or a quoted title, so those are hidden from it.
_HIDDEN, _SHOWN = str.maketrans(";=", "\0\1"), str.maketrans("\0\1", ";=")
# Anything smaller is a number of seconds from now, as some APIs give it.
_EARLIEST_EPOCH = 10**9


def next_link(headers: Mapping[str, str]) -> str | None:
    """The target of the `rel="next"` link."""
    header = re.sub(r'<[^>]*>|"[^"]*"', lambda quoted: quoted[0].translate(_HIDDEN), headers.get("link", ""))
    for link in httpx.Response(200, headers={b"link": header.encode()}).links.values():
        options = {name.lower(): value.lower() for name, value in link.items()}
        # Sentry always sends a next link, and marks the one that leads nowhere.
        if "next" in options.get("rel", "").split() and options.get("results") != "false":
            return link["url"].translate(_SHOWN)
    return None


def requested_wait(status: int, headers: Mapping[str, str]) -> float | None:
    """The seconds that a refusal asks for, by `Retry-After` or by a rate limit that is used up."""
    now = timestamp(headers.get("date", "")) or time.time()
    retry_after = headers.get("retry-after", "").strip()
    if (seconds := _number(retry_after)) is not None:
        return seconds
    if moment := timestamp(retry_after):
        return moment - now
    reset = _number(headers.get("x-ratelimit-reset", ""))
    if reset is None or status not in (403, 429) or _number(headers.get("x-ratelimit-remaining", "")):
        return None
    if reset > 1000 * _EARLIEST_EPOCH:
        reset /= 1000
    return reset - now if reset > _EARLIEST_EPOCH else reset


def timestamp(http_date: str) -> float | None:
    try:
        moment = parsedate_to_datetime(http_date)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[0-9]*\.?[0-9]+", text) else None


def is_passing(status: int, wait: float | None) -> bool:
    """Whether a later request may succeed, given the status and the wait that its headers ask for."""
    return status in (408, 429) or status >= 500 or (status == 403 and wait is not None)
