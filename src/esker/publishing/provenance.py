"""Who is publishing, and from which commit."""

import getpass
import os
import subprocess

from esker.config.project import Project


def producer(project: Project) -> str:
    """The person behind a push, yank or gc on a storage hub. A hub server goes by the token instead."""
    if named := os.environ.get("ESKER_ACTOR") or _git(project, "config", "user.email"):
        return named
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"


def git_commit(project: Project) -> str | None:
    return _git(project, "rev-parse", "--verify", "--quiet", "HEAD")


def _git(project: Project, *arguments: str) -> str | None:
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=project.root, capture_output=True, text=True, errors="replace", timeout=10
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return (done.stdout.strip() or None) if done.returncode == 0 else None
