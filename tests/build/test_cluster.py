"""Builds on a real Dask scheduler with two workers, on loopback."""

import subprocess
import threading

import pytest
from distributed import Client
from harness import BIN, free_port
from harness.services import wait_until

FIELDS = {"id": "integer", "day": "date", "size": {"type": "integer", "expr": "id % 7"}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The scheduler's address, and the workers' processes."""
    port, folder = free_port(), tmp_path_factory.mktemp("dask")
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    commands = [
        ["scheduler", "--port", str(port), *local],
        *[["worker", address, "--nthreads", "1", "--no-nanny", *local]] * 2,
    ]
    processes = [
        subprocess.Popen([BIN / "dask", *command], cwd=folder, stderr=subprocess.DEVNULL) for command in commands
    ]
    try:
        with Client(address, timeout=90) as client:
            client.wait_for_workers(2, timeout=90)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def use(esker, address):
    esker.write("esker.yaml", f"cluster: {{address: '{address}', scratch: scratch}}\n")


def content(part, rows=20_000):
    return "id,day\n" + "".join(f"{part * rows + n},{n % 28 + 1}/02/2024\n" for n in range(rows))


def outputs(esker):
    return {path.name: path.read_bytes() for path in (esker.root / "output").iterdir() if "lineage" not in path.name}


def test_bad_rows_and_duplicates_read_the_same_as_locally(esker, cluster):
    for part in range(5):
        esker.write(
            f"pipelines/t.x/{part}.csv", content(part, 50) + ("x,2024-01-01\nshort\n" if part % 2 else "7,2024-01-01\n")
        )

    def said():
        esker.dataset(FIELDS, file="*.csv", key=["id"])
        bad_rows = esker.fails()
        esker.dataset(FIELDS, file="*.csv", key=["id"], max_bad_rows=4)
        duplicates = esker.fails()
        esker.dataset(FIELDS, file="*.csv", key=["id"], max_bad_rows=4, on_duplicate="keep_last")
        notes = esker("run", "t.x").err
        esker.dataset({"missing": "string"}, file="*.csv")
        return bad_rows, duplicates, notes, outputs(esker), esker.fails()

    local = said()
    use(esker, cluster[0])
    assert said() == local
    assert "1.csv line 52" in local[0]
    assert not list((esker.root / "scratch").iterdir())


@pytest.mark.slow
def test_a_worker_killed_mid_build_costs_only_time(esker, cluster, web):
    address, workers = cluster
    held, release = [], threading.Event()
    release.set()

    def reply(request):
        if not release.is_set():
            held.append(request)
            release.wait(60)
        return 200, {}, content(int(request.path[1])).encode()

    web.reply = reply
    esker.dataset(
        FIELDS, file=web.url + "/{{ part }}.csv", source={"for_each": {"part": {"from": 0, "to": 7}}}, key=["id"]
    )
    esker("run", "t.x")
    local = outputs(esker)
    (esker.root / "output/t.x.parquet").unlink()

    use(esker, address)
    release.clear()
    with esker.start("run", "t.x") as build:
        wait_until(lambda: len(held) == 2)
        workers[0].kill()
        release.set()
        assert build.wait(120) == 0, build.stderr.read()
    assert outputs(esker) == local


def test_an_unreachable_cluster_is_a_clear_error(esker):
    for part in range(2):
        esker.write(f"pipelines/t.x/{part}.csv", content(part, 20))
    esker.dataset(FIELDS, file="*.csv")
    use(esker, f"tcp://127.0.0.1:{free_port()}")
    esker.env["ESKER_HTTP_TIMEOUT"] = "0.5"
    error = esker.fails()
    assert "cannot reach the cluster" in error
    assert "esker.yaml:1" in error
