"""`init` and `new`: a project, and a pipeline, that push at once."""

import getpass
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal

from esker.api._document import Document, Folder
from esker.config.project import PROJECT_FILE, find_project
from esker.config.registry import Registry
from esker.config.template_files import TemplateFiles
from esker.contract.names import DATASET_ID, DATASET_ID_FORM, HANDLE
from esker.publishing.job import Doubt
from esker.support.errors import EskerError, PermanentError, UsageError
from esker.support.events import DEFAULT_EVENTS, Events
from esker.support.files import replace_text, shipped
from esker.support.masking import mask_address


class AlreadyExists(PermanentError):
    pass


class InitDocument(Document):
    """`kept` are the files that were already there, and were left as they are."""

    document: Literal["esker/init/1"] = "esker/init/1"
    folder: str
    files: tuple[str, ...]
    kept: tuple[str, ...]


class NewDocument(Document):
    document: Literal["esker/new/1"] = "esker/new/1"
    id: str
    file: str
    records: int
    fields: dict[str, str]
    key: tuple[str, ...]
    fixtures: tuple[str, ...]
    doubts: tuple[Doubt, ...] = ()


def init(folder: Folder = None, *, events: Events = DEFAULT_EVENTS) -> InitDocument:
    """Start a project with a sample pipeline and a GitHub Actions workflow. No file is overwritten."""
    root = Path(folder or ".")
    if (root / PROJECT_FILE).exists():
        raise AlreadyExists(f"{root / PROJECT_FILE} already exists", remedy="add a pipeline with 'esker new'")
    sample = shipped("templates") / "project"
    # Packaging tools treat dotted names and .py files specially, so the templates have neither.
    texts = {
        re.sub(r"(^|/)dot-", r"\1.", path.relative_to(sample).as_posix()).removesuffix(".txt"): path.read_text("utf-8")
        for path in sorted(sample.rglob("*"))
        if path.is_file()
    }
    texts[PROJECT_FILE] = TemplateFiles().render(f"project/{PROJECT_FILE}", owner=_own_handle())
    for name in ("schemas/pipeline.json", "schemas/project.json"):
        texts[name] = (shipped("schemas") / Path(name).name).read_text("utf-8")
    kept = [name for name in texts if (root / name).exists()]
    for name in texts.keys() - kept:
        replace_text(root / name, texts[name])
    for name, advice in (
        ("tasks.py", "from esker.tasks import namespace"),
        (".gitignore", ".esker/, hub/ and output/"),
    ):
        if name in kept:
            events.warn(f"{name} was already there; add to it: {advice}")
    return InitDocument(folder=str(root), files=tuple(name for name in texts if name not in kept), kept=tuple(kept))


def _own_handle() -> str:
    try:
        handle = "-".join(re.findall(r"[a-z0-9]+", getpass.getuser().lower()))
    except (KeyError, OSError):
        handle = ""
    return handle if HANDLE.fullmatch(handle) and handle != "root" else "me"


def new(
    id: str,
    *,
    source: str,
    records: str | None = None,
    member: str | None = None,
    sheet: str | None = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> NewDocument:
    """Read a whole source, and write a pipeline with fixtures that `push` accepts unless it has `doubts`.

    No file is overwritten.
    """
    from esker.authoring.new.draft import Draft, complete

    if not DATASET_ID.fullmatch(id):
        raise UsageError(f"{id!r} is not {DATASET_ID_FORM}")
    found = find_project(project)
    registry, path = Registry(found), found.pipelines_folder / id / "pipeline.yaml"
    taken = {p.id.lower(): p.file.path for p in registry.pipelines} | {
        (b.id or "").lower(): b.path for b in registry.broken
    }
    if id in taken or path.exists():
        raise AlreadyExists(f"{id} already exists in {found.shown(taken.get(id, path))}", remedy="choose another id")
    options = {
        "url": _address(source, path.parent, found.root, events),
        "member": member,
        "records": records,
        "sheet": sheet,
    }
    draft = Draft(found, path, id, {name: value for name, value in options.items() if value is not None})
    try:
        pipeline, fixtures = complete(draft, events)
    except BaseException as error:
        path.unlink(missing_ok=True)
        with suppress(OSError):
            path.parent.rmdir()
        if isinstance(error, EskerError):
            error.where = None  # it points into the draft that is now gone
        raise
    return NewDocument(
        id=id,
        file=found.shown(path),
        records=draft.rows,
        fields={name: field.type for name, field in pipeline.fields.items()},
        key=pipeline.key,
        fixtures=tuple(map(found.shown, fixtures)),
        doubts=draft.doubts,
    )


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
