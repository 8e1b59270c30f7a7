"""Ranges of run dates, and `replace_by`."""

import random

import pytest
from harness import Workspace, declared

FIELDS = {"k": "string", "day": "date", "n": "integer"}


def daily_files(esker, days, replace_by="day", **keys):
    incremental = {"field": "day", "start": "2025-01-01", "replace_by": replace_by}
    esker.dataset(FIELDS, **{"file": "{{ run_date }}.csv", "key": ["k"], "incremental": incremental, **keys})
    for day, rows in days.items():
        text = "".join(f"{k},2025-01-{of:02},{n}\n" for k, of, n in rows)
        esker.write(f"pipelines/t.x/2025-01-{day:02}.csv", f"k,day,n\n{text}")


def keys_of(esker):
    return "".join(row[0] for row in declared(esker.table()))


def test_a_range_is_one_release_of_the_cadences_days(esker):
    daily_files(esker, {6: [("a", 6, 1)], 13: [("b", 13, 1)]}, cadence="weekly")
    assert "the new release is acme/t.x@1.0.0+r1" in esker.push("--run-date", "2025-01-06..2025-01-19").err
    manifest = esker.json("manifest", "acme/t.x")["manifest"]
    assert (manifest["release"], manifest["record_count"], manifest["run_date"]) == (1, 2, "2025-01-13")
    assert "unchanged" in esker.push("--run-date", "2025-01-06").out


def test_a_corrected_day_loses_the_rows_that_it_no_longer_has(esker):
    daily_files(esker, {1: [("a", 1, 1)], 2: [("b", 2, 1), ("x", 2, 1)], 3: [("c", 3, 1)]})
    esker.push("--run-date", "2025-01-01..2025-01-03")
    assert keys_of(esker) == "abcx"
    daily_files(esker, {2: [("b", 2, 1)]})
    esker.push("--run-date", "2025-01-02")
    assert keys_of(esker) == "abc"


def test_a_failed_day_publishes_nothing_and_a_retry_fetches_the_whole_range(esker):
    daily_files(esker, {1: [("a", 1, 1)], 2: [("b", 2, "oops")], 3: [("c", 3, 1)]})
    assert "stops at 2025-01-02" in esker.push("--run-date", "2025-01-01..2025-01-03", code=1).err
    assert not list(esker.root.glob("hub/**/*.json"))
    daily_files(esker, {2: [("b", 2, 1)]})
    esker("retry", "t.x", "--latest")
    assert keys_of(esker) == "abc"


def test_since_is_the_same_for_every_day(esker):
    daily_files(esker, {}, file="{{ since }}-{{ run_date.day }}.csv")
    for day in (2, 3):
        esker.write(f"pipelines/t.x/2025-01-01-{day}.csv", f"k,day,n\n{day},2025-01-0{day},1\n")
    esker("run", "t.x", "--run-date", "2025-01-02..2025-01-03")
    assert keys_of(esker) == "23"


@pytest.mark.parametrize(
    ("dates", "keys", "message"),
    [
        ("2025-01-03..2025-01-01", {}, "ends before it starts"),
        ("2025-01-01..", {}, "FROM..TO"),
        ("0001-01-01..2025-01-01", {}, "too long"),
        ("2025-01-01..2025-01-03", {"cadence": "weekly"}, "has no day in"),
        ("2025-01-01..2025-01-03", {"incremental": None}, "needs an incremental pipeline"),
    ],
)
def test_ranges_that_are_refused(esker, dates, keys, message):
    daily_files(esker, {}, **keys)
    assert message in esker("run", "t.x", "--run-date", dates, code=2).err


@pytest.mark.parametrize("file", ["{{ since }}.csv", "{{ since | default('all') }}.csv"])
def test_with_since_only_the_cursor_may_replace(esker, file):
    daily_files(esker, {}, replace_by="n", file=file)
    assert "may bring only some of the rows" in esker("validate", code=1).text


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "replace_by", "key"), [(1, "day", "k"), (2, "day", ["day", "k"]), (3, None, "k")])
def test_a_range_equals_its_days_run_one_by_one(tmp_path, seed, replace_by, key):
    chance = random.Random(seed)
    days = {
        day: [(k, chance.randint(1, 4), chance.randint(-1, 3)) for k in chance.sample("abcdefgh", size)]
        for day, size in enumerate((8, 3, 0, 3, 2), 1)
    }
    results = []
    for later in (["2025-01-02..2025-01-05"], [f"2025-01-0{day}" for day in range(2, 6)]):
        esker = Workspace(tmp_path / str(len(later)))
        daily_files(esker, days, replace_by, key=key, where="n >= 0")
        results.append([esker.build("--run-date", dates) for dates in ("2025-01-01", *later)][-1])
    assert results[0] == results[1] != []


@pytest.mark.parametrize(("parameters", "code"), [("since", 1), ("values", 1), ("**values", 1), ("run_date", 0)])
def test_a_function_that_is_given_since_may_replace_only_by_the_cursor(esker, parameters, code):
    incremental = {"field": "day", "start": "2025-01-01", "replace_by": "n"}
    source = {"python": "fetch.py:rows"}
    esker.pipeline("t.x", schema_version="1.0.0", source=source, fields=FIELDS, key=["k"], incremental=incremental)
    esker.write("pipelines/t.x/fetch.py", f"def rows({parameters}):\n    yield dict(k='a', day='2025-01-02', n=1)")
    assert ("only some of the rows" in esker("run", "t.x", code=code).err) == bool(code)
