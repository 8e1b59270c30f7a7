"""The audit trail: who asked for what, and how the definitions changed."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from esker.config.pipeline import Pipeline
from esker.config.registry import Registry
from esker.config.tasks import BUILD, BUILT_IN, PUBLISH, Task
from esker.config.templating import is_template
from esker.runs.model import Actor
from esker.runs.state.database import Session, StateDatabase
from esker.runs.state.tables import changes, definitions, requests
from esker.support.identity import git_commit
from esker.support.masking import MASK, is_secret_name, mask_address

# A pipeline's parts are kept as {"<table> <row>": JSON}, where the table is pipeline, task or dependency.
Parts = dict[str, dict[str, Any]]
_SETTINGS = ("params", "headers", "auth", "url_params", "json_body", "body", "storage_options")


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
            request = {"command": command, "arguments": recorded, "pipelines": _id_list(pipelines)}
            session.execute(requests.insert().values(outcome="REQUESTED", **author, **request))
            _sync_definitions(session, registry, author)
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
        query = query.where(table.c.pipelines.contains(_id_list([pipeline]), autoescape=True))
    if since:
        query = query.where(table.c.at >= since)
    return [dict(row) for row in session.execute(query).mappings()]


def was_recorded(session: Session, pipeline: str) -> bool:
    query = sa.select(changes.c.id).where(changes.c.table == "pipeline", changes.c.row == pipeline)
    return session.execute(query.limit(1)).first() is not None


def _id_list(ids: Iterable[str]) -> str:
    """Ids with a space on both sides of each, so that SQL can search for one."""
    return f" {' '.join(ids)} "


def _sync_definitions(session: Session, registry: Registry, author: dict[str, Any]) -> None:
    """Records how the pipeline files changed since the last time. A file whose hash is unchanged is not parsed."""
    columns = definitions.c
    recorded = {id: (file, digest) for id, file, digest in session.execute(sa.select(*columns[:3]))}
    unchanged, edited, complete = _scan_files(registry, {place: id for id, place in recorded.items()})
    gone = [id for id in recorded if id not in unchanged and id not in edited] if complete else []
    if not edited and not gone:
        return
    commit = git_commit(registry.project.root)
    rows: list[dict[str, Any]] = []
    stored = []
    for id in (*edited, *gone):
        known = id in recorded
        before = session.execute(sa.select(columns.parts).where(columns.pipeline == id)).scalar_one() if known else {}
        pipeline, digest = edited.get(id, (None, ""))
        after = _parts(pipeline) if pipeline else {}
        file = pipeline.file.name if pipeline else recorded[id][0]
        if not complete and before.keys() - after.keys():
            # A broken file may hold what seems to be gone. Without its hash, this file is compared again next time.
            after, digest = before | after, ""
        migration = f"{file}@{commit}" if commit else file
        rows += [{**author, **row, "migration": migration} for row in _differences(id, before, after)]
        if known:
            session.execute(definitions.delete().where(columns.pipeline == id))
        if pipeline:
            stored.append({"pipeline": id, "file": file, "digest": digest, "parts": after})
    for table, values in ((changes, rows), (definitions, stored)):
        if values:
            session.execute(table.insert(), values)


def _scan_files(
    registry: Registry, recorded: dict[tuple[str, str], str]
) -> tuple[set[str], dict[str, tuple[Pipeline, str]], bool]:
    """The ids in unchanged files; the pipelines of the others, with their hashes; and whether every file is valid."""
    project = registry.project
    defaults = repr(project.settings.defaults).encode()
    unchanged, changed = set(), {}
    for path in registry.paths:
        digest = _digest(path, defaults, project.settings.limits.yaml_bytes)
        if id := recorded.get((project.shown(path), digest)):
            unchanged.add(id)
        else:
            changed[path] = digest
    edited: dict[str, tuple[Pipeline, str]] = {}
    for path, digest in changed.items():
        if isinstance(entry := registry.load(path), Pipeline) and entry.id not in unchanged:
            edited.setdefault(entry.id, (entry, digest))
    return unchanged, edited, len(edited) == len(changed)


def _digest(path: Path, defaults: bytes, limit: int) -> str:
    try:
        return hashlib.sha256(defaults + path.read_bytes()).hexdigest() if path.stat().st_size <= limit else "large"
    except OSError:
        return "unreadable"


def _parts(pipeline: Pipeline) -> Parts:
    id = pipeline.id
    written = pipeline.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"tasks", "needs"})
    parts = {f"pipeline {id}": without_secrets(written)}

    def depend(task: str | None, upstream: str, upstream_task: str | None, outcome: str) -> None:
        label = upstream_task if upstream == id else ".".join(filter(None, (upstream, upstream_task)))
        edge = {"pipeline": id, "task": task, "upstream_pipeline": upstream, "upstream_task": upstream_task}
        row = parts.setdefault(f"dependency {id}{f'.{task}' if task else ''} <- {label}", {**edge, "outcomes": []})
        row["outcomes"] = sorted({*row["outcomes"], outcome})

    for upstream in pipeline.reads:
        depend(None, upstream, None, "source")
    for gate in pipeline.needs:
        depend(None, gate.pipeline, None, gate.outcome)
    if pipeline.is_dataset:
        parts |= {f"task {id}.{name}": {} for name in BUILT_IN}
        depend(PUBLISH, id, BUILD, "success")
    for name, task in pipeline.tasks.items():
        parts[f"task {id}.{name}"] = written_task(task)
        for need in task.needs:
            depend(name, need.pipeline or id, need.task, need.outcome)
    return parts


def written_task(task: Task) -> dict[str, Any]:
    shown: dict[str, Any] = without_secrets(task.model_dump(mode="json", exclude_defaults=True, exclude={"needs"}))
    return shown


def without_secrets(value: Any, name: str = "", in_settings: bool = False) -> Any:
    """Secrets belong in `env`, but even one typed into a file must not reach rows that can never be deleted."""
    if isinstance(value, dict):
        return {key: without_secrets(item, key, in_settings or name in _SETTINGS) for key, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item, name, in_settings) for item in value]
    if not isinstance(value, str) or is_template(value):
        return value
    if in_settings and (is_secret_name(name) or name.lower() in ("authorization", "bearer", "cookie")):
        return MASK
    return mask_address(value) if "://" in value else value


def _differences(id: str, before: Parts, after: Parts) -> Iterator[dict[str, Any]]:
    for name in after | before:
        old, new = before.get(name), after.get(name)
        if old != new:
            table, _, row = name.partition(" ")
            upstream = (old or new or {}).get("upstream_pipeline", id)
            operation = "INSERT" if old is None else "DELETE" if new is None else "UPDATE"
            ids = _id_list(dict.fromkeys((id, upstream)))
            yield {"table": table, "row": row, "operation": operation, "before": old, "after": new, "pipelines": ids}
