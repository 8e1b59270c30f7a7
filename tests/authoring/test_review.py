"""`review`, and the findings that it shares with `diff`."""

import shutil
from unittest import mock

import fsspec
import pytest
from harness import Workspace
from harness.git import commit, git
from harness.sources import zipped

from esker import api
from esker.cli._review_report import markdown
from esker.sources.fetch import stores

FIELDS = {"k": "string", "n": "integer"}
ROWS = "k,n\na,1\nb,3\n"


def scaled(factor):
    return {"k": "string", "n": {"type": "integer", "expr": f"raw.n::int * {factor}"}}


def mart(esker, source=None, **keys):
    keys = {"fields": FIELDS, "key": ["k"], **keys}
    esker.pipeline("t.mart", schema_version="1.0.0", source=source or {"pipeline": "t.x"}, **keys)


def reviewed(esker, *flags, code=0):
    return {dataset["id"]: dataset for dataset in esker.json("review", *flags, code=code)["datasets"]}


def counts(dataset):
    return [dataset[kind] for kind in ("added", "removed", "changed")]


def steps(dataset):
    return [failure["step"] for failure in dataset["failures"]]


@pytest.fixture
def chain(esker):
    esker.write(".gitignore", "/hub/\n/output/\n.esker/\n/home/\n")
    esker.dataset(FIELDS, ROWS, key=["k"])
    mart(esker, consumers=[{"name": "Sales | board", "url": "https://example.org/a (b)"}])
    commit(esker)
    return esker


def test_both_sides_read_one_fetch_and_nothing_is_written(esker, web):
    web.reply = lambda request: (
        200,
        {},
        zipped({name: f"k,n\na,{len(web.requests)}\n" for name in ("a.csv", "b.csv")}),
    )
    source = {"file": f"{web.url}/all.zip", "key": ["k"], "tasks": {"tell": {"shell": ["touch", "told"]}}}
    esker.dataset(FIELDS, source={"member": "a.csv"}, **source)
    commit(esker)
    assert reviewed(esker) == {}
    esker.dataset(FIELDS, source={"member": "b.csv"}, **source)
    assert counts(reviewed(esker)["t.x"]) == [0, 0, 0]
    assert len(web.requests) == 1
    assert git(esker, "status", "--porcelain") == "M pipelines/t.x/pipeline.yaml"

    esker.dataset(FIELDS, source={"member": "a.csv", "url_params": {"v": "2"}}, **source)
    assert "fetched for each side" in esker("review").out
    assert len(web.requests) == 3


def test_a_python_source_runs_once_unless_its_code_changed(esker):
    code = "import time\ndef rows():\n    yield {'k': 'a', 'n': time.time_ns()}\n"
    esker.write("pipelines/t.x/feed.py", code)
    keys = {"schema_version": "1.0.0", "source": {"python": "feed.py:rows"}, "fields": FIELDS, "key": ["k"]}
    esker.pipeline("t.x", **keys)
    commit(esker)
    esker.pipeline("t.x", title="Ticks", **keys)
    esker.write("esker.yaml", "owner: acme\nvars: {unread: a}\n")
    assert counts(reviewed(esker)["t.x"]) == [0, 0, 0]
    esker.write("pipelines/t.x/feed.py", code.replace("'a'", "'b'"))
    assert reviewed(esker)["t.x"]["refetched"] == ["source"]


@pytest.mark.parametrize("source", [{"pipeline": "t.x"}, {"dataset": "acme/t.x"}])
def test_an_edit_reaches_what_reads_it(chain, source):
    mart(chain, source)
    commit(chain)
    chain.dataset(scaled(100), key=["k"])
    datasets = reviewed(chain)
    assert [(id, one["status"], one["changed_by_field"]) for id, one in datasets.items()] == [
        ("t.x", "changed", {"n": 2}),
        ("t.mart", "downstream", {"n": 2}),
    ]


def table(countries="aabbccddee", nulls=0, factor=1):
    rows = (f"{n},{country},{'' if n < nulls else (n + 1) * 12 * factor:}\n" for n, country in enumerate(countries))
    return "id,country,n\n" + "".join(rows)


