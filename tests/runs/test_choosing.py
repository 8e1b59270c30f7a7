"""--select, --changed and --with-downstream."""

import pytest
from harness.git import commit, git

FIELDS = {"k": "string", "n": "integer"}


@pytest.fixture
def shop(esker):
    esker.write("esker.yaml", "owner: acme\nvars: {least: '0', unused: a}\n")
    esker.dataset(FIELDS, "k,n\na,1\n", id="shop.raw", tags=["feeds"])
    esker.write("pipelines/shop.mart/q.sql", "select k, n from source where n > {{ vars.least }}")
    esker.pipeline(
        "shop.mart", schema_version="1.0.0", source={"pipeline": "shop.raw"}, query_file="q.sql", fields=FIELDS
    )
    esker.write("pipelines/t.x/days/2025-01-01.csv", "k,n\nz,1\n")
    esker.dataset(FIELDS, file="days/{{ run_date }}.csv")
    commit(esker)
    return esker


def chosen(esker, *flags, code=0):
    return [tested["id"] for tested in esker.json("test", *flags, code=code)["pipelines"]]


def test_globs_and_downstream(shop):
    assert chosen(shop, "--select", "shop.*") == ["shop.mart", "shop.raw"]
    assert chosen(shop, "--select", "*.raw", "--select", "t.?") == ["shop.raw", "t.x"]
    assert chosen(shop, "shop.raw", "--with-downstream") == ["shop.raw", "shop.mart"]
    checked = shop.json("check", "--select", "*.raw", "--with-downstream")["datasets"]
    assert [verdict["id"] for verdict in checked] == ["shop.mart", "shop.raw"]


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        ("pipelines/shop.raw/pipeline.yaml", "id: ", "# A comment\n\nid:    ", []),
        ("pipelines/shop.mart/q.sql", " from", " -- why\nfrom", []),
        ("esker.yaml", "unused: a", "unused: b", []),
        ("esker.yaml", "'0'", "'1'", ["shop.mart"]),
        ("esker.yaml", "owner", "defaults: {strict: true}\nowner", ["shop.mart", "shop.raw", "t.x"]),
        ("pipelines/shop.mart/q.sql", ">", ">=", ["shop.mart"]),
        ("pipelines/shop.raw/in.csv", "1", "2", ["shop.raw"]),
        ("pipelines/t.x/days/2025-01-01.csv", "z", "y", ["t.x"]),
    ],
)
def test_what_counts_as_a_change(shop, file, old, new, changed):
    shop.write(file, (shop.root / file).read_text().replace(old, new))
    assert chosen(shop, "--changed", "HEAD") == changed


def test_filters_narrow_one_another_and_an_invalid_file_stops_only_its_own(shop):
    shop.write("pipelines/shop.raw/in.csv", "k,n\nb,2\n")
    shop.write("pipelines/t.x/pipeline.yaml", "id: t.x\nfeilds: {}\n")
    assert chosen(shop, "--changed", "HEAD", "--select", "shop.*") == ["shop.raw"]
    assert chosen(shop, "--changed", "HEAD", code=1) == ["shop.raw"]


def test_a_reference_that_is_missing(shop, tmp_path_factory):
    assert "git knows no commit called 'nope'" in shop("test", "--changed", "nope", code=1).err
    commit(shop)
    git(shop, "clone", "--depth=1", shop.root.as_uri(), clone := tmp_path_factory.mktemp("clone"))
    shop.root = clone
    assert "fetch-depth" in shop("test", "--changed", "HEAD^", code=1).err


def test_a_project_without_git(esker):
    assert "in a git repository" in esker("check", "--changed", "HEAD", code=1).err


def test_run_and_push_take_the_same_flags(shop):
    assert shop("run", "--changed", "HEAD").lines == ["  skipped · no pipeline was selected"]
    assert shop.json("push", "--select", "none.*")["runs"] == []
    shop.write("pipelines/shop.raw/in.csv", "k,n\nb,2\n")
    for flags in (["--changed", "HEAD"], ["--tag", "feeds"], ["shop.raw"]):
        runs = shop.json("run", *flags, "--with-downstream")["runs"]
        assert [run["pipeline"] for run in runs] == ["shop.raw", "shop.mart"]
    assert "in place of an ID" in shop("run", "t.x", "--select", "*", code=2).err
