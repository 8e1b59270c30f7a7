"""keep_source, reproduce, and the source's cells in trace."""

import gzip
import hashlib
import itertools
import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest
import yaml
from harness import ROOT, Workspace, declared
from harness.server import running
from harness.sources import workbook, zipped

from esker.hub.backends.folder import FolderStore

pytestmark = pytest.mark.slow
FIELDS = {"k": "string", "n": "integer"}
REF = "acme/t.x"
SECRET = "s3cr3t-0123456789abcdef"


def publish(esker, *contents, **keys):
    for content in contents:
        esker.dataset(FIELDS, content, **{"key": ["k"], "keep_source": True, **keys})
        esker.push()


def publish_from(esker, source, *args, fields=FIELDS, **keys):
    esker.pipeline("t.x", schema_version="1.0.0", source=source, fields=fields, key=["k"], keep_source=True, **keys)
    return esker.push(*args)


def stranger(esker, hub=None):
    """Someone with no project, who has only the hub."""
    reader = Workspace(esker.root.parent / "stranger")
    (reader.root / "esker.yaml").unlink()
    reader.env["ESKER_HUB_URL"] = str(hub or esker.root / "hub")
    return reader


def reproduces(esker, ref=REF, *flags):
    """Also checks that the project of -o builds the release's rows."""
    reader = stranger(esker)
    shutil.rmtree(reader.root / "then", ignore_errors=True)
    assert " reproduced" in reader("reproduce", ref, "-o", "then", *flags).out
    settings = (reader.root / "then/esker.yaml").read_text()
    then = Workspace(reader.root / "then", settings)
    reader("pull", ref, "-o", "got")
    shutil.copy(reader.root / "got/data.parquet", then.write("output/published.parquet", ""))
    assert then.build() == declared(then.table("published"))
    return then


def kept(esker):
    return [path.read_bytes() for path in (esker.root / "hub/acme/t.x/_sources").iterdir()]


def cells(esker, key, ref=REF):
    return stranger(esker).json("trace", ref, "--key", key)["origins"][-1]["cells"]


def rewrite_kept(esker, change):
    """Makes the only release keep something else, as its publisher could. `change` edits the recipe and pipeline."""
    folder, entry_path = esker.root / "hub/acme/t.x/_sources", esker.root / "hub/acme/t.x/_log/00000001.json"

    def store(text):
        digest = hashlib.sha256(text.encode()).hexdigest()
        (folder / digest).write_text(text)
        return {"sha256": digest, "bytes": len(text.encode())}

    entry = json.loads(entry_path.read_text())
    recipe = json.loads((folder / entry["manifest"]["recipe"]["sha256"]).read_text())
    pipeline = yaml.safe_load((folder / recipe["code"]["pipeline.yaml"]["sha256"]).read_text())
    change(recipe, pipeline)
    recipe["code"]["pipeline.yaml"] = store(yaml.safe_dump(pipeline, sort_keys=False))
    entry["manifest"]["recipe"] = store(json.dumps(recipe))
    entry_path.unlink()
    entry_path.write_text(json.dumps(entry))


def test_each_file_is_kept_once_and_a_purge_takes_what_only_its_release_kept(esker):
    first, second = b"k,n,hidden\na,1,one\n", b"k,n,hidden\na,2,two\n"
    publish(esker, first, second, first)
    assert kept(esker).count(first) == 1
    assert cells(esker, "a", f"{REF}@1.0.0+r2") == {"k": "a", "n": "2", "hidden": "two"}
    assert 'hidden "one"' in esker("trace", REF, "--key", "a").out
    for number in (1, 2):
        esker("yank", f"{REF}@1.0.0+r{number}", "--reason", "private", "--purge")
    assert first in kept(esker)
    assert second not in kept(esker)
    assert len(kept(esker)) == 3
    esker("hub.verify")
    reproduces(esker)


def test_turning_it_on_makes_one_release_and_turning_it_off_none(esker):
    publish(esker, "k,n\na,1\n", keep_source=False)
    assert "keep_source" in esker("reproduce", REF, code=1).err
    assert not (esker.root / "hub/acme/t.x/_sources").exists()
    publish(esker, "k,n\na,1\n", "k,n\na,1\n")
    publish(esker, "k,n\na,1\n", keep_source=False)
    assert esker.json("reproduce", REF)["reference"] == f"{REF}@1.0.0+r2"


