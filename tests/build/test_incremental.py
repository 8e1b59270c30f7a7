"""Incremental datasets: their base, the merge, and schema changes."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest
from harness import Workspace

FIELDS = {"k": "string", "at": "integer"}
KEYS = {"key": ["k"], "incremental": {"field": "at", "start": 0}}


def fetch(esker, rows, fields=FIELDS, **keys):
    esker.dataset(fields, "k,at\n" + "".join(f"{row}\n" for row in rows.split()), **(KEYS | keys))


def test_rows_replace_join_or_leave_by_key(esker):
    fetch(esker, "c,1 a,1 b,1 d,1", where='"at" > 0')
    assert esker.build() == [("a", 1), ("b", 1), ("c", 1), ("d", 1)]
    first = esker.table()["esker_lineage_id"][0].as_py()
    fetch(esker, "e,2 a,1 b,2 c,-1", where='"at" > 0')
    assert esker.build() == [("a", 1), ("b", 2), ("d", 1), ("e", 2)]
    assert [id == first for id in esker.table()["esker_lineage_id"].to_pylist()] == [True, False, True, False]
    assert esker.table()["esker_source_row"].to_pylist() == [2, 3, 4, 1]
    fetch(esker, "a,3 d,3")
    esker.build()
    assert first not in [batch["lineage_id"] for batch in esker.lineage()["batches"]]
    assert esker.build("--full-refresh") == [("a", 3), ("d", 3)]


def test_the_last_event_of_a_key_wins(esker):
    fetch(esker, "a,1 a,-1 b,-1 b,2 c,1", where='"at" > 0', on_duplicate="keep_last")
    assert esker.build() == [("b", 2), ("c", 1)]


def test_nothing_new_is_unchanged_and_checks_judge_the_merged_rows(esker):
    fetch(esker, "a,1 b,2", checks=[{"min_rows": 2}])
    esker.push()
    fetch(esker, "", checks=[{"min_rows": 2}])
    assert "unchanged" in esker.push().out
    unique = FIELDS | {"at": {"type": "integer", "unique": True}}
    fetch(esker, "c,2", unique, version="1.1.0")
    assert "unique field at" in esker.push(code=1).err


@pytest.mark.parametrize(
    ("type", "start", "lookback", "newest", "expected"),
    [
        ("integer", "5", "10", "100", ["5", "90"]),
        ("date", "2020-01-01", "36h", "2024-03-01", ["2020-01-01", "2024-02-28"]),
        ("datetime", "2020-01-01", "1h", "2024-03-01T01:30:00+01:00", ["2020-01-01T00:00:00Z", "2024-02-29T23:30:00Z"]),
    ],
)
def test_since(esker, web, type, start, lookback, newest, expected):
    web.reply = lambda request: [{"k": "a", "at": newest}]
    source = {"url_params": {"since": "{{ since }}"}}
    incremental = {"field": "at", "start": start, "lookback": lookback}
    esker.dataset(
        {"k": "string", "at": type}, file=f"{web.url}/a.json", source=source, key=["k"], incremental=incremental
    )
    esker.build()
    esker.build()
    assert [parse_qs(urlsplit(request.path).query)["since"][0] for request in web.requests] == expected


def test_a_push_builds_on_the_hub_not_on_the_local_output(esker, tmp_path):
    fetch(esker, "a,1")
    esker.push()
    fetch(esker, "z,9")
    esker.build()
    fetch(esker, "b,2")
    esker.push()
    runner = Workspace(tmp_path / "runner", f"owner: acme\nhub: {esker.root / 'hub'}\n")
    fetch(runner, "c,3")
    runner.push()
    assert runner.table()["k"].to_pylist() == ["a", "b", "c"]


@pytest.mark.slow
def test_a_push_that_is_overtaken_merges_again_without_fetching_again(esker, tmp_path, web):
    rival = Workspace(tmp_path / "rival", f"owner: acme\nhub: {esker.root / 'hub'}\n")
    fetch(rival, "r,1")

    def reply(request):
        rival.spawn("push", "t.x", "--force-untested")
        return [{"k": "a", "at": 2}]

    web.reply = reply
    esker.dataset(FIELDS, file=f"{web.url}/a.json", **KEYS)
    assert "2 records" in esker.push().out
    assert esker.table()["k"].to_pylist() == ["a", "r"]
    assert len(web.requests) == 1
    assert json.loads((esker.root / "hub/acme/t.x/manifest.json").read_text())["record_count"] == 2


@pytest.mark.slow
def test_a_push_fetches_again_if_the_release_that_overtook_it_ends_earlier(esker, tmp_path, web):
    fetch(esker, "a,1 b,5")
    esker.push()
    rival = Workspace(tmp_path / "rival", f"owner: acme\nhub: {esker.root / 'hub'}\n")
    fetch(rival, "a,1")

    def reply(request):
        if len(web.requests) == 1:
            rival.spawn("push", "t.x", "--force-untested", "--full-refresh")
        return [{"k": k, "at": at} for k, at in (("m", 3), ("z", 7)) if at >= int(request.path.split("=")[1])]

    web.reply = reply
    esker.dataset(FIELDS, file=f"{web.url}/a.json", source={"url_params": {"since": "{{ since }}"}}, **KEYS)
    esker.push()
    assert esker.table()["k"].to_pylist() == ["a", "m", "z"]


def test_rows_that_the_cursor_cannot_follow_are_doubted(esker):
    fields = FIELDS | {"at": {"type": "integer", "required": False}}
    for rows, expected in (("a,1", [False, False]), ("a,x b,2", [True, False]), ("c,", [False, True])):
        fetch(esker, rows, fields, max_bad_rows=1)
        said = esker("run", "t.x").text
        assert ["not fetched again" in said, "have no at" in said] == expected
        assert ("[missed_changes]" in said) == any(expected)


def test_an_additive_change_keeps_the_base_and_validates_it_again(esker):
    box = {"type": "object", "fields": {"a": "integer"}, "expr": "{a: 1, b: 2}"}
    fetch(esker, "a,1 b,20", FIELDS | {"box": box})
    esker.build()
    box["fields"]["b"] = {"type": "integer", "required": False}
    wider = FIELDS | {"box": box, "extra": {"type": "integer", "expr": "7", "required": False}}
    fetch(esker, "c,3", wider, entity_type="thing")
    assert esker.build()[1:] == [("b", 20, {"a": 1, "b": None}, None), ("c", 3, {"a": 1, "b": 2}, 7)]
    assert esker.table()["esker_id"][0].as_py() == "esker:t:thing:a"

    tighter = wider | {"at": {"type": "integer", "maximum": 10}}
    fetch(esker, "c,3", tighter, entity_type="thing")
    error = esker.fails()
    assert "'20' is above maximum 10" in error
    assert "--full-refresh" in error
    fetch(esker, "b,4", tighter, entity_type="thing")
    assert [row[1] for row in esker.build()] == [1, 4, 3]


def test_a_breaking_change_never_starts_over_by_itself(esker):
    fetch(esker, "a,1")
    esker.push()
    fetch(esker, "b,2", FIELDS | {"k": {"type": "string", "required": False}}, version="2.0.0")
    assert "--full-refresh" in esker.fails()
    assert "--full-refresh" in esker.push("--force-major", code=1).err
    assert "1 record" in esker.push("--force-major", "--full-refresh").out
