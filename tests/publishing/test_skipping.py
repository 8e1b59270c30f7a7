"""A build is skipped only when it would repeat an earlier one, and then nobody can tell."""

import copy
import json
import os
import random
import re
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
import yaml
from harness import declared
from harness.server import running
from harness.sources import zipped

from esker.hub.backends.folder import FolderStore
from esker.publishing import build, push
from esker.publishing.skipping import digest
from esker.support import stamps

FIELDS = {"k": "string", "n": "integer"}
ROWS = "k,n\na,1\nb,2\n"
TOTALLED = "k,n\na,1\nb,2\nc,4\nTotal,7\n"


@pytest.fixture
def builds(monkeypatch):
    """Returns the ids of the pipelines that were really built since it was last called."""
    ids, real = [], build._from_sources
    monkeypatch.setattr(build, "_from_sources", lambda job, *rest: ids.append(job.pipeline.id) or real(job, *rest))
    return lambda: [ids.pop(0) for _ in list(ids)]


@pytest.fixture
def hashed(monkeypatch):
    """The files that were stamped. None counts as fresh, as none is when a schedule comes round again."""
    paths, real = [], stamps.sha256_of
    monkeypatch.setattr(stamps, "sha256_of", lambda path: paths.append(path) or real(path))
    monkeypatch.setattr(stamps, "_TICK_NANOSECONDS", 0)
    return paths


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


def test_an_empty_machine_takes_the_release_and_hashes_the_source_once(esker, builds, hashed):
    esker.dataset(FIELDS, ROWS, where="n > 1")
    esker.push()
    forget(esker)
    skipped = observed(esker, esker.push())
    assert builds() == ["t.x"]
    assert skipped == observed(esker, esker.push("--rebuild"))
    esker.dataset(FIELDS, ROWS, where="n > 0")
    assert "pushed" in esker.push().out
    assert (len(builds()), [path.name for path in hashed].count("in.csv")) == (2, 4)


def test_each_distinct_file_of_a_folder_hub_is_hashed_once(esker, builds, hashed, monkeypatch):
    esker.dataset(FIELDS, ROWS)
    esker.push()
    latest, versioned = (esker.root / f"hub/acme/{name}/data.parquet" for name in ("t.x", "t.x@1.0.0"))
    latest.unlink()
    os.link(versioned, latest)
    forget(esker)
    opened, real = [], FolderStore.open
    monkeypatch.setattr(FolderStore, "open", lambda store, path: opened.append(path) or real(store, path))
    assert "unchanged" in esker.push().out
    assert builds() == ["t.x"]
    assert [path.name for path in hashed].count("data.parquet") == 2
    assert not [path for path in opened if path.endswith("data.parquet")]


@pytest.mark.parametrize("damaged", ["before the push", "once it is hashed"])
def test_damage_that_keeps_a_files_size_and_time_is_found(esker, hashed, monkeypatch, damaged):
    def damage(path):
        before = path.stat()
        path.write_bytes(bytes(before.st_size))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    esker.dataset(FIELDS, ROWS)
    esker.push()
    forget(esker)
    (release,) = (esker.root / "hub").rglob("_releases/*/data.parquet")
    good, files, real = release.read_bytes(), [release, esker.root / "hub/acme/t.x/data.parquet"], push.build
    if damaged == "before the push":
        list(map(damage, files))
    else:
        monkeypatch.setattr(push, "build", lambda *args: list(map(damage, files)) and real(*args))
    said = esker.push().err
    assert (esker.root / "output/t.x.parquet").read_bytes() == good
    if damaged == "before the push":
        assert [path.read_bytes() for path in files] == [good, good]
    else:
        assert "plain copies of acme/t.x are not up to date" in said


def matches_a_rebuild(esker, builds, *flags):
    """Returns whether the run was skipped."""
    builds()
    plain = observed(esker, esker("run", "t.x", *flags, code=None))
    skipped = not builds()
    assert plain == observed(esker, esker("run", "t.x", *flags, "--rebuild", code=None))
    assert builds(), plain
    return skipped


