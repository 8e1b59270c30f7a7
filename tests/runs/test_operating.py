"""The project's status, alerts for a breached SLA, and `tick` on machines that start empty."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from harness import ROOT
from harness.tasks import finish, held, holding

FIELDS = {"k": "string", "n": "integer"}
HEARTBEAT = "hub/acme/t.x/_log/heartbeat.json"


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat()


def dataset(esker, id="t.x", content="k,n\na,1\n", **keys):
    if "source" in keys:
        esker.pipeline(id, schema_version="1.0.0", fields=FIELDS, **keys)
    else:
        esker.dataset(FIELDS, content, id=id, **keys)
    for name in ("raw", "expected"):
        esker.write(f"pipelines/{id}/fixtures/{name}_one.json", '{"k": "a", "n": 1}')


def health(esker):
    return {each["id"]: (each["state"], each["reason"]) for each in esker.json("status")["pipelines"]}


@pytest.fixture
def ci(esker):
    esker.write("esker.yaml", "owner: acme\nheartbeat: true\n")
    return esker


def forget(esker):
    for name in (".esker", "output"):
        shutil.rmtree(esker.root / name, ignore_errors=True)


def tick(esker, now, *flags):
    """The statuses of a `tick --push` on an empty machine."""
    forget(esker)
    return {run["pipeline"]: run["status"] for run in esker.json("tick", "--push", "--now", now, *flags)["runs"]}


def test_each_state_and_its_reason(shared):
    dataset(shared, "t.late", cadence="daily")
    shared("tick", "--now", days_ago(5))
    for id in ("t.ok", "t.new", "t.paused"):
        dataset(shared, id, cadence="daily")
    dataset(shared, "t.bad", "k,n\na,oops\n")
    dataset(shared, "t.off", active=False)
    shared.pipeline("t.invalid", nonsense=1)
    shared("run", "t.ok")
    shared("run", "t.bad", code=1)
    shared("pause", "t.paused", "--reason", "moving house")
    found = health(shared)
    assert {id: state for id, (state, _) in found.items()} == {
        "t.bad": "failed",
        "t.invalid": "failed",
        "t.late": "overdue",
        "t.new": "never run",
        "t.ok": "ok",
        "t.paused": "paused",
    }
    assert found["t.late"][1].endswith("00:00:00 UTC; no tick for 5 days")
    assert "moving house" in found["t.paused"][1]
    shared("status", "--check", code=1)


@pytest.mark.slow
def test_a_live_run_is_running(esker, background):
    esker.pipeline("t.x", tasks={"wait": held()})
    process = background("run", "t.x")
    _, child = holding(esker)
    assert health(esker)["t.x"][0] == "running"
    esker("status", "--check")
    child.kill()
    esker.write("go", "")
    finish(process, 0)
    assert health(esker)["t.x"][0] == "ok"


@pytest.mark.parametrize(("days", "code"), [(1, 0), (2, 1)])
def test_overdue_takes_two_instants(esker, days, code):
    dataset(esker, cadence="daily")
    esker("tick", "--now", days_ago(days))
    assert esker.json("status", "--check", code=code)["healthy"] == (not code)


@pytest.mark.parametrize("args", [("--latest",), ("t.x", "--check")])
def test_flags_of_the_other_form_of_status_are_refused(esker, args):
    dataset(esker)
    esker("status", *args, code=2)


@pytest.mark.parametrize("first", ["1", "oops"])
def test_a_breached_sla_is_told_once(esker, web, first):
    esker.write("esker.yaml", f"owner: acme\non_failure: {{webhook: '{web.url}'}}\n")
    dataset(esker, content=f"k,n\na,{first}\n", sla="0s")
    esker("run", "t.x", code=int(first == "oops"))
    dataset(esker, sla="0s")
    esker("retry", "t.x", "--latest")
    dataset(esker, sla="1h")
    esker("run", "t.x")
    (body,) = (json.loads(request.body) for request in web.requests)
    assert body["run"]["sla_status"] == "BREACHED"
    assert "longer than its SLA" in body["text"]


def test_gates_and_models_with_mixed_cadences_on_empty_machines(ci):
    dataset(ci, cadence="weekly")
    dataset(ci, "t.model", cadence="hourly", publish=False)
    dataset(ci, "t.daily", cadence="daily", source={"pipeline": "t.model"})
    dataset(ci, "t.gated", cadence="daily", source={"pipeline": "t.x"}, needs=["t.x"])
    assert tick(ci, "2025-03-03T00:05") == dict.fromkeys(("t.x", "t.model", "t.daily", "t.gated"), "SUCCESS")
    assert tick(ci, "2025-03-03T09:05") == tick(ci, "2025-03-03T09:05", "--dry-run") == {}
    assert tick(ci, "2025-03-04T00:05") == {"t.model": "SUCCESS", "t.daily": "SUCCESS", "t.gated": "SKIPPED"}
    ci("push", "t.x")
    assert tick(ci, "2025-03-04T09:05") == {"t.gated": "SUCCESS"}


def test_a_push_by_hand_counts_unless_it_is_a_dry_run_or_for_the_past(ci):
    dataset(ci, cadence="yearly")
    ci("push", "t.x", "--run-date", "2020-01-01")
    ci("push", "t.x", "--dry-run")
    assert tick(ci, days_ago(0), "--dry-run") == {"t.x": "DUE"}
    ci("push", "t.x")
    assert tick(ci, days_ago(0)) == {}
    assert health(ci)["t.x"][0] == "ok"


def test_the_stored_heartbeat_is_read_and_a_bad_one_is_not(ci):
    dataset(ci, cadence="daily")
    stored = (ROOT / "tests/stored/heartbeat-1.json").read_text()
    ci.write(HEARTBEAT, stored)
    assert tick(ci, "2025-03-04T12:00", "--dry-run") == {}
    assert tick(ci, "2025-03-05T12:00", "--dry-run") == {"t.x": "DUE"}
    assert health(ci)["t.x"][0] == "overdue"
    for bad in ("{", stored.replace("2025", "2925"), stored.replace('"1.0.0"', '"2.0.0"')):
        ci.write(HEARTBEAT, bad)
        assert tick(ci, "2025-03-04T12:00", "--dry-run") == {"t.x": "DUE"}


def test_the_site_copies_the_heartbeat_and_a_quiet_source_is_not_overdue(ci):
    dataset(ci, cadence="daily")
    ci("push", "t.x")
    entry = ci.root / "hub/acme/t.x/_log/00000001.json"
    entry.write_text(entry.read_text().replace(json.loads(entry.read_text())["at"], "2025-03-01T00:00:00Z"))
    for late in (True, False):
        ci("hub.site", "site")
        for page in ("index.html", "acme/t.x/index.html"):
            html = (ci.root / "site" / page).read_text()
            assert (">Overdue<" in html, "checked <time" in html) == (late, not late)
        assert (ci.root / HEARTBEAT.replace("hub", "site")).read_text() == (ci.root / HEARTBEAT).read_text()
        assert "unchanged" in ci("push", "t.x").out
