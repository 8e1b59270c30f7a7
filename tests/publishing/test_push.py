"""check, push's gates, the artifacts and the commit."""

import json
import os
import shutil
import time
from datetime import UTC, datetime, timedelta
from unittest import mock

import duckdb
import fsspec
import jsonschema
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from harness import ROOT, Workspace
from harness.every_kind import push_every_kind
from harness.releases import DATASET, FIELDS, committed, edit_entry, files_under, folder_hub, publish, pulled, staged

from esker.api.publish import PushFlags, RunFlags
from esker.authoring.doctor import run_checks
from esker.cli._command import flags_of
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.hub.backends.folder import FolderStore
from esker.hub.backends.storage import StorageHub
from esker.hub.maintenance import collect
from esker.publishing import destination
from esker.publishing.job import Job
from esker.publishing.options import PUSH_ONLY, RunOptions
from esker.publishing.push import Push
from esker.support.events import SILENT

ADDED = FIELDS | {"m": {"type": "integer", "expr": "n"}}
BROKEN = ADDED | {"n": "number"}


def check(esker, version, fields=FIELDS, *args, code=0):
    esker.dataset(fields, version=version, key=["k"])
    return [line.strip() for line in esker("check", "t.x", *args, code=code).lines[1:]]


def manifest_of(esker):
    return json.loads((esker.root / "hub/acme/t.x/manifest.json").read_text())


def test_each_verdict(esker):
    assert check(esker, "1.2.0") == ["1.2.0 · no prior version"]
    assert not (esker.root / "hub").exists()
    publish(esker, 1, version="1.2.0")
    shutil.rmtree(esker.root / "home", ignore_errors=True)
    before = files_under(esker.root / "hub")
    different = "1.2.0 already published with a different schema; bump schema_version"
    assert check(esker, "1.2.0") == ["1.2.0 already published"]
    assert check(esker, "1.2.0", ADDED, code=1) == [different, "field 'm' added", "required bump: minor"]
    assert check(esker, "1.2.0", dict(reversed(FIELDS.items())), code=1) == [different, "required bump: patch"]
    assert check(esker, "1.3.0", ADDED) == ["1.2.0 → 1.3.0 (minor) · compatible", "field 'm' added"]
    assert check(esker, "1.3.0", BROKEN, code=1)[1:] == ["field 'n': integer → number", "required bump: major"]
    assert check(esker, "1.1.0", code=1) == ["1.1.0 is older than published 1.2.0; bump schema_version"]
    assert check(esker, "2.0.0", BROKEN) == ["1.2.0 → 2.0.0 (major) · major bumps are not diffed"]
    assert check(esker, "2.0.0", BROKEN, "-v")[1:] == ["field 'n': integer → number", "field 'm' added"]
    assert "--force-major" in esker("check", "t.x").err
    assert esker.json("check", "t.x")["datasets"][0]["required_bump"] == "major"
    assert (files_under(esker.root / "hub"), (esker.root / "home").exists()) == (before, False)


def test_the_baseline(esker):
    publish(esker, 1)
    publish(esker, 1, version="1.1.0", fields=ADDED)
    publish(esker, 1, "--force-major", version="3.0.0", fields=BROKEN)
    assert check(esker, "1.2.0", ADDED) == ["1.1.0 → 1.2.0 (minor) · compatible"]
    assert check(esker, "2.0.0", code=1) == ["2.0.0 is older than published 3.0.0; bump schema_version"]
    esker("yank", "acme/t.x@1.1.0+r2", "--reason", "leak", "--purge")
    assert check(esker, "1.0.1") == ["1.0.0 → 1.0.1 (patch) · compatible"]
    assert check(esker, "1.1.0", code=1) == ["1.1.0 already published with a different schema; bump schema_version"]


def test_a_prior_manifest_that_lists_no_schema(esker):
    publish(esker, 1)
    edit_entry(esker, 1, lambda entry: entry["manifest"]["artifacts"].pop("schema.json"))
    assert check(esker, "1.1.0", BROKEN) == ["1.0.0 → 1.1.0 (minor) · no prior schema to compare"]
    assert esker.push().lines[-1] == "  pushed acme/t.x@1.1.0"


