"""The server's files: the hub that it serves, and a private folder for scratch files and profiles."""

import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from esker.config.project import Project
from esker.hub.backends.storage import StorageHub
from esker.hub.backends.table import open_store
from esker.support.errors import UsageError

_DAY = 86_400


@dataclass(frozen=True)
class ServerStorage:
    hub: StorageHub
    private_folder: Path

    @classmethod
    def open(cls, project: Project, flag: str | None) -> "ServerStorage":
        return cls(open_store(project, flag), project.private_folder / "server")

    def scratch(self) -> Path:
        """A folder for files on their way to or from the store. The system's temporary folder is often in memory."""
        folder = self.private_folder / "scratch"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def sweep(self) -> None:
        """Delete what a killed server left in the scratch folder."""
        for leftover in self.scratch().iterdir():
            with suppress(OSError):
                if max(path.stat().st_mtime for path in (leftover, *leftover.iterdir())) < time.time() - _DAY:
                    shutil.rmtree(leftover)


def accounts_address(project: Project, store: str | None, flag: str | None) -> str:
    """The accounts database that --accounts names, or the default one. `store` is the --store flag."""
    from esker.server.accounts.tables import sqlite_file

    address = str(Path(flag).expanduser()) if flag and "://" not in flag else flag
    address = address or str(project.private_folder / "accounts.db")
    file, url = sqlite_file(address), project.hub_url(store).removeprefix("file://")
    if file and "://" not in url and file.is_relative_to(Path(url).resolve()):
        raise UsageError(
            f"the accounts database {file} is inside the store, where readers could fetch it",
            remedy="give --accounts a path outside it",
        )
    return address
