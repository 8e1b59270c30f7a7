import json
import threading
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import lxml.html
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness.services import wait_until

from esker.contract.manifest import Manifest
from esker.server.catalog.facts import freshness_of
from esker.server.uploads import inspector
from esker.server.uploads.column_stats import column_profiles

MARKUP = "</title></svg><script>alert(1)</script><img src=x onerror=alert(2)>\"'"
BROWSER = {"Accept": "text/html"}


def page(hub, path):
    return lxml.html.fromstring(hub.http.get(path).raise_for_status().text)


def text(tree, id):
    return " ".join(tree.get_element_by_id(id).text_content().split())


def listed(tree):
    return tree.xpath("//li[@class='card'][not(@hidden)]/p[1]/text()")


def test_a_page_tells_what_a_dataset_is_and_how_it_changed(hub, esker):
    hub.connect(esker).dataset({"city": "string"}, "city\nOslo\n")
    esker.push()
    fields = {"city": "string", "mm": {"type": "integer", "required": False, "unit": "millimetres"}}
    about = {"title": "Rain", "description": "Rain by city.", "license": "CC0-1.0", "cadence": "daily"}
    esker.dataset(fields, "city,mm\nOslo,3\nOslo,\nBergen,9\nOslo,4\n", version="1.1.0", **about)
    esker.push()
    esker("yank", "acme/t.x@1.0.0+r1", "--reason", "too short")

    tree = page(hub, "/acme/t.x")
    for said in ("Rain by city.", "CC0-1.0", "Up to date", "just now", "first@example.org"):
        assert said in tree.text_content()
    for said in ("Oslo75%", "millimetres", "25% null", "9: 1 row"):
        assert said in text(tree, "fields")
    assert tree.xpath("//*[@id='sample']//tbody/tr[2]/td//text()") == ["Oslo", "null"]
    for said in ("additive field 'mm' added", "+3 · 4 rows", "yanked too short"):
        assert said in text(tree, "releases")
    assert "in.csv" in text(tree, "lineage")
    assert f'esker.get("acme/t.x@1.1.0+r2", hub="{hub.url}")' in text(tree, "read")
    for path in ("/", "/acme", "/acme/", "/acme/t.x", "/acme/t.x/", "/acme/t.x@1.1.0"):
        tree = page(hub, path)
        tree.make_links_absolute(hub.url + path)
        for link in {link for _, _, link, _ in tree.iterlinks()}:
            assert link.startswith(hub.url)
            assert hub.http.head(link).status_code == 200, (path, link)


@pytest.mark.parametrize("source", [{"dataset": "acme/t.up"}, {"pipeline": "t.up"}])
def test_the_graph_leads_through_upstream_datasets(hub, esker, source):
    hub.connect(esker).dataset({"k": "string"}, "k\na\n", id="t.up", file="first.csv")
    esker.push(id="t.up")
    esker.pipeline("t.x", schema_version="1.0.0", source=source, fields={"k": "string"})
    esker.push()
    graph = page(hub, "/acme/t.x").find_class("wide")[0]
    assert [box.find("text").text.split("/")[-1] for box in graph.iter("g")] == ["first.csv", "t.up", "t.x"]
    assert graph.xpath(".//a/@href") == ["../acme/t.up@1.0.0+r1"]


def test_search_and_owner_pages(hub, esker):
    assert "Nothing is published yet" in page(hub, "/").text_content()
    hub.connect(esker).dataset({"rainfall": "string"}, "rainfall\na\n", title="Wet Øresund")
    esker.dataset({"k": "string"}, "k\na\n", id="t.y", description="Dry days")
    esker.push()
    esker.push("--owner", "first", id="t.y")
    for path, found in {
        "/": ["acme/t.x", "first/t.y"],
        "/?q=øRESUND+wet": ["acme/t.x"],
        "/?q=rainf": ["acme/t.x"],
        "/?q=dry": ["first/t.y"],
        "/?q=dry+wet": [],
        "/first": ["first/t.y"],
    }.items():
        assert listed(page(hub, path)) == found
    missing = hub.http.get("/acme/t.z", headers=BROWSER)
    assert (missing.status_code, missing.headers["Content-Type"]) == (404, "text/html; charset=utf-8")

    (hub.store / "acme/t.x/_log/00000001.json").write_text("damaged")
    assert listed(page(hub, "/")) == ["first/t.y"]
    assert "left out: acme/t.x" in page(hub, "/").text_content()