def test_check_all_goes_on_past_a_broken_file(esker):
    esker.dataset(FIELDS, id="t.b", owner="other")
    esker.dataset(FIELDS, id="t.a")
    esker.dataset(FIELDS, id="t.off", active=False)
    esker.pipeline("CHORE", tasks={"one": {"shell": ["true"]}})
    first = "  1.0.0 · no prior version"
    assert esker("check", "--all").lines == ["  acme/t.a", first, "", "  other/t.b", first]
    esker.write("pipelines/bad.yaml", "id: t.bad\nfelds: {}\n")
    result = esker("check", "--all", code=1)
    assert (len(result.lines), "bad.yaml" in result.err) == (5, True)
    esker("check", code=2)
    esker("check", "t.bad", code=1)


@pytest.mark.parametrize(
    ("version", "fields", "flags", "message"),
    [
        ("1.0.0", ADDED, [], "acme/t.x@1.0.0 already published with a different schema; bump schema_version"),
        ("1.1.0", BROKEN, ["--force-major"], "field 'n': integer → number\n  required bump: major"),
        ("2.0.0", FIELDS, [], "major bump 1.0.0 → 2.0.0 requires --force-major"),
        ("1.0.0", FIELDS, ["--owner", "../up"], "is not a handle"),
    ],
)
def test_a_refused_push_fetches_and_changes_nothing(esker, web, version, fields, flags, message):
    publish(esker, 1)
    before = files_under(esker.root / "hub")
    esker.dataset(fields, file=f"{web.url}/a.csv", version=version, key=["k"])
    assert message in esker.push(*flags, code=1).err
    assert (files_under(esker.root / "hub"), web.requests) == (before, [])


def test_no_owner_comes_before_no_fixtures(esker):
    esker.write("esker.yaml", "")
    esker.dataset(FIELDS, "k,n\n")
    assert (
        "not signed in — run 'esker login'\n  this hub has no accounts: set owner" in esker("push", "t.x", code=1).err
    )
    assert "0 fixtures" in esker("push", "t.x", "--owner", "acme", code=1).err


def test_an_id_that_is_a_file_of_the_site_is_refused(esker):
    esker.dataset(FIELDS, "k,n\na,1\n", id="index.html")
    assert "reserved" in esker.push(id="index.html", code=1).err


def test_the_artifacts_agree_with_their_schemas_and_one_another(esker):
    folder = push_every_kind(esker)
    for schema, file in (("manifest.json", "manifest.json"), ("log-entry.json", "_log/00000001.json")):
        jsonschema.validate(*(json.loads(path.read_text()) for path in (folder / file, ROOT / "schemas" / schema)))
    arrow = pa.ipc.read_schema(pa.py_buffer((folder / "schema.arrow").read_bytes()))
    assert arrow.equals(pq.read_schema(folder / "data.parquet"), check_metadata=True)
    for row in esker.json("view", "acme/t.x")["rows"]:
        jsonschema.validate(row, json.loads((folder / "schema.json").read_text()))
    assert manifest_of(esker)["produced_by"] == "tester@example.org"
    assert not any(str(esker.root).encode() in content for content in files_under(esker.root / "hub").values())
    plain = duckdb.execute("SELECT code, price::VARCHAR FROM read_parquet(?)", [f"{folder}@1.0.0/data.parquet"])
    assert plain.fetchall() == [("007", "1.50"), ("100", None)]


def test_new_words_make_a_release_and_a_dry_run_makes_none(esker):
    publish(esker, 1)
    esker.dataset(FIELDS, key=["k"], deprecated="use t.y")
    before = files_under(esker.root)
    esker.push("--dry-run", "-o", "elsewhere")
    assert files_under(esker.root) == before
    assert esker.push().lines[-1] == "  pushed acme/t.x@1.0.0"
    assert "is deprecated: use t.y" in esker("pull", "acme/t.x@1.0.0+r1").err


def test_yanked_data_stays_out_until_a_new_major_version(esker):
    publish(esker, 1)
    publish(esker, 1, version="1.0.1")
    esker("yank", "acme/t.x@1.0.1+r2", "--reason", "wrong words")
    publish(esker, 1, version="1.0.2")
    publish(esker, 2, version="1.0.2")
    esker("yank", "acme/t.x@1.0.2+r5", "--reason", "wrong data")
    assert "esker yank --undo acme/t.x@1.0.2+r5" in publish(esker, 2, version="1.1.0", code=1).err
    publish(esker, 2, "--force-major", version="2.0.0")
    assert "wrong data" in esker("audit", "--pipeline_code", "t.x").out


