"""Edges between pipelines."""

import pytest
from harness.services import wait_until
from harness.tasks import (
    CSV,
    FIELDS,
    OK,
    finish,
    held,
    holding,
    marks,
    needs_file,
    ran,
    states,
    statuses,
)

pytestmark = pytest.mark.slow


def tick(esker, hour, code=0):
    return esker("tick", "--now", f"2025-03-01T{hour:02}:05Z", code=code)


def test_a_gate_judges_the_newest_finished_run(shared):
    shared.pipeline("UP", tasks={"t": needs_file()})
    shared.pipeline("P", needs=["UP"], tasks={"t": marks("p")})
    assert shared("run", "P", "--run-key", "k", code=1).lines == ["  P", "  skipped · UP has never run"]
    shared("run", "UP", code=1)
    assert "UP failed in run 2" in shared("run", "P", "--run-key", "k", code=1).err
    shared("run", "P", "--ignore-dependencies")
    assert '"ignore_dependencies": true' in shared("audit", "P").out
    shared.write("mended", "")
    shared("run", "UP")
    shared("run", "P", "--run-key", "k")
    shared("run", "P")
    assert statuses(shared, "P") == ["SKIPPED", "SKIPPED", "SUCCESS", "SUCCESS", "SUCCESS"]
    told = shared("explain", "P", "--task_code", "t", "--run-key", "k").lines
    assert "pipeline dependency: UP (SUCCESS) · met · UP succeeded in run 5 · upstream run 5" in told


def test_runs_with_source_or_without_publish_do_not_count(shared):
    shared.dataset(FIELDS, CSV)
    shared.pipeline("BUILT", needs=["t.x"], tasks={"t": OK})
    shared.pipeline(
        "NEW", tasks={"t": marks("new", needs=[{"pipeline": "t.x", "task": "publish", "outcome": "has_data"}])}
    )
    shared("run", "t.x", "--source", "pipelines/t.x/in.csv")
    shared("run", "BUILT", code=1)
    shared("run", "t.x")
    shared("run", "BUILT")
    shared("run", "NEW", code=1)
    shared.push()
    shared("run", "t.x")
    shared("run", "NEW")
    shared.push()
    assert "with no data" in shared("run", "NEW").out
    assert ran(shared) == ["new"]


def test_a_refused_push_counts_as_a_failure(esker):
    esker.dataset(FIELDS, CSV)
    esker.pipeline("P", tasks={"t": OK | {"needs": [{"pipeline": "t.x", "task": "build"}]}})
    esker("push", "t.x", code=1)
    assert "t.x.build was blocked by a failure" in esker("run", "P", code=1).err


def test_tick_wants_something_new_and_consumes_it_only_on_success(shared):
    shared.pipeline("UP", tasks={"t": OK})
    shared.pipeline("P", cadence="hourly", needs=["UP"], tasks={"t": needs_file()})
    shared("run", "UP")
    tick(shared, 1, code=1)
    shared.write("mended", "")
    tick(shared, 2)
    for _ in range(2):
        assert "skipped · nothing new from UP" in tick(shared, 3).out
    shared("run", "UP")
    tick(shared, 3)
    assert statuses(shared, "P") == ["FAILED", "SUCCESS", "SKIPPED", "SUCCESS"]


def test_any_unconsumed_data_will_do_unless_the_newest_run_failed(shared):
    shared.dataset(FIELDS, CSV, checks=[{"min_rows": 0}], where="k <> 'none'")
    shared.pipeline("P", cadence="hourly", needs=[{"pipeline": "t.x", "outcome": "has_data"}], tasks={"t": marks("p")})

    def upstream(*contents, code=0):
        for content in contents:
            shared.write("pipelines/t.x/in.csv", content)
            shared("run", "t.x", code=code)

    upstream(CSV, CSV, "k\nnone\n")
    tick(shared, 1)
    tick(shared, 2)
    assert ran(shared) == ["p"]
    upstream(CSV)
    upstream("other\n1\n", code=1)
    tick(shared, 2, code=1)
    assert ran(shared) == ["p"]


def test_tick_comes_back_for_a_task_that_its_gate_skipped(shared):
    shared.pipeline("UP", tasks={"t": OK})
    graph = {"first": marks("first"), "load": marks("load", needs=["first", {"pipeline": "UP", "task": "t"}])}
    shared.pipeline("P", cadence="hourly", tasks=graph | {"last": marks("last", needs=["load"])})
    for _ in range(2):
        assert "P.load did not run: UP.t has never run" in tick(shared, 1, code=1).err
    assert states(shared, "P")["load"] == "skipped"
    assert (
        shared("explain", "P", "--task_code", "load", "--latest").lines[-1]
        == "esker run UP && esker retry P --run-id 1"
    )
    shared("run", "UP")
    tick(shared, 1)
    assert "nothing new" in tick(shared, 2).err
    assert ran(shared) == ["first", "load", "last", "first"]


def test_a_gate_waits_for_a_running_upstream(shared, background):
    shared.pipeline("UP", tasks={"t": held()})
    shared.pipeline("HASTY", needs=["UP"], upstream_wait="100ms", tasks={"t": marks("hasty")})
    shared.pipeline("P", needs=["UP"], tasks={"t": marks("p")})
    upstream = background("run", "UP")
    holding(shared)
    assert "still running" in shared("run", "HASTY", code=1).err
    waiting = background("run", "P")
    wait_until(lambda: statuses(shared, "P") == ["QUEUED"] and states(shared, "P") == {"t": "waiting on a gate"})
    told = shared("explain", "P", "--task_code", "t").out
    assert told.startswith("P.t: waiting on a gate\n")
    assert "gate wait: UP · since " in told
    shared.write("go", "")
    finish(upstream, 0)
    finish(waiting, 0)
    assert ran(shared) == ["p"]