def test_archives_globs_sql_vars_defaults_and_the_run_date(esker):
    esker.write("esker.yaml", "owner: acme\nvars: {add: '1', unused: private}\ndefaults: {query_file: sql/q.sql}\n")
    esker.write("sql/q.sql", "SELECT k, n::int + {{ vars.add }} AS n, $tag || $run_date AS t, y FROM rows")
    archive = zipped({"a.csv": "k,n\na,1\n", "b.csv": "k,n\nb,2\n"})
    esker.write("pipelines/t.x/in/2024.zip", archive)
    esker.write("pipelines/t.x/in/2025.zip", zipped({"c.csv": "k,n\nc,3\n"}))
    source = {"url": "in/*.zip", "member": "*.csv", "columns_from_path": r"(?P<y>\d{4})"}
    fields = {**FIELDS, "t": "string", "y": "integer"}
    esker.pipeline("t.x", schema_version="1.0.0", sources={"rows": source}, fields=fields, keep_source=True)
    esker.push("--run-date", "2025-03-01", "--var", "tag={{ x }}")
    assert archive in kept(esker)
    assert b"private" not in b"".join(kept(esker))
    assert reproduces(esker).table()["t"][0].as_py() == "{{ x }}2025-03-01"


def test_pages_are_kept_without_any_secret(esker, web):
    def reply(request):
        page = int(request.path.rpartition("page=")[2].partition("&")[0])
        echo = f"{request.path} {request.headers['Authorization']} {request.headers['X-Api-Key']}"
        return {"items": [{"k": f"p{page}", "n": page, "echo": echo}] if page < 3 else []}

    web.reply, esker.env["TOKEN"] = reply, SECRET
    source = {
        "url": f"http://127.0.0.1:{web.server_port}/{{{{ part }}}}?token=in-the-address&sig={{{{ vars.s }}}}",
        "for_each": {"part": ["x"]},
        "records": "items",
        "paginate": {"by": "page", "param": "page"},
        "headers": {"X-Api-Key": "in-a-header"},
        "url_params": {"api_key": "{{ vars.login }}"},
        "auth": {"bearer": "{{ env.TOKEN }}"},
    }
    publish_from(
        esker,
        source,
        "--var",
        "login=in-a-variable",
        "--var",
        "s=in-a-variable-too",
        tasks={"tell": {"shell": ["true", "in-a-task"]}},
    )
    assert b"-too" not in b"".join(kept(esker))
    stored, asked = b"".join(kept(esker)).decode(), len(web.requests)
    assert [s for s in (SECRET, "in-the-address", "in-a-header", "in-a-variable", "in-a-task") if s in stored] == []
    reproduces(esker)
    assert cells(esker, "p2")["echo"].endswith("Bearer " + "*" * len(SECRET) + " ***********")
    assert len(web.requests) == asked


def test_a_secret_is_masked_in_a_compressed_file_and_refused_in_a_workbook(esker):
    esker.env["TOKEN"], note = SECRET, {"x-note": "{{ env.TOKEN }}"}
    esker.write("pipelines/t.x/in.xlsx", workbook(rows=[["k", "n", "echo"], ["a", 1, SECRET]]))
    esker.dataset(FIELDS, file="in.xlsx", keep_source=True, **note)
    assert "cannot be masked" in esker.push(code=1).err
    publish(esker, gzip.compress(f"k,n,echo\na,1,{SECRET}\n".encode()), file="in.csv.gz", **note)
    assert f"k,n,echo\na,1,{'*' * len(SECRET)}\n".encode() in kept(esker)
    reproduces(esker)


def test_a_database(esker):
    with closing(sqlite3.connect(esker.write("pipelines/t.x/in.db", ""))) as database:
        database.executescript("CREATE TABLE t (k, n, more); INSERT INTO t VALUES ('a', 1, 2.5), ('b', 2, NULL)")
    publish_from(esker, {"database": {"url": "sqlite:///in.db", "query": "SELECT * FROM t"}})
    reproduces(esker)
    assert cells(esker, "a") == {"k": "a", "n": "1", "more": "2.5"}


def test_python_runs_only_if_allowed(esker, tmp_path):
    mark = tmp_path / "ran"
    esker.write("pipelines/t.x/helper.py", "STEP = 10\n")
    code = "def rows():\n    yield {'k': 'a', 'n': 1}\ndef more(r):\n    return r | {'n': r['n'] + helper.STEP}\n"
    esker.write("pipelines/t.x/code_.py", f"import helper\nopen({str(mark)!r}, 'w').close()\n{code}")
    publish_from(esker, {"python": "code_.py:rows"})
    publish_from(esker, {"python": "code_.py:rows", "transform": "code_.py:more"})
    mark.unlink()
    reproduces(esker, f"{REF}@1.0.0+r1")
    assert "--allow-python" in stranger(esker)("reproduce", REF, code=1).err
    assert cells(esker, "a") == {"k": "a", "n": "1"}
    assert not mark.exists()
    reproduces(esker, REF, "--allow-python")


