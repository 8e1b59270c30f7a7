"""The entry point of `new`: picks the pipeline's path and its source's address, and has the draft completed."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from esker.authoring.new.address_secrets import in_environment, mask_in_files, with_env_names
from esker.authoring.new.draft import Draft
from esker.authoring.new.from_query import QueryDraft, complete_query
from esker.authoring.new.paging import api_options
from esker.authoring.new.proof import complete
from esker.authoring.preview import trial
from esker.config.pipeline import LONE_SOURCE, Pipeline
from esker.config.project import Project
from esker.config.registry import Registry
from esker.support.errors import (
    AlreadyExists,
    EskerError,
)
from esker.support.events import Events


def create_pipeline(
    project: Project,
    id: str,
    source: str,
    options: dict[str, str | None],
    events: Events,
    *,
    table: str | None,
    keep_wide: bool,
) -> tuple[Draft, Pipeline, list[Path]]:
    """Returns the draft, the pipeline that it became, and its fixtures. A failure leaves no pipeline file behind."""
    path = _free_path(project, id)
    address, secrets = with_env_names(_address(source, path.parent, project.root, events))
    for name in secrets:
        events.warn(f'a secret in the address is written as "{{{{ env.{name} }}}}"; set {name} wherever this runs')
    options = {"url": address, **options}
    draft = Draft(
        project, path, id, {name: value for name, value in options.items() if value is not None}, table, keep_wide
    )
    with _undone_on_failure(path):
        with in_environment(secrets):
            with trial(project, draft.save(), {}, events) as probe:
                draft.source |= api_options(replace(probe.readings[LONE_SOURCE], columns=None, drafting=True), events)
            pipeline, fixtures = complete(draft, events)
        mask_in_files(secrets, [path, *pipeline.fixtures_folder.glob("*.json")], events)
        return draft, pipeline, fixtures


def create_from_query(
    project: Project, id: str, query: Path, inputs: Mapping[str, str], events: Events
) -> tuple[Draft, Pipeline, list[Path]]:
    """As `create_pipeline`, for a query over other pipelines."""
    draft = QueryDraft(project, _free_path(project, id), id, {}, inputs=inputs)
    with _undone_on_failure(draft.path):
        return draft, *complete_query(draft, query, events)


def _free_path(project: Project, id: str) -> Path:
    registry, path = Registry(project), project.pipelines_folder / id / "pipeline.yaml"
    taken = {pipeline.id.lower(): pipeline.file.path for pipeline in registry.pipelines}
    taken |= {(broken.id or "").lower(): broken.path for broken in registry.broken}
    if id in taken or path.exists():
        raise AlreadyExists(f"{id} already exists in {project.shown(taken.get(id, path))}", remedy="choose another id")
    return path


@contextmanager
def _undone_on_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        path.unlink(missing_ok=True)
        with suppress(OSError):
            path.parent.rmdir()
        if isinstance(error, EskerError) and not (error.where and error.where.file.endswith(".sql")):
            error.where = None  # it points into the draft that is now gone
        raise


def _address(source: str, folder: Path, root: Path, events: Events) -> str:
    if "://" in source:
        return source
    path = Path(os.path.normpath(Path(source).expanduser().absolute()))
    if path.is_relative_to(root):
        return Path(os.path.relpath(path, folder)).as_posix()
    events.note("the source is outside the project, so other machines will not find it at this path")
    return str(path)
