"""Cron schedules, and the times at which they fire. Times are compared in UTC, which has no repeated hour."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from itertools import takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from esker.support.errors import did_you_mean

NAMED = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "weekly": "0 0 * * 1",
    "monthly": "0 0 1 * *",
    "quarterly": "0 0 1 1,4,7,10 *",
    "yearly": "0 0 1 1 *",
}
# Starting the search this much earlier keeps a start inside a repeated hour from firing it again.
_CLOCK_CHANGE = timedelta(hours=3)
_LOOK_BACK_DAYS = (0.05, 1, 8, 32, 370, 50 * 366)


@lru_cache(maxsize=256)
def cadence_problem(cadence: str) -> str | None:
    if cadence in NAMED:
        return None
    if len(cadence.split()) != 5:
        hint = did_you_mean(cadence, NAMED) or 'for 04:00 each day, write "0 4 * * *"'
        return f"{cadence!r} is neither five cron fields nor one of {', '.join(NAMED)}; {hint}"
    try:
        fires = next(CronSim(cadence, datetime(2000, 1, 1, tzinfo=UTC)), None)
    except CronSimError as error:
        return f"{cadence!r} is not valid cron: {str(error).lower()}"
    return None if fires else f"{cadence!r} never fires"


@lru_cache(maxsize=256)
def next_instant(cadence: str, zone: ZoneInfo, now: datetime) -> datetime | None:
    return next(_instants_after(cadence, zone, now), None)


@lru_cache(maxsize=256)
def newest_instant(cadence: str, zone: ZoneInfo, now: datetime) -> datetime | None:
    """The last instant that is not after `now`."""
    for days in _LOOK_BACK_DAYS:
        later = _instants_after(cadence, zone, now - timedelta(days=days))
        if passed := list(takewhile(lambda instant: instant <= now, later)):
            return passed[-1]
    return None


def fires_on(cadence: str, day: date) -> bool:
    """Cron names calendar days, so the answer is the same in every time zone."""
    instant = next_instant(cadence, ZoneInfo("UTC"), datetime.combine(day, time(), UTC) - timedelta(seconds=1))
    return instant is not None and instant.date() == day


def _instants_after(cadence: str, zone: ZoneInfo, moment: datetime) -> Iterator[datetime]:
    start = (moment.astimezone(UTC) - _CLOCK_CHANGE).astimezone(zone)
    for local in CronSim(NAMED.get(cadence, cadence), start):
        if (instant := local.astimezone(UTC)) > moment:
            yield instant
