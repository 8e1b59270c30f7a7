"""Query files, `validate` against upstream fields, and `trace` through a query."""

import pytest

from esker.config.definition import definition_of
from esker.config.project import find_project
from esker.config.registry import Registry

FIELDS = {"item": "string", "qty": "integer"}
SQL = "pipelines/a.report/report.sql"


@pytest.fixture
def shop(esker):
    esker.write("esker.yaml", 'owner: acme\nvars: {wanted: "o\'ring", unused: x}\n')
    esker.dataset(FIELDS, "item,qty\nnut,2\no'ring,5\n", id="t.stock", key=["item"])
    report(esker, query_file="report.sql")
    return esker


def report(esker, **keys):
    source = {} if "sources" in keys else {"source": {"pipeline": "t.stock"}}
    esker.pipeline("a.report", **{"schema_version": "1.0.0", "fields": FIELDS, "key": ["item"], **source, **keys})


def test_a_query_file_is_a_template_whose_values_stay_text(shop):
    shop.write(SQL, "{# it's one item #}\r\nselect * from source where item = '{{ vars.wanted }}';\r\n")
    shop("run", "a.report", "--with-upstream")
    assert shop.table("a.report")["qty"].to_pylist() == [5]


@pytest.mark.parametrize("fault", ["{{ env.HOME }}", "{{ vars.lost }}", "{% fi %}", "amount", "random()", "1 +* )"])
def test_an_error_points_into_the_query_file(shop, fault):
    shop.write(SQL, f"select item,\n\n  {fault} as qty\nfrom source")
    assert f"{SQL}:3" in shop("validate", code=1).text
    assert f"{SQL}:3" in shop("run", "a.report", "--with-upstream", code=1).text


@pytest.mark.parametrize(
    ("keys", "word"),
    [
        ({"fields": {**FIELDS, "qty": {"type": "integer", "from": "amount"}}}, "amount"),
        ({"fields": {**FIELDS, "qty": {"type": "integer", "expr": "raw.amount + 1"}}}, "amount"),
        ({"fields": {**FIELDS, "qty": {"type": "integer", "expr": "raw.item + 1"}}}, "VARCHAR"),
        ({"query": "select item from source"}, "qty"),
        (
            {
                "sources": {"s": {"pipeline": "t.stock"}, "f": {"url": "f.csv"}},
                "query": "select item, s.amount as qty from s join f using (item)",
            },
            "amount",
        ),
    ],
)
def test_validate_binds_to_the_upstream_fields(shop, keys, word):
    report(shop, **keys)
    assert word in shop("validate", code=1).text


def test_validate_passes_what_binds(shop):
    report(shop, fields={"item": {"type": "string", "from": "Item"}, "qty": {"type": "integer", "expr": "raw.qty + 1"}})
    shop("validate")
    sources = {"s": {"pipeline": "t.stock"}, "f": {"url": "f.csv"}}
    report(shop, sources=sources, query="select item, qty * length(note) as qty from s join f using (item)")
    shop("validate")


@pytest.mark.parametrize(
    ("sql", "traced"),
    [
        ("select item, qty * 2 as qty from source where qty > 2", True),
        ("with a as (select * from source), b as (select item, qty from a) select * from b order by qty", True),
        ("select max(item) as item, sum(qty) as qty from source", False),
        ("select item, sum(qty) over () as qty from source", False),
        ("select item, length(source::text) as qty from source", False),
    ],
)
def test_trace_goes_through_a_query_that_keeps_its_rows(shop, sql, traced):
    shop.write(SQL, sql)
    shop.push(id="t.stock")
    shop.push(id="a.report")
    assert ("in.csv" in shop("trace", "acme/a.report", "--key", "o'ring").out) == traced


def test_a_traced_query_reads_dates_by_the_proof_of_all_its_files(esker):
    esker.dataset({"day": "date"}, file="*.csv", query="select day from source")
    esker.write("pipelines/t.x/a.csv", "day\n01/02/2025\n")
    esker.write("pipelines/t.x/b.csv", "day\n13/02/2025\n")
    esker("run", "t.x")
    assert [day.month for day in esker.table()["day"].to_pylist()] == [2, 2]


def test_a_definition_ignores_comments_and_unused_vars(shop):
    report(shop, query_file="report.sql", source={"pipeline": "t.stock", "transform": "fix.py:fix"})

    def digest(sql="select '{{ vars.wanted }} a'", helper="N = 1", **variables):
        shop.write(SQL, sql)
        shop.write("pipelines/a.report/fix.py", "from helper import N")
        shop.write("pipelines/a.report/helper.py", helper)
        project = find_project(shop.root, variables)
        return definition_of(project, Registry(project).get("a.report")).digest

    assert digest() == digest("-- why\nselect\n  '{{ vars.wanted }} a'", "N=1  # why", unused="y")
    assert len({digest(), digest("select '{{ vars.wanted }}  a'"), digest(helper="N = 2"), digest(wanted="y")}) == 4


def test_new_drafts_a_pipeline_from_a_query(shop):
    shop.dataset({"item": "string", "cents": "integer"}, "item,cents\nnut,30\n", id="t.prices", publish=False)
    shop.push(id="t.stock")
    arguments = ("new", "t.worth", "--query", "worth.sql", "--input", "s=t.stock", "--input", "p=t.prices")
    shop.write("worth.sql", "select item,\nprice from s")
    assert "worth.sql:2" in shop(*arguments, code=1).err
    assert not (shop.root / "pipelines/t.worth").exists()
    shop.write("worth.sql", "select item, sum(qty * cents) as worth from s left join p using (item) group by item")
    drafted = shop.json(*arguments)
    assert (drafted["fields"], drafted["key"]) == ({"item": "string", "worth": "integer"}, ["item"])
    shop("push", "t.worth")
    assert shop.table("t.worth")["worth"].to_pylist() == [60, None]
    shop("new", "t.other", "--query", "worth.sql", code=2)


def test_a_request_parameter_called_query_is_not_taken_for_sql(shop):
    def digest(text):
        report(shop, source={"url": "http://127.0.0.1/search", "url_params": {"query": text}})
        project = find_project(shop.root)
        return definition_of(project, Registry(project).get("a.report")).digest

    assert len({digest("2020--2024"), digest("2020--2025"), digest("a-b"), digest("a -b")}) == 4
