"""A build is skipped only when it would repeat an earlier one, and then nobody can tell."""

import copy
import json
import random
import re
import shutil
from types import SimpleNamespace

import pytest
import yaml
from harness import declared

from esker.publishing import build, push
from esker.publishing.skipping import digest
from esker.sources import inputs

FIELDS = {"k": "string", "n": "integer"}
ROWS = "k,n\na,1\nb,2\n"
TOTALLED = "k,n\na,1\nb,2\nc,4\nTotal,7\n"


@pytest.fixture
def builds(monkeypatch):
    """Returns the ids of the pipelines that were really built since it was last called."""
    ids, real = [], build._from_sources
    monkeypatch.setattr(build, "_from_sources", lambda job, *rest: ids.append(job.pipeline.id) or real(job, *rest))
    return lambda: [ids.pop(0) for _ in list(ids)]


def forget(esker):
    for name in ("output", ".esker", "home"):
        shutil.rmtree(esker.root / name, ignore_errors=True)


def observed(esker, result):
    """All that a command leaves and says, but for times and run ids."""
    files = {path.name: path.read_bytes() for path in (esker.root / "output").glob("t.x.*")}
    if files.pop("t.x.lineage.json", None):
        files["lineage"] = re.sub(r'"(run_id|fetched_at|began_at)": "[^"]*"', "", json.dumps(esker.lineage()))
    return result.code, re.sub(r"[\d.]+s\b", "", result.out), sorted(result.err.splitlines()), files


def start():
    return SimpleNamespace(
        settings={"owner": "acme", "vars": {"tag": "x", "blank": "-", "idle": "1"}},
        env={},
        day="2025-01-01",
        flags=[],
        files={"north.csv": "k,n\na,1\nb,-\nc,3\nd,oops\nk,n\ne,5\n", "q.sql": "select * from source"},
        pipeline={
            "schema_version": "1.0.0",
            "source": {"url": "*.csv", "null_values": ["{{ vars.blank }}"]},
            "fields": {"k": "string", "n": "integer", "tag": {"type": "string", "expr": "$tag"}},
            "max_bad_rows": "100%",
            "checks": [{"min_rows": 0}],
        },
    )


def lay_out(esker, state):
    shutil.rmtree(esker.root / "pipelines", ignore_errors=True)
    esker.write("esker.yaml", yaml.safe_dump(state.settings))
    esker.pipeline("t.x", **state.pipeline)
    for name, text in state.files.items():
        esker.write(f"pipelines/t.x/{name}", text)
    esker.env |= state.env
    return ["--run-date", state.day, *state.flags]


def rename_file(state, n):
    name = next(name for name in state.files if name.endswith(".csv"))
    state.files[f"r{n}.csv"] = state.files.pop(name)


def edit_cell(state, n):
    name = next(name for name in state.files if name.endswith(".csv"))
    state.files[name] = re.sub(r"a,\d", f"a,{n % 10}", state.files[name])


def use_query(state, text):
    state.pipeline["query_file"], state.files["q.sql"] = "q.sql", text


def null_from_env(state, n):
    state.pipeline["source"]["null_values"], state.env["BLANK"] = ["{{ env.BLANK }}"], "-3"[n % 2]


