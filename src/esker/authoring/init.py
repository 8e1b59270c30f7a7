"""Creates a project from the shipped sample, for `init`."""

import re
from pathlib import Path

from esker.config.project import PROJECT_FILE
from esker.contract.names import HANDLE
from esker.support.errors import AlreadyExists
from esker.support.events import Events
from esker.support.files import replace_text, shipped
from esker.support.identity import login_name
from esker.support.templates import TemplateFiles


def create_project(root: Path, events: Events) -> tuple[list[str], list[str]]:
    """Returns the names of the files that were written, and of those that were already there."""
    if (root / PROJECT_FILE).exists():
        raise AlreadyExists(f"{root / PROJECT_FILE} already exists", remedy="add a pipeline with 'esker new'")
    sample = shipped("templates") / "project"
    # Packaging tools treat dotted names and .py files specially, so the templates have neither.
    texts = {
        re.sub(r"(^|/)dot-", r"\1.", path.relative_to(sample).as_posix()).removesuffix(".txt"): path.read_text("utf-8")
        for path in sorted(sample.rglob("*"))
        if path.is_file()
    }
    texts[PROJECT_FILE] = TemplateFiles().render(f"project/{PROJECT_FILE}", owner=_default_owner())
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
    return [name for name in texts if name not in kept], kept


def _default_owner() -> str:
    handle = "-".join(re.findall(r"[a-z0-9]+", (login_name() or "").lower()))
    return handle if HANDLE.fullmatch(handle) and handle != "root" else "me"
