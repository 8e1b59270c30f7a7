"""Keeps a run's flags, so that another process can continue it. Secret values are withheld."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.publishing.job import Job
from esker.publishing.options import RunOptions
from esker.runs.model import PipelineRun
from esker.support.errors import UsageError
from esker.support.masking import is_secret_name, mask_address

_KEPT = ("push", "owner", "output", "full_refresh", "force_major", "force_untested", "dry_run")


def stored_flags(project: Project, options: RunOptions) -> dict[str, Any]:
    variables = {n: v for n, v in project.overrides.items() if not is_secret_name(n) and mask_address(v) == v}
    withheld = [f"--var {name}" for name in project.overrides if name not in variables]
    if any(mask_address(address) != address for address in options.source_paths.values()):
        withheld.append("--source")
    paths = {
        "output": options.output and project.shown(Path(options.output)),
        "sources": {
            n: mask_address(a if "://" in a else project.shown(Path(a))) for n, a in options.source_paths.items()
        },
    }
    return {
        "options": {name: getattr(options, name) for name in _KEPT} | paths,
        "vars": variables,
        "withheld": withheld,
        "ignore_dependencies": options.ignore_dependencies,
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
    options = replace(
        RunOptions(**{name: stored[name] for name in _KEPT}),
        output=stored["output"] and project.root / stored["output"],
        source_paths={name: a if "://" in a else str(project.root / a) for name, a in stored["sources"].items()},
    )
    project = replace(project, overrides={**run.flags["vars"], **project.overrides})
    return Job(project, pipeline, options, run.run_id, run.run_date)
