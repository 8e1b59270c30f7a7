"""Makes the six artifacts of a release from a finished build."""

import hashlib
import json
import os
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NoReturn

import pyarrow.parquet as pq

from esker import __version__
from esker.build.parquet import data_hash
from esker.config.definition import definition_of
from esker.contract import typescript
from esker.contract.lineage import Lineage
from esker.contract.manifest import (
    ARROW_SCHEMA,
    DATA,
    DESCRIPTIVE,
    LINEAGE,
    MANIFEST,
    SCHEMA,
    TYPESCRIPT,
    Artifact,
    Manifest,
    NamedDoubt,
)
from esker.contract.references import Dataset
from esker.contract.schema_json import schema_json, type_name
from esker.publishing.job import Built, Job
from esker.support.errors import ConfigError, Location
from esker.support.identity import git_commit, has_uncommitted_changes, producer
from esker.support.templates import TemplateFiles


@dataclass(frozen=True)
class ReleaseDraft:
    """The five files to upload, and their manifest. `with_origin` and the commit fill in the rest of it."""

    files: dict[str, Path]
    manifest: Manifest


def draft_release(job: Job, built: Built, dataset: Dataset, scratch: Path) -> ReleaseDraft:
    pipeline = job.pipeline
    contents = {
        SCHEMA: schema_json(pipeline.shape).encode(),
        ARROW_SCHEMA: pq.read_schema(built.parquet).serialize().to_pybytes(),
        TYPESCRIPT: typescript_text(job).encode(),
    }
    files, hashes = {DATA: built.parquet}, {DATA: built.content_hash}
    for name, content in contents.items():
        (scratch / name).write_bytes(content)
        files[name], hashes[name] = scratch / name, hashlib.sha256(content).hexdigest()
    files[LINEAGE], hashes[LINEAGE] = built.lineage, built.lineage_hash
    lineage = Lineage.model_validate_json(built.lineage.read_bytes())
    manifest = Manifest(
        owner=dataset.owner,
        domain_id=dataset.id,
        schema_version=pipeline.version,
        pipeline_version=pipeline.pipeline_version or pipeline.version,
        run_id=job.run_id,
        published_at=datetime.now(UTC),
        ingested_at=built.ingested_at,
        record_count=built.record_count,
        content_hash=built.content_hash,
        data_hash=built.data_hash or data_hash(built.parquet),
        source_id=pipeline.id,
        source_digest=lineage.source_digest(),
        produced_by="",
        lineage_hash=built.lineage_hash,
        release=1,
        artifacts={
            name: Artifact(sha256=hashes[name].removeprefix("sha256:"), bytes=file.stat().st_size)
            for name, file in files.items()
        },
        esker_version=__version__,
        run_date=job.run_date,
        doubts=tuple(NamedDoubt(name=doubt.name) for doubt in built.doubts),
        **{name: getattr(pipeline, name) for name in DESCRIPTIVE},
    )
    return ReleaseDraft(files, manifest)


def with_origin(job: Job, built: Built, manifest: Manifest) -> Manifest:
    """Adds who publishes, and from which commit. That takes calls to git, which a push with nothing new is spared."""
    root, commit, dirty = job.project.root, git_commit(job.project.root), None
    if commit:
        dirty = has_uncommitted_changes(root, _files_of(job, Lineage.model_validate_json(built.lineage.read_bytes())))
    return manifest.model_copy(update={"produced_by": producer(root), "git_commit": commit, "git_dirty": dirty})


def _files_of(job: Job, lineage: Lineage) -> list[Path]:
    """The project file, the pipeline's folder (or its file, if it shares one), and its code and sources elsewhere."""
    project, pipeline = job.project, job.pipeline
    own = pipeline.folder if pipeline.file.path.stem == "pipeline" else pipeline.file.path
    names = {*definition_of(project, pipeline).files, *(batch.source_url for batch in lineage.batches)}
    paths = [Path(os.path.normpath(project.root / name)) for name in sorted(names)]
    # Path.is_file would raise for a web address that is too long to be a file's name.
    used = list(filter(os.path.isfile, paths))
    elsewhere = [path for path in used if path.is_relative_to(project.root) and not path.is_relative_to(own)]
    return [project.file.path, own, pipeline.fixtures_folder, *elsewhere]


def typescript_text(job: Job) -> str:
    pipeline = job.pipeline
    return TemplateFiles(job.project.root).render(
        TYPESCRIPT,
        id=pipeline.id,
        version=pipeline.version,
        name=type_name(pipeline.id),
        comment=typescript.comment(pipeline.title, pipeline.description),
        fields=typescript.members(pipeline.shape.columns()),
    )


def with_extra(job: Job, manifest: Manifest) -> Manifest:
    """The manifest as its template renders it, which is the same but for `extra`."""
    fixed = manifest.model_dump(mode="json", exclude={"extra"})
    variables = {**job.project.settings.vars, **job.project.overrides}
    values = {"manifest": json.loads(json.dumps(fixed)), "vars": variables}
    # A manifest leaves these out when it has no value, and a template may name them all the same.
    fixed = {"run_date": None, "git_dirty": None, **fixed}
    text = TemplateFiles(job.project.root).render(MANIFEST, **fixed, **values)
    try:
        rendered = json.loads(text, parse_constant=_not_json)
        extra: Any = rendered.get("extra", {})
    except (AttributeError, ValueError) as error:
        remedy = "write each value as {{ value | tojson }}"
        raise _bad_template(f"does not render a JSON object: {error}", remedy) from None
    if changed := [name for name in rendered if name != "extra" and rendered[name] != fixed.get(name, ...)]:
        raise _bad_template(f"cannot change or add {', '.join(changed)}", 'put your own values under "extra"')
    if not isinstance(extra, dict):
        raise _bad_template("renders an extra that is not an object", 'write "extra": {"name": "value"}')
    return Manifest.model_validate(manifest.model_dump(mode="json") | {"extra": extra})


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def _bad_template(fault: str, remedy: str) -> ConfigError:
    return ConfigError(f"the manifest template {fault}", remedy=remedy, where=Location(f"templates/{MANIFEST}"))
