"""Reviews each dataset that a change reaches: would it be published, and how do its schema and rows differ?"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any

from esker.authoring.review.builds import InputNotBuilt, ReviewBuilds, TrialBuild
from esker.authoring.review.results import AffectedConsumer, ReviewedDataset, ReviewFailure
from esker.build.fixtures import run_fixtures
from esker.config.pipeline import Pipeline
from esker.contract.compatibility import Change, bump, changes, exceeds, required_bump
from esker.contract.schema_json import parse_schema, schema_json
from esker.hub.client.cache import CachedRelease
from esker.publishing.destination import destination
from esker.publishing.scratch import traceless_folder
from esker.reading.diff import diff_rows
from esker.reading.results import Samples
from esker.runs.changes import ProjectChanges
from esker.runs.selection import dependencies, select_many, with_dependents
from esker.support.errors import EskerError
from esker.support.events import SILENT, Events


def review_changes(project: ProjectChanges, samples: int, events: Events) -> tuple[list[ReviewedDataset], list[str]]:
    """The datasets, worst first, and the ids of the changed pipelines that have no data to review."""
    changed, earlier = project.changed(), project.earlier
    inputs = dependencies(project.now, gates=False)
    affected = with_dependents(changed, inputs)
    selection = select_many(project.now, among=affected)
    datasets = {pipeline.id: pipeline for pipeline in selection.pipelines if pipeline.is_dataset}
    kept = {pipeline.id for pipeline in project.now.pipelines if pipeline.is_dataset} | selection.invalid.keys()
    gone = {id: old for id, old in earlier.items() if old.is_dataset and old.active and id in changed - kept}

    reviewed = [
        ReviewedDataset(
            id=project.now.project.shown(project.now.project.root / id),
            status="changed" if id in changed else "downstream",
            consumers=_consumers(earlier.get(id)),
            failures=(ReviewFailure(step="definition", lines=tuple(error.lines())),),
        )
        for id, error in selection.invalid.items()
    ]
    with traceless_folder() as folder:
        builds = ReviewBuilds(project.now, affected, folder, events)
        for id in TopologicalSorter({id: sorted(inputs[id] & datasets.keys()) for id in datasets}).static_order():
            old = earlier.get(id) or _take_former_self(datasets[id], gone)
            review = _DatasetReview(project, builds, old if old and old.is_dataset else None, datasets[id], samples)
            reviewed.append(review.result(id in changed, sorted(inputs[id] & {*datasets, *selection.invalid})))
        reviewed += [_DatasetReview(project, builds, old, None, samples).result(True, []) for old in gone.values()]
    covered = {name for dataset in reviewed for name in (dataset.id, dataset.renamed_from)}
    return sorted(reviewed, key=_worst_first), sorted(changed - covered - selection.invalid.keys())


def _take_former_self(new: Pipeline, gone: dict[str, Pipeline]) -> Pipeline | None:
    """Removes from `gone` the pipeline that had this one's file, or its sources and fields, under another id."""
    for old in gone.values():
        same_file = old.file.name == new.file.name
        if same_file or (old.named_sources, old.query, old.fields) == (new.named_sources, new.query, new.fields):
            return gone.pop(old.id)
    return None


def _worst_first(dataset: ReviewedDataset) -> tuple[object, ...]:
    marks = (dataset.failures, dataset.blocked_by, dataset.is_breaking, dataset.findings, not dataset.is_unaffected)
    return [not mark for mark in marks], -len(dataset.findings), dataset.status == "downstream", dataset.id


def _consumers(*pipelines: Pipeline | None) -> tuple[AffectedConsumer, ...]:
    named = {consumer.name: consumer.url for pipeline in pipelines if pipeline for consumer in pipeline.consumers}
    return tuple(AffectedConsumer(name=name, url=url) for name, url in named.items())


