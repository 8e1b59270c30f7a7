"""What each release changed, on its page and in the feeds; and what search engines read."""

import json
import shutil
import threading
from datetime import datetime
from urllib.parse import urljoin, urlsplit

import lxml.etree
import lxml.html
from harness.archives import STORED, ref
from harness.releases import FIELDS, files_under, publish
from harness.services import wait_until

from esker.hub.backends.storage import StorageHub
from esker.server.catalog import data
from esker.server.rows import comparisons
from esker.server.uploads import inspector

ATOM = {"a": "http://www.w3.org/2005/Atom", "x": "http://www.w3.org/1999/xhtml"}


def entries(content):
    """A feed's entries, after checking what sections 3 and 4.1 of RFC 4287 require."""
    feed = lxml.etree.fromstring(content)
    found = feed.findall("a:entry", ATOM)
    for element in (feed, *found):
        (id,), (_,), (updated,) = (element.findall(f"a:{name}", ATOM) for name in ("id", "title", "updated"))
        assert urlsplit(id.text).scheme
        assert datetime.fromisoformat(updated.text).tzinfo
        assert len(element.findall("a:link[@rel='alternate']", ATOM)) == 1
    for entry in found:
        assert entry.findtext("a:author/a:name", namespaces=ATOM)
        assert len(entry.xpath("a:content[@type='xhtml'][count(*) = 1]/x:div", namespaces=ATOM)) == 1
    assert len({entry.findtext("a:id", namespaces=ATOM) for entry in found}) == len(found)
    return found


def titles(content):
    return [entry.findtext("a:title", namespaces=ATOM) for entry in entries(content)]


def lines(entry):
    return [line for block in entry.find("a:content/x:div", ATOM) for line in block.text.splitlines()]


def changes(hub, reference):
    page = lxml.html.fromstring(hub.http.get(f"/{reference}").raise_for_status().text)
    return " ".join(page.get_element_by_id("changes").text_content().split())


def count_comparisons(monkeypatch, before=lambda: None):
    jobs, answer = [], comparisons._WORKERS.answer
    monkeypatch.setattr(
        comparisons._WORKERS, "answer", lambda job, **more: (jobs.append(job), before(), answer(job, **more))[-1]
    )
    return jobs


def test_feeds_tell_releases_and_yanks_in_the_words_of_diff(start_hub, esker, monkeypatch):
    hub, jobs = start_hub(), count_comparisons(monkeypatch)
    assert titles(hub.http.get("/_feed.atom").content) == []
    hub.connect(esker).dataset(FIELDS, "k,n\na,1\nb,2\nsame,0\n", key=["k"])
    esker.push()
    wider = FIELDS | {"note": {"type": "string", "required": False}}
    esker.dataset(wider, "k,n,note\na,5,\n<b>&,3,x\nsame,0,y\n", key=["k"], version="1.1.0", title="Bell\a")
    esker.push()
    for content in ("k\na\na\n", "k\na\nb\n"):
        esker.dataset({"k": "string"}, content, id="t.y")
        esker.push("--owner", "first", id="t.y")
    esker("yank", "acme/t.x@1.0.0+r1", "--reason", "<i>wrong</i>")
    esker("yank", "acme/t.x@1.0.0+r1", "--undo")

    answer = hub.http.get("/_feed.atom")
    assert answer.headers["Content-Type"].startswith("application/atom+xml")
    listed = titles(answer.content)
    assert listed == [
        "acme/t.x@1.0.0+r1 was restored",
        "acme/t.x@1.0.0+r1 was yanked",
        "first/t.y@1.0.0+r2",
        "first/t.y@1.0.0+r1",
        "acme/t.x@1.1.0+r2: Bell\ufffd",
        "acme/t.x@1.0.0+r1",
    ]
    _, yank, keyless, _, keyed, first = found = entries(answer.content)
    assert (lines(yank), lines(first)) == (["Yanked: <i>wrong</i>"], ["First release: 3 rows"])
    assert lines(keyed)[0] == "1 added · 1 removed · 1 changed · 1 unchanged"
    for entry, pair in {keyed: (ref(1), "acme/t.x@1.1.0+r2"), keyless: (listed[3], listed[2])}.items():
        assert {line.strip() for line in esker("diff", *pair).lines if line.strip()} <= set(lines(entry))
    for entry in found:
        assert hub.http.get(entry.find("a:link", ATOM).get("href")).status_code == 200
    assert "no key is shared" in changes(hub, "first/t.y@1.0.0+r2")
    assert "only the fields that both releases have" in changes(start_hub(), "acme/t.x")

    hub.admin("hub.site", "site")
    for path, start in {"": "", "first/": "first/", "acme/t.x/": "acme/t.x@"}.items():
        wanted = [title for title in listed if title.startswith(start)]
        file = hub.admin.root / f"site/{path}_feed.atom"
        assert titles(hub.http.get(f"/{path}_feed.atom").content) == titles(file.read_bytes()) == wanted
        for href in lxml.etree.parse(file).xpath("//@href"):
            assert (file.parent / href.replace("%2B", "+")).is_file()
    assert len(jobs) == 2
    assert [hub.http.get(f"/{path}/_feed.atom").status_code for path in ("nobody", "acme/t.z")] == [404, 404]

    (hub.store / "acme/t.x/_log/00000004.json").write_text("damaged")
    assert titles(hub.http.get("/_feed.atom").content) == listed[2:4]