def test_an_incremental_release_is_merged_into_its_base_even_an_archived_one(esker):
    for day, rows in ((1, "a,1\n"), (2, "b,2\n"), (3, "a,3\n"), (4, "c,4\n")):
        esker.write(f"pipelines/t.x/2025-03-0{day}.csv", "k,n\n" + rows)
    source, keys = {"url": "{{ run_date }}.csv"}, {"incremental": {"field": "n", "start": "0"}}
    publish_from(esker, source, "--run-date", "2025-03-01..2025-03-02", **keys)
    publish_from(esker, source, "--run-date", "2025-03-03", **keys)
    publish_from(esker, source, "--run-date", "2025-03-04", **keys)
    esker("hub.compact", "--keep", 1)
    reproduces(esker, f"{REF}@1.0.0+r1")
    assert declared(reproduces(esker).table()) == [("a", 3), ("b", 2), ("c", 4)]
    assert cells(esker, "b") == {"k": "b", "n": "2"}
    esker("yank", f"{REF}@1.0.0+r2", "--reason", "private", "--purge")
    assert "+r2, which this hub no longer has" in esker("reproduce", REF, code=1).err


def test_releases_are_named_and_models_are_stored(esker):
    esker.dataset(FIELDS, "k,n\na,1\n", id="t.up")
    esker.dataset(FIELDS, "k,n\nb,2\n", id="t.model", publish=False)
    esker.push(id="t.up")
    sources = {"a": {"pipeline": "t.up"}, "b": {"pipeline": "t.model"}, "c": {"dataset": "acme/t.up"}}
    query = "SELECT k, n FROM a UNION ALL SELECT k, n FROM b UNION ALL SELECT k, n FROM c"
    checks = [{"field": "k", "references": {"pipeline": "t.up", "field": "k"}, "severity": "warn"}]
    esker.pipeline(
        "t.x", schema_version="1.0.0", sources=sources, query=query, fields=FIELDS, checks=checks, keep_source=True
    )
    esker.push()
    esker.write("pipelines/t.up/in.csv", "k,n\na,9\n")
    esker.push(id="t.up")
    assert [content[:4] for content in kept(esker)].count(b"PAR1") == 1
    assert declared(reproduces(esker).table()) == [("a", 1), ("a", 1), ("b", 2)]


def test_a_difference_is_shown(esker):
    publish(esker, "k,n\na,1\n")
    rewrite_kept(esker, lambda recipe, pipeline: pipeline["fields"].update(n={"type": "integer", "expr": "2"}))
    result = stranger(esker)("reproduce", REF, code=1)
    assert "n 1 → 2" in result.out
    assert "reproduced" not in result.out


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda r, p: r["code"].update({"../../../outside": r["code"]["pipeline.yaml"]}), "a path inside a folder"),
        (lambda r, p: r["days"][0]["files"]["source"][0].update(name="../../outside"), "a plain file name"),
        (lambda r, p: p.update(query_file="../../../mine.sql"), "not one that Esker stored"),
        (lambda r, p: p.update(tasks={"first": {"shell": ["touch", "outside"]}}), "not one that Esker stored"),
        (lambda r, p: p["source"].update(null_values="{{ env.HOME }}"), "yours is not read"),
        (lambda r, p: p["source"].update(url="../../../mine.csv"), " reproduced"),
    ],
)
def test_a_kept_pipeline_reaches_nothing_of_the_readers(esker, tmp_path, change, said):
    publish(esker, "k,n\na,1\n")
    rewrite_kept(esker, change)
    reader = stranger(esker)
    reader.write("mine.csv", "k,n\nmine,1\n")
    reader.write("mine.sql", "SELECT 'mine' AS k, 1 AS n")
    assert said in reader("reproduce", REF, "-o", "then", code=None).text
    assert not list(tmp_path.rglob("outside"))


def test_the_project_goes_in_an_empty_folder_and_cannot_be_pushed(esker):
    publish(esker, "k,n\na,1\n")
    assert "not an empty folder" in esker("reproduce", REF, "-o", "pipelines", code=2).err
    assert "replays a release" in reproduces(esker).push("--owner", "acme", code=None).err


def test_verify_finds_damage_and_gc_takes_only_old_strays(esker):
    publish(esker, content := b"k,n\na,1\n")
    folder = esker.root / "hub/acme/t.x/_sources"
    old = esker.write(folder / ("0" * 64), "left by a failed push")
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    young = esker.write(folder / ("1" * 64), "of a push at work")
    esker("hub.gc")
    assert (old.exists(), young.exists()) == (False, True)
    esker("hub.verify")
    (damaged := folder / hashlib.sha256(content).hexdigest()).unlink()
    damaged.write_text("k,n\na,7\n")
    assert damaged.name in esker("hub.verify", code=1).text
    assert "hash mismatch" in esker("reproduce", REF, code=1).err


