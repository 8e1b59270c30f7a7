"""How quickly `list` and `run` start, in a small project and among 1,000 pipelines."""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from measuring import ESKER, SHORT_PAIRS, Cost, Targets, compare, esker, measure
from small_projects import make_project


def first_run(folder: Path) -> Cost:
    """With no state database, the audit has to parse and record every pipeline."""
    shutil.rmtree(folder / ".esker")
    return esker(folder, "run", "bench.p0")()


def main(folder: Path) -> bool:
    targets = Targets()
    alone, few, many = (make_project(folder / str(count), count) for count in (1, 3, 1000))
    invoke = partial(measure, [str(Path(ESKER).with_name("invoke")), "--version"], few)
    short, floor, ratio = compare(esker(few, "list"), invoke, SHORT_PAIRS)
    targets.at_most("list of 3, times invoke --version", ratio, 4, short, floor)
    long, short, _ = compare(esker(many, "list"), esker(few, "list"), SHORT_PAIRS)
    targets.at_most("list of 1,000, seconds more than of 3", long.seconds - short.seconds, 2, long, short)
    among, one, ratio = compare(esker(many, "run", "bench.p0"), esker(alone, "run", "bench.p0"), SHORT_PAIRS)
    targets.at_most("run among 1,000, times alone", ratio, 1.5, among, one)
    among, one, ratio = compare(partial(first_run, many), partial(first_run, alone), SHORT_PAIRS)
    print(f"the first run among 1,000, times alone: {ratio:.2f} {among.seconds:.2f} s against {one.seconds:.2f} s")
    return targets.missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
