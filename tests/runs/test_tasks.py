"""Handlers, outcomes, run conditions, retries and secrets."""

import base64
import json
import re
from datetime import datetime, timedelta

import pytest
from harness.tasks import (
    CSV,
    FAIL,
    FIELDS,
    OK,
    attempts,
    dump,
    marks,
    needs_file,
    ran,
    rows,
    sh,
    states,
    statuses,
    tasks,
)

from esker.config.tasks import Task
from esker.runs.graph import retry_wait

pytestmark = pytest.mark.slow


def on(task, outcome):
    return {"task": task, "outcome": outcome}


def test_outcomes_and_run_conditions(shared):
    graph = {
        "good": OK,
        "bad": FAIL,
        "blocked": OK | {"needs": ["bad"]},
        "behind": OK | {"needs": ["blocked"]},
        "alert": OK | {"needs": [on("bad", "failure")]},
        "calm": OK | {"needs": [on("good", "failure")]},
        "after_calm": OK | {"needs": ["calm"]},
        "tidy": OK | {"needs": [on("bad", "always"), on("blocked", "always")]},
        "any": OK | {"needs": ["bad", "good"], "run_condition": "any"},
        "two": OK | {"needs": ["bad", "good", "alert"], "run_condition": 2},
        "too_few": OK | {"needs": ["bad", "good", "blocked"], "run_condition": 2},
        "off": FAIL | {"active": False},
        "after_off": OK | {"needs": ["off"]},
        "if_off_fails": OK | {"needs": [on("off", "failure")]},
    }
    shared.pipeline("P", tasks=graph)
    shared("run", "P", code=1)
    assert states(shared, "P") == {
        **dict.fromkeys(["good", "alert", "tidy", "any", "two", "after_off"], "success"),
        **dict.fromkeys(["blocked", "behind", "too_few"], "blocked by failure"),
        **dict.fromkeys(["calm", "after_calm", "if_off_fails"], "unsatisfiable"),
        "bad": "failed",
    }
    assert shared("status", "P", "--latest").lines[-1] == "blocked by failures: behind, blocked, too_few"


def test_ready_tasks_start_at_once(esker):
    graph = {
        "slow": sh("until [ -e early ]; do sleep 0.05; done", timeout="1m"),
        "quick": OK,
        "early": sh("touch early", needs=["slow", "quick"], run_condition="any"),
    }
    esker.pipeline("P", tasks=graph)
    assert esker("run", "P").lines[1].startswith("  3 succeeded · ")


def test_one_job_runs_one_task_at_a_time(esker):
    esker.pipeline("P", tasks={name: sh("mkdir alone && sleep 0.1 && rmdir alone") for name in "abc"})
    esker("run", "P", "--jobs", 1)


def test_retries_wait_and_failure_edges_wait_them_out(shared):
    flaky = sh("echo try >> ran.txt; test $ESKER_ATTEMPT = 3", retries=5, retry_delay="100ms")
    shared.pipeline("P", tasks={"flaky": flaky, "alert": marks("alert", needs=[on("flaky", "failure")])})
    assert "retry 2 of 5" in shared("run", "P").err
    assert ran(shared) == ["try"] * 3
    tried = shared.json("history", "P", "--task_code", "flaky", "--latest")["task_runs"][0]["attempts"]
    for before, after, wait in zip(tried, tried[1:], (100, 200), strict=False):
        ended, due, started = map(
            datetime.fromisoformat, (before["ended_at"], after["not_before"], after["started_at"])
        )
        assert (due - ended, started >= due, before["retryable"]) == (timedelta(milliseconds=wait), True, True)


def test_a_retry_waits_at_most_an_hour():
    assert [retry_wait(Task(), n).total_seconds() for n in (1, 2, 6, 7, 5000)] == [60, 120, 1920, 3600, 3600]


def test_retry_repeats_only_what_did_not_succeed_and_keeps_its_definition(shared):
    graph = {"first": marks("first"), "load": needs_file(needs=["first"]), "last": marks("last", needs=["load"])}
    shared.pipeline("P", tasks=graph)
    shared("run", "P", "--run-key", "k", code=1)
    assert "esker retry P --run-id 1" in shared("run", "P", "--run-key", "k", code=1).err
    shared("retry", "P", code=9)
    shared.write("mended", "")
    shared.pipeline("P", tasks=graph | {"added": marks("added")})
    assert "keeps the tasks" in shared("retry", "P", "--run-key", "k").err
    assert shared("run", "P", "--run-key", "k").lines[1].startswith("  skipped · ")
    assert shared("retry", "P", "--latest").lines[1].startswith("  skipped · ")
    assert (ran(shared), statuses(shared, "P")) == (["first", "last"], ["SUCCESS"])
    assert attempts(shared, "P", "load") == ["FAILED", "SUCCESS"]


