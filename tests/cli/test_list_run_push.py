"""The lines, flags and exit codes of list, run and push."""

import re
import signal
import threading

import psutil
import pytest
from harness import declared
from harness.services import wait_until
from harness.tasks import CSV, FAIL, FIELDS, OK, attempts, finish, marks, ran, rows, sh, states, statuses, tasks

from esker import EskerError, api

TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d"


def reader(esker, id, upstream, **keys):
    esker.pipeline(id, schema_version="1.0.0", source={"pipeline": upstream}, fields=FIELDS, **keys)


def with_fixture(esker, id):
    esker.write(f"pipelines/{id}/fixtures/raw_one.json", '{"k": "a"}')
    esker.write(f"pipelines/{id}/fixtures/expected_one.json", '{"k": "a"}')


def test_list(shared):
    assert shared("list").out == ""
    shared.dataset(FIELDS, CSV, id="t.longer", cadence="weekly", sla="90m", title="A\ttitle")
    shared.pipeline("P", tasks={"t": OK})
    shared.pipeline("off", tasks={"t": OK}, active=False)
    shared("run", "t.longer", "-o", "elsewhere")
    assert shared("list").lines == ["  P         —      —       never run", "  t.longer  1.0.0  weekly  never run"]
    shared("run", "--all")
    assert re.fullmatch(rf"  P +— +— +{TIME}\n  t\.longer  1\.0\.0  weekly  {TIME}\n", shared("list").out)
    shared("pause", "P", "--reason", "why not")
    task_only, dataset = rows(shared("list", "--format", "tsv").lines, "PIPELINE_CODE")
    assert (task_only["PAUSED"], task_only["NEXT_RUN"]) == ("yes", "")
    assert list(dataset.values())[:8] == ["t.longer", r"A\ttitle", "FULL", "weekly", "1.5", "no", "acme", "1.0.0"]
    assert dataset["NEXT_RUN"] > dataset["LAST_RUN"]
    assert [listed["paused"] for listed in shared.json("list")["pipelines"]] == [True, False]


def test_a_broken_file_stops_only_itself(esker):
    esker.pipeline("P", tasks={"t": marks("p")})
    esker.write("pipelines/bad.yaml", "id: BAD\ntasks: [")
    listed = esker("list", code=1)
    assert "P " in listed.out
    assert "bad.yaml" in listed.err
    esker("run", "P")
    assert "bad.yaml" in esker("run", "--all", code=1).err
    assert "bad.yaml" in esker("tick", code=3).err
    assert ran(esker) == ["p", "p"]
    esker("run", "BAD", code=1)
    esker("status", "BAD", code=3)


def test_the_lines_of_run_and_push(shared):
    shared.dataset(FIELDS, "k\n" + "".join(f"{n}\n" for n in range(1200)))
    middle = r"  1,200 records · \d+\.\ds · output/t\.x\.parquet\n"
    assert re.fullmatch(rf"  t\.x@1\.0\.0\n{middle}", shared("run", "t.x").out)
    assert states(shared, "t.x") == {"build": "success", "publish": "skipped"}
    for word in ("pushed", "unchanged"):
        assert re.fullmatch(rf"  acme/t\.x@1\.0\.0\n{middle}  {word} acme/t\.x@1\.0\.0\n", shared.push().out)
    (report,) = shared.json("push", "t.x", "--force-untested", "--owner", "other")["runs"]
    assert (report["published"]["owner"], report["build"]["record_count"]) == ("other", 1200)
    assert report["run_id"] in (shared.root / "hub/other/t.x/manifest.json").read_text()
    assert shared.json("status", "t.x", "--run-id", report["run_id"])["run"]["pipeline_run_id"] == 4


@pytest.mark.parametrize("keys", [{}, {"tasks": {"build": {"timeout": "5m", "retries": 3}}}], ids=["here", "child"])
def test_a_build_error_arrives_unchanged_and_is_not_retried(esker, keys):
    esker.dataset({"k": "integer"}, "k\n1\nx\n", **keys)
    failed = esker("run", "t.x", "-v", code=1)
    assert failed.out == ""
    assert re.match(r"  BadRows: .*line 3.*  → pipelines/t\.x/pipeline\.yaml:\d+\n\n", failed.err, re.DOTALL)
    assert "esker/build/" in failed.err
    assert [attempt["retryable"] for attempt in tasks(esker, "t.x")["build"]["attempts"]] == [False]
    assert "BadRows" in esker("logs", "t.x", "--task_code", "build", "--latest").out


