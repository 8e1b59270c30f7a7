"""Puts a command that changes a hub or the lock, and runs no pipeline, into the audit trail."""

from typing import Any

from esker.config.project import Project


def record_request(project: Project, command: str, dataset: str | None, **arguments: Any) -> None:
    """`dataset` is a reference or an id. Outside a project there is no state database, and so no trail."""
    if not project.exists:
        return
    from esker.config.registry import Registry
    from esker.runs.execute.context import current_actor
    from esker.runs.state.audit import audited

    ids = [dataset.partition("@")[0].rpartition("/")[2]] if dataset else []
    with audited(Registry(project), current_actor(), command, {"dataset": dataset, **arguments}, ids):
        pass
