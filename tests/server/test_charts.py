"""The chart over time: which rows it draws, and what it says about those that it leaves out."""

import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise

import lxml.html
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esker.server.catalog.axes import DAY, time_ticks, value_ticks
from esker.server.uploads.column_stats import column_profiles

OPTIONAL = {"type": "decimal", "scale": 1, "required": False, "unit": "mm"}


def charted(esker, fields, rows, key):
    """The static page's chart, or None."""
    esker.dataset(fields, json.dumps([dict(zip(fields, row, strict=True)) for row in rows]), file="in.json", key=key)
    esker.push()
    assert not esker("hub.site", "site").err
    return lxml.html.parse(esker.root / "site/acme/t.x/index.html").getroot().get_element_by_id("chart", None)


def figures(figure):
    return {
        table.findtext("caption"): [tuple(cell.text for cell in row) for row in table.find("tbody")]
        for table in figure.iter("table")
    }


def caption(figure):
    return " ".join(figure.find_class("caption")[0].text_content().split())


def path(figure, series=1):
    return figure.xpath(f".//g[@class='line s{series}']/path[not(@class)]/@d")[0]


def test_the_largest_series_are_drawn_as_they_are_and_counted(esker):
    fields = {"day": "date", "place_code": "string", "place_name": "string", "height": "integer", "rain": OPTIONAL}
    rows = [(f"2024-01-0{day}", f"P{n}", f"Place {n}", n, n * day) for n in range(1, 8) for day in (5, 4, 3, 2, 1)]
    rows[-3] = ("2024-01-03", "P7", "Place 7", 7, None)
    rows[-6] = ("2024-01-01", "P6", "Renamed", 6, 6)
    rows += [("2024-01-01", "once", "Once", 9000, 9000)]
    chart = charted(esker, fields, rows, ["place_code", "day"])
    assert chart.xpath(".//label/text()") == ["rain", "height"]
    rain = chart.find(".//figure")
    assert rain.find("figcaption").text_content() == "rain (mm)"
    assert list(figures(rain)) == ["P6", "Place 7 (P7)", "Place 5 (P5)", "Place 4 (P4)", "Place 3 (P3)"]
    assert [value for _, value in figures(rain)["Place 7 (P7)"]] == ["7.0", "14.0", "null", "28.0", "35.0"]
    assert rain.xpath(".//svg[@class='y']/text/text()") == ["0", "10", "20", "30", "40"]
    assert path(rain, 2) == "M0 82.5L25 65M75 30L100 12.5"
    assert caption(rain).startswith("5 of 8 series, one for each place_code")
    assert "breaks at nulls" in caption(rain)
    assert "Thinned" not in caption(rain)


def test_periods_of_two_frequencies_are_two_lines_and_missing_years_a_gap(esker):
    years = [(str(year), 100 + year % 10) for year in (1990, 1991, 1992, 1993, 2020, 2021)]
    chart = charted(esker, {"p": "period", "n": "integer"}, [*years, ("2021-Q1", 1), ("2020-Q4", 2)], ["p"])
    assert figures(chart) == {
        "yearly": [(year, str(n)) for year, n in years],
        "quarterly": [("2020-Q4", "2"), ("2021-Q1", "1")],
    }
    assert path(chart).count("M") == 2
    assert caption(chart).startswith("Both series, one for each frequency")


def test_a_long_line_keeps_its_extremes_and_says_that_it_is_thinned(esker):
    start = datetime(2024, 1, 1, tzinfo=UTC)
    values = {1234: 900.5, 4321: -900.25} | dict.fromkeys(range(2000, 2500))
    rows = [(f"{start + timedelta(minutes=n):%Y-%m-%dT%H:%M:%SZ}", values.get(n, n % 7 / 2)) for n in range(6000)]
    chart = charted(esker, {"at": "datetime", "v": {"type": "number", "required": False}}, rows, ["at"])
    drawn = figures(chart)["v"]
    as_text = [(at, json.dumps(value)) for at, value in rows]
    assert set(drawn) <= set(as_text)
    assert len(drawn) <= 1000
    assert {as_text[n] for n in (0, 1234, 4321, 5999)} <= set(drawn)
    assert f"Thinned to {sum(value != 'null' for _, value in drawn)} of 5,500 values" in caption(chart)
    assert path(chart).count("M") == 2
    assert "in UTC" in chart.text_content()


def test_extreme_values_and_names_that_the_queries_use(esker):
    fields = {"t": "date", "s0": "datetime", "v": "number", "rank": "integer", "label": {**OPTIONAL, "precision": 38}}
    fields |= {f"n{n}": "integer" for n in range(15)}
    wide, at = "9" * 36, "2024-01-01T00:00:00Z"
    rows = [
        (str(date.min), at, -1.7e308, 2**63 - 1, f"{wide}.1", *[1] * 15),
        (str(date.max), at, 1.7e308, 2**63 - 2, f"{wide}.2", *[1] * 15),
    ]
    chart = charted(esker, fields, rows, ["t", "s0"])
    v, rank, label, *_ = chart.iter("figure")
    assert figures(v) == {"v": [("0001-01-01", "-1.7e+308"), ("9999-12-31", "1.7e+308")]}
    assert figures(rank)["rank"][0][1] == "9223372036854775807"
    assert (path(rank), path(label)) == ("M0 0L100 100", "M0 100L100 0")
    assert "2 numeric fields have no chart" in chart.text_content()


