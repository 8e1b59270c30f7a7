"""The checks of `doctor` on the hub and on credentials."""

import os
from collections.abc import Iterator

from esker.config.addresses import is_http
from esker.config.credentials import credentials_path
from esker.config.project import Project
from esker.contract.references import Dataset
from esker.hub.backends.server import ServerHub
from esker.hub.backends.storage import StorageHub
from esker.hub.backends.table import folder_of, open_hub
from esker.hub.errors import Refused
from esker.hub.protocol import Hub
from esker.support.errors import EskerError, explain
from esker.support.events import Events

Check = tuple[str, bool, str]
_NOBODY = "esker-doctor"


def probe_hub(project: Project, events: Events) -> list[Check]:
    """Each check's subject, whether it passed, and a detail. The hub is left as it was."""
    try:
        hub = open_hub(project, may_be_new=True)
        owner = project.owner
        if isinstance(hub, StorageHub):
            hub.state(Dataset(owner or _NOBODY, "esker.doctor"))
    except Exception as error:
        return [("hub reachable", False, _reason(error))]
    folder = folder_of(hub)
    place = project.shown(folder) if folder else hub.url
    detail = f"{place} (the first push creates it)" if folder and not folder.exists() else place
    return [("hub reachable", True, detail), *_write_checks(project, hub, owner)]


def _write_checks(project: Project, hub: Hub, owner: str | None) -> Iterator[Check]:
    is_storage = isinstance(hub, StorageHub)
    try:
        owner = owner or hub.handle() or _NOBODY
        hub.authenticate(owner)
        hub.probe(owner)
    except Exception as error:
        if is_storage and isinstance(error, Refused):
            yield "hub writable", True, "a test file was written and deleted"
            yield "hub refuses a second create", False, _reason(error)
        else:
            yield "hub writable", False, _reason(error)
        return
    yield "hub writable", True, "a test file was written and deleted" if is_storage else f"as {owner}"
    if is_storage:
        trusted = project.settings.hub_single_writer
        yield (
            "hub refuses a second create",
            True,
            "not needed: hub_single_writer" if trusted else "pushes may run at once",
        )


def _reason(error: Exception) -> str:
    explained = explain(error)
    return "; ".join(filter(None, [explained.message, explained.remedy]))


def probe_credentials(project: Project) -> tuple[bool, str] | None:
    """Whether the token works, and for the project's owner too. None when the hub is not a server."""
    if not is_http(project.hub_url()):
        return None
    try:
        if not isinstance(hub := open_hub(project), ServerHub):
            return None
        identity, owner = hub.identity, project.owner
        if owner:
            hub.authenticate(owner)
    except EskerError as error:
        return False, "; ".join(filter(None, [error.message, error.remedy]))
    path = credentials_path()
    # CI mounts its own file, with a mode that is not the user's to choose.
    if not os.environ.get("ESKER_CREDENTIALS_PATH") and path.exists() and path.stat().st_mode & 0o077:
        return False, f"other users can read {path}; run: chmod 600 {path}"
    return True, f"signed in as {identity.email} · publishing as {owner or identity.handle}"
