"""Describes a dataset for `schema`, `view` and `releases`: its local pipeline and output, fields and history."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.registry import Registry
from esker.contract.references import Dataset, Reference
from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field
from esker.fieldtypes.values import bounds, enum_values
from esker.hub.client.reader import Reader
from esker.hub.errors import NotOnHub
from esker.hub.releases import Release, entries_back, head_as_of
from esker.publishing.job import Job
from esker.publishing.options import RunOptions
from esker.publishing.outputs import NoOutput, local_output
from esker.reading.results import DescribedField, ListedRelease
from esker.support.errors import EskerError, UnknownName
from esker.support.events import SILENT, Events

_CONSTRAINTS = ("pattern", "min_length", "max_length", "min_items", "max_items")


def local_pipeline(reader: Reader, name: str) -> Pipeline | None:
    """The project's own pipeline of this id, which comes before a locked dataset of the same id."""
    if "/" in name or not reader.project.exists:
        return None
    try:
        pipeline = Registry(reader.project).get(name)
    except UnknownName as unknown:
        if any(dataset.id == name for dataset in reader.lock):
            return None
        remedy = unknown.remedy or "for a published dataset, give its owner (owner/id)"
        raise UnknownName(unknown.message, details=unknown.details, remedy=remedy) from None
    if not pipeline.is_dataset:
        raise UnknownName(f"{name} has no fields, so it has no schema and no rows")
    return pipeline


def describe_fields(fields: Mapping[str, Field], prefix: str = "") -> Iterator[DescribedField]:
    for name, field in fields.items():
        stated = {key: getattr(field, key) for key in _CONSTRAINTS} | bounds(field)
        stated |= {"enum": enum_values(field) or None, "unique": field.unique or None}
        yield DescribedField(
            name=prefix + name,
            type=type_of(field).label,
            required=field.required,
            unit=field.unit,
            description=field.description,
            constraints={key: value for key, value in stated.items() if value is not None},
        )
        if field.items:
            yield from describe_fields({"[]": field.items}, prefix + name)
        yield from describe_fields(field.fields or {}, f"{prefix}{name}.")


def list_releases(reader: Reader, ref: str, limit: int | None) -> tuple[Dataset, list[ListedRelease]]:
    """The dataset that `ref` names, and its releases that `ref` admits, newest first."""
    if "/" in ref:
        reference, url = Reference.parse(ref), None
    else:
        locked = reader.locked(ref)
        reference, url = Reference(locked.dataset), reader.hub_of(locked)
    hub, head = reader.hub(url), reader.head(reference, url)
    entries = entries_back(hub, reference.dataset, head_as_of(hub, reference, head, reader.events))
    admitted = (
        (release, head.summary.yanked.get(release.number))
        for release in map(Release.of, entries)
        if release and reference.admits(release.version) and reference.release in (None, release.number)
    )
    listed = [
        ListedRelease(
            reference=str(release),
            version=release.version,
            status="live" if not yanked else "purged" if yanked.purged else "yanked",
            reason=yanked.reason if yanked else None,
            **release.manifest.model_dump(include=set(ListedRelease.model_fields)),
        )
        for release, yanked in islice(admitted, limit and min(limit, head.number))
    ]
    if not listed:
        raise NotOnHub(f"no release matches {reference}", remedy=f"'esker releases {reference.dataset}' lists them all")
    return reference.dataset, listed


def find_rows(reader: Reader, ref: str) -> tuple[str, Path]:
    """The exact name and the Parquet file of a local pipeline's output, a locked id or a reference."""
    if pipeline := local_pipeline(reader, ref):
        with suppress(EskerError):
            reader.events.note(f"{ref} is this project's own output, and not {reader.locked(ref).exact} of the lock")
        return f"{pipeline.id}@{pipeline.version}", built_parquet(reader.project, pipeline, reader.events)
    release = reader.find(ref)
    return release.manifest.reference, release.data()


def built_parquet(project: Project, pipeline: Pipeline, events: Events) -> Path:
    """A pipeline's local output, with a warning if the pipeline as it is now would not have made it."""
    from esker.publishing.input_resolver import InputResolver

    if not (path := (output := local_output(project, pipeline)).parquet).is_file():
        raise NoOutput(f"{pipeline.id} has not been built yet", remedy=f"first run: esker run {pipeline.id}")
    # A file that cannot be judged can still be looked at.
    with suppress(EskerError):
        lineage = output.lineage()
        job = Job(project, pipeline, RunOptions(id=pipeline.id), run_id="", run_date=lineage.ingested_at.date())
        sampled = "it was built with --source" if lineage.source_overridden else None
        if reason := sampled or InputResolver(job, SILENT).staleness(pipeline, lineage):
            events.warn(f"the output of {pipeline.id} is not current: {reason}; 'esker run {pipeline.id}' builds it")
    return path
