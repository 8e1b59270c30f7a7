"""Where runs keep their files on this machine."""

from pathlib import Path
from urllib.parse import quote

from esker.config.project import Project


def sqlite_file(project: Project) -> Path | None:
    """None when the state database is on a server."""
    address = project.state_url
    if address.startswith("sqlite:///"):
        return project.root / address.removeprefix("sqlite:///")
    return None if "://" in address else Path(address)


def log_folder(project: Project) -> Path:
    return project.private_folder / "logs"


def log_file(folder: Path, pipeline: str, run_id: str, task: str, attempt: int) -> Path:
    return folder / pipeline / run_id / f"{quote(task, safe='')}.{attempt}.log"
