"""Parsers for durations (10m), sizes (2GiB) and row allowances (20 or 5%)."""

import re
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

_NUMBER = r"[0-9]{1,18}(?:\.[0-9]+)?"
_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_DURATION_PART = re.compile(rf"\s*({_NUMBER})\s*(ms|[wdhms])")
_SIZE = re.compile(rf"({_NUMBER})\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)
_SHARE = re.compile(rf"([0-9]+)|({_NUMBER})\s*%")
_LONGEST = timedelta(days=365_000)


def parse_duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    text = str(value).strip()
    if text != "0" and (not text or _DURATION_PART.sub("", text)):
        raise ValueError(f"{text!r} is not a duration such as 30s, 10m, 2h, 7d or 1h30m")
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in _DURATION_PART.findall(text))
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"{text!r} is longer than a thousand years")
    return timedelta(seconds=seconds)


def duration_text(duration: timedelta) -> str:
    """The shortest exact spelling in one unit, such as 90m."""
    for unit in ("d", "h", "m"):
        count, rest = divmod(duration, timedelta(seconds=_SECONDS[unit]))
        if count and not rest:
            return f"{count}{unit}"
    return f"{duration.total_seconds():f}".rstrip("0").rstrip(".") + "s"


def parse_size(value: Any) -> int:
    # Not pydantic's ByteSize, which reads "1,000" as 1 and "8.2GB" as 8,199,999,999, and refuses "2Gi".
    match = _SIZE.fullmatch(str(value).strip())
    if not match:
        raise ValueError(f"{value!r} is not a size such as 512MB or 2GiB")
    power = " kmgt".index((match[2] or " ").lower())
    return int(Fraction(match[1]) * (1024 if match[3] else 1000) ** power)


@dataclass(frozen=True)
class Allowance:
    """A number of rows, or a percentage of them."""

    text: str

    def of(self, rows: int) -> int:
        """How many of these rows are allowed."""
        if self.text.endswith("%"):
            return int(Fraction(self.text[:-1].strip()) * rows / 100)
        return int(self.text)

    def __str__(self) -> str:
        return self.text


def parse_allowance(value: Any) -> Allowance:
    match = _SHARE.fullmatch(str(value).strip())
    if not match or (match[2] and float(match[2]) > 100):
        raise ValueError(f"{value!r} is not a count such as 20, or a share from 0% to 100%")
    return Allowance(match[0])


_TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "integer"]})
Duration = Annotated[timedelta, PlainValidator(parse_duration), PlainSerializer(duration_text), _TEXT_OR_NUMBER]
Size = Annotated[int, PlainValidator(parse_size), _TEXT_OR_NUMBER]
Share = Annotated[Allowance, PlainValidator(parse_allowance), PlainSerializer(str), _TEXT_OR_NUMBER]
