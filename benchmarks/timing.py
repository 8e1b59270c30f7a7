"""What the benchmarks of short commands share: small projects, and whole processes timed in turn."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

ROUNDS = 7
_BIN = Path(sys.executable).parent
_DATASET = """\
id: bench.p{number}
schema_version: 1.0.0
title: Orders {number}
cadence: daily
source: {{url: ../orders.csv}}
key: [id]
fields:
  id: integer
  day: date
  amount: {{type: decimal, scale: 2, minimum: 0}}
"""


def make_project(folder: Path, pipelines: int) -> Path:
    """Its datasets are bench.p0, bench.p1 and so on."""
    (folder / "pipelines").mkdir(parents=True)
    (folder / "esker.yaml").write_text("owner: bench\n")
    (folder / "orders.csv").write_text("id,day,amount\n" + "".join(f"{n},2025-01-31,{n}.50\n" for n in range(100)))
    for number in range(pipelines):
        (folder / f"pipelines/p{number}.yaml").write_text(_DATASET.format(number=number))
    return folder


def process(folder: Path, program: str, *args: str) -> Callable[[], object]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ESKER_")}
    command = [_BIN / program, *args]
    return lambda: subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)


def medians(*jobs: Callable[[], object]) -> list[float]:
    """Seconds for each. They take turns, after one round to warm up, so that a busy machine slows all alike."""
    seconds: list[list[float]] = [[] for _ in jobs]
    for _ in range(ROUNDS + 1):
        for job, taken in zip(jobs, seconds, strict=True):
            started = time.perf_counter()
            job()
            taken.append(time.perf_counter() - started)
    return [statistics.median(taken[1:]) for taken in seconds]


def within(what: str, figure: float, target: float, unit: str, pair: tuple[float, float]) -> bool:
    verdict = "ok" if figure <= target else "MISSED"
    print(f"{what}: {figure:.2f}{unit} ({pair[0]:.2f}s against {pair[1]:.2f}s), target {target}{unit}: {verdict}")
    return figure <= target
