"""The entry point of `new`: picks the pipeline's path and its source's address, and has the draft completed."""

import os
from contextlib import suppress
from pathlib import Path

from esker.authoring.new.draft import Draft, complete
from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.registry import Registry
from esker.support.errors import (
    AlreadyExists,
    EskerError,
)
from esker.support.events import Events
from esker.support.masking import mask_address


def create_pipeline(
    project: Project, id: str, source: str, options: dict[str, str | None], events: Events
) -> tuple[Draft, Pipeline, list[Path]]:
    """Returns the draft, the pipeline that it became, and its fixtures. A failure leaves no pipeline file behind."""
    registry, path = Registry(project), project.pipelines_folder / id / "pipeline.yaml"
    taken = {pipeline.id.lower(): pipeline.file.path for pipeline in registry.pipelines}
    taken |= {(broken.id or "").lower(): broken.path for broken in registry.broken}
    if id in taken or path.exists():
        raise AlreadyExists(f"{id} already exists in {project.shown(taken.get(id, path))}", remedy="choose another id")
    options = {"url": _address(source, path.parent, project.root, events), **options}
    draft = Draft(project, path, id, {name: value for name, value in options.items() if value is not None})
    try:
        return draft, *complete(draft, events)
    except BaseException as error:
        path.unlink(missing_ok=True)
        with suppress(OSError):
            path.parent.rmdir()
        if isinstance(error, EskerError):
            error.where = None  # it points into the draft that is now gone
        raise


def _address(source: str, folder: Path, root: Path, events: Events) -> str:
    if "://" in source:
        if mask_address(source) != source:
            events.warn('the address seems to hold a secret; before you commit it, replace that with "{{ env.NAME }}"')
        return source
    path = Path(os.path.normpath(Path(source).expanduser().absolute()))
    if path.is_relative_to(root):
        return Path(os.path.relpath(path, folder)).as_posix()
    events.note("the source is outside the project, so other machines will not find it at this path")
    return str(path)
