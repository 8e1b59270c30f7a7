"""The orders job from CSV, JSON Lines and Parquet: Esker and its peers, each against DuckDB's unchecked copy."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

from measuring import ESKER, Cost, Targets, compare, measure

HERE = Path(__file__).resolve().parent
SMALL = 1_000_000
OUTPUT = "output/bench.orders.parquet"


def build(project: Path, file: str, extra: str = "") -> Cost:
    for leftover in ("output", ".esker/cache"):
        shutil.rmtree(project / leftover, ignore_errors=True)
    (project / "pipelines/orders.yaml").write_text((HERE / "orders.yaml").read_text() + extra)
    return measure([ESKER, "run", "bench.orders", "--var", f"file=../{file}"], project)


def digest(project: Path, file: str) -> str:
    return subprocess.check_output([sys.executable, HERE / "orders_peers.py", "digest", file], cwd=project, text=True)


def peers_python(folder: Path) -> str:
    """Polars and dlt get an environment of their own: they are not dependencies of Esker."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    packages = [
        "polars",
        "dlt[filesystem]",
        "pydantic",
        *(f"{name}=={version(name)}" for name in ("duckdb", "pyarrow")),
    ]
    subprocess.run([folder / "bin/pip", "install", "--quiet", *packages], check=True, stderr=subprocess.DEVNULL)
    return str(folder / "bin/python")


def against_peers(project: Path, rows: int, form: str, python: str | None, pairs: int) -> tuple[Cost, float]:
    file = f"orders.{form}"

    def peer(name: str, python: str = sys.executable) -> Cost:
        return measure([python, str(HERE / "orders_peers.py"), name, file], project)

    def report(name: str, cost: Cost, ratio: float) -> None:
        print(f"{rows:>11,} {form:8}{name:9}{cost.seconds:6.1f} s {ratio:6.2f}× {cost.mib:6,.0f} MiB", flush=True)

    ours, floor, ratio = compare(partial(build, project, file), partial(peer, "copy"), pairs)
    report("copy", floor, 1)
    report("esker", ours, ratio)
    expected = digest(project, OUTPUT)
    for name in () if not python else ("polars", "dlt", "pydantic") if rows <= SMALL else ("polars",):
        theirs, _, their_ratio = compare(partial(peer, name, python), partial(peer, "copy"), pairs)
        if digest(project, f"{name}.parquet") != expected:
            sys.exit(f"{name} and Esker wrote different rows from {file}")
        report(name, theirs, their_ratio)
    return ours, ratio


def untidy_sources(project: Path, pairs: int, targets: Targets) -> None:
    clean = partial(build, project, "orders.csv")
    for what, file, extra, limit in (
        ("0.1% bad rows", "bad.csv", "max_bad_rows: 0.2%\n", 2),
        ("Windows-1252 with semicolons and decimal commas", "windows.csv", "", 2),
        ("2,000 small files", "many/*.csv", "", 3),
    ):
        targets.at_most(
            f"{what}, times the clean file", compare(partial(build, project, file, extra), clean, pairs)[2], limit
        )
        expected = digest(project, OUTPUT)
        build(project, file, extra)
        if not extra and digest(project, OUTPUT) != expected:
            sys.exit(f"{file} gave other rows than the clean file")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[SMALL, 10 * SMALL])
    parser.add_argument("--formats", nargs="+", default=["csv", "jsonl", "parquet"])
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true", help="install and run neither Polars, dlt nor pydantic")
    options, targets, results = parser.parse_args(), Targets(), {}
    with tempfile.TemporaryDirectory() as name:
        python = None if options.no_peers else peers_python(Path(name, "peers"))
        for rows in options.rows:
            project = Path(name, str(rows))
            (project / "pipelines").mkdir(parents=True)
            (project / "esker.yaml").touch()
            untidy = ["bad", "windows", "many"] if rows == SMALL and "csv" in options.formats else []
            subprocess.run(
                [sys.executable, HERE / "orders_data.py", str(rows), *options.formats, *untidy], cwd=project, check=True
            )
            for form in options.formats:
                results[rows, form] = against_peers(project, rows, form, python, options.pairs)
            if untidy:
                untidy_sources(project, options.pairs, targets)
            shutil.rmtree(project)
    if large := results.get((10 * SMALL, "csv")):
        targets.at_most("10 million rows of CSV, times the copy", large[1], 1.7)
        targets.at_most("10 million rows of CSV, peak MiB", large[0].mib, 900)
    for form in options.formats:
        if (large := results.get((10 * SMALL, form))) and (small := results.get((SMALL, form))):
            targets.at_most(
                f"peak memory from {form}, 10 million rows against 1 million", large[0].mib / small[0].mib, 1.5
            )
    sys.exit(targets.missed)


if __name__ == "__main__":
    main()
