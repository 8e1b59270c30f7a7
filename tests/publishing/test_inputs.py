"""Where an input comes from: local outputs, the hub, and models that are built on the spot."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from harness import ROOT

FIELDS = {"item": "string", "qty": "integer"}


def stock(esker, rows="nut,2", factor=1, **keys):
    fields = {"item": "string", "qty": {"type": "integer", "expr": f"raw.count::int * {factor}"}}
    esker.dataset(fields, f"item,count\n{rows}\n", id="t.stock", key=["item"], **keys)


def reader(esker, id="a.report", reads="t.stock", **keys):
    keys = {"source": {"pipeline": reads}, **keys}
    esker.pipeline(id, schema_version="1.0.0", fields=FIELDS, key=["item"], **keys)
    fixture(esker, id, {"item": "pin", "qty": 1})


def fixture(esker, id, raw):
    esker.write(f"pipelines/{id}/fixtures/raw_pin.json", json.dumps(raw))
    esker.write(f"pipelines/{id}/fixtures/expected_pin.json", '{"item": "pin", "qty": 1}')


def clone_afresh(esker):
    for name in ("output", ".esker"):
        shutil.rmtree(esker.root / name)


def quantities(esker, id="a.report"):
    return esker.table(id)["qty"].to_pylist()


def upstream(esker):
    return esker.lineage("a.report")["batches"][0]["upstream"]


def days_on(days):
    return "--now", (datetime.now(UTC) + timedelta(days=days - 10)).isoformat()


@pytest.fixture
def shop(esker):
    stock(esker, cadence="daily")
    fixture(esker, "t.stock", {"item": "pin", "count": "1"})
    reader(esker, cadence="daily", strict=True)
    return esker


def test_a_fresh_clone_builds_the_same_bytes_from_the_hub(shop):
    shop("push", "--all")
    before = shop.lineage("a.report")["content_hash"]
    assert (upstream(shop)["owner"], upstream(shop)["version"], upstream(shop)["release"]) == ("acme", "1.0.0", 1)
    clone_afresh(shop)
    assert "acme/t.stock@1.0.0+r1 is read from the hub" in shop("run", "a.report").err
    assert shop.lineage("a.report")["content_hash"] == before


def test_another_version_on_the_hub_is_not_read(shop):
    shop("push", "t.stock")
    clone_afresh(shop)
    stock(shop, version="2.0.0")
    assert "no live release of its version, 2.0.0" in shop("push", "a.report", code=1).err


def test_a_push_passes_over_an_older_or_yanked_output(shop):
    shop("push", "t.stock")
    stock(shop, "nut,5")
    shop("push", "t.stock", "-o", "elsewhere")
    shop("push", "a.report")
    assert (quantities(shop), upstream(shop)["release"]) == ([5], 2)
    stock(shop, "nut,7")
    shop("push", "t.stock")
    shop("yank", "acme/t.stock@1.0.0+r3", "--reason", "miscounted")
    shop("push", "a.report")
    assert (quantities(shop), upstream(shop)["release"]) == ([5], 2)


def test_the_same_rows_from_other_bytes_are_the_release(shop):
    shop("push", "t.stock")
    stock(shop, '"nut",2', cadence="daily")
    assert "unchanged acme/t.stock" in shop("push", "--all").out
    assert "acme/t.stock@1.0.0+r1" in shop("trace", "acme/a.report", "--key", "nut").out


def test_an_edit_makes_all_below_it_stale_and_a_description_does_not(shop):
    reader(shop, "b.summary", "a.report", strict=True)
    shop("run", "--all")
    stock(shop, description="Counted at night.")
    shop("run", "b.summary")
    stock(shop, factor=3)
    assert "t.stock was built from another definition [stale_input]" in shop("run", "b.summary", code=1).err
    shop("run", "t.stock")
    assert "other rows of t.stock [stale_input]" in shop("run", "b.summary", code=1).err


def test_an_output_with_no_record_is_current(shop):
    shop("run", "t.stock")
    shop.write("output/t.stock.lineage.json", json.dumps({**shop.lineage("t.stock"), "build": None}))
    stock(shop, factor=3)
    shop("run", "a.report")


@pytest.mark.parametrize("through_model", [False, True])
def test_unpublished_data_is_doubted_and_untested_data_refused(shop, through_model):
    if through_model:
        reader(shop, "m.model", publish=False)
        reader(shop, reads="m.model", strict=True)
    shop("push", "--all", "--dry-run")
    shop("run", "--all")
    assert "[unpublished_input]" in shop("push", "a.report", code=1).err
    stock(shop, factor=3)
    shop("run", "--all")
    assert "fixtures of t.stock failed" in shop("push", "a.report", "--force-untested", code=1).err


def test_a_model_is_built_when_it_is_not_current_and_never_published(esker):
    stock(esker, factor="$factor::int", publish=False)
    esker.write("esker.yaml", "owner: acme\nvars: {factor: 1, other: 1}\n")
    reader(esker, strict=True)
    esker("preview", "a.report")
    assert not (esker.root / "output").exists()
    esker("run", "t.stock", "--var", "factor=9")
    assert "built now" in esker("push", "a.report").err
    assert quantities(esker) == [2]
    assert "built now" not in esker("push", "a.report", "--var", "other=2").err
    esker("push", "--all")
    esker("check", "--all")
    assert not list(esker.root.glob("hub/**/t.stock*"))
    fixture(esker, "t.stock", {"item": "pin", "count": "4"})
    for selection in ("a.report", "t.stock"):
        assert "fixtures of t.stock failed" in esker("push", selection, code=1).err


def test_a_model_follows_a_yank_and_names_its_releases(shop):
    reader(shop, "m.model", publish=False)
    reader(shop, reads="m.model", strict=True)
    shop("push", "--all")
    stock(shop, "nut,5")
    shop("push", "--all")
    shop("yank", "acme/t.stock@1.0.0+r2", "--reason", "miscounted")
    shop("push", "a.report")
    assert quantities(shop) == [2]
    assert [(one["id"], one["release"]) for one in upstream(shop)["built_from"]] == [("t.stock", 1)]


def test_a_model_of_another_day_is_built_again(esker):
    fields = {"item": "string", "qty": {"type": "integer", "expr": "day($run_date)"}}
    esker.dataset(fields, "item\nnut\n", id="t.stock", publish=False)
    reader(esker)
    for day in (1, 2):
        esker("run", "a.report", "--run-date", f"2025-01-0{day}")
        assert quantities(esker) == [day]


@pytest.mark.parametrize("source", [{"pipeline": "t.stock"}, {"pipeline": "m.model"}, {"dataset": "acme/t.stock"}])
def test_tick_runs_an_input_first_and_waits_while_it_has_failed(shop, source):
    reader(shop, "m.model", publish=False)
    reader(shop, source=source, cadence="daily")
    shop("tick", "--push", *days_on(0))
    stock(shop, "nut,many", cadence="daily")
    shop("tick", "--push", *days_on(1), code=1)
    for flags in (["--dry-run"], []):
        assert "t.stock did not succeed" in shop("tick", "--push", *days_on(1), *flags).out
    assert "did not succeed" not in shop("tick", "--push", *days_on(2), "--dry-run").out
    stock(shop, "nut,8", cadence="daily")
    shop("push", "t.stock")
    shop("tick", "--push", *days_on(1))
    assert quantities(shop) == [8]


def test_datasets_that_read_each_other_still_run(shop):
    shop("push", "--all")
    reader(shop, "t.stock", source={"dataset": "acme/a.report"})
    shop("run", "--all")


def test_a_model_follows_its_local_files(esker):
    reader(esker)
    for count in (2, 3):
        stock(esker, f"nut,{count}", publish=False)
        esker("push", "a.report")
        assert quantities(esker) == [count]


def test_a_sample_in_a_model_is_never_published(esker):
    stock(esker, publish=False)
    reader(esker)
    sample = esker.write("sample.csv", "item,count\nnut,99\n")
    assert "built with --source" in esker("push", "t.stock", "--source", sample, "--with-downstream", code=1).err
    esker("push", "a.report")
    assert quantities(esker) == [2]


def test_an_incremental_model_drops_the_rows_of_an_experiment(esker):
    reader(esker)
    stock(esker, "bolt,4", factor=100, publish=False, incremental={"field": "qty", "start": 0})
    esker("run", "t.stock")
    stock(esker, publish=False, incremental={"field": "qty", "start": 0})
    esker("push", "a.report")
    assert quantities(esker) == [2]


def test_a_backfill_reads_a_model_of_each_day(esker):
    fields = {
        "item": {"type": "string", "expr": "$run_date::text"},
        "qty": {"type": "integer", "expr": "day($run_date)"},
    }
    esker.dataset(fields, "item\nnut\n", id="t.stock", publish=False)
    reader(esker, cadence="daily", incremental={"field": "qty", "start": 0})
    esker("run", "a.report", "--run-date", "2025-01-01..2025-01-02")
    assert quantities(esker) == [1, 2]


def test_a_retry_does_not_publish_from_a_yanked_input(shop):
    tasks = {"approve": {"shell": ["test", "-e", "approved"]}, "publish": {"needs": ["approve"]}}
    reader(shop, tasks=tasks)
    shop("push", "t.stock")
    stock(shop, "nut,5")
    shop("push", "t.stock")
    shop("push", "a.report", code=1)
    shop("yank", "acme/t.stock@1.0.0+r2", "--reason", "miscounted")
    for folder in (".", "pipelines/a.report"):
        shop.write(f"{folder}/approved", "")
    shop("retry", "a.report", "--latest")
    assert (quantities(shop), upstream(shop)["release"]) == ([2], 1)


def test_the_stored_build_record_is_read(esker):
    stock(esker)
    reader(esker, strict=True)
    shutil.copytree(ROOT / "tests/stored/output-build-1", esker.root / "output")
    esker("run", "a.report")
    stock(esker, factor=3)
    assert "[stale_input]" in esker("run", "a.report", code=1).err


@pytest.fixture
def gathering(shop):
    """The report reads a model that gathers every item that the stock has had."""
    reader(shop, "m.model", publish=False, incremental={"field": "qty", "start": 0})
    reader(shop, reads="m.model")
    assert "only on this machine" in shop("push", "--all").err
    stock(shop, "bolt,5")
    return shop


def test_an_incremental_model_keeps_live_rows_and_drops_yanked_ones(gathering):
    gathering("push", "--all")
    stock(gathering, "pin,7")
    gathering("push", "--all")
    assert sorted(quantities(gathering)) == [2, 5, 7]
    gathering("yank", "acme/t.stock@1.0.0+r2", "--reason", "miscounted")
    assert "+r2, which was yanked" in gathering("push", "a.report").err
    assert quantities(gathering) == [7]


@pytest.mark.parametrize("command", ["run", "push"])
def test_an_incremental_model_drops_an_experiment_upstream(gathering, command):
    gathering("run", "t.stock")
    gathering(command, "m.model")
    stock(gathering)
    gathering("run", "t.stock")
    gathering(command, "m.model")
    gathering("push", "a.report")
    assert quantities(gathering) == [2]


@pytest.mark.parametrize(
    ("cadence", "expected"), [(None, 3), ("daily", 3), (f"0 0 1 {(datetime.now(UTC).month + 5) % 12 + 1} *", 2)]
)
def test_a_push_fetches_a_model_again_when_it_is_due(esker, cadence, expected):
    keys = {"cadence": cadence} if cadence else {}
    reader(esker, "t.stock", source={"python": "fetch.py:rows"}, publish=False, **keys)
    code = f"def rows():\n    yield {{'item': 'nut', 'qty': open({str(esker.root / 'remote')!r}).read()}}"
    esker.write("pipelines/t.stock/fetch.py", code)
    reader(esker)
    for count in "23":
        esker.write("remote", count)
        esker("push", "a.report")
        assert quantities(esker) == [2]
    lineage, now = esker.lineage("t.stock"), datetime.now(UTC)
    lineage["build"]["began_at"] = (now - timedelta(days=1)).isoformat()
    esker.write("output/t.stock.lineage.json", json.dumps(lineage))
    esker("push", "a.report")
    assert quantities(esker) == [expected]


@pytest.mark.parametrize("choice", [["a.report"], ["--select", "a.*"]])
def test_with_upstream_follows_a_dataset_of_the_project(shop, choice):
    reader(shop, source={"dataset": "acme/t.stock"})
    shop("push", *choice, "--with-upstream")
    assert quantities(shop) == [2]


def test_a_yank_reaches_a_release_that_took_for_each_values(shop):
    reader(shop, source={"url": "{{ name }}.csv", "for_each": {"name": {"pipeline": "t.stock", "field": "item"}}})
    shop.write("pipelines/a.report/nut.csv", "item,qty\nnut,9\n")
    shop("push", "--all")
    assert "acme/a.report@1.0.0+r1" in shop("yank", "acme/t.stock@1.0.0+r1", "--reason", "miscounted").text


@pytest.mark.parametrize("command", ["check", "test"])
def test_an_empty_selection_is_said(shop, command):
    assert "was selected" in shop(command, "--select", "z.*").err


def test_preview_builds_its_inputs_and_keeps_none(shop):
    reader(shop, "b.summary", "a.report")
    assert "--with-upstream" in shop("preview", "b.summary", code=1).err
    assert "--with-upstream" not in shop("capture", "b.summary", code=1).err
    assert shop.json("preview", "b.summary", "--with-upstream")["tables"][0]["rows"] == [{"item": "nut", "qty": 2}]
    assert not (shop.root / "output").exists()