def test_a_failure_is_an_error_document_or_an_exception(esker):
    esker.pipeline("P", tasks={"t": FAIL})
    assert esker.json("run", "P", code=1)["error"]["type"] == "TaskFailed"
    assert esker.json("run", "--all", code=1)["runs"][0]["status"] == "FAILED"
    with esker.inside(), pytest.raises(EskerError, match="exited with status 1"):
        api.run("P")


@pytest.mark.parametrize(
    "args",
    [
        "run",
        "run t.x --all",
        "push --all --force-major",
        "push --tag a --force-untested",
        "run --all --source in.csv",
        "run t.x --jobs 0",
        "run t.x --run-date tomorrow",
        "run t.x --var novalue",
        "tick --now 2999-01-01",
        "tick --now noon",
        "pause t.x",
        "status t.x --latest --run-id 1",
        "history t.x --all --latest",
        "audit --since yesterday",
    ],
)
def test_usage_errors_record_nothing(esker, args):
    esker.dataset(FIELDS, CSV)
    esker(*args.split(), code=2)
    assert not (esker.root / ".esker").exists()


def test_source_is_relative_to_the_working_directory(esker):
    esker.dataset(FIELDS, CSV)
    esker.write("year=2024/other.csv", "k\nz\n")
    assert esker.build("--source", "year=2024/*.csv") == [("z",)]
    assert esker.build("--source", "source=year=2024/other.csv") == [("z",)]


def test_vars_and_the_run_date_reach_tasks(esker):
    esker.write("esker.yaml", "vars: {who: nobody}\n")
    esker.pipeline("P", tasks={"t": marks("{{ vars.who }} {{ run_date }} $ESKER_RUN_KEY")})
    esker("run", "P", "--var", "who=me", "--run-date", "2024-02-29", "--run-key", "k")
    assert ran(esker) == ["me", "2024-02-29", "k"]


@pytest.mark.parametrize("jobs", [1, 3])
def test_one_failure_stops_only_what_depends_on_it(esker, jobs):
    esker.dataset(FIELDS, CSV, id="t.z")
    reader(esker, "t.a", "t.z")
    esker.dataset({"k": "integer"}, CSV, id="t.bad")
    reader(esker, "t.behind", "t.bad")
    esker.pipeline("AFTER", needs=["t.behind"], tasks={"t": marks("after")})
    esker.pipeline("ALARM", needs=[{"pipeline": "t.bad", "outcome": "failure"}], tasks={"t": marks("alarm")})
    ended = {run["pipeline"]: run["status"] for run in esker.json("run", "--all", "--jobs", jobs, code=1)["runs"]}
    assert [id for id in sorted(ended) if ended[id] == "SUCCESS"] == ["ALARM", "t.a", "t.z"]
    assert (ended["t.behind"], ended["AFTER"], ran(esker)) == ("SKIPPED", "SKIPPED", ["alarm"])


def test_jobs_runs_pipelines_at_once(esker):
    for me, other in ("AB", "BA"):
        esker.pipeline(me, tasks={"t": sh(f"touch {me}; until [ -e {other} ]; do sleep 0.05; done", timeout="1m")})
    esker("run", "--all", "--jobs", 2)


def test_a_closed_pipe_changes_neither_the_work_nor_the_exit_code(esker, background):
    esker.pipeline("A", tasks={"t": OK})
    esker.pipeline("B", needs=["A"], tasks={"t": sh("echo b >> ran.txt; false")})
    runner = background("run", "--all")
    runner.stdout.close()
    assert (runner.wait(120), ran(esker)) == (1, ["b"])


