"""The hub's three speed targets. Run it with: python benchmarks/hub.py"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import duckdb
import pyarrow.parquet as pq
from measuring import Targets

import esker
from esker import api
from esker.contract.log import Entry, release_entry
from esker.contract.references import Dataset
from esker.hub import layout
from esker.hub.backends.folder import FolderStore
from esker.hub.log import hint_text
from esker.support.events import SILENT

OPERATIONS = ("read", "open", "list", "modified", "create", "upload", "replace", "copy", "delete")
PIPELINE = """
id: bench.orders
schema_version: 1.0.0
source: {url: orders.parquet}
key: [order_id]
fields: {order_id: string, customer: string, day: date, quantity: integer, price: {type: decimal, scale: 2}}
"""


def new_project(root: Path) -> Path:
    (root / "pipelines").mkdir(parents=True)
    (root / "esker.yaml").write_text("owner: acme\n")
    (root / "pipelines/orders.yaml").write_text(PIPELINE)
    return root


def write_orders(root: Path, rows: int, edition: int) -> None:
    """Each edition drops, adds and changes 1% of the rows, and has them in another order."""
    shift = edition * max(rows // 100, 1)
    duckdb.sql(f"""
        COPY (
            SELECT printf('order-%010d', i) AS order_id, 'customer ' || hash(i) % 100000 AS customer,
                DATE '2020-01-01' + (hash(i + 1) % 2000)::INTEGER AS day,
                (hash(i + 2) % 20)::BIGINT + if(i % 100 = 0, {edition}, 0) AS quantity,
                (hash(i + 3) % 100000 / 100)::DECIMAL(18, 2) AS price
            FROM (SELECT {shift} + range * {(1, 7919)[edition % 2]} % {rows} AS i FROM range({rows}))
        ) TO '{root}/pipelines/orders.parquet'
    """)


def push(root: Path) -> None:
    if api.push("bench.orders", force_untested=True, project=root, events=SILENT).exit_code:
        raise SystemExit("the push failed")


def requests_of(work: Callable[[], object]) -> int:
    counts: Counter[str] = Counter()

    def counted(name: str) -> Callable[..., object]:
        operation = getattr(FolderStore, name)
        return lambda *arguments: counts.update([name]) or operation(*arguments)

    with mock.patch.multiple(FolderStore, **{name: counted(name) for name in OPERATIONS}):
        work()
    return counts.total()


def storage_requests(root: Path, releases: int) -> tuple[int, int]:
    """For resolving and for pushing. The log is filled with entries that all name the first upload."""
    write_orders(new_project(root), 10, 0)
    push(root)
    hub, dataset = root / "hub", Dataset("acme", "bench.orders")
    head = first = Entry.parse((hub / layout.entry_path(dataset, 1)).read_bytes())
    for number in range(2, releases + 1):
        manifest = first.manifest.model_copy(update={"release": number, "run_id": str(uuid.uuid4())})
        head = release_entry(head, first.upload_id, manifest)
        (hub / layout.entry_path(dataset, number)).write_bytes(head.stored)
    (hub / layout.hint_path(dataset)).write_bytes(hint_text(releases))
    write_orders(root, 10, 1)
    shutil.rmtree(os.environ["ESKER_CONSUMER_CACHE_DIR"], ignore_errors=True)
    references = [f"{dataset}{suffix}" for suffix in ("", "@1.0.0", "@^1.0", "@1.0.0+r2")]
    resolving = requests_of(lambda: [api.manifest(ref, project=root, events=SILENT) for ref in references])
    return resolving, requests_of(lambda: push(root))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def cached_get(root: Path) -> tuple[float, float]:
    write_orders(new_project(root), 1_000_000, 0)
    push(root)
    path = esker.path("acme/bench.orders", project=root)
    pairs = [
        (seconds(lambda: esker.get("acme/bench.orders", project=root)), seconds(lambda: pq.read_table(path)))
        for _ in range(15)
    ]
    return statistics.median(pair[0] for pair in pairs), statistics.median(pair[1] for pair in pairs)


def diff_memory(root: Path) -> tuple[float, float]:
    """Peak MiB and seconds of the whole command."""
    new_project(root)
    command = [sys.executable, "-m", "esker"]
    for edition in (0, 1):
        write_orders(root, 10_000_000, edition)
        subprocess.run(
            [*command, "push", "bench.orders", "--force-untested"], cwd=root, check=True, capture_output=True
        )
    start, references = time.perf_counter(), [f"acme/bench.orders@1.0.0+r{n}" for n in (1, 2)]
    with subprocess.Popen([*command, "diff", *references], cwd=root, stdout=subprocess.PIPE, text=True) as child:
        said = child.stdout.read()
        usage = os.wait4(child.pid, 0)[2]
    if "100,000 added · 100,000 removed · 99,000 changed" not in said:
        raise SystemExit(f"the diff is wrong:\n{said}")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), time.perf_counter() - start


def main() -> bool:
    targets = Targets()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["ESKER_CONSUMER_CACHE_DIR"] = str(folder / "cache")
        # First, because a child's peak memory starts from its parent's.
        mib, took = diff_memory(folder / "diff")
        targets.report(f"diff of two 10-million-row releases: {took:.1f} s, {mib:.0f} MiB (below 1,024)", mib < 1024)
        few, many = storage_requests(folder / "few", 5), storage_requests(folder / "many", 5000)
        for what, a, b in zip(("resolving four references", "a push"), few, many, strict=True):
            targets.report(f"{what}: {a} storage requests with 5 releases, {b} with 5,000 (must be equal)", a == b)
        ours, bare = cached_get(folder / "get")
        targets.at_most(f"cached esker.get of a million rows in {ours * 1000:.0f} ms, times read_table", ours / bare, 2)
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
