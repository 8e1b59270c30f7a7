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


def lock_folder(project: Project, database_file: Path | None) -> Path:
    return database_file.with_name(f"{database_file.name}.locks") if database_file else project.private_folder / "locks"


def log_folder(project: Project) -> Path:
    return project.private_folder / "logs"


def log_file(folder: Path, pipeline: str, run_id: str, task: str, attempt: int) -> Path:
    return folder / pipeline / run_id / f"{quote(task, safe='')}.{attempt}.log"
