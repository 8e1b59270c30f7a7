"""Time zones, and parsing and printing of times."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.support.errors import UsageError


def zone_of(pipeline: Pipeline, project: Project) -> ZoneInfo:
    return ZoneInfo(pipeline.timezone) if pipeline.timezone else project.timezone


def parse_moment(flag: str, value: str | datetime) -> datetime:
    """An ISO date or timestamp, which is UTC unless it has an offset."""
    try:
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise UsageError(f"{flag} takes an ISO date or timestamp such as 2025-03-01T04:00Z, not {value!r}") from None


def utc_text(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
