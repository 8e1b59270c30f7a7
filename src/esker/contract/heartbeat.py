"""heartbeat.json: when a dataset was last pushed, whether or not that made a release."""

from typing import Literal

from pydantic import AwareDatetime

from esker.contract.names import VersionText
from esker.contract.outcome import BuildOutcome
from esker.support.models import Record, key


class Heartbeat(Record):
    """A hint that every successful push replaces. It is outside the log, and no data depends on it."""

    heartbeat_version: Literal[1] = key("The version of this file's format.", 1)
    version: VersionText = key("The version that was pushed.", ...)
    checked_at: AwareDatetime = key("When the push ended.", ...)
    changed_at: AwareDatetime = key("When the release that it made, or found unchanged, was published.", ...)
    done_until: AwareDatetime | None = key("The cadence's instants up to this time need no further run.")
    outcome: BuildOutcome | None = key(
        "What lets the next push skip its build, if the release's own record does not.",
        exclude_if=lambda outcome: outcome is None,
    )

    def text(self) -> str:
        return self.model_dump_json(indent=2) + "\n"