def test_markup_stays_text(hub, esker):
    fields = {"k": {"type": "string", "description": MARKUP, "unit": MARKUP, "enum": [MARKUP]}}
    about = dict.fromkeys(("title", "description", "license", "attribution", "deprecated"), MARKUP)
    hub.connect(esker).dataset(fields, json.dumps([{"k": MARKUP}]), file="<b>.json", **about)
    esker.push()
    esker.dataset(fields, file="<b>.json", version="1.0.1", **about, homepage="javascript:alert(3)")
    esker.push()
    esker("yank", "acme/t.x@1.0.0+r1", "--reason", MARKUP)
    answers = [
        hub.http.get(path, params={"q": MARKUP}, headers=BROWSER) for path in ("/", "/acme/t.x", "/acme/<b onerror=1>")
    ]
    for answer in [*answers, hub.http.get("/acme")]:
        tree = lxml.html.fromstring(answer.text)
        for markup in tree.xpath("//script[@type='application/ld+json']"):
            assert json.loads(markup.text)["name"] == MARKUP
            assert "<" not in markup.text
            markup.drop_tree()
        assert not tree.xpath("//script[not(@src)] | //*[@onerror] | //*[starts-with(@href, 'javascript')]")
        assert "script-src 'self'" in answer.headers["Content-Security-Policy"]
    tree = page(hub, "/acme/t.x")
    assert tree.xpath("//h1/text()") == tree.xpath("//td//text()") == [MARKUP]


def test_a_profile_is_computed_once(start_hub, esker, monkeypatch):
    examined, examine = [], inspector.inspect_in_worker
    monkeypatch.setattr(
        inspector, "inspect_in_worker", lambda job, keep: examined.append(job) or examine(job, keep=keep)
    )
    hub = start_hub()
    hub.connect(esker).dataset({"k": "string"}, "k\na\n")
    esker.push()
    for server in (hub, hub, start_hub()):
        assert page(server, "/acme/t.x").xpath("//*[@id='sample']//td//text()") == ["a"]
    assert len(examined) == 1


def test_a_large_release_pushed_past_the_server_does_not_hold_up_its_page(hub, esker, monkeypatch):
    esker.env["ESKER_HUB_URL"] = str(hub.store)
    esker.dataset({"k": "string"}, "k\na\n")
    esker.push()
    may_finish = threading.Event()
    monkeypatch.setattr(inspector, "_SMALL_ROWS", 0)
    examine = inspector.inspect_in_worker
    monkeypatch.setattr(
        inspector, "inspect_in_worker", lambda job, keep: may_finish.wait(60) and examine(job, keep=keep)
    )
    assert "being computed" in text(page(hub, "/acme/t.x"), "fields")
    may_finish.set()
    wait_until(lambda: "0% null" in text(page(hub, "/acme/t.x"), "fields"))


def test_profiles_of_every_type_and_of_extreme_values(tmp_path):
    moment = datetime(2024, 1, 31, 9, 30, tzinfo=UTC)
    columns = {
        "integer": [-(2**63), 2**63 - 1, 0, None],
        "number": [-1.7e308, 1.7e308, 5e-324, None],
        "tiny": [0.0, 5e-324, 1e-323, None],
        "decimal": [Decimal("1.50"), Decimal("-123456.00"), Decimal("1.50"), None],
        "date": [date.min, date.max, date(2024, 1, 31), None],
        "datetime": [moment, moment, moment + timedelta(days=1), None],
        "list": [[], [1, 2], [None], None],
        "constant": [7, 7, 7, None],
        'odd " name': [1, 2, 3, None],
        "boolean": [True, True, False, None],
        "string": ["a" * 500, "b", "b", None],
        "object": [{"a": 1}, {"a": None}, {"a": 2}, None],
    }
    path = tmp_path / "k=[v]" / "data.parquet"
    path.parent.mkdir()
    pq.write_table(pa.table(columns | {"empty": pa.nulls(4, pa.int64())}), path)
    profiles = column_profiles(path, path.parent)
    assert {name: profile.nulls for name, profile in profiles.items()} == dict.fromkeys(columns, 1) | {"empty": 4}
    for name in list(columns)[:-1]:
        assert sum(bar.rows for bar in profiles[name].bins or profiles[name].top) == 3, name
    assert (profiles["decimal"].low, profiles["decimal"].high, profiles["decimal"].distinct) == (
        "-123,456.00",
        "1.50",
        2,
    )
    assert [(bar.label, bar.rows) for bar in profiles["boolean"].top] == [("true", 2), ("false", 1)]
    assert profiles["string"].top[1].label == "a" * 500

    pq.write_table(pa.table(columns).slice(0, 0), path)
    assert column_profiles(path, path.parent)["date"].nulls == 0


@pytest.mark.parametrize(
    ("cadence", "days", "late"),
    [("daily", 0.9, False), ("daily", 2.1, True), ("weekly", 6, False), (None, 9, None), ("nonsense", 9, None)],
)
def test_a_dataset_is_late_once_a_whole_period_is_missed(parcel, cadence, days, late):
    changed = {"cadence": cadence, "published_at": datetime.now(UTC) - timedelta(days=days)}
    freshness = freshness_of(Manifest.model_validate(parcel.manifest | changed), None)
    assert (freshness and freshness.late) is late
