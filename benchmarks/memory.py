"""Peak memory of each operation over a whole dataset, at the default `memory_limit`. See --help to run a part."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import ESKER, Targets, measure

TARGET_MIB = 1228
# The rows of each shape, and the characters of text in each row.
SHAPES = {"short": (5_000_000, 24), "medium": (500_000, 1_000), "long": (100_000, 10_000)}
PIPELINES = {
    "feed": """
source: {url: feed.parquet}
key: [k]
incremental: {field: u, start: 0}
checks: [{max_changed: 10%}]
""",
    "query": "source: {url: all.parquet}\nquery: select * from source",
    "duplicates": "source: {url: all.parquet}\nkey: [k]\non_duplicate: keep_last",
    "downstream": "source: {pipeline: bench.feed}",
}
# The first two always run, since the others read the releases that they make.
STEPS = {
    "first": "push bench.feed --force-untested",
    "merge": "push bench.feed --force-untested",
    "query": "run bench.query",
    "duplicates": "run bench.duplicates",
    "diff": "diff bench/bench.feed@1.0.0+r1 bench/bench.feed",
    "export": "export bench/bench.feed --as csv -o /dev/null",
    "profile": "hub.site site",
    "downstream": "run bench.downstream",
}
TITLES = {"first": "first incremental push", "merge": "merge of one row, with max_changed"}


def write_source(path: Path, select: str) -> None:
    """In a process of its own, because a child's peak memory starts at its parent's."""
    quiet = "SET enable_progress_bar = false; "
    sql = f"COPY ({select}) TO '{path}' (ROW_GROUP_SIZE 10000, COMPRESSION zstd)"
    subprocess.run([sys.executable, "-c", "import duckdb, sys; duckdb.sql(sys.argv[1])", quiet + sql], check=True)


def write_project(project: Path, rows: int, characters: int, steps: list[str], in_order: bool) -> None:
    folder = project / "pipelines"
    folder.mkdir()
    (project / "esker.yaml").write_text("owner: bench\nhub: hub\n")
    for name, keys in PIPELINES.items():
        head = f"id: bench.{name}\nschema_version: 1.0.0\nfields: {{k: integer, u: integer, v: string}}\n"
        (folder / f"{name}.yaml").write_text(head + keys)
    # Keys that are out of order give every sort work to do.
    key = "i" if in_order else f"i * 7919 % {rows}"
    text = f"left(repeat(md5(i::text), {characters // 32 + 1}), {characters})"
    select = f"SELECT {key} AS k, 1 AS u, {text} AS v FROM range({rows}) numbers(i)"
    write_source(folder / "feed.parquet", select)
    if {"query", "duplicates"} & set(steps):
        write_source(folder / "all.parquet", f"FROM '{folder / 'feed.parquet'}' UNION ALL SELECT 1, 2, 'repeated'")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--times", nargs="+", type=float, default=[1, 10], help="multiples of each shape's rows")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--in-order", action="store_true", help="write the keys in order, which saves the first sort")
    options, targets = parser.parse_args(), Targets()
    for shape, times in ((shape, times) for times in options.times for shape in options.shapes):
        rows, characters = int(SHAPES[shape][0] * times), SHAPES[shape][1]
        with tempfile.TemporaryDirectory() as name:
            project = Path(name)
            write_project(project, rows, characters, options.steps, options.in_order)
            for step in dict.fromkeys(["first", "merge", *options.steps]):
                if step == "merge":
                    write_source(project / "pipelines/feed.parquet", "SELECT 1 AS k, 2 AS u, 'new' AS v")
                cost = measure([ESKER, *STEPS[step].split()], project)
                targets.at_most(f"{rows:,} {shape} rows, {TITLES.get(step, step)}, MiB", cost.mib, TARGET_MIB, cost)
    sys.exit(targets.missed)


if __name__ == "__main__":
    main()
