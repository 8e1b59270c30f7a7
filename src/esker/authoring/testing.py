"""Runs and tallies the fixtures of one pipeline or of many, for `test`."""

import time
from collections import Counter

from esker.authoring.results import Tested
from esker.build.fixtures import run_fixtures
from esker.config.registry import Registry
from esker.support.errors import ConfigError


def run_all_fixtures(
    registry: Registry, id: str | None, *, active_only: bool, update: bool
) -> tuple[list[Tested], list[ConfigError]]:
    """Each pipeline's results, and the errors of those that could not be tested. With an `id`, its error is raised."""
    pipelines = [registry.get(id)] if id else [one for one in registry.pipelines if one.active or not active_only]
    results, errors = [], [] if id else [broken.error for broken in registry.broken]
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
