"""A git repository around a workspace."""

import subprocess


def git(esker, *args):
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.org"]
    done = subprocess.run(["git", *identity, *args], cwd=esker.root, env=esker.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(esker):
    """Commits every file. The repository is started in the project's folder, unless it is already inside one."""
    if not any((folder / ".git").exists() for folder in (esker.root, esker.root.parent)):
        git(esker, "init")
    git(esker, "add", "--all")
    git(esker, "commit", "--allow-empty", "--message", "A change")