@pytest.mark.parametrize(
    ("content", "key", "found"),
    [
        (table(nulls=1), ["id"], [("more_nulls", "n")]),
        (table("aabbccdddd"), ["id"], [("values_gone", "country")]),
        (table("aabbccdde"), ["id"], [("rows_gone", None)]),
        (table(factor=0.5), ["id"], [("rescaled", "n")]),
        (table(factor=2), [], [("rescaled", "n")]),
        (table(factor=1.75), [], []),
        (table("aabbccddeef", nulls=1, factor=1.75), ["id"], []),
    ],
)
def test_findings_at_their_thresholds(esker, content, key, found):
    fields = {"id": "integer", "country": "string", "n": {"type": "number", "required": False}}
    esker.dataset(fields, table(), key=key)
    commit(esker)
    esker.dataset(fields, content, key=key)
    assert [(one["name"], one["field"]) for one in reviewed(esker)["t.x"]["findings"]] == found


def test_the_version_gate_and_a_mart_that_breaks(chain):
    chain.push()
    chain.dataset({"k": "string", "count": {"type": "integer", "from": "n"}}, key=["k"])
    datasets = reviewed(chain, code=1)
    assert (steps(datasets["t.x"]), datasets["t.x"]["required_bump"]) == (["version"], "major")
    assert steps(datasets["t.mart"]) == ["build"]


def test_a_failure_blocks_what_reads_it_and_a_mended_one_passes(chain):
    chain.dataset(FIELDS, "k,n\na,oops\n", key=["k"])
    datasets = reviewed(chain, code=1)
    assert (steps(datasets["t.x"]), datasets["t.mart"]["blocked_by"]) == (["build"], ["t.x"])
    commit(chain)
    chain.dataset(FIELDS, ROWS, key=["k"])
    assert "does not build at the reference" in chain("review").out


def test_a_failing_fixture_and_an_invalid_file(chain):
    chain.write("pipelines/t.x/fixtures/raw_one.json", '{"k": "a", "n": 1}')
    chain.write("pipelines/t.x/fixtures/expected_one.json", '{"k": "a", "n": 1}')
    chain.dataset(scaled(2), key=["k"])
    assert steps(reviewed(chain, code=1)["t.x"]) == ["fixtures"]
    chain.write("pipelines/t.x/pipeline.yaml", "id: t.x\nfields: [\n")
    datasets = reviewed(chain, code=1)
    assert (steps(datasets["t.x"]), datasets["t.mart"]["blocked_by"]) == (["definition"], ["t.x"])


def test_new_renamed_and_deleted_pipelines(chain):
    chain.dataset({"z": "string"}, "z\nq\n", id="t.new")
    shutil.rmtree(chain.root / "pipelines/t.mart")
    summary = {id: (one["status"], counts(one)) for id, one in reviewed(chain).items()}
    assert summary == {"t.mart": ("deleted", [0, 2, 0]), "t.new": ("new", [1, 0, 0])}
    commit(chain)
    shutil.rmtree(chain.root / "pipelines/t.x")
    chain.dataset(FIELDS, ROWS, id="t.y", key=["k"])
    assert [(one["id"], one["renamed_from"], counts(one)) for one in reviewed(chain).values()] == [
        ("t.y", "t.x", [0, 0, 0])
    ]


def test_deleting_what_is_still_read_fails(chain):
    shutil.rmtree(chain.root / "pipelines/t.x")
    assert steps(reviewed(chain, code=1)["t.mart"]) == ["definition"]


@pytest.mark.parametrize("published", [True, False])
def test_an_unchanged_input_on_a_fresh_clone(esker, web, published):
    web.reply = lambda request: [{"k": "a", "n": len(web.requests)}]
    esker.dataset(FIELDS, file=f"{web.url}/a.json")
    mart(esker)
    commit(esker)
    if published:
        esker.push()
        shutil.rmtree(esker.root / "output")
    mart(esker, fields=scaled(1))
    assert {id: counts(one) for id, one in reviewed(esker).items()} == {"t.mart": [0, 0, 0]}
    assert len(web.requests) == 1