def test_a_private_hub_has_private_feeds(start_hub, esker):
    hub = start_hub(private=True)
    publish(hub.connect(esker), 1)
    for path in ("/_feed.atom", "/acme/_feed.atom", "/acme/t.x/_feed.atom", "/sitemap.xml"):
        assert hub.http.get(path).status_code == 401
        answer = hub.http.get(path, auth=("any", hub.token()))
        assert ("t.x" in answer.text, answer.headers["Cache-Control"]) == (True, "private, no-cache")
    assert hub.http.get("/_feed.atom").headers["WWW-Authenticate"].startswith("Basic ")


def test_a_purge_takes_its_rows_from_its_neighbours_and_the_caches(hub, esker):
    for value in ("first", "leaked", "x" * 5000 + "old", "x" * 5000 + "new"):
        hub.connect(esker).dataset({"k": "string", "v": "string"}, f"k,v\na,{value}\n", key=["k"])
        esker.push()
    assert "v first → leaked" in changes(hub, ref(2))
    assert "v leaked → xxx" in changes(hub, ref(3))
    assert f"v …{'x' * 30}old → …{'x' * 30}new" in changes(hub, ref(4))
    assert "leaked" in hub.http.get("/_feed.atom").text

    esker("yank", ref(2), "--reason", "private", "--purge")
    assert not [name for name, content in files_under(hub.admin.root).items() if b"leaked" in content]
    assert "cannot be compared with those of a purged release" in changes(hub, ref(3))
    for path in (ref(1), ref(2), ref(3), "acme/t.x", "_feed.atom"):
        assert "leaked" not in hub.http.get(f"/{path}").raise_for_status().text


def test_archived_releases_are_compared(hub):
    shutil.copytree(STORED, hub.store, dirs_exist_ok=True)
    assert "1 added · 2 removed · 1 changed · 198 unchanged" in changes(hub, ref(2))
    assert titles(hub.http.get("/acme/t.x/_feed.atom").content) == [ref(number) for number in (4, 3, 2, 1)]


def test_a_large_release_is_compared_in_the_background(hub, esker, monkeypatch):
    publish(hub.connect(esker), 1)
    may_finish = threading.Event()
    jobs = count_comparisons(monkeypatch, lambda: may_finish.wait(60))
    monkeypatch.setattr(inspector, "_SMALL_ROWS", 0)
    publish(esker, 2)
    wait_until(lambda: jobs)
    assert "still being compared" in changes(hub, ref(2))
    may_finish.set()
    wait_until(lambda: "n 1 → 2" in changes(hub, ref(2)))
    assert len(jobs) == 1


def test_a_comparison_over_its_limit_is_tried_again_only_when_the_limit_changes(start_hub, esker, monkeypatch):
    hub, jobs = start_hub(settings="limits: {comparison_time: 0s}\n"), count_comparisons(monkeypatch)
    for n in (1, 2):
        publish(hub.connect(esker), n)
    for _ in range(2):
        assert f"too many to compare here. New data, same schema For every change: esker diff {ref(1)} {ref(2)}" in (
            changes(hub, ref(2))
        )
    assert changes(hub, ref(2)).endswith(f"-o changes.csv --hub {hub.url}")
    assert len(jobs) == 1
    assert "limits.comparison_time" in hub.log[-1]
    assert "n 1 → 2" in changes(start_hub(), ref(2))


def test_a_large_hub_is_listed_once_for_many_dataset_pages(hub, esker, monkeypatch):
    listed, datasets = [], StorageHub.datasets
    monkeypatch.setattr(data, "_MANY_DATASETS", 0)
    monkeypatch.setattr(StorageHub, "datasets", lambda self: (listed.append(self), datasets(self))[-1])
    for n in (1, 2):
        publish(hub.connect(esker), n)
        listed.clear()
        for _ in range(3):
            hub.http.get("/acme/t.x").raise_for_status()
        assert len(listed) == 1


def test_search_engines_find_each_dataset(hub, esker):
    publish(hub.connect(esker), 1, license="https://example.org/terms")
    hub.admin("hub.site", "site")
    assert not (hub.admin.root / "site/sitemap.xml").exists()
    assert f"Sitemap: {hub.url}/sitemap.xml" in hub.http.get("/robots.txt").text
    addresses = lxml.etree.fromstring(hub.http.get("/sitemap.xml").content).xpath("//*[local-name()='loc']/text()")
    assert addresses == [urljoin(hub.url, path) for path in ("/", "/acme/t.x", "/acme")]
    (text,) = lxml.html.fromstring(hub.http.get(addresses[1]).text).xpath("//script[not(@src)]/text()")
    markup = json.loads(text)
    assert (markup["url"], markup["license"]) == (addresses[1], "https://example.org/terms")
    assert [each["name"] for each in markup["variableMeasured"]] == ["k", "n"]
    assert len(markup["description"]) >= 50
    assert hub.http.get(markup["distribution"][0]["contentUrl"]).content.startswith(b"PAR1")

    hub.admin.env["ESKER_WEB_URL"] = "https://data.example.org/hub"
    hub.admin("hub.site", "site")
    site = files_under(hub.admin.root / "site")
    assert b"<loc>https://data.example.org/hub/acme/t.x/index.html</loc>" in site["sitemap.xml"]
    assert b'href="https://data.example.org/hub/acme/t.x@1.0.0%2Br1/index.html"' in site["_feed.atom"]
