"""Keeps a run's flags, so that another process can continue it. Secret values are withheld."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.publishing.job import Job, Options
from esker.runs.model import PipelineRun
from esker.runs.request import RunRequest
from esker.support.errors import UsageError
from esker.support.masking import is_secret_name, mask_address


def stored_flags(project: Project, request: RunRequest) -> dict[str, Any]:
    options = request.options
    variables = {n: v for n, v in project.overrides.items() if not is_secret_name(n) and mask_address(v) == v}
    withheld = [f"--var {name}" for name in project.overrides if name not in variables]
    if any(mask_address(address) != address for address in options.sources.values()):
        withheld.append("--source")
    paths = {
        "output": options.output and project.shown(options.output),
        "sources": {n: mask_address(a if "://" in a else project.shown(Path(a))) for n, a in options.sources.items()},
    }
    return {
        "options": options.model_dump(mode="json") | paths,
        "vars": variables,
        "withheld": withheld,
        "ignore_dependencies": request.ignore_dependencies,
    }


def restored_job(project: Project, pipeline: Pipeline, run: PipelineRun) -> Job:
    """The vars of this command add to those that the run kept."""
    given = {f"--var {name}" for name in project.overrides}
    if missing := [flag for flag in run.flags["withheld"] if flag not in given]:
        remedy = "start a new run" if "--source" in missing else f"add {' '.join(f'{flag}=...' for flag in missing)}"
        raise UsageError(
            f"run {run.id} was given {', '.join(missing)}, which is secret and was not kept", remedy=remedy
        )
    stored = run.flags["options"]
    paths = {
        "output": stored["output"] and project.root / stored["output"],
        "sources": {name: a if "://" in a else str(project.root / a) for name, a in stored["sources"].items()},
    }
    project = replace(project, overrides={**run.flags["vars"], **project.overrides})
    return Job(project, pipeline, Options.model_validate(stored | paths), run.run_id, run.run_date)
