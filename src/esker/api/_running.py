"""`run` and `push`."""

import uuid
from pathlib import Path

from esker.api._document import Document
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.events import DEFAULT_EVENTS
from esker.runs.overrides import source_overrides
from esker.steps.job import Job, Options


class Early(Document):
    lines: tuple[str, ...]


def run(id, *, push=False, source=(), variables=None, output=None, project=None, events=DEFAULT_EVENTS, **flags):
    import tempfile

    from esker.steps.build import build

    found = find_project(project, variables)
    pipeline = Registry(found).get(id)
    with tempfile.TemporaryDirectory() as scratch:
        output = scratch if flags.get("dry_run") else output
        options = Options(
            push=push, sources=source_overrides(pipeline, source), output=output and Path(output).absolute(), **flags
        )
        job = Job(found, pipeline, options, str(uuid.uuid4()), found.scope().run_date)
        if push:
            from esker.steps.preflight import preflight

            preflight(job, events)
        built = build(job, events)
        name, last = f"{id}@{pipeline.version}", []
        if push:
            from esker.steps.publish import publish

            published, built = publish(job, built, events)
            name = f"{published.owner}/{name}"
            last = [f"{'pushed' if published.new else 'unchanged'} {name}"]
    middle = f"{built.record_count:,} records · {built.seconds:.1f}s · {found.shown(built.parquet)}"
    return Early(document="esker/run/1", lines=(name, middle, *last))
