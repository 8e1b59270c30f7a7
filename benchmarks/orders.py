"""The orders job: Esker's `run` and `push` and its peers, each against DuckDB's unchecked copy."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import unchanged
from measuring import ESKER, Cost, Targets, compare, compare_all, measure

HERE = Path(__file__).resolve().parent
OUTPUT = "output/bench.orders.parquet"
PEERS = ("polars", "dlt", "pydantic")
MOST_MIB = 900


def build(project: Path, file: str, extra: str = "", *command: str, without: tuple[str, ...] = ()) -> Cost:
    for leftover in ("output", ".esker/cache", *without):
        shutil.rmtree(project / leftover, ignore_errors=True)
    (project / "pipelines/orders.yaml").write_text((HERE / "orders.yaml").read_text() + extra)
    arguments = [*(command or ["run"]), "bench.orders", "--var", f"file=../{file}"]
    return measure(["env", f"HOME={project / 'home'}", ESKER, *arguments], project)


def push(project: Path, file: str, without: tuple[str, ...] = ("hub", "home")) -> Cost:
    return build(project, file, "", "push", "--force-untested", without=without)


def repush(project: Path, file: str) -> Cost:
    """A push of what the hub already has, from a machine with no outputs or state."""
    if not (project / "hub").exists():
        push(project, file)
    return push(project, file, without=(".esker", "home"))


@dataclass(frozen=True)
class Job:
    """A `large` job has ten times the rows. `target` is a multiple of the copy's time."""

    work: Callable[[Path, str], Cost]
    form: str
    large: bool = False
    target: float | None = None


JOBS = {
    "csv": Job(build, "csv", target=1.8),
    "jsonl": Job(build, "jsonl", target=2.2),
    "parquet": Job(build, "parquet", target=2.2),
    "large-csv": Job(build, "csv", large=True, target=1.3),
    "push": Job(push, "csv", large=True, target=1.5),
    "repush": Job(repush, "csv", large=True, target=0.35),
    "large-jsonl": Job(build, "jsonl", large=True),
    "large-parquet": Job(build, "parquet", large=True),
}
# The jobs that are not timed against the copy, and the forms of the orders that they read.
OTHER_JOBS = {"array": ["json", "jsonl"], "untidy": ["csv", "bad", "windows", "many"], "tick": []}


def digest(project: Path, file: str) -> str:
    return subprocess.check_output([sys.executable, HERE / "orders_peers.py", "digest", file], cwd=project, text=True)


def peers_python(folder: Path) -> str:
    """Polars and dlt get an environment of their own: they are not dependencies of Esker."""
    if not (folder / "bin/dlt").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        ours = [f"{name}=={version(name)}" for name in ("duckdb", "pyarrow")]
        install = [folder / "bin/pip", "install", "--quiet", "polars", "dlt[filesystem]", "pydantic", *ours]
        subprocess.run(install, check=True, stderr=subprocess.DEVNULL)
    return str(folder.absolute() / "bin/python")


def against_copy(
    project: Path, names: list[str], peers: dict[str, str], pairs: int, targets: Targets
) -> dict[str, Cost]:
    """Times jobs that read the same file, and the peers, each of which is given with its Python."""
    file = f"orders.{JOBS[names[0]].form}"

    def peer(name: str, python: str) -> Callable[[], Cost]:
        return partial(measure, [python, str(HERE / "orders_peers.py"), name, file], project)

    works = {name: partial(JOBS[name].work, project, file) for name in names}
    works |= {name: peer(name, python) for name, python in peers.items()}
    floor, results = compare_all(works, peer("copy", sys.executable), pairs)
    for name, (cost, ratio) in {"copy": (floor, 1.0), **results}.items():
        line = f"{int(project.name):>11,} {file:15}{name:14}{cost.seconds:6.1f} s {ratio:6.2f}× {cost.mib:6,.0f} MiB"
        if target := name in JOBS and JOBS[name].target:
            targets.report(f"{line}  (at most {target}×, {MOST_MIB} MiB)", ratio <= target and cost.mib <= MOST_MIB)
        else:
            print(line, flush=True)
    expected = peers and digest(project, OUTPUT)
    for name in peers:
        if digest(project, f"{name}.parquet") != expected:
            sys.exit(f"{name} and Esker wrote different rows from {file}")
    return {name: results[name][0] for name in names}


def json_array(project: Path, pairs: int, targets: Targets) -> None:
    array, lines, ratio = compare(
        partial(build, project, "orders.json"), partial(build, project, "orders.jsonl"), pairs
    )
    targets.at_most(f"a JSON array in {array.mib:,.0f} MiB, times JSON Lines", ratio, 2, array, lines)
    expected = digest(project, OUTPUT)
    build(project, "orders.json")
    if digest(project, OUTPUT) != expected:
        sys.exit("the JSON array gave other rows than JSON Lines")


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


def make_project(folder: Path, rows: int, forms: set[str]) -> Path:
    project = folder / str(rows)
    (project / "pipelines").mkdir(parents=True)
    (project / "esker.yaml").write_text("owner: bench\n")
    if forms:
        subprocess.run([sys.executable, HERE / "orders_data.py", str(rows), *forms], cwd=project, check=True)
    return project


def parse_options() -> argparse.Namespace:
    parser, jobs = argparse.ArgumentParser(description=__doc__), [*JOBS, *OTHER_JOBS]
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    parser.add_argument(
        "--rows", type=int, default=1_000_000, help="the large jobs and the pushes get ten times as many"
    )
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--large-pairs", type=int, default=3)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="only Polars does the large jobs")
    parser.add_argument("--peers-folder", type=Path, help="install the peers here, or use them if they are here")
    return parser.parse_args()


def main(folder: Path) -> bool:
    options, targets, costs = parse_options(), Targets(), {}
    python = peers_python(options.peers_folder or folder / "peers") if options.peers else ""
    for large, rows, pairs in ((False, options.rows, options.pairs), (True, 10 * options.rows, options.large_pairs)):
        names = [name for name, job in JOBS.items() if name in options.jobs and job.large == large]
        others = [name for name in OTHER_JOBS if name in options.jobs and not large]
        forms = dict.fromkeys(JOBS[name].form for name in names)
        project = make_project(folder, rows, set(forms).union(*(OTHER_JOBS[name] for name in others)))
        peers = {name: python for name in options.peers if name == "polars" or not large}
        for form in forms:
            costs |= against_copy(project, [name for name in names if JOBS[name].form == form], peers, pairs, targets)
        if "array" in others:
            json_array(project, pairs, targets)
        if "untidy" in others:
            untidy_sources(project, pairs, targets)
        shutil.rmtree(project)
    for name, small in costs.items():
        if larger := costs.get(f"large-{name}"):
            targets.at_most(f"peak memory from {name}, for ten times the rows", larger.mib / small.mib, 1.5)
    if "tick" in options.jobs:
        targets.missed |= unchanged.main(folder)
    return targets.missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
