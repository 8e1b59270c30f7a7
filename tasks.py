"""Esker's commands, and the `dev.*` tasks for working on Esker itself."""

import shlex
import sys
import tomllib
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
    names = ("orders", "streaming", "memory", "startup", "runs", "unchanged", "hub", "history", "server")
    scripts = [ROOT / "benchmarks" / f"{name}.py" for name in names]
    commands = [shlex.join([sys.executable, str(script)]) for script in scripts]
    results = [context.run(command, echo=True, warn=True, in_stream=False) for command in commands]
    raise Exit(code=int(not all(results)))


@task(help={"only": "oldest or newest", "tests": "arguments for pytest"})
def versions(context, only="", tests="-n auto"):
    """Run the tests with the oldest libraries that pyproject.toml allows, and with Python 3.14. Needs micromamba."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    needed = [*project["dependencies"], *project["optional-dependencies"]["dev"]]
    oldest = [requirement.replace(">=", "==") for requirement in needed]
    setups = {"oldest": (project["requires-python"].removeprefix(">="), oldest), "newest": ("3.14", [])}
    if only and only not in setups:
        raise Exit("--only is oldest or newest", code=2)
    results = []
    for name in [only] if only else setups:
        (python, pins), folder = setups[name], f".tools/versions/{name}"
        commands = (
            f"rm -rf {folder}",
            f"micromamba create -q -y -p ./{folder} -c conda-forge python={python} pip",
            f"{folder}/bin/python -m pip install -q --no-compile -e '.[dev]' {shlex.join(pins)}",
            f"{folder}/bin/python -m pytest -q {tests}",
        )
        with context.cd(ROOT):
            results.append(context.run(" && ".join(commands), echo=True, warn=True, in_stream=False))
    raise Exit(code=int(not all(results)))


@task(help={"only": "one target, such as csv", "seconds": "of processor time for each target"})
def fuzz(context, only="", seconds=120):
    """Fuzz Esker's own parsers with atheris, which this installs. Inputs that fail are kept in .tools/fuzz."""
    from fuzz.targets import TARGETS

    if only and only not in TARGETS:
        raise Exit(f"--only is one of {', '.join(TARGETS)}", code=2)
    python = shlex.quote(sys.executable)
    commands = [f"{python} -m fuzz {name} {seconds} .tools/fuzz" for name in ([only] if only else TARGETS)]
    with context.cd(ROOT):
        context.run(f"{python} -m pip install -q atheris", echo=True, in_stream=False)
        results = [context.run(command, echo=True, warn=True, in_stream=False) for command in commands]
    raise Exit(code=int(not all(results)))


namespace.add_collection(Collection("dev", bench, check, fuzz, schemas, versions))
