"""`expr`, `where` and `query`, and the sandbox around them."""

from datetime import date
from decimal import Decimal

import duckdb
import pytest

MONEY = {"type": "decimal", "scale": 2}


def computed(esker, expr, field="string", *args, **keys):
    field = {"type": field} if isinstance(field, str) else field
    fields = {"n": {"type": "integer", "from": "count"}, "name": "string", "v": field | {"expr": expr}}
    esker.dataset(fields, 'n,count,name,1 Mo\n007,2,Ada," x "\n', **keys)
    return esker.build(*args)[0][-1]


@pytest.mark.parametrize(
    ("expr", "field", "expected"),
    [
        ("n", "string", "2"),
        ("raw.n", "string", "007"),
        ("raw.\"1 Mo\" || NAME.upper() || raw.n.trim('0')", "string", "xADA7"),
        ("list_transform([1, 2], lambda name: name * n)", {"type": "list", "items": "integer"}, [2, 4]),
        ("list_filter([1, 2, 3], x -> x > n)[1]", "integer", 3),
        ("'{\"a\": 5}'::json -> 'a'", "integer", 5),
        ("{kg: n, other: 1}", {"type": "object", "fields": {"kg": "number"}}, {"kg": 2.0}),
        ("2.01 / n", MONEY, Decimal("1.01")),
        ("-0.125", MONEY, Decimal("-0.13")),
        ("1e-9", MONEY, Decimal(0)),
        ("n * 1.5", "integer", 3),
        ("'31.01.2024'", "date", date(2024, 1, 31)),
        ("''", {"type": "string", "default": "none"}, "none"),
        ("name -- a comment", {"type": "string", "map": {"Ada": "Lovelace"}}, "Lovelace"),
        ("'$year; --'", "string", "$year; --"),
    ],
)
def test_expressions(esker, expr, field, expected):
    assert computed(esker, expr, field) == expected


def test_bound_values_stay_text(esker):
    esker.write("esker.yaml", "vars: {who: nobody, unused: x}\n")
    value = computed(esker, "$who || year($run_date)", "string", "--var", "who=o'); drop", "--run-date", "2031-05-06")
    assert value == "o'); drop2031"


def test_a_sources_null_values_do_not_touch_computed_numbers(esker):
    assert computed(esker, "n - 101", "integer", source={"null_values": ["-99"]}) == -99


@pytest.mark.parametrize(
    ("expr", "said"),
    [
        ("random()", "not allowed"),
        ("uuid()::varchar", "not allowed"),
        ("current_setting('threads')", "not allowed"),
        ("now()", "$run_date"),
        ("current_date", "$run_date"),
        ("age(date '2020-01-01')", "$run_date"),
        ("later.age()", "$run_date"),
        ("(select 1 from read_text('esker.yaml'))", "own row"),
        ("sum(n)", "own row"),
        ("lag(n) over ()", "own row"),
        ("unnest([1, 2])", "own row"),
        ("1; copy (select 1) to 'x'", "one SELECT"),
        ("1 from range(2)", "one expression"),
        ("1 where false", "one expression"),
        ("1 union select 2", "one expression"),
        ("n n2", "syntax error"),
        ("n +", "syntax error"),
        ("later", "not declared above"),
        ("nme", "raw.nme"),
        ("uper(name)", "upper"),
        ("raw.n + 1", "cast"),
        ("$nope", "vars"),
    ],
)
def test_validate_and_run_refuse_an_expression(esker, expr, said):
    esker.dataset(
        {"n": "integer", "name": "string", "v": {"type": "string", "expr": expr}, "later": "date"},
        "n,name,later\n1,a,2024-01-01\n",
    )
    (finding,) = esker("validate", code=1).lines
    assert finding.startswith("  pipelines/t.x/pipeline.yaml:10: ")
    assert said in finding
    assert said in esker.fails()


def test_every_function_that_duckdb_calls_volatile_is_refused(esker):
    sql = "SELECT DISTINCT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'"
    names = [name for (name,) in duckdb.connect().execute(sql).fetchall() if name != "error"]
    esker.dataset({f"f_{name}": {"type": "string", "expr": f"{name}()"} for name in names})
    assert esker("validate", code=1).out.count("is not allowed") == len(names) > 10


def test_an_expression_that_raises_makes_only_its_row_bad(esker):
    fields = {
        "k": "string",
        "n": {
            "type": "integer",
            "expr": "case when k = 'c' then error('no c') else raw.n::integer end",
            "required": False,
        },
        "twice": {"type": "integer", "expr": "coalesce(n, 0) * 2"},
    }
    esker.dataset(fields, "k,n\na,1\nb,x\nc,3\nd,\n")
    error = esker.fails()
    assert "2 of 4 rows" in error
    assert "line 3  n  \"Could not convert string 'x'" in error
    assert "line 4  n  'no c'" in error
    esker.dataset(fields, max_bad_rows=2)
    assert esker.build() == [("a", 1, 2), ("d", None, 0)]


