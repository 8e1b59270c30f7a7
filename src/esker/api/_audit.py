"""`audit`."""

from datetime import datetime
from typing import Any, Literal

from esker.api._document import Document, Folder
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.contract.model import Record
from esker.runs.model import ActorKind
from esker.runs.state import tables
from esker.runs.state.audit import audit_rows, was_recorded
from esker.runs.state.database import snapshot
from esker.runs.times import parse_moment


class AuditRow(Record):
    at: datetime
    actor: str
    kind: ActorKind


class AuditedRequest(AuditRow):
    command: str
    outcome: Literal["REQUESTED"]
    arguments: dict[str, Any]


class AuditedChange(AuditRow):
    """`migration` is the YAML file, then `@` and the git commit if there is one."""

    table: Literal["pipeline", "task", "dependency"]
    row: str
    operation: Literal["INSERT", "UPDATE", "DELETE"]
    before: dict[str, Any] | None
    after: dict[str, Any] | None
    migration: str


class AuditDocument(Document):
    """Oldest first."""

    document: Literal["esker/audit/1"] = "esker/audit/1"
    requests: tuple[AuditedRequest, ...]
    changes: tuple[AuditedChange, ...]


def audit(id: str | None = None, *, since: datetime | str | None = None, project: Folder = None) -> AuditDocument:
    """`id` may name a pipeline that has been deleted."""
    found, moment = find_project(project), None if since is None else parse_moment("--since", since)
    with snapshot(found) as session:
        if id is not None and not was_recorded(session, id):
            Registry(found).get(id)
        requests, changes = (audit_rows(session, table, id, moment) for table in (tables.requests, tables.changes))
    return AuditDocument.model_validate({"requests": requests, "changes": changes})