def test_the_address_and_the_warning_in_ci(esker, tmp_path):
    notes = ["  note: the new release is acme/t.x@1.0.0+r1", "  note: acme/t.x is at hub/acme/t.x"]
    assert publish(esker, 1).err.splitlines() == notes
    esker.env |= {"CI": "true", "ESKER_WEB_URL": "https://data.example.org/"}
    said = publish(esker, 2).err
    assert "https://data.example.org/acme/t.x" in said
    assert "warning: the hub is the folder hub inside the project" in said
    esker.env["ESKER_HUB_URL"] = f"file://{tmp_path}/lasting"
    assert "warning" not in esker.push().err


def test_a_project_s_templates(esker):
    esker.write("templates/schema.d.ts", "export type {{ name }} = '{{ fields[0].name }}';\n")
    esker.write("templates/manifest.json", '{"extra": {"team": "rates", "run": {{ run_id | tojson }}}}')
    publish(esker, 1)
    assert (esker.root / "hub/acme/t.x/schema.d.ts").read_text() == "export type TX = 'k';\n"
    assert manifest_of(esker)["extra"] == {"team": "rates", "run": manifest_of(esker)["run_id"]}
    assert "unchanged" in esker.push().out
    built_in = (ROOT / "templates/manifest.json").read_text()
    esker.write("templates/manifest.json", built_in.replace('"extra": {}', '"extra": {"team": "bonds"}'))
    esker.push()
    assert manifest_of(esker)["extra"] == {"team": "bonds"}


@pytest.mark.parametrize(
    "template",
    ['{"record_count": 7}', '{"mine": 1}', '{"extra": []}', '{"extra": {"a": NaN}}', "[", "{{ unknown }}", "{% if %}"],
)
def test_a_manifest_template_may_only_add_to_extra(esker, template):
    esker.write("templates/manifest.json", template)
    assert "→ templates/manifest.json" in publish(esker, 1, code=1).err
    assert not files_under(esker.root / "hub")


def just_before_the_commit(monkeypatch, action):
    stage = StorageHub.stage

    def stage_then_act(*arguments):
        monkeypatch.setattr(StorageHub, "stage", stage)
        upload_id = stage(*arguments)
        action()
        return upload_id

    monkeypatch.setattr(StorageHub, "stage", stage_then_act)


@pytest.mark.parametrize(
    ("rival", "code", "said"),
    [({"n": 9}, 1, "read later"), ({"n": 2}, 0, "unchanged"), ({"n": 9, "fields": ADDED}, 1, "different schema")],
)
def test_a_push_that_is_overtaken_judges_again(esker, tmp_path, monkeypatch, rival, code, said):
    other = Workspace(tmp_path / "other", f"owner: acme\nhub: {esker.root}/hub\n")
    just_before_the_commit(monkeypatch, lambda: publish(other, **rival))
    assert said in publish(esker, 2, code=code).text
    assert pulled(esker)[0][1] == rival["n"]
    assert len(list((esker.root / "hub/acme/t.x/_releases").iterdir())) == 1


def test_an_upload_that_gc_named_is_made_again(esker, monkeypatch):
    def a_day_passes():
        for path in (esker.root / "hub").rglob("*"):
            os.utime(path, (time.time() - 90_000,) * 2)
        assert collect(folder_hub(esker.root / "hub"), DATASET, "tester")

    just_before_the_commit(monkeypatch, a_day_passes)
    publish(esker, 1)
    assert (pulled(esker), manifest_of(esker)["release"]) == ([("a", 1)], 2)


def test_output_that_changes_during_the_upload_is_not_published(esker, monkeypatch):
    just_before_the_commit(monkeypatch, lambda: esker.write("output/t.x.parquet", "other"))
    assert "changed" in publish(esker, 1, code=1).err
    assert not files_under(esker.root / "hub")


@pytest.mark.parametrize(("operation", "code", "released"), [("upload", 130, False), ("copy", 5, True)])
def test_a_signal_exits_5_only_after_the_commit(esker, monkeypatch, operation, code, released):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(FolderStore, operation, interrupt)
    publish(esker, 1, code=code)
    assert (esker.root / "hub/acme/t.x/_log/00000001.json").exists() == released


