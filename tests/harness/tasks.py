"""Tasks to build test pipelines from, and ways to look at what they did."""

from contextlib import contextmanager

import psutil
import sqlalchemy as sa

from esker.config.project import find_project
from esker.runs.state import tables
from esker.runs.state.database import StateDatabase
from harness.services import wait_until

OK, FAIL = {"shell": ["true"]}, {"shell": ["false"]}
FIELDS, CSV = {"k": "string"}, "k\na\nb\n"


def sh(line, **keys):
    return {"shell": ["sh", "-c", f"cd ../..; {line}"], **keys}


def marks(name, **keys):
    return sh(f"echo {name} >> ran.txt", **keys)


def needs_file(name="mended", **keys):
    return sh(f"test -e {name}", **keys)


def held(name="held", **keys):
    """Runs until the file `go` exists, having written its process id and that of a child to the file `name`."""
    return sh(
        f"sleep 600 & echo $$ $! > {name}.tmp; mv {name}.tmp {name}; until [ -e go ]; do sleep 0.05; done", **keys
    )


def holding(esker, name="held"):
    """Waits for a `held` task to start, and returns its processes."""
    path = esker.root / name
    wait_until(path.exists)
    processes = [psutil.Process(int(pid)) for pid in path.read_text().split()]
    path.unlink()
    return processes


def gone(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return wait_until(lambda: not any(map(alive, processes)))


def finish(process, code):
    out, err = process.communicate(timeout=120)
    assert process.returncode == code, out + err
    return out + err


def ran(esker):
    path = esker.root / "ran.txt"
    return path.read_text().split() if path.exists() else []


def rows(lines, first):
    start = next(index for index, line in enumerate(lines) if line.startswith(f"{first}\t"))
    header, *body = (line.split("\t") for line in lines[start:] if "\t" in line)
    return [dict(zip(header, row, strict=True)) for row in body]


def statuses(esker, id):
    """Of its runs, oldest first."""
    return [row["STATUS"] for row in reversed(rows(esker("history", id, "--all").lines, "PIPELINE_RUN_ID"))]


def tasks(esker, id):
    return {task["task"]: task for task in esker.json("status", id, "--latest")["tasks"]}


def states(esker, id):
    return {name: task["state"] for name, task in tasks(esker, id).items()}


def attempts(esker, id, task):
    return [attempt["status"] for attempt in tasks(esker, id)[task]["attempts"]]


@contextmanager
def state(esker):
    with esker.inside():
        database = StateDatabase(find_project())
    with database, database.writing() as session:
        yield session


def dump(esker):
    with state(esker) as session:
        return repr([session.execute(sa.select(table)).all() for table in tables.metadata.sorted_tables])
