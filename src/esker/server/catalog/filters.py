"""The filters that the catalog's templates write values with."""

import re
from datetime import UTC, datetime, timedelta

import humanize

_WEB_ADDRESS = re.compile(r"https?://[^\s\x00-\x1f]+", re.IGNORECASE)


def number(value: int) -> str:
    return f"{value:,}"


def plural(value: int, noun: str) -> str:
    return f"{value:,} {noun}" + ("" if value == 1 else "s")


def size(value: float) -> str:
    return humanize.naturalsize(value)


def share(part: int, whole: int) -> str:
    """0% means none and 100% all: nothing is rounded to either."""
    if not part or not whole:
        return "0%"
    percent = 100 * part / whole
    return "<1%" if percent < 1 else ">99%" if 99 < percent < 100 else f"{percent:.0f}%"


def ago(moment: datetime) -> str:
    age = datetime.now(UTC) - moment
    return humanize.naturaltime(age) if age >= timedelta(minutes=1) else "just now"


def utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def web_address(text: str | None) -> str | None:
    """The text, if it is fit to be a link."""
    return text if text and _WEB_ADDRESS.fullmatch(text) else None


def clipped(text: str, length: int) -> str:
    """Shortened in the middle, since file names and ids differ most at their ends."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-(length - 1 - length // 2) :]}"


FILTERS = {each.__name__: each for each in (number, plural, size, share, ago, utc, web_address, clipped)}
