"""Push's first gate: a pipeline has fixtures, and they pass."""

from esker.build.fixtures import run_fixtures
from esker.errors import PermanentError
from esker.events import Events
from esker.steps.job import Job


class Untested(PermanentError):
    named = False


def require_fixtures(job: Job, events: Events) -> None:
    pipeline = job.pipeline
    cases = run_fixtures(job.project, pipeline)
    if not cases:
        raise Untested("0 fixtures", remedy=f"add some with 'esker capture {pipeline.id}', or pass --force-untested")
    if failed := sum(case.failed for case in cases):
        raise Untested(
            f"{len(cases) - failed:,} passed · {failed:,} failed", remedy=f"see why with 'esker test {pipeline.id}'"
        )
