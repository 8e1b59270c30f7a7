"""The table of hub backends, and opening a hub by its address."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import cast

from esker.config.addresses import is_http
from esker.config.project import Project
from esker.hub.backends.storage import StorageHub
from esker.hub.errors import HubUnreachable
from esker.hub.protocol import Hub
from esker.support.errors import UsageError
from esker.support.masking import mask_address


@dataclass(frozen=True)
class Backend:
    """`module` is a file in this folder with a `connect(url, project)` that returns the Hub. It is imported on use."""

    module: str
    accepts: Callable[[str], bool]
    # Whether that Hub is a StorageHub, as hub.serve, hub.site, hub.repair, hub.gc and hub.compact need.
    is_storage: bool = True

    def connect(self, url: str, project: Project) -> Hub:
        hub: Hub = import_module(f"{__package__}.{self.module}").connect(url, project)
        hub.project = project
        return hub


# The first backend that accepts an address opens it.
BACKENDS = (
    Backend("server", is_http, is_storage=False),
    Backend("folder", lambda url: "://" not in url),
    Backend("object_store", lambda url: True),
)


def open_hub(project: Project, url: str | None = None, *, may_be_new: bool = False) -> Hub:
    """`url` is a --hub flag. A folder that does not exist is an error, unless it `may_be_new`, as for a first push."""
    url = project.hub_url(url)
    hub = _backend_for(url).connect(url, project)
    if not may_be_new:
        require_folder(hub, in_project=project.exists)
    return hub


def open_store(project: Project, url: str | None = None) -> StorageHub:
    """A hub whose files can be listed and written directly. `url` is a --store flag."""
    url = project.hub_url(url)
    if not (backend := _backend_for(url)).is_storage:
        raise UsageError(
            f"{mask_address(url)} is a web address, and this needs the hub's files",
            remedy="give their folder or fsspec URL with --store",
        )
    return cast(StorageHub, backend.connect(url, project))


def _backend_for(url: str) -> Backend:
    return next(backend for backend in BACKENDS if backend.accepts(url))


def require_folder(hub: Hub, in_project: bool = True) -> None:
    if hub.folder and not hub.folder.is_dir():
        remedy = "give a hub's folder or URL with --hub, or in ESKER_HUB_URL"
        if in_project:
            remedy = "push a dataset to it first, or give another hub's address"
        raise HubUnreachable(f"there is no hub at {hub.folder}", remedy=remedy)