def test_integer_years_are_charted_and_a_small_overshoot_adds_no_step(esker):
    rows = [(1880, -1), (1881, 200), (1882, 410)]
    fields = {"year": "integer", "middle": "number", "n": "integer"}
    chart = charted(esker, fields, [(year, year + 0.5, n) for year, n in rows], ["year"]).find(".//figure")
    assert figures(chart) == {"n": [(str(year), str(n)) for year, n in rows]}
    assert chart.xpath(".//svg[@class='y']/text/text()") == ["0", "100", "200", "300", "400"]
    assert chart.xpath(".//g[@class='tick']/text/text()") == ["1880", "1881", "1882"]
    assert path(chart) == "M0 100L50.07 51.09L100 0"


@pytest.mark.parametrize(("name", "first"), [("shop", 1880), ("year", 1)])
def test_other_integers_are_not_years(esker, name, first):
    assert charted(esker, {name: "integer", "n": "integer"}, [(first, 1), (first + 1, 2)], [name]) is None


def test_regular_dates_fill_their_bins_evenly_and_an_estimate_has_two_digits(tmp_path):
    steps = range(72)
    columns = {
        "years": [date(1950 + n, 1, 1) for n in steps],
        "quarter_ends": [date(2000 + n // 4, n % 4 * 3 + 1, 1) - timedelta(days=1) for n in steps],
        "months": [date(2000 + n // 12, n % 12 + 1, 15) for n in steps],
        "weeks": [date(1969, 6, 1) + timedelta(weeks=n) for n in steps],
    }
    pq.write_table(pa.table(columns).slice(0, 66), path := tmp_path / "data.parquet")
    for name, stats in column_profiles(path, tmp_path).items():
        assert [bar.rows for bar in stats.bins] == [3] * 22, name
    pq.write_table(pa.table({"n": range(54_321)}), path)
    stats = column_profiles(path, tmp_path)["n"]
    assert stats.estimated
    assert stats.distinct in range(40_000, 54_321, 1000)


def test_bounds_hold_every_period_and_distinct_values_are_told_apart(esker):
    fields = {"p": "period", "q": "period", "n": {"type": "decimal", "scale": 0, "precision": 38}, "z": "number"}
    rows = [("2020-Q1", "2020", 0, "-0.0"), ("2020", "2020-Q1", -1, "0"), ("2021", "2020", 0, "0")]
    chart = charted(esker, fields, [*rows, ("2021-Q2", "2020-01", 0, "0")], ["p"])
    covers, _, _, *shown = (
        " ".join(each.text_content().split())
        for each in chart.xpath("//*[@class='covers'] | //*[@id='fields']/div[contains(@class, 'field')]")
    )
    assert covers == "Covers 2020 to 2021 by p"
    assert shown[0].endswith("3 distinct 0% null within 2020")
    assert "2 distinct" in shown[1]
    assert shown[2].endswith("always 0")


@pytest.mark.parametrize("key", [["k"], ["k", "day"]])
def test_there_is_no_chart_without_a_line_to_draw(esker, key):
    rows = [("a", "2024-01-01", 1), ("b", "2024-01-02", 2)]
    assert charted(esker, {"k": "string", "day": "date", "n": "integer"}, rows, key) is None


def test_a_profile_of_an_older_shape_is_made_again(esker):
    rows, fields = [("2024-01-01", 1), ("2024-01-02", 2)], {"day": "date", "n": "integer"}
    before = figures(charted(esker, fields, rows, ["day"]))
    (profile,) = esker.root.glob(".esker/server/profiles/*.json")
    profile.write_text('{"profile_version": 1, "columns": {}, "sample": [["a"]], "origins": [], "sources": {}}')
    assert figures(charted(esker, fields, rows, ["day"])) == before


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.integers(-50, 50), min_size=2, max_size=2))
def test_value_ticks_cover_the_values_and_say_where_they_are(ends):
    low, high = sorted(Decimal(str(end)) for end in ends)
    ticks = value_ticks(low, high)
    assert ticks[0][0] <= low <= high <= ticks[-1][0]
    assert 2 <= len(ticks) <= 7
    spelt = str.maketrans({"−": "-", ",": "", "M": "e6", "B": "e9", "T": "e12"})
    assert all(Decimal(label.translate(spelt)) == value for value, label in ticks)


@given(st.integers(-700_000, 1_000_000), st.integers(1, 100) | st.integers(1, 1_900_000))
def test_any_span_of_days_has_a_few_ticks_on_whole_days(first, days):
    ticks = [instant for instant, _ in time_ticks(first * DAY, (first + days) * DAY, DAY)]
    assert 2 <= len(ticks) <= 8
    assert first * DAY <= ticks[0]
    assert ticks[-1] <= (first + days) * DAY
    assert all(earlier < later and not later % DAY for earlier, later in pairwise(ticks))
