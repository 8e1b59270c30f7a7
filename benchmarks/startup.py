"""How quickly `list` and `run` start, in a small project and among 1,000 pipelines."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from timing import make_project, medians, process, within


def first_run(folder: Path) -> Callable[[], object]:
    """With no state database, the audit has to parse and record every pipeline."""
    return lambda: (shutil.rmtree(folder / ".esker"), process(folder, "esker", "run", "bench.p0")())


def main(folder: Path) -> bool:
    alone, few, many = (make_project(folder / str(count), count) for count in (1, 3, 1000))
    invoke, short, long = medians(
        process(few, "invoke", "--version"), process(few, "esker", "list"), process(many, "esker", "list")
    )
    one, among = medians(*(process(project, "esker", "run", "bench.p0") for project in (alone, many)))
    first_one, first_among = medians(first_run(alone), first_run(many))
    met = [
        within("list of 3, against invoke --version", short / invoke, 4, "x", (short, invoke)),
        within("list of 1,000, against 3", long - short, 2, "s", (long, short)),
        within("run among 1,000, against alone", among / one, 1.5, "x", (among, one)),
    ]
    print(f"the first run among 1,000: {first_among / first_one:.2f}x ({first_among:.2f}s against {first_one:.2f}s)")
    return all(met)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if main(Path(scratch)) else 1)
