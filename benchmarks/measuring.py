"""Whole processes, timed in alternating pairs so that a busy moment hits both sides alike."""

import compileall
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

ESKER = str(Path(sys.executable).with_name("esker"))
SHORT_PAIRS = 9

# The benchmarks must never publish to, or record in, the places of whoever runs them.
for variable in [variable for variable in os.environ if variable.startswith("ESKER_")]:
    del os.environ[variable]
# An installed Esker has its bytecode. A checkout under PYTHONDONTWRITEBYTECODE would be compiled at every start.
compileall.compile_dir(Path(find_spec("esker").origin).parent, quiet=1)


@dataclass(frozen=True)
class Cost:
    seconds: float
    mib: float


def measure(command: list[str], folder: Path) -> Cost:
    started = time.perf_counter()
    with (folder / "stderr.txt").open("w") as errors:
        child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{' '.join(command[:3])} failed:\n{(folder / 'stderr.txt').read_text()}")
    return Cost(time.perf_counter() - started, usage.ru_maxrss / 1024)


def compare_all(
    jobs: Mapping[str, Callable[[], Cost]], baseline: Callable[[], Cost], pairs: int
) -> tuple[Cost, dict[str, tuple[Cost, float]]]:
    """The baseline's median time and peak memory; and each job's, with the median ratio of the two times."""
    rounds = [({name: job() for name, job in jobs.items()}, baseline()) for _ in range(pairs)]

    def summary(costs: list[Cost]) -> Cost:
        return Cost(statistics.median(cost.seconds for cost in costs), max(cost.mib for cost in costs))

    def ratio(name: str) -> float:
        return statistics.median(costs[name].seconds / floor.seconds for costs, floor in rounds)

    results = {name: (summary([costs[name] for costs, _ in rounds]), ratio(name)) for name in jobs}
    return summary([floor for _, floor in rounds]), results


def compare(job: Callable[[], Cost], baseline: Callable[[], Cost], pairs: int) -> tuple[Cost, Cost, float]:
    """The job's cost, the baseline's, and the ratio of their times."""
    theirs, results = compare_all({"job": job}, baseline, pairs)
    ours, ratio = results["job"]
    return ours, theirs, ratio


def esker(folder: Path, *args: str) -> Callable[[], Cost]:
    return lambda: measure([ESKER, *args], folder)


class Targets:
    """Prints each figure beside its target, and remembers a miss for the exit code."""

    def __init__(self) -> None:
        self.missed = False

    def report(self, line: str, is_met: bool) -> None:
        self.missed |= not is_met
        print(line if is_met else f"{line}  MISSED", flush=True)

    def at_most(self, what: str, figure: float, limit: float, *costs: Cost) -> None:
        times = " against ".join(f"{cost.seconds:.2f} s" for cost in costs)
        self.report(f"{what}: {figure:,.2f} (at most {limit:,}) {times}", figure <= limit)