def test_a_timeout_and_an_sla(shared):
    shared.pipeline("P", sla="1ms", tasks={"slow": {"shell": ["sleep", "600"], "timeout": "100ms"}})
    shared.pipeline("Q", sla="1h", tasks={"t": OK})
    assert "TimedOut: P.slow took longer than 0.1s" in shared("run", "--all", code=1).err
    assert attempts(shared, "P", "slow") == ["TIMED_OUT"]
    slas = [rows(shared("history", id, "--latest").lines, "PIPELINE_RUN_ID")[0]["SLA_STATUS"] for id in "PQ"]
    assert slas == ["BREACHED", "MET"]


def test_shell_runs_without_a_shell_in_the_pipelines_folder(esker):
    esker.write("pipelines/P/say.sh", '#!/bin/sh\nprintf "%s\\377\\0|$ESKER_PARAMS" "$1"').chmod(0o755)
    esker.pipeline(
        "P", tasks={"a/b": {"shell": ["./say.sh", "$HOME; *"], "params": {"n": 1}}, "t": {"shell": ["no such"]}}
    )
    assert "P.t cannot run 'no such'" in esker("run", "P", code=1).err
    assert esker("logs", "P", "--task_code", "a/b", "--latest").lines[1] == '$HOME; *\ufffd\\x00|{"n": 1}'


def test_python_gets_the_context_and_counts_rows(esker):
    code = "def main(context):\n    print(context.task, context['run_date'])\n    return 7 // context.params['n']\n"
    esker.write("pipelines/P/load.py", code)
    graph = {name: {"python": "load.py:main", "params": {"n": n}} for name, n in [("some", 1), ("none", 9), ("bad", 0)]}
    graph |= {f"after_{name}": marks(name, needs=[on(name, "has_data")]) for name in ("some", "none")}
    esker.pipeline("P", tasks=graph)
    error = esker("run", "P", "--run-date", "2025-01-02", code=1).err
    assert re.fullmatch(r"  ZeroDivisionError: .*zero\n  → pipelines/P/load\.py:3\n", error)
    assert (ran(esker), tasks(esker, "P")["some"]["rows_written"]) == (["some"], 7)
    assert esker("logs", "P", "--task_code", "some", "--latest").lines[1:] == ["some 2025-01-02"]


def test_logs_outlive_their_files(shared):
    shared.pipeline(
        "P", tasks={"t": sh("echo attempt-$ESKER_ATTEMPT; printf '\\0' >&2; false", retries=1, retry_delay=0)}
    )
    shared("run", "P", code=1)
    for path in shared.root.glob(".esker/logs/P/*/*.log"):
        path.unlink()
    kept = shared.json("logs", "P", "--task_code", "t", "--latest")["attempts"]
    assert [(log["file"], log["text"].split()[0]) for log in kept] == [(None, "attempt-1"), (None, "attempt-2")]


def test_secrets_reach_no_log_state_or_webhook(shared, web):
    secrets = {"HOOK": "hook/s3cret", "PLAIN": "pl41n value", "DB_PASSWORD": "inherited-one", "LATE": "read-in-python"}
    shared.env |= secrets | {"PEM": "first line of it\nsecond line of it"}
    shared.write("esker.yaml", f"on_failure: {{webhook: '{web.url}/{{{{ env.HOOK }}}}'}}\n")
    shared.write("pipelines/P/f.py", "def f(c):\n    print(c.env['LATE'])\n    raise ValueError(c.env['LATE'])\n")
    leak = (
        'printf pl41n; sleep 0.1; echo " value $DB_PASSWORD $PEM $1"; printf %s "$PLAIN" | base64; echo $PLAIN; false'
    )
    graph = {
        "shell": {"shell": ["sh", "-c", leak, "-", "{{ env.PLAIN }} {{ env.PEM }} {{ vars.api_token }}"]},
        "python": {"python": "f.py:f", "params": {"password": "typed-into-yaml"}},
        "hook": {"webhook": web.url + "/{{ env.HOOK }}", "needs": [on("shell", "failure"), on("python", "failure")]},
    }
    shared.pipeline("P", tasks=graph)
    seen = shared("run", "P", "--var", "api_token=hunter22", code=1).text
    seen += shared("audit").out + shared("steps", "P").out + "".join(r.body.decode() for r in web.requests)
    assert "typed-into-yaml" not in seen
    seen += dump(shared) + "".join(path.read_text() for path in shared.root.glob(".esker/logs/P/*/*.log"))
    for secret in (*secrets.values(), "line of it", "hunter22", base64.b64encode(b"pl41n value").decode()):
        assert secret not in seen
    assert [request.path for request in web.requests] == ["/hook/s3cret"] * 2
    during, after = (json.loads(request.body) for request in web.requests)
    assert (during["run"]["status"], "FAILED" in after.pop("text")) == ("IN_PROGRESS", True)
    assert after == shared.json("status", "P", "--latest")
    assert "--var api_token=" in shared("retry", "P", "--latest", code=2).err


def test_a_webhook_that_refuses_fails_its_task_but_on_failure_only_warns(esker, web):
    web.reply = lambda request: (404, {}, b"")
    esker.write("esker.yaml", f"on_failure: {{webhook: '{web.url}'}}\n")
    esker.pipeline("P", tasks={"hook": {"webhook": web.url}})
    error = esker("run", "P", code=1).err
    assert "WebhookFailed: 127.0.0.1 answered 404" in error
    assert "warning: on_failure was not told" in error


