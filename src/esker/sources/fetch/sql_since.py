"""How a datetime `{{ since }}` is spelled in `database.query`.

The column that it is compared with may hold instants, local times, dates, or text with any offset. No exact spelling
suits them all, so it is set back to one that misses no row of any. The merge absorbs the rows that come twice.
"""

import re
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from esker.config.pipeline import Pipeline
from esker.config.templating import Scope
from esker.fieldtypes.values import literal

_FURTHEST_BEHIND_UTC = timedelta(hours=12)
# A limit of 1 picks a value in a subquery. MySQL's `limit 5, 10` gives the offset first.
_ROW_LIMIT = re.compile(r"(?i)\b(?:limit(?:\s+\d+\s*,)?|top|fetch\s+(?:first|next))[\s(]+(?!1\b)(\d+|\{\{.*?\}\})")


class _Spelled(datetime):
    """An instant that prints as `text`. Its methods, such as `strftime`, still give the exact time."""

    text: str

    def __str__(self) -> str:
        return getattr(self, "text", None) or self.isoformat(" ")


def row_limit(query: str) -> str | None:
    """The most rows that a query asks for, as digits or a template."""
    limits = _ROW_LIMIT.findall(re.sub(r"--.*", "", query))
    return limits[-1] if limits else None


def with_sql_since(scope: Scope, pipeline: Pipeline, query: str) -> Scope:
    """The scope in which to render `query`."""
    since = scope.extra.get("since")
    if not (pipeline.incremental and isinstance(since, datetime)):
        return scope
    field, start = pipeline.fields[pipeline.incremental.field], pipeline.incremental.start
    zone = ZoneInfo(field.assume_timezone)
    bound = _earlier_clock(since, zone)
    # Under a row limit, rows that come twice could fill every fetch.
    if since.year > 1 and not row_limit(query):
        midnight = datetime.combine((since - _FURTHEST_BEHIND_UTC).date(), time.min)
        floor = midnight if start is None else _earlier_clock(literal(field, start), zone)
        bound = min(bound, max(midnight, floor))
    spelled = _Spelled.combine(since.date(), since.timetz())
    # As text, a space sorts before `T`, and a bare date before every time of its day.
    spelled.text = bound.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return scope.with_values(since=spelled)


def _earlier_clock(instant: datetime, zone: ZoneInfo) -> datetime:
    """The time in UTC or in `zone`, whichever reads earlier."""
    return min(instant.astimezone(clock).replace(tzinfo=None) for clock in (UTC, zone))