@pytest.mark.slow
def test_a_reply_counts_by_its_bytes_and_by_the_headers_that_say_how_to_read_them(esker, builds, web):
    body, latin = "k,n\né,1\n".encode(), {"Content-Type": "text/csv; charset=iso-8859-1"}
    esker.dataset(FIELDS, file=f"{web.url}/rows")
    for redirect, headers, content, skipped in (
        (None, {"Content-Type": "text/csv"}, body, False),
        (None, {"Content-Type": "text/csv", "X-Request": "2"}, body, True),
        (None, {"Content-Type": "text/csv", "Link": '</more>; rel="next"'}, body, None),
        (None, latin, body, False),
        ("/moved", latin, body, True),
        ("/moved.json", latin, body, False),
        (None, latin | {"Content-Disposition": "attachment; filename=a.json"}, body, False),
        (None, latin, body + b"b,2\n", False),
    ):
        replies = {"/rows": (302, {"Location": redirect}, b""), redirect or "/rows": (200, headers, content)}
        web.reply = lambda request, replies=replies: replies[request.path]
        assert matches_a_rebuild(esker, builds) is skipped or skipped is None, (redirect, headers)


@pytest.mark.slow
def test_pages_count_one_by_one(esker, builds, web):
    def reply(request):
        number = int(request.path.partition("=")[2] or 0)
        link = {"Link": f'</rows?p={number + 1}>; rel="next"'} if number + 1 < len(pages) else {}
        return 200, {"Content-Type": "application/json", **link}, json.dumps([{"k": pages[number], "n": 1}]).encode()

    web.reply = reply
    esker.dataset(FIELDS, file=f"{web.url}/rows", source={"paginate": {"by": "link_header"}})
    for pages, skipped in (("ab", False), ("ab", True), ("abc", False), ("ab", False), ("ba", False)):
        assert matches_a_rebuild(esker, builds) is skipped
        assert declared(esker.table()) == [(k, 1) for k in pages]


def test_the_values_of_for_each_count_though_the_replies_are_the_same(esker, builds, web):
    web.reply = lambda request: [{"n": 1}]
    for values, skipped in ((["a"], False), (["a"], True), (["b"], False)):
        source = {"for_each": {"k": values}, "headers": {"X-Region": "{{ k }}"}}
        esker.dataset(FIELDS, file=f"{web.url}/rows", source=source)
        assert matches_a_rebuild(esker, builds) is skipped
        assert declared(esker.table()) == [(values[0], 1)]


def test_the_member_of_an_archive_counts(esker, builds):
    esker.write("pipelines/t.x/in.zip", zipped({"a.csv": ROWS.encode(), "b.csv": b"k,n\nc,3\n"}))
    for member, skipped in (("*.csv", False), ("*.csv", True), ("b.csv", False)):
        esker.dataset(FIELDS, file="in.zip", source={"member": member})
        assert matches_a_rebuild(esker, builds) is skipped


def test_a_database_counts_by_what_its_query_returns(esker, builds):
    source = {"database": {"url": "sqlite:///in.db", "query": "select * from t where n < 5"}}
    esker.pipeline("t.x", schema_version="1.0.0", source=source, fields=FIELDS)
    with closing(sqlite3.connect(esker.root / "pipelines/t.x/in.db", isolation_level=None)) as database:
        for statement, skipped in (
            ("create table t as select 'a' as k, 1 as n", False),
            ("insert into t values ('z', 9)", True),
            ("update t set n = 2 where k = 'a'", False),
        ):
            database.execute(statement)
            assert matches_a_rebuild(esker, builds) is skipped


