"""Who is running Esker, and on which git commit."""

import getpass
import os
import socket
import subprocess
from collections.abc import Iterable
from pathlib import Path

_CI_USERS = ("GITHUB_ACTOR", "GITLAB_USER_LOGIN", "BUILDKITE_BUILD_CREATOR", "CIRCLE_USERNAME", "BUILD_REQUESTEDFOR")


def login_name() -> str | None:
    """None for a user without a name, as in many containers."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return None


def producer(folder: Path) -> str:
    """The name that a storage hub publishes for a push, yank or gc. A hub server goes by the token instead."""
    return os.environ.get("ESKER_ACTOR") or _git(folder, "config", "user.email") or login_name() or f"uid {os.getuid()}"


def operator() -> str:
    """The name that the project's own audit trail records."""
    named = next(filter(None, map(os.environ.get, ("ESKER_ACTOR", *_CI_USERS))), None)
    return named or f"{login_name() or os.getuid()}@{socket.gethostname()}"


def git_commit(folder: Path) -> str | None:
    return _git(folder, "rev-parse", "--verify", "--quiet", "HEAD")


def has_uncommitted_changes(folder: Path, paths: Iterable[Path]) -> bool:
    """Whether any of these files or folders differs from HEAD, or is new. What git ignores does not count."""
    status = ("--literal-pathspecs", "--no-optional-locks", "status", "--porcelain", "--untracked-files=normal")
    return bool(_git(folder, *status, "--", *map(str, paths)))


def _git(folder: Path, *arguments: str) -> str | None:
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, capture_output=True, text=True, errors="replace", timeout=10
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return (done.stdout.strip() or None) if done.returncode == 0 else None
