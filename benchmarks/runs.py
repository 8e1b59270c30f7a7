"""What recording a run costs, and whether inspection slows down as history grows."""

import sqlite3
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from measuring import SHORT_PAIRS, Targets, compare, esker, measure
from small_projects import make_project

# The same build through the same command line, with no run around it.
UNRECORDED = """
import datetime, uuid, esker.cli.program
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.support.events import SILENT
from esker.publishing.build import build
from esker.publishing.job import Job
from esker.publishing.options import RunOptions
project = find_project()
build(Job(project, Registry(project).get("bench.p0"), RunOptions(), str(uuid.uuid4()), datetime.date.today()), SILENT)
"""
LOOKS = [
    "status bench.p0 --latest",
    "status bench.p0 --run-key key2",
    "explain bench.p0 --task_code build --latest",
    "history bench.p0 --all",
    "history bench.p0 --all --task_code build",
]
# Copy n of the one real run, which has two tasks, differs from it in these columns.
COPIES = {
    "esker_runs": {"id": "n", "run_id": "'run' || n", "run_key": "'key' || n"},
    "esker_task_runs": {"id": "id + 2 * (n - 1)", "pipeline_run_id": "n"},
    "esker_attempts": {"task_run_id": "task_run_id + 2 * (n - 1)"},
    "esker_audit_requests": {"id": "n"},
}


def with_history(folder: Path, runs: int) -> Path:
    esker(make_project(folder, 1), "run", "bench.p0")()
    numbers = f"WITH RECURSIVE numbers(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < {runs})"
    with closing(sqlite3.connect(folder / ".esker/state.db")) as database, database:
        for table, changed in COPIES.items():
            columns = [changed.get(name, name) for _, name, *_ in database.execute(f"PRAGMA table_info({table})")]
            database.execute(f"INSERT INTO {table} {numbers} SELECT {', '.join(columns)} FROM numbers, {table}")
    return folder


def main(folder: Path) -> bool:
    short, long = with_history(folder / "short", 100), with_history(folder / "long", 100_000)
    targets, unrecorded = Targets(), partial(measure, [sys.executable, "-c", UNRECORDED], short)
    for count, project in (("100", short), ("100,000", long)):
        recorded, bare, _ = compare(esker(project, "run", "bench.p0"), unrecorded, SHORT_PAIRS)
        targets.at_most(f"seconds to record a run after {count}", recorded.seconds - bare.seconds, 0.5, recorded, bare)
    for look in LOOKS:
        many, few, ratio = compare(esker(long, *look.split()), esker(short, *look.split()), SHORT_PAIRS)
        targets.at_most(f"{look}, 100,000 runs against 100", ratio, 1.5, many, few)
    return targets.missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
