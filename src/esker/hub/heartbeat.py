"""Reads a dataset's heartbeat."""

from datetime import UTC, datetime, timedelta

from pydantic import ValidationError

from esker.contract.heartbeat import Heartbeat
from esker.contract.references import Dataset, Version
from esker.hub import layout
from esker.hub.protocol import Hub

_CLOCK_SKEW = timedelta(hours=1)


def read_heartbeat(hub: Hub, dataset: Dataset, version: str | None = None) -> Heartbeat | None:
    """None if it is absent, unreadable, of another major version than `version`, or from a clock that is far ahead."""
    try:
        found = Heartbeat.model_validate_json(hub.read(layout.heartbeat_path(dataset)) or b"")
    except ValidationError:
        return None
    if version and Version.of(version).major != Version.of(found.version).major:
        return None
    latest = max(found.checked_at, found.done_until or found.checked_at)
    return found if latest <= datetime.now(UTC) + _CLOCK_SKEW else None
