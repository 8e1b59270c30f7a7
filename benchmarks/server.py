"""The hub server's three targets, on loopback: memory for a large file, many clients at once, and a page's time."""

import multiprocessing
import os
import ssl
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import duckdb
import httpx
import psutil

from esker import api
from esker.support.events import SILENT

MIB = 2**20
READERS, PUBLISHERS, SECONDS = 50, 4, 30
# Loading the certificates for each reader would take seconds.
NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
SETTINGS = "owner: bench\nlimits: {reads_per_second: 100000, writes_per_second: 100000}\n"
ORDERS = """SELECT i AS id, DATE '2020-01-01' + (i % 1500)::INT AS day, 'region ' || i % 12 AS region,
            (hash(i) % 100000) / 100 AS amount FROM range({rows}) t(i)"""
ORDER_FIELDS = "{id: integer, day: date, region: string, amount: number}"


def esker(folder: Path, *args: str) -> list[str]:
    command = [sys.executable, "-m", "esker", *args]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout.split()


@contextmanager
def serving(folder: Path) -> Iterator[tuple[psutil.Process, str]]:
    (folder / "esker.yaml").write_text(SETTINGS)
    esker(folder, "hub.add-user", "bench", "--email", "bench@example.org")
    (token,) = esker(folder, "hub.create-token", "bench")
    command = [sys.executable, "-m", "esker", "hub.serve", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stderr.readline().split()[-1]
            threading.Thread(target=sys.stderr.writelines, args=(server.stderr,), daemon=True).start()
            os.environ.update(ESKER_HUB_URL=url, ESKER_TOKEN=token, NO_PROXY="127.0.0.1")
            httpx.get(url, timeout=60).raise_for_status()
            yield psutil.Process(server.pid), url
        finally:
            server.kill()


def project(folder: Path, id: str, fields: str, source: str) -> Path:
    (folder / id / "pipelines").mkdir(parents=True)
    (folder / id / "esker.yaml").write_text(SETTINGS)
    pipeline = f"id: {id}\nschema_version: 1.0.0\nsource: {{url: ../{source}}}\nfields: {fields}\n"
    (folder / id / "pipelines/pipeline.yaml").write_text(pipeline)
    return folder / id


def push(folder: Path, id: str, fields: str, query: str) -> None:
    root = project(folder, id, fields, "in.parquet")
    duckdb.sql(query).write_parquet(str(root / "in.parquet"))
    esker(root, "push", id, "--force-untested")


def memory(folder: Path, server: psutil.Process, url: str) -> bool:
    before, peaks, done = server.memory_info().rss, [0, 0], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            try:
                helpers = sum(child.memory_info().rss for child in server.children())
            except psutil.NoSuchProcess:
                continue
            peaks[:] = max(peaks[0], server.memory_info().rss), max(peaks[1], helpers)

    threading.Thread(target=watch, daemon=True).start()
    # Hashes do not compress, so 16 columns of them take 128 bytes a row.
    columns = [f"c{n}" for n in range(16)]
    values = ", ".join(f"(hash(hash(i * 16 + {n})) >> 1)::BIGINT AS c{n}" for n in range(16))
    fields = "{" + ", ".join(f"{name}: integer" for name in columns) + "}"
    push(folder, "bench.large", fields, f"SELECT {values} FROM range({2**23}) t(i)")
    with httpx.stream("GET", f"{url}/bench/bench.large/data.parquet", timeout=60) as response:
        size = sum(map(len, response.raise_for_status().iter_bytes()))
    done.set()
    growth = (peaks[0] - before) / MIB
    print(f"{size / MIB:,.0f} MiB up and down: the server grew by {growth:.0f} MiB (target: under 100)")
    print(f"  the separate process that checked and profiled the file peaked at {peaks[1] / MIB:.0f} MiB")
    return growth < 100 and size >= 1024 * MIB


def publish(root: Path) -> None:
    (root / "in.csv").write_text(f"k\n{time.time_ns()}\n")
    api.push(root.name, force_untested=True, project=root, events=SILENT)


def publish_until(root: Path, deadline: float) -> tuple[int, list[str]]:
    pushes, failures = 0, []
    while time.time() < deadline:
        try:
            publish(root)
            pushes += 1
        except api.EskerError as error:
            failures.append(error.message)
    return pushes, failures


def read_until(url: str, deadline: float) -> tuple[int, list[str]]:
    ends = ("", "/manifest.json", "/data.parquet")
    paths = ["", *(f"bench/bench.p{n}{end}" for n in range(PUBLISHERS) for end in ends)]
    requests, failures = 0, []
    with httpx.Client(base_url=url, timeout=60, verify=NO_TLS) as client:
        while time.time() < deadline:
            requests += 1
            try:
                client.get(paths[requests % len(paths)]).raise_for_status()
            except httpx.HTTPError as error:
                failures.append(repr(error))
    return requests, failures


def crowd(folder: Path, url: str) -> bool:
    # A dataset each: of two full pushes that race, the older is rightly refused.
    roots = [project(folder, f"bench.p{n}", "{k: string}", "in.csv") for n in range(PUBLISHERS)]
    with multiprocessing.get_context("spawn").Pool(PUBLISHERS) as processes, ThreadPoolExecutor(READERS) as threads:
        processes.map(publish, roots, chunksize=1)
        deadline = time.time() + SECONDS
        publishing = processes.starmap_async(publish_until, [(root, deadline) for root in roots])
        reads = list(threads.map(read_until, [url] * READERS, [deadline] * READERS))
        pushes = publishing.get(300)
    failures = [failure for _, failed in reads + pushes for failure in failed]
    counts = f"{sum(n for n, _ in reads):,} reads and {sum(n for n, _ in pushes):,} pushes"
    print(
        f"{READERS} readers and {PUBLISHERS} publishers for {SECONDS} s: {counts}, {len(failures)} failed (target: 0)"
    )
    print(*(f"  {failure}\n" for failure in set(failures)), sep="", end="")
    return not failures and all(n for n, _ in pushes)


def pages(folder: Path, url: str) -> bool:
    times: dict[str, list[float]] = {"bench.few": [], "bench.many": []}
    with httpx.Client(base_url=url) as client:
        for id, rows in zip(times, (10, 10_000_000), strict=True):
            push(folder, id, ORDER_FIELDS, ORDERS.format(rows=rows))
        for id in list(times) * 41:
            started = time.perf_counter()
            page = client.get(f"bench/{id}").raise_for_status()
            times[id].append(1000 * (time.perf_counter() - started))
            assert 'id="sample"' in page.text
    few, many = (statistics.median(each) for each in times.values())
    print(f"a page: {few:.1f} ms for 10 rows, {many:.1f} ms for 10 million: {many / few:.2f} times (target: 1.5)")
    print(f"  the first views took {times['bench.few'][0]:.1f} ms and {times['bench.many'][0]:.1f} ms")
    return many <= 1.5 * few


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch, serving(folder := Path(scratch)) as (server, url):
        os.environ["ESKER_CONSUMER_CACHE_DIR"] = str(folder / "cache")
        return 0 if all([memory(folder, server, url), crowd(folder, url), pages(folder, url)]) else 1


if __name__ == "__main__":
    sys.exit(main())
