"""Cadences, tick and pauses."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from harness.tasks import CSV, FAIL, FIELDS, finish, held, holding, marks, ran, states, statuses

from esker.config.cadence import newest_instant, next_instant

MADRID = ZoneInfo("Europe/Madrid")


def fired(cadence, day, zone=MADRID):
    """The instants that a tick every ten minutes sees, over two days. They must agree with `next_instant`."""
    start = datetime.fromisoformat(day).replace(tzinfo=UTC)
    seen = sorted({newest_instant(cadence, zone, start + timedelta(minutes=10 * n)) for n in range(288)})
    assert all(next_instant(cadence, zone, before) == after for before, after in pairwise(seen))
    return [f"{instant:%d %H:%M}" for instant in seen if instant >= start]


def test_a_time_that_does_not_exist_fires_at_the_next_that_does():
    assert fired("30 2 * * *", "2025-03-30") == ["30 01:00", "31 00:30"]
    assert fired("daily", "2024-09-08", ZoneInfo("America/Santiago")) == ["08 04:00", "09 03:00"]


def test_a_repeated_time_fires_once():
    assert fired("30 2 * * *", "2025-10-26") == ["26 00:30", "27 01:30"]


@pytest.mark.parametrize("day", ["2025-03-30", "2025-10-26"])
def test_hourly_goes_by_real_hours(day):
    assert len(fired("hourly", day)) == 48


@pytest.mark.parametrize(
    ("cadence", "expected"),
    [
        ("weekly", "2025-05-12"),
        ("monthly", "2025-05-01"),
        ("quarterly", "2025-04-01"),
        ("yearly", "2025-01-01"),
        ("0 0 29 2 *", "2024-02-29"),
    ],
)
def test_a_period_fires_at_its_start(cadence, expected):
    instant = newest_instant(cadence, MADRID, datetime(2025, 5, 15, tzinfo=UTC))
    assert f"{instant.astimezone(MADRID):%F %R}" == f"{expected} 00:00"


def test_tick_across_both_clock_changes(shared):
    shared.pipeline("P", cadence="30 2 * * *", timezone="Europe/Madrid", tasks={"t": marks("$ESKER_RUN_KEY")})
    for now in ("03-30T01:00", "03-30T01:40", "10-26T00:35", "10-26T01:35"):
        shared("tick", "--now", f"2025-{now}Z")
    assert ran(shared) == ["schedule:2025-03-30T01:00:00Z", "schedule:2025-10-26T00:30:00Z"]


def test_only_the_newest_instant_runs_once_and_upstream_first(shared):
    shared.write("esker.yaml", "timezone: Asia/Tokyo\n")
    shared.pipeline("Z", cadence="daily", tasks={"t": marks("{{ run_date }}")})
    shared.pipeline("A", cadence="daily", needs=["Z"], tasks={"t": marks("a")})
    shared.pipeline("OFF", cadence="daily", active=False, tasks={"t": FAIL})
    for day in (1, 1, 9, 5):
        last = shared("tick", "--now", f"2025-03-0{day}T16:00Z")
    assert ran(shared) == ["2025-03-02", "a", "2025-03-10", "a"]
    assert last.out == "  skipped · nothing is due\n"
    run = shared.json("status", "Z", "--latest")["run"]
    assert (run["trigger_kind"], run["started_by_kind"]) == ("SCHEDULE", "SCHEDULE")


def test_a_failed_instant_is_used_up(esker):
    esker.pipeline("P", cadence="yearly", tasks={"t": FAIL})
    esker("tick", "--now", "2025-03-01", code=1)
    esker("tick", "--now", "2025-03-02")
    assert statuses(esker, "P") == ["FAILED"]


def test_a_dry_tick_only_tells(esker):
    esker.pipeline("P", cadence="daily", tasks={"t": marks("p")})
    assert esker("tick", "--dry-run", "--now", "2999-01-01T05:00").lines == [
        "  P",
        "  due · schedule:2999-01-01T00:00:00Z",
    ]
    assert esker.json("tick", "--dry-run")["runs"][0]["status"] == "DUE"
    assert (ran(esker), (esker.root / ".esker").exists()) == ([], False)


def test_tick_publishes_only_with_push(esker):
    esker.dataset(FIELDS, CSV, cadence="daily")
    esker.write("pipelines/t.x/fixtures/raw_one.json", '{"k": "a"}')
    esker.write("pipelines/t.x/fixtures/expected_one.json", '{"k": "a"}')
    assert "pushed" not in esker("tick", "--now", "2025-03-01").out
    assert "pushed acme/t.x@1.0.0" in esker("tick", "--push", "--now", "2025-03-02").out


def test_two_ticks_at_once_run_an_instant_once(shared, background):
    for id in "ABC":
        shared.pipeline(id, cadence="daily", tasks={"t": marks(id)})
    for process in [background("tick", "--now", "2025-03-01") for _ in range(3)]:
        finish(process, 0)
    assert sorted(ran(shared)) == ["A", "B", "C"]


def test_a_pause_uses_up_no_instant(shared):
    shared.pipeline("P", cadence="daily", tasks={"t": marks("p")})
    assert shared.json("pause", "P", "--reason", "source is down")["reason"] == "source is down"
    for args in (("tick", "--now", "2025-03-01"), ("run", "P")):
        assert shared(*args).lines == ["  P", "  skipped · paused: source is down"]
    assert shared.json("resume", "P")["was_paused"]
    assert "not paused" in shared("resume", "P").out
    shared("tick", "--now", "2025-03-01")
    assert ran(shared) == ["p"]


def test_a_pause_lets_running_tasks_finish_and_leaves_the_run_open(shared, background):
    shared.pipeline("P", tasks={"first": held(), "next": marks("next", needs=["first"])})
    runner = background("run", "P")
    holding(shared)
    shared("pause", "P", "--reason", "wait")
    shared.write("go", "")
    assert "paused · wait" in finish(runner, 0)
    assert (statuses(shared, "P"), states(shared, "P")) == (["IN_PROGRESS"], {"first": "success", "next": "paused"})
    told = shared("explain", "P", "--task_code", "next").lines
    assert (told[0], told[-1]) == ("P.next: paused", "esker resume P && esker retry P --run-id 1")
    shared("resume", "P")
    assert shared("explain", "P", "--task_code", "next").lines[0] == "P.next: not run"
    shared("tick")
    assert (statuses(shared, "P"), ran(shared)) == (["SUCCESS"], ["next"])
