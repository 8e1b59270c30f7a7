"""The static site, and both forms of the catalog in a real browser."""

from pathlib import Path

import pytest
from harness import declared
from playwright.sync_api import expect

import esker as library


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("form", ["live", "static"])
def test_search_open_and_download_in_a_browser(esker, hub, static, browser, form):
    hub.connect(esker).dataset({"k": "string"}, "k\n<script>alert(1)</script>\n", title="Rain", cadence="daily")
    esker.dataset({"k": "string"}, "k\na\n", id="t.y", title="Sun")
    esker.push()
    esker.push(id="t.y")
    esker("hub.site", "site", "--store", hub.store)
    root = hub.url if form == "live" else static

    page, requests, faults = browser.new_page(viewport={"width": 375, "height": 700}), [], []
    expect.set_options(timeout=30_000)
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.goto(f"{root}/")
    expect(page.locator(".card:visible")).to_have_count(2)
    page.get_by_role("searchbox").fill("RAIN")
    expect(page.locator(".card:visible h2")).to_have_text(["Rain"])
    page.get_by_role("link", name="Rain").click()
    expect(page.locator("#sample td")).to_have_text("<script>alert(1)</script>")
    expect(page.locator("#read")).to_contain_text(f'hub="{root}"')
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    with page.expect_download() as started:
        page.get_by_role("link", name="Download Parquet").click()
    assert Path(started.value.path()).read_bytes() == (esker.root / "output/t.x.parquet").read_bytes()

    expect(page.locator(".stats .pill")).to_have_text("Up to date")
    page.clock.set_fixed_time("2999-01-01T00:00:00Z")
    page.reload()
    expect(page.locator(".stats .pill")).to_have_text("Overdue")
    page.get_by_role("searchbox").fill("sun")
    page.keyboard.press("Enter")
    expect(page.locator(".card:visible h2")).to_have_text(["Sun"])
    assert not faults
    assert all(url.startswith(root) for url in requests)


def test_the_site_is_a_hub_that_follows_pushes_and_purges(esker, static):
    esker.dataset({"k": "string"}, "k\na\n")
    esker.push()
    assert esker("hub.site", "site").lines == ["  1 dataset · 5 pages · site"]
    esker.dataset({"k": "string"}, "k\nleaked\n", version="1.0.1")
    esker.push()
    assert esker.json("hub.site", "site")["pages"] == 7
    with esker.inside():
        assert declared(library.get("acme/t.x", hub=static)) == [("leaked",)]
    esker("pull", "acme/t.x@1.0.0+r1", "--hub", static)
    assert "acme/t.x" in esker("search", "--hub", static).out

    esker("yank", "acme/t.x@1.0.1+r2", "--reason", "oops", "--purge")
    esker("hub.site", "site")
    site = files(esker.root / "site")
    assert not [name for name, content in site.items() if b"leaked" in content]
    assert files(esker.root / "hub").items() <= site.items()
    assert "_esker.json" not in site
    esker("yank", "acme/t.x@1.0.0+r1", "--reason", "oops")
    esker("hub.site", "site")
    assert "No release of this dataset is live" in (esker.root / "site/acme/t.x/index.html").read_text()


def test_pages_can_be_laid_over_the_store(esker):
    esker.dataset({"k": "string"}, "k\na\n")
    esker.push()
    before = files(esker.root / "hub")
    esker.env["ESKER_WEB_URL"] = "https://data.example.org/hub/"
    esker("hub.site", "pages", "--pages-only")
    esker("hub.site", "hub")
    pages = files(esker.root / "pages")
    assert b"https://data.example.org/hub/acme/t.x/_releases/" in pages["acme/t.x/index.html"]
    assert files(esker.root / "hub").keys() == before.keys() | pages.keys()
    assert not before.keys() & pages.keys()
    esker("hub.verify")


def test_a_site_spares_another_hub_and_names_what_is_damaged(esker):
    assert "no hub at" in esker("hub.site", "site", code=1).err
    for id in ("t.x", "t.y"):
        esker.dataset({"k": "string"}, "k\na\n", id=id)
        esker.push(id=id)
    esker.env["ESKER_HUB_URL"] = "other"
    esker.push()
    before = files(esker.root / "other")
    assert "another hub's acme/t.x" in esker("hub.site", "other", "--store", "hub", code=1).err
    assert files(esker.root / "other") == before

    next(esker.root.glob("hub/acme/t.x/_releases/*/data.parquet")).write_bytes(b"cut")
    document = esker.json("hub.site", "site", "--store", "hub", code=1)
    assert (document["datasets"], document["unreadable"]) == (1, ["acme/t.x"])


def test_a_project_overrides_a_template(esker):
    esker.dataset({"k": "string"}, "k\na\n")
    esker.push()
    esker.write("templates/catalog/about.html", "<p>Ask {{ manifest.owner }}</p>")
    esker("hub.site", "site")
    assert "<p>Ask acme</p>" in (esker.root / "site/acme/t.x/index.html").read_text()
