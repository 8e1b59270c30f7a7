"""Checks a release's files against their manifest, and profiles them.

Run as a module, it answers each line of stdin, an InspectionJob, with a line of stdout, its InspectionResult.
"""

from pathlib import Path

from esker.contract.lineage import Lineage
from esker.contract.manifest import ARROW_SCHEMA, DATA, LINEAGE, SCHEMA, Manifest
from esker.server.rows.records import STATIC_ROWS, page_size
from esker.server.uploads.job_loop import WorkerJob, answer_jobs
from esker.server.uploads.profile import Profile, origins_of
from esker.support.errors import explain
from esker.support.models import Record


class InspectionJob(WorkerJob):
    """`folder` holds the files, whose hashes are known to be the manifest's."""

    folder: Path
    manifest: Manifest
    check: bool


class InspectionResult(Record):
    """`fault` says why the files are not a valid release; `profile_error` why a valid one has no profile."""

    fault: str | None = None
    profile: Profile | None = None
    profile_error: str | None = None


def inspect_files(job: InspectionJob) -> InspectionResult:
    folder, manifest = job.folder, job.manifest
    try:
        lineage = Lineage.model_validate_json((folder / LINEAGE).read_bytes())
    except ValueError:
        return InspectionResult(fault=f"{LINEAGE} is not a lineage file")
    if job.check and (fault := _lineage_fault(lineage, manifest) or _data_fault(job, lineage)):
        return InspectionResult(fault=fault)
    try:
        return InspectionResult(profile=_profile(job, lineage))
    except Exception as error:
        return InspectionResult(profile_error=explain(error).message)


def _lineage_fault(lineage: Lineage, manifest: Manifest) -> str | None:
    if lineage.content_hash != manifest.content_hash:
        return f"{LINEAGE} describes another {DATA}"
    if lineage.source_digest() != manifest.source_digest:
        return f"source_digest is not that of the batches in {LINEAGE}"
    return None


def _data_fault(job: InspectionJob, lineage: Lineage) -> str | None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from esker.build.parquet import data_hash
    from esker.contract.arrow import arrow_schema
    from esker.contract.schema_json import BadSchema, parse_schema, shape_of
    from esker.server.uploads.row_checks import row_faults

    folder, manifest = job.folder, job.manifest
    try:
        shape = shape_of(parse_schema((folder / SCHEMA).read_bytes()))
        promised = arrow_schema(shape)
    except (BadSchema, ValueError, TypeError, RecursionError):
        return f"{SCHEMA} is not one that Esker writes"
    if shape.id != manifest.domain_id:
        return f"{SCHEMA} is that of another dataset"
    reading = ARROW_SCHEMA
    try:
        if not pa.ipc.read_schema(pa.py_buffer((folder / ARROW_SCHEMA).read_bytes())).equals(promised):
            return f"{ARROW_SCHEMA} is not the schema in {SCHEMA}"
        reading = DATA
        with pq.ParquetFile(folder / DATA) as file:
            if not file.schema_arrow.equals(promised):
                return f"{DATA} does not have the schema in {SCHEMA}"
            in_groups = sum(file.metadata.row_group(n).num_rows for n in range(file.num_row_groups))
            counts = {file.metadata.num_rows, in_groups}
        if counts != {manifest.record_count}:
            rows = max(counts - {manifest.record_count})
            return f"{DATA} has {rows:,} rows, and the manifest says {manifest.record_count:,}"
        if data_hash(folder / DATA) != manifest.data_hash:
            return f"data_hash is not that of the values in {DATA}"
        if fault := next(row_faults(folder / DATA, shape, lineage, job.scratch), None):
            return f"{DATA} breaks its {SCHEMA}: {fault}"
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, EOFError):
        return f"{reading} cannot be read"
    return None


def _profile(job: InspectionJob, lineage: Lineage) -> Profile:
    from esker.server.rows.cells import read_page
    from esker.server.uploads.column_stats import column_profiles, stored_shape
    from esker.server.uploads.time_series import time_charts

    parquet, rows = job.folder / DATA, job.manifest.record_count
    columns, shape = column_profiles(parquet, job.scratch), stored_shape(parquet)
    return Profile(
        columns=columns,
        first_rows=read_page(parquet, lineage, range(min(rows, page_size(len(columns), STATIC_ROWS))), rows),
        charts=time_charts(parquet, job.scratch, shape, columns, rows),
        origins=origins_of(lineage),
        sources=lineage.columns,
    )


if __name__ == "__main__":
    answer_jobs(InspectionJob, inspect_files)
