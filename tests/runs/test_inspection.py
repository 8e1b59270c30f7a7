"""graph, steps, status, explain, history and audit."""

import json
import subprocess

import pytest
import sqlalchemy as sa
from harness.tasks import CSV, FAIL, FIELDS, OK, dump, finish, held, holding, rows, state, states

from esker import api
from esker.runs.state import tables
from esker.runs.state.database import StateError

LOOKS = [
    "list",
    "graph",
    "steps P",
    "status P --latest",
    "explain P --task_code t --latest",
    "history P --all",
    "history P --task_code t --all",
    "logs P --task_code t --latest",
    "audit",
    "tick --dry-run",
]


def test_graph(esker):
    esker.dataset(FIELDS, CSV)
    graph = {
        "b": OK,
        "a": OK,
        'say "hi"': OK | {"needs": ["b", {"pipeline": "t.x", "task": "publish", "outcome": "has_data"}]},
        "z": OK | {"needs": ["b", {"task": "a", "outcome": "always"}], "run_condition": 1},
    }
    esker.pipeline("P", needs=["t.x"], tasks=graph)
    assert esker("graph", "--pipeline_code", "P").lines == [
        "Pipeline P",
        "Waves, the order that is always safe:",
        "  1: a, b",
        '  2: say "hi", z',
        "May start before their wave (an ANY or N run condition): z",
        "Task dependencies:",
        '  say "hi" <- b (SUCCESS)',
        '  say "hi" <- t.x.publish (HAS_DATA)',
        "  z <- a (ALWAYS)",
        "  z <- b (SUCCESS)",
        "Pipeline dependencies:",
        "  t.x (SUCCESS)",
    ]
    assert esker("graph", "t.x").lines[4:] == [
        "Task dependencies:",
        "  publish <- build (SUCCESS)",
        "Pipeline dependencies:",
        "  (none)",
    ]
    assert esker.json("graph")["waves"] == [["t.x"], ["P"]]
    drawn = esker("graph", "--format", "mermaid").lines
    assert {"flowchart LR", '    n6["say #34;hi#34;"]', "  n2 -->|HAS_DATA| n6", "  n0 -.->|SUCCESS| n3"} <= set(drawn)


def test_explain_tells_the_states_of_a_live_run(shared, background):
    graph = {
        "done": OK,
        "bad": FAIL,
        "again": FAIL | {"retries": 1, "retry_delay": "1h"},
        "blocked": OK | {"needs": ["bad"]},
        "never": OK | {"needs": [{"task": "done", "outcome": "failure"}]},
        "slow": held(),
        "then": OK,
        "waiting": OK | {"needs": ["slow"]},
    }
    shared.pipeline("P", tasks=graph)
    runner = background("run", "P", "--jobs", 1)
    holding(shared)
    expected = {
        "done": "success",
        "bad": "failed",
        "again": "retry scheduled",
        "blocked": "blocked by failure",
        "never": "unsatisfiable",
        "slow": "running",
        "then": "not run",
        "waiting": "waiting on upstream",
    }
    told = {task: shared("explain", "P", "--task_code", task).lines for task in graph}
    assert {task: lines[0] for task, lines in told.items()} == {t: f"P.{t}: {s}" for t, s in expected.items()}
    assert all(lines[-1].startswith("esker ") for lines in told.values())
    assert any(line.startswith("retry at: ") for line in told["again"])
    assert {"condition: all · 1 of 1 required · 0 met", "dependency: bad (SUCCESS) · not met · bad: failed"} <= set(
        told["blocked"]
    )
    assert {row["TASK_CODE"]: row["STATUS"] for row in rows(shared("steps", "P").lines, "TASK_CODE")}[
        "slow"
    ] == "IN_PROGRESS"
    shared("cancel", "P", "--reason", "seen enough")
    finish(runner, 1)
    assert shared("explain", "P", "--task_code", "again", "--latest").lines[0] == "P.again: cancelled"
    assert states(shared, "P")["blocked"] == "blocked by failure"


def test_explain_says_that_only_push_publishes(esker):
    esker.dataset(FIELDS, CSV)
    esker("run", "t.x")
    told = esker("explain", "t.x", "--task_code", "publish", "--latest").lines
    assert (told[0], told[-1]) == ("t.x.publish: skipped", "esker push t.x")
    (row,) = rows(esker("history", "t.x", "--task_code", "build", "--all").lines, "PIPELINE_RUN_ID")
    assert (row["SOURCE_COUNT"], row["TARGET_COUNT"], row["ATTEMPTS"]) == ("2", "2", "1")


@pytest.mark.slow
def test_inspection_creates_and_changes_nothing(shared):
    shared.pipeline("P", cadence="daily", tasks={"t": FAIL})
    for look in LOOKS:
        shared(*look.split(), code=9 if "--latest" in look else 0)
    assert not (shared.root / ".esker").exists()
    with state(shared) as session:
        assert sa.inspect(session.connection).get_table_names() == []
    shared("run", "P", code=1)
    shared.pipeline("P", cadence="hourly", tasks={"t": OK})

    def everything():
        return dump(shared), {path: path.read_bytes() for path in shared.root.rglob("*") if path.is_file()}

    before = everything()
    for look in LOOKS:
        shared(*look.split())
        shared.json(*look.split())
    assert everything() == before


