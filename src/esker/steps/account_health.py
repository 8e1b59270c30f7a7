"""What `doctor` says about credentials."""

import os

from esker.config.addresses import is_http
from esker.config.credentials import credentials_path
from esker.config.project import Project
from esker.errors import EskerError
from esker.hub.opening import open_hub
from esker.hub.server_hub import ServerHub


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
