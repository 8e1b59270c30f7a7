"""`test`: a pipeline's fixtures."""

import time
from collections import Counter
from typing import Literal

from esker.api._document import Document, Folder, Problem
from esker.build.fixtures import Case, run_fixtures
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.contract.model import Record
from esker.support.errors import ConfigError, UsageError


class Tested(Record):
    id: str
    version: str
    passed: int
    updated: int
    failed: int
    seconds: float
    cases: tuple[Case, ...]


class TestDocument(Document):
    """`problems` are the pipeline files that could not be tested."""

    document: Literal["esker/test/1"] = "esker/test/1"
    pipelines: tuple[Tested, ...]
    problems: tuple[Problem, ...]

    @property
    def exit_code(self) -> int:
        return int(bool(self.problems) or any(tested.failed for tested in self.pipelines))


def test(id: str | None = None, *, all: bool = False, update: bool = False, project: Folder = None) -> TestDocument:
    """Run the fixtures of one pipeline, of `all` that are active, or by default of every one.

    `update` writes the expected files that are missing or differ.
    """
    if id and all:
        raise UsageError("test takes an id or --all, not both")
    found = find_project(project)
    registry = Registry(found)
    pipelines = [registry.get(id)] if id else [one for one in registry.pipelines if one.active or not all]
    results, errors = [], [] if id else [broken.error for broken in registry.broken]
    for pipeline in pipelines:
        started = time.monotonic()
        try:
            cases = run_fixtures(found, pipeline, update=update)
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
    return TestDocument(pipelines=tuple(results), problems=tuple(Problem.of(error, 1) for error in errors))
