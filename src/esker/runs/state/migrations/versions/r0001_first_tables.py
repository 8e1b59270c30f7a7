"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Date, DateTime, Integer, Text

from esker.runs.state.tables import append_only_statements

revision = "0001"
down_revision = None


def _required(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _optional(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name, kind in kinds.items()]


def upgrade() -> None:
    _create_runs()
    _create_tasks()
    _create_pipeline_state()
    _create_audit()


def _create_runs() -> None:
    op.create_table(
        "esker_runs",
        *_required(id=Integer, run_id=Text, pipeline=Text, run_key=Text, uses_key=Boolean, run_date=Date, status=Text),
        *_required(definition=JSON, flags=JSON, from_source=Boolean, continued=Boolean),
        *_required(started_at=DateTime, started_by=Text, started_by_kind=Text),
        *_optional(ended_at=DateTime, ended_by=Text, ended_by_kind=Text),
        *_optional(instant=DateTime, reason=Text, open_for=Text, lease=Text, lease_expires=DateTime),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("run_id"),
        sa.UniqueConstraint("open_for"),
    )
    op.create_index("esker_runs_by_pipeline", "esker_runs", ["pipeline", "id"])
    op.create_index("esker_runs_by_key", "esker_runs", ["pipeline", "run_key", "id"])
    op.create_index("esker_runs_by_instant", "esker_runs", ["pipeline", "uses_key", "instant"])
    op.create_table(
        "esker_gates",
        *_required(pipeline_run_id=Integer, edge=Text, decision=Text, reason=Text),
        *_optional(upstream_run_id=Integer, since=DateTime),
        sa.PrimaryKeyConstraint("pipeline_run_id", "edge"),
        sa.ForeignKeyConstraint(["pipeline_run_id"], ["esker_runs.id"]),
    )


def _create_tasks() -> None:
    op.create_table(
        "esker_task_runs",
        *_required(id=Integer, pipeline_run_id=Integer, task=Text, status=Text, failures=Integer, has_data=Boolean),
        *_optional(skipped_as=Text, reason=Text, not_before=DateTime),
        *_optional(rows_read=BigInteger, rows_written=BigInteger, product=JSON),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("pipeline_run_id", "task"),
        sa.ForeignKeyConstraint(["pipeline_run_id"], ["esker_runs.id"]),
    )
    op.create_table(
        "esker_attempts",
        *_required(task_run_id=Integer, number=Integer, status=Text, started_at=DateTime),
        *_optional(ended_at=DateTime, not_before=DateTime, retryable=Boolean, error=Text, log=Text),
        sa.PrimaryKeyConstraint("task_run_id", "number"),
        sa.ForeignKeyConstraint(["task_run_id"], ["esker_task_runs.id"]),
    )


def _create_pipeline_state() -> None:
    op.create_table(
        "esker_consumed",
        *_required(pipeline=Text, edge=Text, upstream_run_id=Integer),
        sa.PrimaryKeyConstraint("pipeline", "edge"),
    )
    op.create_table(
        "esker_pauses",
        *_required(pipeline=Text, reason=Text, paused_by=Text, paused_at=DateTime),
        sa.PrimaryKeyConstraint("pipeline"),
    )
    op.create_table(
        "esker_definitions",
        *_required(pipeline=Text, file=Text, digest=Text, parts=JSON),
        sa.PrimaryKeyConstraint("pipeline"),
    )


def _create_audit() -> None:
    shared = {"id": Integer, "at": DateTime, "actor": Text, "kind": Text, "pipelines": Text}
    op.create_table(
        "esker_audit_requests",
        *_required(**shared, command=Text, outcome=Text, arguments=JSON),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "esker_audit_changes",
        *_required(**shared, table=Text, row=Text, operation=Text, migration=Text),
        *_optional(before=JSON, after=JSON),
        sa.PrimaryKeyConstraint("id"),
    )
    dialect = op.get_bind().dialect.name
    for statement in append_only_statements(dialect, ["esker_audit_requests", "esker_audit_changes"]):
        op.execute(statement)