def test_a_failed_copy_is_a_warning(esker):
    (esker.root / "hub/acme/t.x/data.parquet/in-the-way").mkdir(parents=True)
    assert "hub.repair" in publish(esker, 1).err
    assert pulled(esker) == [("a", 1)]


def test_a_retry_finds_its_own_release(esker):
    began = datetime.now(UTC)
    publish(esker, 1)
    run_id = manifest_of(esker)["run_id"]
    publish(esker, 2)
    with esker.inside():
        job = Job(project := find_project(), Registry(project).get("t.x"), RunOptions(push=True), run_id, began.date())
        assert Push(job).already_published(began, SILENT).release == 1
        assert Push(job).already_published(began + timedelta(hours=1), SILENT) is None


def test_a_push_opens_the_hub_once_and_reads_its_head_again_only_to_commit(esker):
    publish(esker, 1)
    with (
        mock.patch.object(destination, "open_hub", wraps=destination.open_hub) as opened,
        mock.patch.object(StorageHub, "state", autospec=True, side_effect=StorageHub.state) as read,
    ):
        publish(esker, 2)
    assert opened.call_count == 1
    # One read for preflight and the build, one to publish on, and the hub's own before and after it commits.
    assert read.call_count == 4


def test_a_build_that_follows_another_task_reads_the_head_again(esker):
    publish(esker, 1)
    tasks = {"first": {"shell": ["true"]}, "build": {"needs": ["first"]}}
    with mock.patch.object(StorageHub, "state", autospec=True, side_effect=StorageHub.state) as read:
        publish(esker, 2, tasks=tasks)
    assert read.call_count == 5


@pytest.mark.parametrize(("typed", "without"), [(RunFlags, PUSH_ONLY), (PushFlags, ())])
def test_the_api_types_every_flag(typed, without):
    assert set(typed.__annotations__) == {"variables", *(flag.name for flag in flags_of(RunOptions, without))}


def hub_checks():
    return [probe.ok for probe in run_checks(find_project(), SILENT) if probe.name.startswith("hub")]


class Careless(MemoryFileSystem):
    """Like an object store that ignores If-None-Match."""

    protocol = "careless"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("careless://"))

    def pipe_file(self, path, value, mode="overwrite", **options):
        super().pipe_file(path, value, **options)


def test_a_store_that_accepts_a_second_create(esker, tmp_path):
    fsspec.register_implementation("careless", Careless, clobber=True)
    settings = f"owner: acme\nhub: careless://{tmp_path.name}\n"
    esker.write("esker.yaml", settings)
    assert "hub_single_writer: true" in publish(esker, 1, code=1).err
    with esker.inside():
        assert hub_checks() == [True, True, False]
    assert Careless().find(tmp_path.name) == []
    esker.write("esker.yaml", settings + "hub_single_writer: true\n")
    esker.push()
    assert pulled(esker) == [("a", 1)]
    esker("yank", "acme/t.x@1.0.0+r1", "--reason", "leak", "--purge")
    esker("hub.verify")


def test_a_folder_without_hard_links(esker, monkeypatch):
    def link(source, target):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(os, "link", link)
    assert "no hard links" in publish(esker, 1, code=1).err
    esker.write("esker.yaml", "owner: acme\nhub_single_writer: true\n")
    esker.push()
    assert pulled(esker) == [("a", 1)]


def test_probing_a_hub_leaves_nothing(esker):
    before = sorted(esker.root.iterdir())
    with esker.inside():
        assert hub_checks() == [True, True, True]
    assert sorted(esker.root.iterdir()) == before


@pytest.mark.slow
def test_requests_do_not_grow_with_the_log(esker, monkeypatch):
    hub, reads, counts = folder_hub(esker.root / "hub"), [], []
    read = FolderStore.read
    monkeypatch.setattr(FolderStore, "read", lambda store, path: reads.append(path) or read(store, path))
    for releases in (5, 25):
        for n in range(releases):
            committed(hub, staged(hub, f"{releases} {n}"))
        reads.clear()
        committed(hub, staged(hub, f"last {releases}"))
        esker("manifest", "acme/t.x@1.0.0+r2")
        counts.append(len(reads))
    assert counts[0] == counts[1]
