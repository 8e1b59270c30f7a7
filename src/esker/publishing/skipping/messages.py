"""The messages of a build, kept on this machine so that a skipped build can repeat them."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from esker.publishing.job import Job
from esker.support.events import Event, Events
from esker.support.models import Record


class MessageRecorder:
    """Passes on what is sent to its `events`, and keeps the notes and warnings."""

    def __init__(self, outer: Events) -> None:
        self.events, self._outer = Events(self._receive), outer
        self.messages: dict[Event, None] = {}

    def _receive(self, event: Event) -> None:
        if event.kind in ("note", "warning") and not event.urgent:
            self.messages[event] = None
        self._outer.callback(event)


class KeptMessages(Record):
    """Those of the build with this `digest`, and the SHA-256 of its rejected file."""

    version: Literal[1] = 1
    digest: str
    messages: tuple[Event, ...] = ()
    rejected: str | None = None


def messages_path(job: Job) -> Path:
    return job.project.private_folder / "messages" / f"{job.pipeline.id}.json"


def kept_messages(job: Job, digest: str) -> KeptMessages | None:
    try:
        kept = KeptMessages.model_validate_json(messages_path(job).read_bytes())
    except (OSError, ValidationError):
        return None
    return kept if kept.digest == digest else None