def test_the_api_returns_the_same_documents(esker):
    esker.pipeline("P", tasks={"t": OK})
    esker("run", "P")
    with esker.inside():
        documents = {
            "status P --latest": api.status("P", latest=True),
            "explain P --task_code t --run-id 1": api.explain("P", "t", run_id=1),
            "history P --all": api.history("P", all=True),
            "audit": api.audit(),
        }
    for args, document in documents.items():
        assert esker.json(*args.split()) == json.loads(document.model_dump_json())


@pytest.mark.slow
def test_selectors_and_unknown_names(shared):
    shared.pipeline("SALES", tasks={"load": OK})
    shared.pipeline("OTHER", tasks={"t": OK})
    for key in "abc":
        shared("run", "SALES", "--run-key", key)
    error = shared("status", "SALES", code=9).err
    assert "3  SUCCESS" in error
    assert "--latest" in error
    for selector in (["--run-id", "4"], ["--run-id", "9" * 30], ["--run-key", "d"]):
        shared("status", "SALES", *selector, code=9)
    shared("status", "OTHER", "--run-id", 1, code=9)
    assert "'SALES'" in shared("history", "SALS", "--all", code=4).err
    assert "'load'" in shared("explain", "SALES", "--task_code", "lod", code=4).err
    shared("history", "SALES", "--task_code", "lod", "--all", code=4)
    shared("audit", "SALS", code=4)
    listed = rows(shared("history", "SALES", "--all", "--limit", 2).lines, "PIPELINE_RUN_ID")
    assert [row["RUN_KEY"] for row in listed] == ["c", "b"]
    shared.pipeline("SALES", tasks={"renamed": OK})
    assert rows(shared("steps", "SALES").lines, "TASK_CODE")[0]["TASK_CODE"] == "renamed"
    assert shared("explain", "SALES", "--task_code", "load", "--run-key", "a").lines[0] == "SALES.load: success"


def changes(esker, *args):
    return [f"{change['operation']} {change['row']}" for change in esker.json("audit", *args)["changes"]]


@pytest.mark.slow
def test_audit_follows_the_definitions(shared):
    shared.pipeline("UP", tasks={"t": OK})
    shared.pipeline("P", needs=["UP"], tasks={"keep": OK, "old": OK | {"needs": ["keep"]}})
    shared("run", "UP")
    assert changes(shared, "UP") == ["INSERT P <- UP", "INSERT UP", "INSERT UP.t"]
    known = len(changes(shared))

    shared.pipeline("P", needs=["UP"], tasks={"keep": OK | {"retries": 2}})
    broken = shared.write("pipelines/broken.yaml", "{")
    shared("run", "UP")
    assert changes(shared)[known:] == ["UPDATE P.keep"]
    update = shared.json("audit")["changes"][-1]
    assert (update["before"], update["after"]) == (OK, OK | {"retries": 2})

    broken.unlink()
    shared("run", "UP")
    assert changes(shared)[known + 1 :] == ["DELETE P.old", "DELETE P.old <- keep"]
    (shared.root / "pipelines/P/pipeline.yaml").rename(shared.root / "pipelines/moved.yaml")
    shared("run", "UP")
    assert len(changes(shared)) == known + 3
    (shared.root / "pipelines/moved.yaml").unlink()
    shared("run", "UP")
    assert changes(shared, "--pipeline_code", "P")[-3:] == ["DELETE P", "DELETE P <- UP", "DELETE P.keep"]
    assert (len(shared.json("audit", "UP")["requests"]), len(shared.json("audit", "P")["requests"])) == (5, 0)


@pytest.mark.slow
def test_audit_names_the_actor_the_commit_and_the_time(esker):
    esker.pipeline("P", tasks={"t": OK})
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org"]
    for args in (["init"], ["add", "."], ["commit", "-m", "start"], ["rev-parse", "HEAD"]):
        commit = subprocess.check_output([*git, *args], cwd=esker.root, env=esker.env, text=True).strip()
    esker.env |= {"ESKER_ACTOR": "", "CI": "true", "GITHUB_ACTOR": "octo", "GITHUB_EVENT_NAME": "push"}
    esker("run", "P", "--var", "password=abc", "--var", "year=2024")
    requests, edits = (part.splitlines() for part in esker("audit").out.split("\n\n"))
    (request,) = rows(requests, "AT")
    assert list(request.values())[1:5] == ["octo", "ORCHESTRATOR", "run", "REQUESTED"]
    assert json.loads(request["ARGUMENTS"]) == {"id": "P", "var": {"password": "***", "year": "2024"}}
    assert rows(edits, "AT")[0]["MIGRATION"] == f"pipelines/P/pipeline.yaml@{commit}"
    at = esker.json("audit")["requests"][0]["at"].removesuffix("Z")
    assert [len(esker.json("audit", "--since", at + zone)["requests"]) for zone in ("", "+01:00", "-01:00")] == [
        1,
        1,
        0,
    ]


@pytest.mark.parametrize("table", [tables.requests, tables.changes], ids=["requests", "changes"])
def test_audit_rows_cannot_be_changed(shared, table):
    shared.pipeline("P", tasks={"t": OK})
    shared("resume", "P")
    for statement in (table.update().values(actor="nobody"), table.delete()):
        with pytest.raises(StateError, match="cannot be updated or deleted"), state(shared) as session:
            session.execute(statement)
