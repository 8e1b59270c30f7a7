"""Opens a hub by its address."""

from pathlib import Path

from esker.config.addresses import is_http, scheme_of
from esker.config.project import Project
from esker.hub.backends.storage import StorageHub
from esker.hub.errors import HubUnreachable
from esker.hub.protocol import Hub
from esker.hub.store import FolderStore
from esker.support.errors import UsageError
from esker.support.masking import mask_address


def open_hub(project: Project, url: str | None = None, *, may_be_new: bool = False) -> Hub:
    """`url` is a --hub flag. A folder that does not exist is an error, unless it `may_be_new`, as for a first push."""
    url = project.hub_url(url)
    if not is_http(url):
        hub = open_store(project, url)
        if not may_be_new:
            require_folder(hub)
        return hub

    from esker.hub.backends.static_site import StaticSiteHub

    if not (site := StaticSiteHub(url)).is_server():
        return site
    site.client.close()

    from esker.hub.backends.server import ServerHub

    return ServerHub(url, project)


def open_store(project: Project, url: str | None = None) -> StorageHub:
    """The files themselves. `url` is a --store flag."""
    url, single_writer = project.hub_url(url), project.settings.hub_single_writer
    if is_http(url):
        raise UsageError(
            f"{mask_address(url)} is a web address, and this needs the hub's files",
            remedy="give their folder or fsspec URL with --store",
        )
    if "://" not in url:
        return StorageHub(FolderStore(Path(url), single_writer), url)

    from esker.hub.backends.object_store import open_fsspec

    # Options for one kind of store mean nothing to another.
    configured = project.settings.hub
    applies = scheme_of(configured) in ("", scheme_of(url)) or "{" in scheme_of(configured)
    options = project.setting("hub_options") if applies else {}
    return StorageHub(open_fsspec(url, options, single_writer), mask_address(url).rstrip("/"))


def folder_of(hub: Hub) -> Path | None:
    return hub.store.root if isinstance(hub, StorageHub) and isinstance(hub.store, FolderStore) else None


def require_folder(hub: Hub) -> None:
    if (folder := folder_of(hub)) and not folder.is_dir():
        raise HubUnreachable(
            f"there is no hub at {folder}", remedy="push a dataset to it first, or give another hub's address"
        )