def test_publish_builds_again_if_the_output_was_touched(esker):
    extra = {"spoil": sh("echo junk > output/t.x.parquet", needs=["build"]), "publish": {"needs": ["spoil"]}}
    esker.dataset(FIELDS, CSV, tasks=extra)
    assert "built again" in esker.push().err
    assert (esker.root / "hub/acme/t.x/data.parquet").read_bytes().startswith(b"PAR1")


@pytest.mark.parametrize(("keys", "rebuilt"), [({}, False), ({"strict": False}, False), ({"title": "New"}, True)])
def test_a_recorded_build_is_kept_unless_the_pipeline_was_edited(esker, keys, rebuilt):
    extra = {"review": needs_file(needs=["build"]), "publish": {"needs": ["review"]}}
    esker.dataset(FIELDS, CSV, tasks=extra)
    esker.push(code=1)
    esker.dataset(FIELDS, tasks=extra, **keys)
    esker.write("mended", "")
    assert ("built again" in esker("retry", "t.x", "--latest").err) == rebuilt


def test_a_retry_does_not_publish_old_bytes_under_an_edited_schema(esker):
    extra = {"review": needs_file(needs=["build"]), "publish": {"needs": ["review"], "timeout": "5m"}}
    esker.dataset(FIELDS, CSV, tasks=extra)
    esker.push(code=1)
    esker.dataset(FIELDS | {"n": {"type": "integer", "expr": "1"}}, tasks=extra)
    esker.write("mended", "")
    assert "built again" in esker("retry", "t.x", "--latest").err
    assert "n" in esker.table().column_names


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("cadence: dayly\ntasks: {a: {shell: [x]}}", 2, "did you mean 'daily'"),
        ("cadence: 0 0 4 * * *\ntasks: {a: {shell: [x]}}", 2, "five cron fields"),
        ("cadence: 61 * * * *\ntasks: {a: {shell: [x]}}", 2, "bad minute"),
        ("cadence: 0 0 31 2 *\ntasks: {a: {shell: [x]}}", 2, "cadence"),
        ("needs: [P]\ntasks: {a: {shell: [x]}}", 2, "cycle"),
        ("needs: [UPP]\ntasks: {a: {shell: [x]}}", 2, "did you mean 'UP'"),
        ("tasks:\n a: {shell: [x], needs: [{pipeline: UP, task: lod}]}", 3, "did you mean 'load'"),
        ("tasks:\n a: {shell: [x], needs: [UP.load]}", 3, "{pipeline: UP, task: load}"),
        ("tasks:\n a: {shell: [x], needs: [b]}\n b: {shell: [x], needs: [a]}", 3, "a needs b needs a"),
        ("tasks:\n a: {shell: [x]}\n b: {shell: [x], needs: [a], run_condition: 2}", 4, "impossible"),
        ("tasks:\n a: {shell: [x]}\n b: {shell: [x], needs: [a, {task: a, outcome: failure}]}", 4, "impossible"),
        ("tasks:\n a: {shell: [x], run_condition: most}", 3, "all, any or a count"),
        ("tasks:\n a: {retries: 1}", 3, "exactly one of"),
        ("tasks:\n a: {shell: [x], python: a.py:f}", 3, "exactly one of"),
        ("tasks:\n a: {shell: []}", 3, "needs a program"),
        ("tasks:\n a: {python: load}", 3, "file.py:function"),
        ("tasks:\n a: {webhook: example.org}", 3, "http(s)"),
        ("tasks:\n a.b: {shell: [x]}", 3, "no dots"),
        ("tasks:\n a:\n  shell:\n  - x\n  - '{{ run_date'", 6, "not a valid template"),
        ("tasks:\n a: {shell: [x], params: {d: '{{ rundate }}'}}", 3, "'rundate' is not defined"),
    ],
)
def test_a_bad_definition_is_found_at_its_line(esker, text, line, message):
    esker.pipeline("UP", tasks={"load": OK})
    esker.write("pipelines/p.yaml", f"id: P\n{text}\n")
    assert any(f"p.yaml:{line}: " in said and message in said for said in esker("validate", code=1).text.splitlines())
    assert f"→ pipelines/p.yaml:{line}" in esker("run", "P", code=1).err


def test_a_cycle_across_pipelines_stops_only_those_on_it(esker):
    for id, upstreams in {"A": ["B"], "B": ["A"], "C": []}.items():
        esker.pipeline(id, needs=upstreams, tasks={"t": marks(id)})
    assert "a cycle: A needs B needs A" in esker("run", "A", code=1).err
    esker("run", "--all", code=1)
    assert ran(esker) == ["C"]
    assert "Pipeline C" in esker("graph", code=3).out


def test_built_in_tasks_take_no_handler(esker):
    esker.dataset(FIELDS, CSV, tasks={"publish": OK})
    assert "built-in" in esker("run", "t.x", code=1).err
