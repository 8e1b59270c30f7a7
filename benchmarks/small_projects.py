"""Projects for the benchmarks of short commands."""

from pathlib import Path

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