def test_a_release_whose_recipe_is_damaged_can_be_purged(esker):
    publish(esker, "k,n\na,1\n", "k,n\na,2\n")
    recipe = json.loads((esker.root / "hub/acme/t.x/_log/00000001.json").read_text())["manifest"]["recipe"]["sha256"]
    (damaged := esker.root / "hub/acme/t.x/_sources" / recipe).unlink()
    damaged.write_text("{}")
    esker("yank", f"{REF}@1.0.0+r1", "--reason", "private", "--purge")
    assert len(kept(esker)) == 3
    esker("hub.verify")


def test_a_purge_spares_a_file_that_a_push_came_to_rely_on(esker, monkeypatch):
    shared, delete, pushed = b"k,n\na,1\n", FolderStore.delete, []
    publish(esker, shared)

    def push_first(store, path):
        if path.endswith(hashlib.sha256(shared).hexdigest()) and not pushed:
            pushed.append(True)
            esker.dataset(FIELDS | {"n": {"type": "integer", "expr": "5"}}, key=["k"], keep_source=True)
            esker.push()
        delete(store, path)

    monkeypatch.setattr(FolderStore, "delete", push_first)
    esker("yank", f"{REF}@1.0.0+r1", "--reason", "wrong", "--purge")
    assert pushed
    reproduces(esker)


@pytest.mark.parametrize("failing", range(3))
def test_a_purge_that_is_cut_short_is_finished_by_repair(esker, monkeypatch, failing):
    publish(esker, "k,n\na,1\n", "k,n\na,2\n")
    delete, calls = FolderStore.delete, itertools.count()

    def failing_delete(store, path):
        if "/_sources/" in path and next(calls) >= failing:
            raise OSError("the disk is gone")
        delete(store, path)

    with monkeypatch.context() as patch:
        patch.setattr(FolderStore, "delete", failing_delete)
        esker("yank", f"{REF}@1.0.0+r1", "--reason", "private", "--purge", code=5)
    assert "its sources are kept" in esker("hub.verify", code=1).text
    esker("hub.repair")
    assert len(kept(esker)) == 3


def test_a_static_site(esker, web):
    publish(esker, first := b"k,n\na,1\n", "k,n\na,2\n")
    esker("hub.site", "site")

    def reply(request):
        path = esker.root / "site" / request.path[1:]
        return (200, {}, path.read_bytes()) if path.is_file() else (404, {}, b"")

    web.reply, reader = reply, stranger(esker, f"http://127.0.0.1:{web.server_port}")
    assert reader.json("reproduce", f"{REF}@1.0.0+r1")["reproduced"]
    esker("yank", f"{REF}@1.0.0+r1", "--reason", "private", "--purge")
    esker("hub.site", "site")
    assert first not in [path.read_bytes() for path in (esker.root / "site").rglob("*") if path.is_file()]


def test_a_bucket(esker, s3):
    hub, options = s3.new_hub(), json.dumps(s3.options)
    esker.write("esker.yaml", f"owner: acme\nhub: {hub}\nhub_options: {options}\n")
    publish(esker, "k,n\na,1\n", "k,n\na,2\n")
    assert esker.json("reproduce", f"{REF}@1.0.0+r1")["reproduced"]
    esker("yank", f"{REF}@1.0.0+r1", "--reason", "private", "--purge")
    assert len(s3.fs.ls(f"{hub}/{REF}/_sources")) == 3
    esker("hub.verify")


@pytest.mark.service
def test_a_hub_server(esker, tmp_path):
    with running(tmp_path / "server") as server:
        publish(server.connect(esker), first := b"k,n\na,1\n", "k,n\na,2\n")
        assert stranger(esker, server.url).json("reproduce", f"{REF}@1.0.0+r1")["reproduced"]
        digest = hashlib.sha256(first).hexdigest()
        assert server.client().send("PUT", f"sources/{digest}", content=b"other").status_code == 422
        assert server.client("second").send("PUT", f"sources/{digest}", content=first).status_code == 403
        assert server.http.get(f"/{REF}/_sources/{digest}").content == first
        esker("yank", f"{REF}@1.0.0+r1", "--reason", "private", "--purge")
        assert server.http.get(f"/{REF}/_sources/{digest}").status_code == 404


def test_the_stored_sample_is_reproduced(esker):
    reader = stranger(esker, shutil.copytree(ROOT / "tests/stored/kept-source-1", esker.root / "copy"))
    assert reader.json("reproduce", REF)["reproduced"]
