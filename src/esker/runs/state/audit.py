"""The audit trail: who asked for what, and how the definitions changed."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime
from typing import Any

import sqlalchemy as sa

from esker.config.registry import Registry
from esker.runs.model import Actor
from esker.runs.state.database import Session, StateDatabase
from esker.runs.state.definitions import id_list, sync_definitions
from esker.runs.state.tables import changes, requests
from esker.support.masking import MASK, is_secret_name, mask_address


@contextmanager
def audited(
    registry: Registry, actor: Actor, command: str, arguments: Mapping[str, Any], pipelines: Iterable[str]
) -> Iterator[StateDatabase]:
    """Opens the state database for a command that changes something, with its request and any edits recorded.

    Arguments that were not given are left out, and the project's `--var` values are added.
    """
    project = registry.project
    variables = {name: MASK if is_secret_name(name) else value for name, value in project.overrides.items()}
    recorded = {name: _plain(value) for name, value in {**arguments, "var": variables}.items() if value}
    with StateDatabase(project) as database:
        with database.writing() as session:
            database.prepare(session)
            author = {"at": session.now, "actor": actor.name, "kind": actor.kind}
            request = {
                "command": command,
                "outcome": "REQUESTED",
                "arguments": recorded,
                "pipelines": id_list(pipelines),
            }
            session.execute(requests.insert().values(**author, **request))
            sync_definitions(session, registry, author)
        yield database


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, int):
        return value
    return mask_address(value.isoformat() if isinstance(value, date) else str(value))


def audit_rows(session: Session, table: sa.Table, pipeline: str | None, since: datetime | None) -> list[dict[str, Any]]:
    """Oldest first."""
    query = sa.select(table).order_by(table.c.id)
    if pipeline:
        query = query.where(table.c.pipelines.contains(id_list([pipeline]), autoescape=True))
    if since:
        query = query.where(table.c.at >= since)
    return [dict(row) for row in session.execute(query).mappings()]


def was_recorded(session: Session, pipeline: str) -> bool:
    query = sa.select(changes.c.id).where(changes.c.table == "pipeline", changes.c.row == pipeline)
    return session.execute(query.limit(1)).first() is not None
