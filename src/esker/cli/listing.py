"""The `list` command."""

from datetime import datetime
from typing import TYPE_CHECKING

from esker import api
from esker.cli.command import AUTHORING, command
from esker.cli.output import Output, aligned, table

if TYPE_CHECKING:
    from esker.api._listing import ListDocument

_HEADER = "PIPELINE_CODE PIPELINE_NAME REFRESH_TYPE RUN_SCHEDULE SLA_IN_HOURS PAUSED OWNER VERSION LAST_RUN NEXT_RUN"


@command("list", changes=False, exits=AUTHORING, formats=["tsv"])
def list_pipelines(out: Output) -> None:
    """Show the active pipelines, with their versions, cadences and last runs."""
    brief = out.format == "text"
    document = api.list_pipelines(brief=brief)
    out.show(document, _lines if brief else _table, indent=brief)
    for problem in document.problems:
        out.problem(problem)


def _local(moment: datetime | None) -> str | None:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else None


def _lines(document: "ListDocument") -> list[str]:
    rows = [(p.id, p.version or "—", p.cadence or "—", _local(p.last_run) or "never run") for p in document.pipelines]
    return aligned(rows)


def _table(document: "ListDocument") -> list[str]:
    rows = [
        (
            *(p.id, p.title, p.refresh_type, p.cadence, None if p.sla_hours is None else f"{p.sla_hours:g}"),
            *("yes" if p.paused else "no", p.owner, p.version, _local(p.last_run), _local(p.next_run)),
        )
        for p in document.pipelines
    ]
    return table(_HEADER.split(), rows, tabs=True)
