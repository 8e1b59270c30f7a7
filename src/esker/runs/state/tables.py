"""The tables of the state database. A change here needs a migration and a new REVISION."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from esker.support.masking import mask

REVISION = "0001"
VERSION_TABLE = "esker_version"


class Moment(sa.TypeDecorator[datetime]):
    """A time, kept in UTC."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Prose(sa.TypeDecorator[str]):
    """Free text. It loses its secrets, and the characters that a database would refuse."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Any) -> str | None:
        return value and mask(value).replace("\0", "\ufffd").encode(errors="replace").decode()


def _required(name: str, kind: Any = sa.Text, *constraints: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *constraints, nullable=False, **options)


def _id() -> sa.Column[int]:
    return sa.Column("id", sa.Integer, primary_key=True)


metadata = sa.MetaData()
version = sa.Table(VERSION_TABLE, metadata, _required("version_num", sa.String(32), primary_key=True))

runs = sa.Table(
    "esker_runs",
    metadata,
    _id(),
    _required("run_id", unique=True),
    _required("pipeline"),
    _required("run_key"),
    # False once a gate has skipped the run.
    _required("uses_key", sa.Boolean),
    sa.Column("instant", Moment),
    _required("run_date", sa.Date),
    _required("status"),
    sa.Column("reason", Prose),
    _required("definition", sa.JSON),
    _required("flags", sa.JSON),
    _required("from_source", sa.Boolean),
    _required("started_at", Moment),
    _required("started_by"),
    _required("started_by_kind"),
    sa.Column("ended_at", Moment),
    sa.Column("ended_by", sa.Text),
    sa.Column("ended_by_kind", sa.Text),
    # The pipeline's id while the run is open, so that a second open run is impossible.
    sa.Column("open_for", sa.Text, unique=True),
    sa.Column("lease", sa.Text),
    sa.Column("lease_expires", Moment),
    # Whether tick has already taken the run over once.
    _required("continued", sa.Boolean),
    sa.Index("esker_runs_by_pipeline", "pipeline", "id"),
    sa.Index("esker_runs_by_key", "pipeline", "run_key", "id"),
    sa.Index("esker_runs_by_instant", "pipeline", "uses_key", "instant"),
)
task_runs = sa.Table(
    "esker_task_runs",
    metadata,
    _id(),
    _required("pipeline_run_id", sa.Integer, sa.ForeignKey(runs.c.id)),
    _required("task"),
    _required("status"),
    sa.Column("skipped_as", sa.Text),
    sa.Column("reason", Prose),
    sa.Column("not_before", Moment),
    _required("failures", sa.Integer),
    sa.Column("rows_read", sa.BigInteger),
    sa.Column("rows_written", sa.BigInteger),
    _required("has_data", sa.Boolean),
    sa.Column("product", sa.JSON),
    sa.UniqueConstraint("pipeline_run_id", "task"),
)
attempts = sa.Table(
    "esker_attempts",
    metadata,
    _required("task_run_id", sa.Integer, sa.ForeignKey(task_runs.c.id), primary_key=True),
    _required("number", sa.Integer, primary_key=True),
    _required("status"),
    _required("started_at", Moment),
    sa.Column("ended_at", Moment),
    sa.Column("not_before", Moment),
    sa.Column("retryable", sa.Boolean),
    sa.Column("error", Prose),
    # The end of the log, for machines that lack its file.
    sa.Column("log", Prose),
)
gates = sa.Table(
    "esker_gates",
    metadata,
    _required("pipeline_run_id", sa.Integer, sa.ForeignKey(runs.c.id), primary_key=True),
    _required("edge", primary_key=True),
    _required("decision"),
    _required("reason", Prose),
    sa.Column("upstream_run_id", sa.Integer),
    sa.Column("since", Moment),
)
consumed = sa.Table(
    "esker_consumed",
    metadata,
    _required("pipeline", primary_key=True),
    _required("edge", primary_key=True),
    _required("upstream_run_id", sa.Integer),
)
pauses = sa.Table(
    "esker_pauses",
    metadata,
    _required("pipeline", primary_key=True),
    _required("reason", Prose),
    _required("paused_by"),
    _required("paused_at", Moment),
)
definitions = sa.Table(
    "esker_definitions",
    metadata,
    _required("pipeline", primary_key=True),
    _required("file"),
    _required("digest"),
    _required("parts", sa.JSON),
)
requests = sa.Table(
    "esker_audit_requests",
    metadata,
    _id(),
    _required("at", Moment),
    _required("actor"),
    _required("kind"),
    _required("command"),
    _required("outcome"),
    _required("arguments", sa.JSON),
    # Ids, each between spaces.
    _required("pipelines"),
)
changes = sa.Table(
    "esker_audit_changes",
    metadata,
    _id(),
    _required("at", Moment),
    _required("actor"),
    _required("kind"),
    _required("table"),
    _required("row"),
    _required("operation"),
    sa.Column("before", sa.JSON),
    sa.Column("after", sa.JSON),
    _required("migration"),
    _required("pipelines"),
)


def append_only_statements(dialect: str, table_names: list[str]) -> list[str]:
    """The triggers that keep audit rows from being changed."""
    refusal = "'audit rows cannot be updated or deleted'"
    if dialect == "sqlite":
        return [
            f"CREATE TRIGGER {table}_no_{verb} BEFORE {verb} ON {table} BEGIN SELECT RAISE(ABORT, {refusal}); END"
            for table in table_names
            for verb in ("update", "delete")
        ]
    function = f"FUNCTION esker_refuse() RETURNS trigger AS $$ BEGIN RAISE EXCEPTION {refusal}; END $$ LANGUAGE plpgsql"
    return [f"CREATE OR REPLACE {function}"] + [
        f"CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} EXECUTE FUNCTION esker_refuse()"
        for table in table_names
    ]
