"""Kills, signals, cancels and leases."""

import signal
from datetime import timedelta
from unittest import mock

import pytest
from harness.services import find_program, wait_until
from harness.tasks import (
    CSV,
    FIELDS,
    OK,
    attempts,
    dump,
    finish,
    gone,
    held,
    holding,
    marks,
    ran,
    state,
    states,
    statuses,
)

from esker.hub.errors import OutcomeUnknown
from esker.publishing.push import Push
from esker.runs.execute.executor import TaskExecutor
from esker.runs.state import tables
from esker.runs.state.database import StateDatabase

pytestmark = pytest.mark.slow


def killed(esker, background, *args):
    runner = background(*args)
    children = holding(esker)
    runner.kill()
    runner.wait()
    assert gone(children)


def cut_other_connections(session):
    others = "datname = current_database() AND pid <> pg_backend_pid()"
    session.connection.exec_driver_sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")


def test_a_killed_runner_leaves_no_child_and_its_run_continues(shared, background):
    shared.pipeline("P", tasks={"first": marks("first"), "slow": held(needs=["first"])})
    killed(shared, background, "run", "P")
    before = dump(shared)
    assert "no runner is at work" in shared("status", "P").out
    assert shared("explain", "P", "--task_code", "slow").lines[-1] == "esker retry P --run-id 1"
    assert dump(shared) == before
    shared.write("go", "")
    assert shared.json("retry", "P")["runs"][0]["status"] == "SUCCESS"
    assert (ran(shared), attempts(shared, "P", "slow")) == (["first"], ["LOST", "SUCCESS"])
    assert not list(shared.root.glob(".esker/*locks/*"))


def test_a_child_that_leaves_its_process_group_ends_too(esker, background):
    esker.pipeline("P", tasks={"slow": {"shell": [find_program("timeout"), "600", *held()["shell"]]}})
    killed(esker, background, "run", "P")


def test_run_ends_an_abandoned_run_and_starts_anew(shared, background, web):
    shared.write("esker.yaml", f"on_failure: {{webhook: '{web.url}'}}\n")
    shared.pipeline("P", tasks={"slow": held(), "next": OK | {"needs": ["slow"]}})
    killed(shared, background, "run", "P")
    shared.write("go", "")
    assert "run 1 of P was abandoned" in shared("run", "P").err
    assert (statuses(shared, "P"), len(web.requests)) == (["FAILED", "SUCCESS"], 1)
    old = shared.json("status", "P", "--run-id", 1)
    assert (old["run"]["ended_by_kind"], old["blocked_by_failures"]) == ("SYSTEM", ["next"])


def test_tick_continues_a_run_once_unless_a_newer_instant_is_due(shared, background):
    shared.pipeline("P", cadence="daily", tasks={"slow": held()})
    for day in (1, 2, 2):
        killed(shared, background, "tick", "--now", f"2025-03-0{day}")
    assert "abandoned" in shared("tick", "--now", "2025-03-02", code=1).err
    assert (statuses(shared, "P"), attempts(shared, "P", "slow")) == (["FAILED", "FAILED"], ["LOST", "LOST"])


def test_a_stale_lease_cannot_overwrite_a_newer_attempt(shared, background):
    shared.pipeline("P", tasks={"slow": held(), "next": marks("next", needs=["slow"])})
    old = background("run", "P")
    holding(shared)
    with state(shared) as session:
        # Holding the writers' turn here means that the runner is not stopped inside a transaction of its own.
        old.send_signal(signal.SIGSTOP)
        session.execute(tables.runs.update().values(lease_expires=session.now - timedelta(seconds=1)))
        if session.connection.dialect.name == "postgresql":
            cut_other_connections(session)
    shared.write("go", "")
    shared("retry", "P")
    before = dump(shared)
    old.send_signal(signal.SIGCONT)
    assert "lost its lease" in finish(old, 1)
    assert dump(shared) == before
    assert (ran(shared), attempts(shared, "P", "slow")) == (["next"], ["LOST", "SUCCESS"])