def test_a_project_in_a_subfolder_with_ignored_data(esker):
    project = Workspace(esker.root / "data")
    esker.write(".gitignore", "*.csv\n")
    esker.write("drop/in.csv", ROWS)
    git(esker, "init")
    git(esker, "commit", "--allow-empty", "--message", "Before the project")
    project.dataset(FIELDS, file="../../../drop/in.csv", key=["k"])
    assert reviewed(project)["t.x"]["status"] == "new"
    commit(project)
    assert reviewed(project) == {}
    project.dataset(scaled(2), file="../../../drop/in.csv", key=["k"])
    assert counts(reviewed(project)["t.x"]) == [0, 0, 2]


def test_an_incremental_pipeline_is_built_from_its_start(esker, web):
    web.reply = lambda request: [{"k": k, "n": n} for n, k in enumerate("ab", 1) if n > int(request.path[-1])]
    keys = {"file": web.url + "/a.json?after={{ since }}", "key": ["k"], "incremental": {"field": "n", "start": "0"}}
    esker.dataset(FIELDS, **keys)
    esker.push()
    commit(esker)
    esker.dataset(scaled(2), **keys)
    dataset = reviewed(esker)["t.x"]
    assert counts(dataset) == [0, 0, 2]
    assert "--full-refresh" in dataset["notes"][0]


def test_markdown_escapes_and_shows_rows_only_when_asked(chain):
    chain.write("pipelines/t.x/in.csv", ROWS + '"<b>x|`y`\n@team",7\n')
    report = chain("review", "--format", "markdown").out
    assert "| 🔵 | `t.mart` | downstream | 2 → 3 | 1 added |" in report
    assert r"[Sales \| board](https://example.org/a%20%28b%29)" in report
    assert "team" not in report
    report = chain("review", "--format", "markdown", "--samples", 1).out
    assert r"| <code>&lt;b&gt;x\|\`y\` @<!-- -->team</code> | `7` |" in report


def test_markdown_fits_a_comment(chain):
    chain.dataset(scaled(2), key=["k"])
    with chain.inside():
        document = api.review(samples=5)
    report = "\n".join(markdown(document.model_copy(update={"datasets": document.datasets * 1000})))
    assert 40_000 < len(report) < 50_000
    assert "do not fit" in report


def test_without_the_hub_the_version_is_checked_against_the_commit(chain, web):
    web.reply = lambda request: (403, {}, b"")
    chain.env["ESKER_HUB_URL"] = web.url
    fields = FIELDS | {"m": {"type": "integer", "from": "n"}}
    chain.dataset(fields, key=["k"])
    assert steps(reviewed(chain, code=1)["t.x"]) == ["version"]
    chain.dataset(fields, key=["k"], version="1.1.0")
    assert "the hub was not asked" in chain("review").out


def test_a_model_is_reviewed_and_an_experiment_in_output_is_not_read(chain):
    chain.dataset(FIELDS, key=["k"], publish=False)
    commit(chain)
    chain.dataset(scaled(9), key=["k"], publish=False)
    assert [counts(one) for one in reviewed(chain).values()] == [[0, 0, 2]] * 2
    chain("run", "t.x")
    chain.dataset(FIELDS, key=["k"], publish=False)
    mart(chain, fields=scaled(2))
    assert reviewed(chain, "--samples", 1)["t.mart"]["samples"]["changed"][0]["before"] == {"n": 1}


def test_pages_are_fetched_once(esker, web):
    web.reply = lambda request: [] if "page=3" in request.path else [{"k": request.path, "n": len(web.requests)}]
    keys = {"file": f"{web.url}/a", "key": ["k"], "source": {"paginate": {"by": "page", "param": "page"}}}
    esker.dataset(FIELDS, **keys)
    commit(esker)
    esker.dataset(FIELDS, title="Pages", **keys)
    assert (counts(reviewed(esker)["t.x"]), len(web.requests)) == ([0, 0, 0], 3)


def test_a_store_is_read_once(esker):
    store = fsspec.filesystem("memory")
    store.pipe("/review/a.csv", ROWS.encode())
    esker.dataset(FIELDS, file="memory://review/*.csv", key=["k"])
    commit(esker)
    esker.dataset(scaled(2), file="memory://review/*.csv", key=["k"])
    with mock.patch.object(stores, "download", wraps=stores.download) as download:
        assert counts(reviewed(esker)["t.x"]) == [0, 0, 2]
    store.rm("/review", recursive=True)
    assert download.call_count == 1