EDITS = [
    rename_file,
    edit_cell,
    lambda s, n: s.files.update({f"z{n}.csv": f"k,n\nz{n},{n}\n"}),
    lambda s, n: s.settings["vars"].update(tag=f"t{n}"),
    lambda s, n: s.settings["vars"].update(tag="{{ run_date }}"),
    lambda s, n: s.settings["vars"].update(blank="oops" if s.settings["vars"]["blank"] == "-" else "-"),
    lambda s, n: s.settings["vars"].update(idle=str(n)),
    lambda s, n: s.settings.update(limits={"cell_bytes": 1000 + n}),
    lambda s, n: setattr(s, "day", f"2025-02-{n + 1:02}"),
    lambda s, n: setattr(s, "flags", ["--var", f"tag=f{n}"]),
    lambda s, n: s.pipeline["fields"]["tag"].update(expr=f"$tag || {n} || $run_date"),
    lambda s, n: s.pipeline["fields"].update(n={"type": "integer", "maximum": 2 + n % 3}),
    lambda s, n: s.pipeline.update(where=f"k <> '{'ace'[n % 3]}'"),
    lambda s, n: s.pipeline.update(title=f"Title {n}"),
    lambda s, n: s.pipeline.update(checks=[{"min_rows": 50 + n, "severity": "warn"}]),
    lambda s, n: s.pipeline["source"].update(comment_prefix="ce"[n % 2]),
    lambda s, n: s.pipeline["source"].update(skip_footer=1),
    lambda s, n: s.pipeline.update(accept=["dropped_data"]),
    lambda s, n: use_query(s, "select * from source where k <> '{{ vars.blank }}' and k <> '" + "ac"[n % 2] + "'"),
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_after_any_one_change_a_run_gives_what_a_rebuild_gives(esker, builds, seed):
    state, skipped = start(), 0
    esker("run", "t.x", *lay_out(esker, state))
    edits = [*random.Random(seed).sample(EDITS, len(EDITS)), null_from_env, null_from_env]
    for number, edit in enumerate(edits):
        builds()
        edit(state := copy.deepcopy(state), number)
        flags = lay_out(esker, state)
        plain = observed(esker, esker("run", "t.x", *flags))
        skipped += not builds()
        assert plain == observed(esker, esker("run", "t.x", *flags, "--rebuild")), state
        assert builds()
    assert skipped >= 4


def test_an_empty_machine_takes_the_release_and_hashes_the_source_once(esker, builds, monkeypatch):
    hashed, real = [], inputs.sha256_of
    monkeypatch.setattr(inputs, "sha256_of", lambda path: hashed.append(path) or real(path))
    monkeypatch.setattr(inputs, "_TICK_NANOSECONDS", 0)
    esker.dataset(FIELDS, ROWS, where="n > 1")
    esker.push()
    forget(esker)
    skipped = observed(esker, esker.push())
    assert builds() == ["t.x"]
    assert skipped == observed(esker, esker.push("--rebuild"))
    esker.dataset(FIELDS, ROWS, where="n > 0")
    assert "pushed" in esker.push().out
    assert (len(builds()), len(hashed)) == (2, 4)


def test_checks_are_run_on_a_skipped_build(esker, builds):
    esker.dataset({"day": "date"}, "day\n2025-01-01\n", checks=[{"field": "day", "max_age": "7d"}])
    esker("run", "t.x", "--run-date", "2025-01-02")
    assert "max_age" in esker.fails("--run-date", "2025-03-01")
    assert builds() == ["t.x"]


def test_doubts_are_judged_by_todays_keys_and_their_text_stays_off_the_hub(esker, builds):
    esker.dataset(FIELDS, TOTALLED, accept="total_row")
    assert "total_row" not in esker.push().err
    assert "Total" not in json.dumps(esker.lineage())
    esker.dataset(FIELDS, strict=True)
    assert "'Total'" in esker.fails()
    forget(esker)
    esker.dataset(FIELDS, accept="total_row")
    esker.push()
    assert builds() == ["t.x"]
    esker.dataset(FIELDS)
    assert "'Total'" in esker.push().err
    assert builds() == ["t.x"]


@pytest.mark.parametrize("name", ["parquet", "rejected.jsonl", "lineage.json"])
def test_a_damaged_output_is_built_again(esker, builds, name):
    esker.dataset(FIELDS, ROWS + "c,oops\n", max_bad_rows=1)
    first = observed(esker, esker("run", "t.x"))
    esker.write(f"output/t.x.{name}", "damaged")
    assert observed(esker, esker("run", "t.x")) == first
    assert len(builds()) == 2


def test_other_code_builds_again(esker, builds, monkeypatch, tmp_path):
    monkeypatch.setattr(digest, "software_digest", digest.software_digest.__wrapped__)
    (code := tmp_path / "code").mkdir()
    monkeypatch.setattr(digest, "esker", SimpleNamespace(__file__=code / "__init__.py"))
    esker.dataset(FIELDS, ROWS)
    for text, expected in (("a = 1", ["t.x"]), ("a = 1", []), ("a = 2", ["t.x"])):
        (code / "reader.py").write_text(text)
        esker("run", "t.x")
        assert builds() == expected


def test_python_and_secrets_that_shape_rows_leave_no_digest(esker):
    esker.write("pipelines/t.x/code.py", "def same(record):\n    return record\n")
    esker.env["BLANK"] = "-"
    for source, expr in (
        ({"transform": "code.py:same"}, "k"),
        ({"null_values": "{{ env.BLANK }}"}, "k"),
        ({}, "$token"),
    ):
        esker.dataset({**FIELDS, "h": {"type": "string", "expr": f"md5({expr})"}}, ROWS, source=source)
        esker.build("--var", "token=correct-horse")
        assert "outcome" not in esker.lineage()["build"]


def test_a_value_that_has_become_a_secret_is_doubted(esker):
    esker.dataset(FIELDS, "k,n\nvery-long-token-1234567890,1\n")
    esker.build()
    assert "secret_in_data" in esker("run", "t.x", "--var", "token=very-long-token-1234567890").err


@pytest.mark.parametrize("heartbeat", [True, False])
def test_after_an_edit_that_changes_no_row_only_the_heartbeat_tells_an_empty_machine(esker, builds, heartbeat):
    esker.write("esker.yaml", f"owner: acme\nheartbeat: {heartbeat}\n")
    esker.dataset(FIELDS, ROWS)
    esker.push()
    esker.dataset(FIELDS, where="n > 0")
    assert "unchanged" in esker.push().out
    assert len(builds()) == 2
    for _ in range(2):
        forget(esker)
        assert "unchanged" in esker.push().out
        assert builds() == ([] if heartbeat else ["t.x"])


def test_yanked_data_is_refused_though_its_build_is_skipped(esker, builds):
    esker.dataset(FIELDS, ROWS)
    esker.push()
    esker("yank", "acme/t.x@1.0.0+r1", "--reason", "wrong")
    assert "yanked" in esker.push(code=1).err
    assert builds() == ["t.x"]


def test_an_incremental_build_is_skipped_only_on_the_same_base(esker, builds):
    esker.dataset(FIELDS, ROWS, key="k", incremental={"field": "n", "start": "0"})
    esker.push()
    esker.write("pipelines/t.x/in.csv", "k,n\nc,3\n")
    esker.push()
    esker.push()
    builds()
    skipped = observed(esker, esker.push())
    assert not builds()
    assert skipped == observed(esker, esker.push("--rebuild"))
    esker.push("--full-refresh")
    assert declared(esker.table()) == [("c", 3)]


def test_a_skipped_reader_names_the_release_that_its_input_has_now(esker, builds):
    esker.dataset(FIELDS, ROWS, id="t.up")
    esker.pipeline("t.x", schema_version="1.0.0", source={"pipeline": "t.up"}, fields=FIELDS)
    esker("run", "t.x", "--with-upstream")
    esker.push(id="t.up")
    esker.push()
    assert builds() == ["t.up", "t.x"]
    assert esker.lineage()["batches"][0]["upstream"]["release"] == 1
    esker.write("pipelines/t.up/in.csv", "k,n\nc,3\n")
    esker("run", "t.x", "--with-upstream")
    assert declared(esker.table()) == [("c", 3)]


def test_fixtures_that_passed_run_again_after_any_edit(esker, monkeypatch):
    runs, real = [], push.run_fixtures
    monkeypatch.setattr(push, "run_fixtures", lambda *args: runs.append(args) or real(*args))
    esker.write("esker.yaml", "owner: acme\nvars: {tag: x}\n")
    esker.dataset({"k": {"type": "string", "expr": "raw.k || $tag"}}, ROWS)
    esker.write("pipelines/t.x/fixtures/raw_one.json", '{"k": "a"}')
    esker.write("pipelines/t.x/fixtures/expected_one.json", '{"k": "ax"}')
    for flags in ([], [], ["--rebuild"]):
        esker("push", "t.x", *flags)
    assert len(runs) == 2
    assert "1 failed" in esker("push", "t.x", "--var", "tag=y", code=1).err
    esker.write("pipelines/t.x/fixtures/raw_one.json", '{"k": "b"}')
    assert "1 failed" in esker("push", "t.x", code=1).err
    esker.write("pipelines/t.x/fixtures/raw_one.json", '{"k": "a"}')
    esker.dataset({"k": {"type": "string", "expr": "$tag || raw.k"}})
    assert "1 failed" in esker("push", "t.x", code=1).err


def test_tick_takes_rebuild(esker, builds):
    esker.dataset(FIELDS, ROWS, cadence="daily")
    for day, flags, expected in ((1, [], ["t.x"]), (2, [], []), (3, ["--rebuild"], ["t.x"])):
        esker("tick", "--now", f"2025-01-0{day}T12:00", *flags)
        assert builds() == expected
