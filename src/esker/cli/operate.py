"""Operating schedules and runs: tick, retry, pause, resume and cancel."""

from collections.abc import Sequence
from typing import Annotated, Unpack

from esker import api
from esker.cli._command import OPERATING, command, pairs
from esker.cli._output import Dim, Output, Shown, joined
from esker.cli.inspect import PipelineCode, WhichRun
from esker.cli.publish import Reporter
from esker.publishing.options import Jobs, Rebuild

Reason = Annotated[str, "Why. It is recorded, and shown to whoever looks."]


@command("tick", changes=True, exits=OPERATING)
def tick(
    out: Output,
    *,
    push: Annotated[bool, "Publish the datasets too."] = False,
    now: Annotated[str | None, "Act as at this ISO time, which is UTC unless it has an offset."] = None,
    dry_run: Annotated[bool, "Say what is due; run and record nothing."] = False,
    jobs: Jobs = None,
    rebuild: Rebuild = False,
) -> None:
    """Run whatever is due, upstream first. Call it from cron or CI."""
    Reporter(out, several=True).show(
        "nothing is due", api.tick, push=push, now=now, dry_run=dry_run, jobs=jobs, rebuild=rebuild
    )


@command("retry", changes=True, exits=OPERATING)
def retry(
    out: Output,
    id: PipelineCode,
    *,
    jobs: Jobs = None,
    var: Annotated[Sequence[str], "NAME=VALUE: a var to give again, since a run keeps no secret ones."] = (),
    **run_flags: Unpack[WhichRun],
) -> None:
    """Continue a failed or abandoned run. Tasks that succeeded are not repeated."""
    flags = {**run_flags, "jobs": jobs, "variables": pairs("--var", var)}
    Reporter(out, several=False).show("nothing to retry", api.retry, id=id, **flags)


@command("pause", changes=True, exits=OPERATING)
def pause(out: Output, id: PipelineCode, *, reason: Reason) -> None:
    """Start nothing of a pipeline until it is resumed. Running tasks finish."""
    out.show(api.pause(id, reason=reason), lambda document: [joined(f"paused {id}", document.reason)])


@command("resume", changes=True, exits=OPERATING)
def resume(out: Output, id: PipelineCode) -> Shown:
    """Let a paused pipeline run again."""
    document = api.resume(id)
    yield document
    id = document.pipeline
    yield f"resumed {id}" if document.was_paused else joined("skipped", f"{id} is not paused")
    if document.open_run:
        yield Dim(f"run {document.open_run} is open; the next tick continues it, and so does: esker retry {id}")


@command("cancel", changes=True, exits=OPERATING)
def cancel(out: Output, id: PipelineCode, *, reason: Reason) -> None:
    """End a pipeline's active run, wherever it is running."""
    out.show(api.cancel(id, reason=reason), lambda d: [joined(f"cancelled run {d.pipeline_run_id} of {id}", d.reason)])