def test_a_run_leaves_no_thread_or_process(esker):
    esker.pipeline("P", tasks={"t": sh("sleep 600 &"), "u": FAIL})
    before = set(threading.enumerate()), set(psutil.Process().children())
    esker("run", "P", code=1)
    assert set(threading.enumerate()) <= before[0]
    assert set(psutil.Process().children()) <= before[1]


def test_tags_and_upstreams(esker):
    esker.pipeline("UP", tasks={"t": marks("up")})
    esker.pipeline("A", tags=["nightly"], needs=["UP"], tasks={"t": marks("a")})
    esker.pipeline("B", tasks={"t": marks("b")})
    esker("run", "--tag", "nightly", "--with-upstream")
    esker("run", "--tag", "nightly")
    assert ran(esker) == ["up", "a", "a"]
    assert "nightly" in esker("run", "--tag", "nighty", code=1).err


@pytest.mark.slow
def test_force_never_reaches_upstream(esker):
    esker.dataset(FIELDS, CSV, id="t.up")
    reader(esker, "t.x", "t.up")
    assert "0 fixtures" in esker.push("--with-upstream", code=1).err
    with_fixture(esker, "t.up")
    assert esker.push("--with-upstream").out.count("pushed") == 2
    assert declared(esker.table()) == [("a",), ("b",)]


@pytest.mark.slow
def test_a_refused_push_starts_no_task_and_is_reported(shared, web):
    shared.write("esker.yaml", f"owner: acme\non_failure: {{webhook: '{web.url}'}}\n")
    shared.dataset(FIELDS, CSV, tasks={"first": marks("first")})
    assert shared("push", "t.x", code=1).err.startswith("  0 fixtures")
    assert (ran(shared), statuses(shared, "t.x")) == ([], ["FAILED"])
    assert [b"0 fixtures" in request.body for request in web.requests] == [True]
    with_fixture(shared, "t.x")
    assert "pushed" in shared("retry", "t.x", "--latest").out


def test_a_dry_run_leaves_nothing(esker):
    extra = {"fetch": marks("fetch"), "build": {"needs": ["fetch"]}, "tell": marks("tell", needs=["publish"])}
    esker.dataset(FIELDS, CSV, tasks=extra)
    result = esker.push("--dry-run")
    assert result.lines[-1] == "  would push acme/t.x@1.0.0"
    assert ran(esker) == ["fetch"]
    assert "leaves out tell" in result.err
    assert not any((esker.root / name).exists() for name in (".esker", "output", "hub/acme/t.x"))


@pytest.mark.slow
def test_a_failure_after_publishing_exits_5(esker):
    esker.dataset(FIELDS, CSV, tasks={"tell": sh("echo {{ env.NEVER_SET }}", needs=["publish"])})
    result = esker.push(code=5)
    assert result.lines[-1] == "  pushed acme/t.x@1.0.0"
    assert "NEVER_SET" in result.err
    esker.push(code=1)  # unchanged, so no reader sees a change
    esker.write("pipelines/t.x/in.csv", "k\nc\n")
    assert esker.json("push", "t.x", "--force-untested", code=5)["error"]["exit_code"] == 5


def test_part_of_all_published_exits_5(esker):
    esker.dataset(FIELDS, CSV)
    with_fixture(esker, "t.x")
    esker.pipeline("P", tasks={"t": FAIL})
    assert "  P\n  failed\n" in esker("push", "--all", code=5).out


@pytest.mark.parametrize("how", ["signal", "cancel"])
def test_a_build_that_waits_on_the_network_can_be_stopped(esker, web, background, how):
    release = threading.Event()
    web.reply = lambda request: release.wait(120) and []
    web.handle_error = lambda *args: None  # the reply finds its reader gone
    esker.dataset(FIELDS, file=f"{web.url}/slow.json")
    runner = background("run", "t.x")
    try:
        wait_until(lambda: web.requests)
        runner.send_signal(signal.SIGTERM) if how == "signal" else esker("cancel", "t.x", "--reason", "enough")
        told = finish(runner, 130 if how == "signal" else 1)
    finally:
        release.set()
    assert ("Interrupted" if how == "signal" else "enough") in told
    assert attempts(esker, "t.x", "build") == ["CANCELLED"]
    assert not list(esker.root.glob("output/*"))