def test_a_computed_fraction_is_no_integer(esker):
    esker.dataset({"n": "integer", "half": {"type": "integer", "expr": "n / 2"}}, "n\n3\n")
    assert "'1.5'" in esker.fails()


def test_where_skips_validation_but_hides_no_fault_in_what_it_reads(esker):
    fields = {"n": {"type": "integer", "hidden": True}, "big": {"type": "boolean", "expr": "n > 1"}, "day": "date"}
    esker.dataset(fields, "n,day\n1,total\n2,2024-01-31\n", where="big")
    assert "1 of 2 rows filtered" in esker("run", "t.x").err
    assert esker.build() == [(True, date(2024, 1, 31))]
    for cell, said in (("x", "is not an integer"), ("", "is missing")):
        esker.dataset(fields, f"n,day\n{cell},2024-01-31\n2,2024-01-31\n", where="big")
        assert said in esker.fails()
    esker.dataset(fields, where="n")
    assert "true or false" in esker.fails()


def joined(esker, query, fields, **keys):
    esker.write("pipelines/t.x/towns.csv", "Report\nk,Name\nb,Bern\na,Aarau\n")
    esker.write("pipelines/t.x/rain.csv", "k,mm\nb,9\na,1\nb,10\nb,NA\nb,9\n")
    sources = {"towns": {"url": "towns.csv"}, "rain": {"url": "rain.csv", "null_values": ["NA"]}}
    esker.pipeline("t.x", schema_version="1.0.0", sources=sources, query=query, fields=fields, **keys)


def test_a_query_is_sorted_and_points_at_a_derived_batch(esker):
    joined(
        esker,
        "select name, avg(mm::int) as mm from towns join rain using (k) group by 1;",
        {"name": "string", "mm": MONEY},
    )
    assert esker.build() == [("Aarau", Decimal(1)), ("Bern", Decimal("9.33"))]
    lineage = esker.lineage()
    *inputs, derived = lineage["batches"]
    assert derived["inputs"] == [batch["lineage_id"] for batch in inputs]
    assert set(esker.table()["esker_lineage_id"].to_pylist()) == {derived["lineage_id"]}
    assert esker.table()["esker_source_row"].null_count == 2
    assert lineage["columns"] == {"name": ["towns.name"], "mm": ["rain.mm"]}


def test_a_query_may_keep_each_rows_provenance(esker):
    joined(esker, "select mm, esker_lineage_id, esker_source_row from rain where mm::int > 5", {"mm": "integer"})
    assert esker.build() == [(9,), (9,), (10,)]
    assert esker.table()["esker_source_row"].to_pylist() == [1, 5, 3]
    assert set(esker.table()["esker_lineage_id"].to_pylist()) == {esker.lineage()["batches"][1]["lineage_id"]}


def test_provenance_does_not_spoil_distinct(esker):
    joined(esker, "select distinct * from rain where mm is not null", {"k": "string", "mm": "integer"})
    assert esker.build() == [("a", 1), ("b", 9), ("b", 10)]


def test_a_short_row_under_a_query_is_a_bad_row(esker):
    esker.dataset({"n": "integer"}, "k,v\na,1\nb\n", query="select count(k) + count(v) as n from source")
    assert "line 3" in esker.fails()


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("from 'esker.yaml'", "no table"),
        ("from read_csv('towns.csv')", "not allowed"),
        ("from query('select 1')", "not allowed"),
        ("from duckdb_settings()", "not allowed"),
        ("from pg_catalog.pg_settings", "no table"),
        ("from (with pg_settings as (select 1) select 1), pg_settings", "no table"),
        ("with pg_settings as (from pg_settings) from pg_settings", "no table"),
        ("from rain using sample 1", "random"),
        ("from rain tablesample 10%", "random"),
        ("select current_timestamp as k", "$run_date"),
        ("describe rain", "one SELECT"),
        ("create macro f() as 1", "one SELECT"),
        ("copy rain to 'out.csv'", "one SELECT"),
        ("select sum(mm) as k from rain", "cast them"),
        ("select mm from rain", "no column 'k'"),
        ("select k::int as k from rain", "Could not convert"),
    ],
)
def test_a_query_sees_only_its_sources(esker, query, said):
    joined(esker, query, {"k": "string"})
    assert said in esker.fails()


def test_recursive_queries_and_table_functions(esker):
    query = "with recursive t(n) as (select 1 union all select n + 1 from t where n < 2) "
    query += "select n + i as n from t, range(1) r(i)"
    joined(esker, query, {"n": "integer"})
    assert esker.build() == [(1,), (2,)]
