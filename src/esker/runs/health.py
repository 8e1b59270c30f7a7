"""Checks the state database, for `doctor`."""

import os

from esker.config.project import Project
from esker.runs.database import Database
from esker.runs.tables import REVISION
from esker.support.errors import EskerError


def probe_state(project: Project) -> tuple[bool, str]:
    """Whether runs can be recorded, and what was found. It creates nothing."""
    try:
        with Database(project, read_only=True) as database:
            stored = None
            if file := database.file:
                folder = next(parent for parent in file.parents if parent.exists())
                needed = [folder, file] if file.exists() else [folder]
                if not (folder.is_dir() and all(os.access(path, os.W_OK) for path in needed)):
                    return False, f"{database.name} cannot be written"
            if file is None or file.exists():
                with database.reading() as session:
                    stored = database.revision(session)
    except EskerError as error:
        return False, "; ".join(filter(None, (error.message, error.remedy)))
    if stored is None:
        return True, f"{database.name} will be set up by the first run"
    return True, f"{database.name}, format {stored}{'' if stored == REVISION else '; the next run upgrades it'}"
