"""Runs and tallies the fixtures of one pipeline or of many, for `test`."""

import time
from collections import Counter

from esker.authoring.results import Tested
from esker.build.fixtures import run_fixtures
from esker.config.registry import Registry
from esker.publishing.choice import PipelineChoice
from esker.runs.selection import chosen_pipelines
from esker.support.errors import ConfigError


def run_all_fixtures(
    registry: Registry, choice: PipelineChoice, *, active_only: bool, update: bool
) -> tuple[list[Tested], list[ConfigError]]:
    """Each pipeline's results, and the errors of those that could not be tested. With an `id`, its error is raised."""
    id = None if choice.with_downstream else choice.id
    pipelines, errors = chosen_pipelines(registry, choice, active_only=active_only)
    results = []
    for pipeline in pipelines:
        started = time.monotonic()
        try:
            cases = run_fixtures(registry.project, pipeline, update=update)
        except ConfigError as error:
            if id:
                raise
            errors.append(error)
            continue
        outcomes = Counter(case.outcome for case in cases)
        results.append(
            Tested(
                id=pipeline.id,
                version=pipeline.version,
                passed=outcomes["passed"],
                updated=outcomes["updated"],
                failed=sum(case.failed for case in cases),
                seconds=time.monotonic() - started,
                cases=tuple(cases),
            )
        )
    return results, errors
