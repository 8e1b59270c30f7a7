"""Esker's commands, and the `dev.*` tasks for working on Esker itself."""

import shlex
import sys
from pathlib import Path

from invoke import Collection, Exit, task

from esker.tasks import namespace

ROOT = Path(__file__).parent


@task
def check(context):
    """Run ruff, strict mypy, import-linter and pytest."""
    with context.cd(ROOT):
        for command in ("ruff check", "ruff format --check", "mypy", "lint-imports", "pytest -q -n auto"):
            context.run(command, echo=True, in_stream=False)


@task
def schemas(context):
    """Write schemas/ from the models."""
    from esker.api._schemas import json_schemas

    for name, text in json_schemas().items():
        (ROOT / "schemas" / name).write_text(text, encoding="utf-8")


@task
def bench(context):
    """Run every benchmark. This takes a while, and wants a quiet machine."""
    scripts = [
        ROOT / "benchmarks" / f"{name}.py" for name in ("orders", "streaming", "startup", "runs", "hub", "server")
    ]
    commands = [shlex.join([sys.executable, str(script)]) for script in scripts]
    results = [context.run(command, echo=True, warn=True, in_stream=False) for command in commands]
    raise Exit(code=int(not all(results)))


namespace.add_collection(Collection("dev", bench, check, schemas))
