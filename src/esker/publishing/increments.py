"""An incremental pipeline's base, and the rows that a push fetched, kept in case it must merge them again."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from esker.build.dataset import BuiltDataset, refuse_repeated_values
from esker.build.incremental import (
    Base,
    CannotMerge,
    Changes,
    batches_in_use,
    doubt_older_rows,
    merge,
    refuse_incompatible,
)
from esker.build.keys import refuse_repeated
from esker.build.parquet import stored_schema
from esker.build.plan import Plan
from esker.contract.lineage import Batch
from esker.fieldtypes.base import type_of
from esker.publishing.job import Job
from esker.publishing.model_outputs import why_start_afresh
from esker.publishing.outputs import NoOutput, output_of
from esker.support.events import SILENT, Events
from esker.support.models import Record

if TYPE_CHECKING:
    from esker.hub.client.cache import CachedRelease


class _Fetched(Record):
    batches: tuple[Batch, ...]
    labels: dict[str, str]
    since: str | None = None


def base_of(job: Job, last: "CachedRelease | None", events: Events = SILENT) -> tuple[Base | None, bool]:
    """The data that fetched rows are merged into, and whether it was built with `--source`.

    A push starts from the hub's release, and a run from the local output.
    """
    if not job.pipeline.incremental or job.options.full_refresh:
        return None, False
    output, overridden = output_of(job), False
    if job.options.push and last:
        base = Base(f"release {last.number} on the hub", last.data(), last.lineage().batches)
    elif not job.options.push and output.parquet.exists():
        try:
            lineage = output.lineage()
        except NoOutput as error:
            raise CannotMerge(job.pipeline, error.message) from error
        model, publishes = job.pipeline, job.options.feeds_push
        if not model.publish and (reason := why_start_afresh(job, model, lineage, publishes=publishes)):
            events.warn(f"{model.id} starts afresh, without the rows that it had gathered: {reason}")
            return None, False
        base = Base(job.project.shown(output.parquet), output.parquet, lineage.batches)
        overridden = lineage.source_overridden
    else:
        return None, False
    refuse_incompatible(job.pipeline, base)
    return base, overridden


@dataclass(frozen=True)
class Increment:
    """A folder with the fetched rows, the keys to remove, and the fetched batches."""

    folder: Path

    @classmethod
    def kept_for(cls, job: Job) -> "Increment":
        home = job.output_folder if job.options.dry_run else job.project.private_folder
        return cls(home / "increments" / job.pipeline.id / job.run_id)

    def covers(self, plan: Plan) -> bool:
        """Whether the rows are still here, and were fetched from no later than the plan's `since`."""
        assert plan.pipeline.incremental
        if not (self.folder / "fetched.json").exists():
            return False
        if (fetched_since := self._fetched().since) is None:
            return True
        field, needed = plan.pipeline.fields[plan.pipeline.incremental.field], plan.scope.extra.get("since")
        field_type = type_of(field)
        return needed is not None and field_type.extent(field_type.literal(fetched_since)) <= field_type.extent(needed)

    def _fetched(self) -> _Fetched:
        return _Fetched.model_validate_json((self.folder / "fetched.json").read_bytes())

    def save(self, plan: Plan, dataset: BuiltDataset, changes: Changes) -> None:
        """Moves the changes here, in place of those of any earlier run."""
        shutil.rmtree(self.folder.parent, ignore_errors=True)
        self.folder.parent.mkdir(parents=True)
        shutil.move(changes.folder, self.folder)
        since = str(plan.scope.extra["since"]) if "since" in plan.scope.extra else None
        fetched = _Fetched(batches=tuple(dataset.batches), labels=dict(dataset.labels), since=since)
        (self.folder / "fetched.json").write_bytes(fetched.model_dump_json().encode())

    def merge_into(self, plan: Plan, base: Base | None, scratch: Path, events: Events) -> tuple[Path, list[Batch]]:
        fetched, changes = self._fetched(), Changes(self.folder)
        path = scratch / "merged.parquet"
        merge(plan, base, changes, path)
        if base:
            if stored_schema(base.path) != stored_schema(path):
                refuse_repeated(plan, path, plan.pipeline.key, fetched.labels, scratch)
            refuse_repeated_values(plan, path, fetched.labels, scratch)
            doubt_older_rows(plan, base.path, changes.rows, scratch, events)
        return path, batches_in_use(base, fetched.batches, path)
