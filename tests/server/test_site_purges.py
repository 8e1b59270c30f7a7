"""Purged rows leave a static site, also when the dataset is damaged, and when the site is in a bucket."""

import io
import json
import shutil
from urllib.parse import unquote, urljoin

import lxml.html
import pyarrow.parquet as pq
import pytest
from harness.archives import STORED, archived_keys, ref
from harness.releases import files_under, pulled
from playwright.sync_api import expect

FIELDS = {"day": "date", "who": "string", "n": "integer"}
SECRET = "leaked"


def push(esker, who, **keys):
    esker.dataset(FIELDS, f"day,who,n\n2024-01-01,{who},1\n2024-01-02,{who},2\n", key=["day", "who"], **keys)
    esker.push()


def leaks(files):
    def text(name, content):
        if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
            return str(pq.read_table(io.BytesIO(content)).to_pylist())
        return content.decode(errors="replace")

    return {name for name, content in files.items() if SECRET in text(name, content) or "_sources/" in name}


def damage(esker, name):
    entry = esker.root / "hub/acme/t.x/_log/00000002.json"
    folder = esker.root / "hub/acme/t.x/_releases" / json.loads(entry.read_text())["upload_id"]
    path = entry if name == "entry" else folder / name
    content = path.read_bytes()
    path.write_text("damaged")
    return lambda: path.write_bytes(content)


@pytest.mark.parametrize(("damaged", "was_exported"), [("data.parquet", False), ("entry", True)])
def test_a_damaged_dataset_loses_its_purged_rows(esker, static, browser, damaged, was_exported):
    push(esker, SECRET, keep_source=True)
    if was_exported:
        push(esker, "other")
    esker("hub.site", "site")
    before = leaks(files_under(esker.root / "site"))
    assert {f"{ref(1)}/index.html", f"{ref(1)}/data.csv", "acme/t.x/index.html"} <= before
    assert ({f"{ref(2)}/index.html", "_feed.atom"} if was_exported else {"acme/t.x/data.parquet"}) <= before
    if not was_exported:
        push(esker, "other")
    esker("yank", ref(1), "--reason", "private", "--purge")
    repair = damage(esker, damaged)
    assert "acme/t.x is left out" in esker("hub.site", "site", code=1).err
    assert not leaks(files_under(esker.root / "site"))
    assert not leaks(files_under(esker.root / ".esker/server"))
    with browser.new_page() as page:
        page.goto(f"{static}/{ref(1)}/")
        expect(page.locator("main")).to_contain_text("could not be read")
        page.get_by_role("link", name="See all datasets").click()
        expect(page.locator(".notice")).to_contain_text("left out: acme/t.x")

    repair()
    esker("hub.site", "site")
    assert not leaks(files_under(esker.root / "site"))
    assert pulled(esker, "acme/t.x", "--hub", static)[0][1] == "other"
    esker("hub.verify", "--store", "site")


def test_a_purge_reaches_a_site_that_already_has_the_damaged_release(esker):
    for who in (SECRET, "other"):
        push(esker, who)
    esker("hub.site", "site")
    esker("yank", ref(1), "--reason", "private", "--purge")
    damage(esker, "data.parquet")
    esker("hub.site", "site")
    assert not leaks(files_under(esker.root / "site"))
    assert pulled(esker, "acme/t.x", "--hub", "site")[0][1] == "other"


def test_a_damaged_dataset_loses_an_archive_that_holds_purged_rows(esker):
    shutil.copytree(STORED, esker.root / "hub")
    shutil.copytree(STORED, site := esker.root / "site")
    esker("yank", ref(1), "--reason", "private", "--purge")
    next(esker.root.glob("hub/acme/t.x/_archives/*/rows.parquet")).write_text("damaged")
    assert "only1" in archived_keys(site)
    esker("hub.site", "site", code=1)
    assert "only1" not in archived_keys(site)
    assert pulled(esker, ref(4), "--hub", "site")


def test_a_catalog_in_a_bucket(start_hub, esker, s3, serve, browser):
    """The live server reads the bucket, and then pages are uploaded over it, each time from an empty folder."""
    store, web = s3.new_hub(), serve()
    hub = start_hub(settings=json.dumps({"hub": store, "hub_options": s3.options}))
    prefix = store.removeprefix("s3://")

    def stored():
        return {name.removeprefix(f"{prefix}/"): content for name, content in s3.fs.cat(store, recursive=True).items()}

    def upload():
        hub.admin("hub.site", "pages", "--pages-only")
        s3.fs.pipe({f"{store}/{name}": content for name, content in files_under(hub.admin.root / "pages").items()})
        shutil.rmtree(hub.admin.root / "pages")

    def reply(request):
        """As S3 does, it has no folders, and reads a plus as a space."""
        name = unquote(request.path.replace("+", " "))
        kind = {"html": "text/html", "css": "text/css"}.get(name.rpartition(".")[2], "application/octet-stream")
        return (200, {"Content-Type": kind}, s3.fs.cat(store + name)) if s3.fs.isfile(store + name) else (404, {}, b"")

    web.reply = reply
    esker.write("esker.yaml", json.dumps({"owner": "acme", "hub": store, "hub_options": s3.options}))
    for who in (SECRET, "other"):
        push(esker, who)
    for path in (ref(2), "_feed.atom", f"{ref(1)}/rows?sort=n", f"{ref(1)}/data.csv"):
        assert SECRET in hub.http.get(f"/{path}").raise_for_status().text

    upload()
    with browser.new_page() as page:
        page.goto(f"{web.url}/index.html")
        page.get_by_role("link", name="t.x").click()
        expect(page.locator("#changes .headline")).to_have_text("2 added · 2 removed · 0 changed · 0 unchanged")
        page.locator("#changes").get_by_role("link", name="1.0.0+r1").click()
        expect(page.locator("#sample")).to_contain_text(SECRET)
        for link in {urljoin(page.url, link) for _, _, link, _ in lxml.html.fromstring(page.content()).iterlinks()}:
            assert page.request.get(link).status == 200, link
    assert pulled(esker, ref(2), "--hub", web.url)[0][1] == "other"

    assert "keep the purged rows until hub.site" in esker("yank", ref(1), "--reason", "private", "--purge").text
    assert f"{ref(1)}/data.csv" in leaks(stored())
    upload()
    assert not leaks(stored())
    hub.admin("hub.verify")
