"""What all the runs of one command share."""

import os
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast, get_args

from esker.config.project import Project, in_ci
from esker.runs.model import Actor, ActorKind
from esker.runs.state.database import StateDatabase
from esker.support.errors import UsageError
from esker.support.events import Events
from esker.support.identity import operator


@dataclass(frozen=True)
class CommandContext:
    """`stop` is set by a signal. `changed_hub` has the ids of the pipelines that committed a release, or may have."""

    project: Project
    database: StateDatabase
    actor: Actor
    events: Events
    logs: Path
    jobs: int | None = None
    stop: threading.Event = field(default_factory=threading.Event)
    changed_hub: set[str] = field(default_factory=set)


def current_actor(*, scheduled: bool = False) -> Actor:
    scheduled |= "schedule" in (os.environ.get("GITHUB_EVENT_NAME"), os.environ.get("CI_PIPELINE_SOURCE"))
    usual = "SCHEDULE" if scheduled else "ORCHESTRATOR" if in_ci() else "HUMAN"
    kind = (os.environ.get("ESKER_ACTOR_KIND") or usual).upper()
    if kind not in get_args(ActorKind):
        raise UsageError(f"ESKER_ACTOR_KIND is one of {', '.join(get_args(ActorKind))}, not {kind!r}")
    return Actor(operator(), cast(ActorKind, kind))