def test_a_run_survives_losing_its_connections(esker, postgres, background):
    esker.env["ESKER_STATE_URL"] = postgres
    esker.pipeline("P", tasks={"slow": held()})
    runner = background("run", "P")
    holding(esker)
    with state(esker) as session:
        # In this turn the runner's next beat waits, and so is cut inside its transaction.
        wait_until(lambda: session.connection.exec_driver_sql("SELECT 1 FROM pg_locks WHERE NOT granted").first())
        cut_other_connections(session)
    esker.write("go", "")
    finish(runner, 0)


def test_one_run_at_a_time_and_cancel(shared, background):
    shared.pipeline("P", tasks={"slow": held(), "next": OK | {"needs": ["slow"]}})
    shared("cancel", "P", "--reason", "nothing", code=9)
    runner = background("run", "P")
    children = holding(shared)
    assert "already active" in shared("run", "P", code=9).err
    shared("retry", "P", code=9)
    assert states(shared, "P") == {"slow": "running", "next": "waiting on upstream"}
    assert shared.json("cancel", "P", "--reason", "wrong day")["pipeline_run_id"] == 1
    assert "wrong day" in finish(runner, 1)
    assert gone(children)
    assert (statuses(shared, "P"), states(shared, "P")) == (["CANCELLED"], {"slow": "cancelled", "next": "cancelled"})
    shared("retry", "P", "--latest", code=9)


@pytest.mark.parametrize("args", [["P"], ["--all", "--jobs", "2"]])
def test_a_signal_exits_130_and_the_run_can_be_retried(esker, background, args):
    esker.pipeline("P", tasks={"slow": held(retries=3)})
    esker.pipeline("Q", needs=["P"], tasks={"t": marks("q")})
    runner = background("run", *args)
    children = holding(esker)
    runner.terminate()
    finish(runner, 130)
    assert gone(children)
    assert (statuses(esker, "P"), statuses(esker, "Q")) == (["FAILED"], [])
    esker.write("go", "")
    esker("retry", "P", "--latest")


def test_a_signal_after_publishing_exits_5(esker, background):
    esker.dataset(FIELDS, CSV, tasks={"tell": held(needs=["publish"])})
    runner = background("push", "t.x", "--force-untested")
    holding(esker)
    runner.terminate()
    assert "pushed acme/t.x@1.0.0" in finish(runner, 5)


def test_a_retry_after_the_commit_does_not_publish_twice(shared):
    shared.dataset(FIELDS, CSV)
    commit = Push.publish

    def lose_the_reply(*args):
        commit(*args)
        raise OutcomeUnknown("the reply was lost")

    with mock.patch.object(Push, "publish", lose_the_reply):
        assert "will not publish it twice" in shared.push(code=5).err
    # With other data on top, only the run's id can tell that its own release is there.
    shared.write("pipelines/t.x/in.csv", "k\nc\n")
    shared.push()
    assert shared.json("retry", "t.x", "--run-id", 1)["runs"][0]["published"]["release"] == 1
    assert len(list(shared.root.glob("hub/acme/t.x/_log/0*.json"))) == 2


@pytest.mark.parametrize(("step", "kept"), [("build", "output/t.x.parquet"), ("publish", "hub/acme/t.x/_log/0*")])
def test_the_lease_is_checked_before_replacing_output_or_committing(shared, step, kept):
    shared.dataset(FIELDS, CSV)
    real = getattr(Push, step)

    def overtaken(push, *args, **keywords):
        with StateDatabase(push.job.project) as database, database.writing() as session:
            session.execute(tables.runs.update().values(lease="another's"))
        return real(push, *args, **keywords)

    # Left to itself, the runner would soon notice and stop the step. Only the guard is under test.
    with mock.patch.object(Push, step, overtaken), mock.patch.object(TaskExecutor, "halt"):
        assert "lost its lease" in shared.push(code=1).err
    assert not list(shared.root.glob(kept))