@dataclass
class _DatasetReview:
    """The review of one dataset. `old` is None if it is new, and `new` if it is deleted."""

    project: ProjectChanges
    builds: ReviewBuilds
    old: Pipeline | None
    new: Pipeline | None
    samples: int
    failures: list[ReviewFailure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def result(self, edited: bool, inputs: list[str]) -> ReviewedDataset:
        old, new = self.old, self.new
        before = after = None
        if new:
            self._run_fixtures(new)
            after = self.builds.trial(self.project.now, new.id, self._check_version(new))
        if old and self.project.before:
            before = self.builds.trial(self.project.before, old.id)
        error = after and after.error
        blocked_by = (error.id,) if isinstance(error, InputNotBuilt) and error.id in inputs else ()
        if error and not blocked_by:
            self.failures.append(ReviewFailure(step="build", lines=tuple(error.lines())))
        refetched = _refetched(before, after)
        renamed = bool(old and new and old.id != new.id)
        pipeline = new or old
        assert pipeline
        if old and new:
            status = "renamed" if renamed else "changed" if edited else "downstream"
        else:
            status = "new" if new else "deleted"
        return ReviewedDataset.model_validate(
            {
                "id": pipeline.id,
                "status": status,
                "renamed_from": old.id if old and renamed else None,
                "inputs": inputs,
                "old_version": old and old.version,
                "new_version": new and new.version,
                "schema_changes": self._schema_changes,
                "required_bump": required_bump(self._schema_changes) if self._schema_changes else None,
                "consumers": _consumers(old, new),
                "failures": self.failures,
                "blocked_by": blocked_by,
                "refetched": refetched,
                "notes": [*self.notes, *self._caveats(before, after, refetched)],
                **self._rows(before, after),
            }
        )

    @cached_property
    def _schema_changes(self) -> list[Change]:
        if not (self.old and self.new):
            return []
        return changes(*(parse_schema(schema_json(pipeline.shape).encode()) for pipeline in (self.old, self.new)))

    def _run_fixtures(self, new: Pipeline) -> None:
        try:
            cases = run_fixtures(self.project.now.project, new)
        except EskerError as error:
            lines = error.lines()
        else:
            lines = [line for case in cases if case.failed for line in (f"{case.outcome}: {case.label}", *case.details)]
            if not cases and new.publish and not self.old:
                self.notes.append(f"it has no fixtures, which a push needs: esker capture {new.id}")
        if lines:
            self.failures.append(ReviewFailure(step="fixtures", lines=tuple(lines)))

    def _check_version(self, new: Pipeline) -> CachedRelease | None:
        """Applies the hub's version gate, and returns the release that a push's checks would compare with."""
        if not new.publish:
            return None
        try:
            job = self.builds.job(self.project.now, new)
            target = destination(job.project, new)
            verdict = target.verdict(new, head := target.head())
            last = None if new.incremental else target.last_release(job, head, SILENT)
        except EskerError as error:
            self.notes.append(f"the hub was not asked, so the reference's version stands for its own: {error.message}")
            self._check_version_offline(new)
            return None
        if not verdict.passes:
            self.failures.append(ReviewFailure(step="version", lines=tuple(verdict.lines())))
        elif verdict.outcome == "first" and self._schema_changes:
            self.notes.append("this hub has no release of it, so it would accept any version")
        elif verdict.outcome == "major":
            self.notes.append(f"a new major version is published by hand: esker push {new.id} --force-major")
        return last

    def _check_version_offline(self, new: Pipeline) -> None:
        if self.old and self.old.id == new.id and self._schema_changes:
            was, needed = self.old.version, required_bump(self._schema_changes)
            if was == new.version or exceeds(needed, bump(was, new.version)):
                line = f"the schema needs a {needed} bump from {was}, and schema_version is {new.version}"
                self.failures.append(ReviewFailure(step="version", lines=(line,)))

    def _rows(self, before: TrialBuild | None, after: TrialBuild | None) -> dict[str, Any]:
        old, new = (trial.built if trial else None for trial in (before, after))
        counts = {"old_rows": old and old.record_count, "new_rows": new and new.record_count}
        if old and new and self.old and self.new:
            keys, project = (self.old.key, self.new.key), self.project.now.project
            rows = dict(diff_rows(project, old.parquet, new.parquet, keys, self.samples or 1))
            del rows["unchanged"]
            return counts | rows | ({} if self.samples else {"samples": Samples()})
        if (new and not self.old) or (old and not self.new):
            return counts | {"added": counts["new_rows"] or 0, "removed": counts["old_rows"] or 0, "changed": 0}
        return counts

    def _caveats(self, before: TrialBuild | None, after: TrialBuild | None, refetched: list[str]) -> Iterator[str]:
        old, new = self.old, self.new
        if old and old.publish and not (new and new.id == old.id):
            yield f"{old.id} gets no more releases; those that it has stay on the hub"
        if before and before.error and not (after and after.error):
            yield f"its rows are not compared, as it does not build at the reference: {before.error.message}"
        for name in refetched:
            source = "the source" if new and new.source else f"the source {name}"
            yield f"the request of {source} changed, so it was fetched for each side and may have drifted in between"
        if new and after:
            if new.incremental and after.built:
                yield f"incremental, so built from its start; to redo old rows: esker push {new.id} --full-refresh"
            if after.error and (task := new.tasks.get("build")) and task.needs:
                yield "its build follows other tasks, which a review does not run"
            yield from (f"warning: {text}" for text in after.warnings if not (before and text in before.warnings))


def _refetched(before: TrialBuild | None, after: TrialBuild | None) -> list[str]:
    if not (before and before.built and after and after.built):
        return []
    asked = {request for fetches in before.fetches.values() for request in fetches.asked}
    return [name for name, fetches in after.fetches.items() if asked and fetches.asked - asked]