def test_the_options_of_a_source_without_files_count(esker, builds):
    esker.dataset({"k": "string"}, "k\na\n", id="t.none", where="k = 'b'", checks=[{"min_rows": 0}])
    esker.dataset({"n": "string"}, 'n\n"1,500"\n', id="t.up")
    esker("run", "t.none")
    esker("run", "t.up")
    none = {"url": "{{ k }}.csv", "for_each": {"k": {"pipeline": "t.none", "field": "k"}}}
    for marks, expected in (({"decimal_mark": ","}, 1.5), ({"thousands_mark": ","}, 1500)):
        sources = {"up": {"pipeline": "t.up"}, "other": none | marks}
        esker.pipeline("t.x", schema_version="1.0.0", sources=sources, query="from up", fields={"n": "number"})
        esker("run", "t.x")
        assert declared(esker.table()) == [(expected,)]


def test_a_lone_source_differs_from_one_that_is_named_source(esker):
    esker.write("pipelines/t.x/in.csv", "k,n\na,1\nb,-\n")
    source, query = {"url": "in.csv", "null_values": ["-"]}, "select count(n) as n from source"
    # Only a named source has its null_values applied before the query.
    for keys, expected in (({"source": source}, 2), ({"sources": {"source": source}}, 1)):
        esker.pipeline("t.x", schema_version="1.0.0", query=query, fields={"n": "integer"}, **keys)
        esker("run", "t.x")
        assert declared(esker.table()) == [(expected,)]


def check_skipping_on_a_remote_hub(esker, builds):
    esker.dataset(FIELDS, ROWS)
    esker.push()
    forget(esker)
    skipped = observed(esker, esker.push())
    assert builds() == ["t.x"]
    assert skipped == observed(esker, esker.push("--rebuild"))
    esker.dataset(FIELDS, ROWS + "c,3\n")
    forget(esker)
    assert "pushed" in esker.push().out
    esker("yank", "acme/t.x@1.0.0+r2", "--reason", "wrong", "--purge")
    forget(esker)
    assert "yanked" in esker.push(code=1).err


@pytest.mark.slow
def test_an_empty_machine_takes_the_rows_from_a_hub_server(esker, builds, tmp_path):
    with running(tmp_path / "server") as server:
        check_skipping_on_a_remote_hub(server.connect(esker), builds)


def test_an_empty_machine_takes_the_rows_from_a_bucket(esker, builds, s3):
    esker.write("esker.yaml", yaml.safe_dump({"owner": "acme", "hub": s3.new_hub(), "hub_options": s3.options}))
    check_skipping_on_a_remote_hub(esker, builds)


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


@pytest.mark.parametrize(
    ("name", "source", "query"),
    [
        ("token", {"headers": {"X-Auth": "{{ vars.token }}"}}, "from source"),
        ("login", {"auth": {"bearer": "{{ vars.login }}"}}, "from source"),
        ("token", {}, "from source where k <> '{{ vars.token | upper }}'"),
    ],
)
def test_nothing_published_is_a_hash_of_a_secret_var(esker, web, name, source, query):
    web.reply = lambda request: [{"k": "a", "n": 1}]
    esker.write("pipelines/t.x/q.sql", query)
    esker.dataset(FIELDS, file=f"{web.url}/rows", source=source, query_file="q.sql")
    records = []
    for secret in ("hunter2", "correct-horse"):
        esker("run", "t.x", "--var", f"{name}={secret}")
        record = esker.lineage()["build"]
        records.append((record["definition"], record.get("outcome")))
    assert records[0] == records[1]


def test_a_model_is_built_again_for_another_secret_var(esker):
    fields = {"k": {"type": "string", "expr": "$sort_key"}}
    esker.dataset(fields, ROWS, id="t.model", publish=False)
    esker.pipeline("t.x", schema_version="1.0.0", source={"pipeline": "t.model"}, fields={"k": "string"})
    for value in "ab":
        esker("run", "t.x", "--var", f"sort_key={value}")
        assert declared(esker.table()) == [(value,), (value,)]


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
