"""Preflight's fixture check: a pipeline has fixtures, they pass, and they test something."""

import json
from contextlib import suppress

from esker.build.fixtures import run_fixtures
from esker.config.pipeline import Pipeline
from esker.publishing.doubts import DoubtCollector
from esker.publishing.job import Job
from esker.support.encoding import decode
from esker.support.errors import PermanentError
from esker.support.events import Events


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
    # The build raises this doubt, for the manifest. A strict push is stopped here, before any task starts.
    if pipeline.strict:
        collector = DoubtCollector(pipeline, events)
        doubt_empty_fixtures(job, collector.events)
        collector.enforce()


def doubt_empty_fixtures(job: Job, events: Events) -> None:
    if job.options.push and not job.options.force_untested and not _expects_rows(job.pipeline):
        remedy = f"add one that does with 'esker capture {job.pipeline.id}'"
        events.doubt("empty_fixtures", "no fixture expects a row, so nothing is tested", remedy)


def _expects_rows(pipeline: Pipeline) -> bool:
    """Whether any expected file holds a row, and not an empty list or an error."""
    for path in pipeline.fixtures_folder.glob("expected_*.json"):
        with suppress(ValueError):
            if (expected := json.loads(decode(path.read_bytes()))) and "$error" not in expected:
                return True
    return False
