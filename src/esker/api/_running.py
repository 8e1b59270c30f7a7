"""`run` and `push`."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Literal, TypedDict, TypeVar, Unpack

from esker.api._document import Folder
from esker.api._reports import OnReport, Reports, carry_out, raise_failure
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.runs.arguments import Order
from esker.support.events import DEFAULT_EVENTS, Events

R = TypeVar("R", bound=Reports)


class RunDocument(Reports):
    document: Literal["esker/run/1"] = "esker/run/1"


class PushDocument(Reports):
    document: Literal["esker/push/1"] = "esker/push/1"


class RunFlags(TypedDict, total=False):
    """The flags of `run`. `source` holds `[NAME=]PATH` texts, and `variables` is `--var`."""

    all: bool
    tags: Sequence[str]
    with_upstream: bool
    jobs: int | None
    output: Folder
    source: Sequence[str]
    variables: Mapping[str, str]
    full_refresh: bool
    dry_run: bool
    run_key: str | None
    run_date: date | str | None
    ignore_dependencies: bool


class PushFlags(RunFlags, total=False):
    owner: str | None
    force_major: bool
    force_untested: bool


def run(
    id: str | None = None,
    *,
    on_report: OnReport = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
    **flags: Unpack[RunFlags],
) -> RunDocument:
    """A failure of one pipeline alone is raised; among several, it is in the document.

    `on_report` is called as each pipeline ends.
    """
    return _carry_out(RunDocument, Order("run", id, **flags), on_report, project, events)


def push(
    id: str | None = None,
    *,
    on_report: OnReport = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
    **flags: Unpack[PushFlags],
) -> PushDocument:
    """As `run`, and publishes."""
    return _carry_out(PushDocument, Order("push", id, **flags), on_report, project, events)


def _carry_out(kind: type[R], order: Order, on_report: OnReport, project: Folder, events: Events) -> R:
    registry = Registry(find_project(project, order.variables))
    selection = order.select(registry)
    with order.prepared(registry, selection, events) as (context, requests):
        document = kind(**carry_out(context, requests, selection, on_report, invalid_code=1))
    if order.is_single:
        raise_failure(document)
    return document
