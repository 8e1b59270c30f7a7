"""Compares the rows of two releases. Run as a module, it answers each DiffJob with its Comparison."""

import tempfile
from itertools import islice
from os.path import commonprefix
from pathlib import Path
from typing import Any

from esker.build.sql.engine import OutOfMemory
from esker.config.project import PROJECT_FILE, Project, Settings
from esker.config.yaml_file import YamlFile, YamlMap
from esker.reading.diff import diff_rows
from esker.reading.results import ChangedRow, Row, Samples
from esker.server.rows.cells import cell_text
from esker.server.rows.records import SAMPLE_FIELDS, Comparison
from esker.server.uploads.job_loop import WorkerJob, answer_jobs

_LONGEST_VALUE, _CONTEXT = 300, 30


class DiffJob(WorkerJob):
    """`old` and `new` are verified Parquet files, and `keys` their own keys."""

    old: Path
    new: Path
    keys: tuple[tuple[str, ...], tuple[str, ...]]


def compare(job: DiffJob) -> Comparison:
    # What is spilled must go where the server deletes it, even if this process is killed.
    tempfile.tempdir = str(job.scratch)
    settings = Settings.model_construct(memory_limit=job.memory_bytes // 4)
    project = Project(job.scratch, settings, YamlFile(job.scratch / PROJECT_FILE, PROJECT_FILE, YamlMap()))
    try:
        rows = diff_rows(project, job.old, job.new, job.keys)
    except OutOfMemory:
        raise MemoryError from None
    whole = rows.samples
    samples = Samples(
        added=tuple(map(_short_row, whole.added)),
        removed=tuple(map(_short_row, whole.removed)),
        changed=tuple(map(_short_change, whole.changed)),
    )
    widest = max(map(len, (*whole.added, *whole.removed, *(row.after for row in whole.changed))), default=0)
    return Comparison(rows=rows.model_copy(update={"samples": samples}), fields_cut=widest > SAMPLE_FIELDS)


def _short_row(row: Row) -> Row:
    return {name: _short(value) for name, value in islice(row.items(), SAMPLE_FIELDS)}


def _short_change(row: ChangedRow) -> ChangedRow:
    """Long values are shown from just before their first difference."""
    before, after = {}, {}
    for name in islice(row.after, SAMPLE_FIELDS):
        texts = [cell_text(side[name]) or "" for side in (row.before, row.after)]
        same = len(commonprefix(texts))  # noqa: RUF071
        start = max(same - _CONTEXT, 0) if max(map(len, texts)) > _LONGEST_VALUE else 0
        before[name], after[name] = _short(row.before[name], start), _short(row.after[name], start)
    return ChangedRow(key=_short_row(row.key), before=before, after=after)


def _short(value: Any, start: int = 0) -> Any:
    text, end = cell_text(value) or "", start + _LONGEST_VALUE
    if not start and len(text) <= end:
        return value
    return f"{'…' if start else ''}{text[start:end]}{'…' if len(text) > end else ''}"


if __name__ == "__main__":
    answer_jobs(DiffJob, compare)
