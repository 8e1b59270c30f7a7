import pytest

from esker.support.errors import ConfigError

WEB = "https://data.example/api"


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ({"url": "a.csv", "python": "a.py:f"}, "exactly one of"),
        ({"url": "a.csv.gz", "records": "data"}, "records: applies only to json, xml"),
        ({"url": "a.zip", "member": "*.json", "delimiter": ";"}, "delimiter: applies only to csv"),
        ({"url": WEB, "format": "parquet", "trim": False}, "trim: applies only"),
        ({"url": "a.csv", "headers": {"A": "b"}}, "headers: applies only to an http(s) url"),
        ({"url": WEB, "storage_options": {"anon": True}}, "applies only to an fsspec url"),
        ({"python": "a.py:f", "format": "csv"}, "format: applies only to a url"),
        ({"python": "a.py"}, "file.py:function"),
        ({"url": "a.csv", "encoding": "klingon"}, "not an encoding"),
        ({"url": "a.csv", "delimiter": "semicolon"}, "not one character"),
        ({"url": "a.csv", "delimiter": '"'}, "must differ"),
        ({"url": "a.csv", "header_rows": 0}, "needs column_names"),
        ({"url": "a.csv", "column_names": ["a", "a"]}, "'a' twice"),
        ({"url": "a.csv", "decimal_mark": ",", "thousands_mark": ","}, "same as decimal_mark"),
        ({"url": "a.xlsx", "sheet": "a", "sheet_number": 1}, "not both"),
        ({"url": WEB, "method": "DELETE"}, "not GET"),
        ({"url": WEB, "method": "GET", "json_body": {"a": 1}}, "method: POST"),
        ({"url": WEB, "auth": {"password": "x"}}, "{bearer} or {user, password}"),
        ({"url": WEB, "rate_limit": "fast"}, "10/s"),
        ({"url": WEB, "paginate": {"by": "cursor", "next": "a"}}, "needs `param`"),
        ({"url": WEB, "paginate": {"by": "link_header", "start": 1}}, "does not apply"),
        ({"url": "a.csv", "unpivot": {"match": "("}}, "not a regular expression"),
        ({"url": "a.csv", "unpivot": {"name": "value"}}, "a name of its own"),
        ({"url": "a.csv", "for_each": {"y": {"from": 1}}}, "{from, to}"),
        ({"url": "a.csv", "for_each": {"y": {"from": 2, "to": 1}}}, "from is after to"),
        ({"url": "a.csv", "for_each": {"y": [1, 1]}}, "twice"),
        ({"url": "a.csv", "for_each": {"y": ["{{ env.Y }}"]}}, "env holds secrets"),
        ({"url": "{{ yaer }}.csv", "for_each": {"year": [1]}}, "did you mean 'year'"),
        ({"url": WEB, "headers": {"A": "{{ env.A"}}, "not a valid template"),
    ],
)
def test_an_option_that_cannot_work_is_refused_at_its_line(read, source, said):
    with pytest.raises(ConfigError) as caught:
        read.reading("a", **source)
    assert said in str(caught.value)
    assert caught.value.where.line > 3


def test_an_address_that_is_all_template_may_be_of_any_kind(read):
    reading = read.reading(
        "a", url="{{ vars.base }}/a", headers={"A": "{{ since }}"}, delimiter="tab", rate_limit="9/5m"
    )
    assert reading.source.delimiter == "\t"
