"""Copies a repository's files as they were at a commit, without touching its index or working tree."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from esker.support.errors import PermanentError


class GitError(PermanentError):
    pass


@dataclass(frozen=True)
class Checkout:
    """The repository at `top`, as it was at `commit`. Its files lie under `folder`, at their whole absolute paths."""

    top: Path
    commit: str
    folder: Path

    def copy_of(self, path: Path) -> Path:
        return self.folder / path.relative_to(path.anchor)

    def link(self, path: Path) -> None:
        """Makes a file or folder that has no history appear in the checkout as it is today."""
        target = self.copy_of(path)
        if not os.path.lexists(target) and target.parent.resolve().is_relative_to(self.folder):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.symlink_to(path)


def check_out(inside: Path, reference: str, scratch: Path) -> Checkout:
    """Checks out the repository that holds the folder `inside`. What git ignores is linked in, and so never differs."""
    top = Path(os.path.normpath(inside / _git(inside, "rev-parse", "--show-cdup").strip()))
    checkout = Checkout(top, _commit_of(top, reference), scratch.resolve() / "tree")
    # Unlike `git archive`, this heeds no export-ignore; and like a real checkout, it runs filters such as LFS.
    index = {"GIT_INDEX_FILE": str(scratch / "index")}
    _git(top, "read-tree", checkout.commit, **index)
    _git(top, "checkout-index", "--all", f"--prefix={checkout.copy_of(top)}/", **index)
    ignored = _git(top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    for name in filter(None, ignored.split("\0")):
        if "__pycache__" not in name:
            checkout.link(top / name)
    return checkout


def _commit_of(top: Path, reference: str) -> str:
    try:
        return _git(top, "rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}").strip()
    except GitError:
        remedy = "name a branch, tag or commit that exists here; a new repository needs its first commit"
        if _git(top, "rev-parse", "--is-shallow-repository").strip() == "true":
            remedy = (
                "this clone is shallow, so fetch more of the history; "
                "in GitHub Actions, give actions/checkout fetch-depth: 0"
            )
        raise GitError(f"git knows no commit called {reference!r}", remedy=remedy) from None


def _git(folder: Path, *arguments: str, **environment: str) -> str:
    remedy = "comparing with a commit needs git, and a project that is in a git repository"
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, env=os.environ | environment, capture_output=True)
    except OSError as error:
        raise GitError(f"cannot run git: {error.strerror}", remedy=remedy) from error
    if done.returncode:
        raise GitError(f"git {arguments[0]} failed: {os.fsdecode(done.stderr).strip()}", remedy=remedy)
    return os.fsdecode(done.stdout)
