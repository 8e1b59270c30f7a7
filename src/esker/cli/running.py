"""The `run` and `push` commands."""

from collections.abc import Sequence
from typing import Annotated

from esker import api
from esker.cli.command import AUTHORING, command, pairs
from esker.cli.output import Output

Id = Annotated[str | None, "The pipeline."]
Folder = Annotated[str | None, "The folder to write to. Default: the project's output folder."]
Source = Annotated[Sequence[str], "[NAME=]PATH: read this path or glob in place of the source's address."]
Var = Annotated[Sequence[str], "NAME=VALUE: override one of the project's vars."]
FullRefresh = Annotated[bool, "Build an incremental dataset from its start."]
DryRun = Annotated[bool, "Build in a scratch folder; upload and record nothing."]


@command("run", changes=True, exits=AUTHORING)
def run(
    out: Output,
    id: Id,
    *,
    output: Folder = None,
    source: Source = (),
    var: Var = (),
    full_refresh: FullRefresh = False,
    dry_run: DryRun = False,
) -> None:
    """Build a pipeline's dataset locally, and run its tasks."""
    out.show(
        api.run(
            id,
            output=output,
            source=source,
            variables=pairs("--var", var),
            full_refresh=full_refresh,
            dry_run=dry_run,
            events=out.events,
        ),
        lambda d: d.lines,
    )


@command("push", changes=True, exits=AUTHORING)
def push(
    out: Output,
    id: Id,
    *,
    output: Folder = None,
    source: Source = (),
    var: Var = (),
    full_refresh: FullRefresh = False,
    dry_run: DryRun = False,
    owner: Annotated[str | None, "The handle to publish under."] = None,
    force_major: Annotated[bool, "Allow a new major version."] = False,
    force_untested: Annotated[bool, "Skip the fixture gate."] = False,
) -> None:
    """Build a pipeline's dataset and publish it to the hub."""
    out.show(
        api.run(
            id,
            push=True,
            owner=owner,
            force_major=force_major,
            force_untested=force_untested,
            output=output,
            source=source,
            variables=pairs("--var", var),
            full_refresh=full_refresh,
            dry_run=dry_run,
            events=out.events,
        ),
        lambda d: d.lines,
    )
