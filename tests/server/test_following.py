"""A reader follows releases and lineage in a real browser: on the live server, a static site, and under npx serve."""

import hashlib
import json
import subprocess
from pathlib import Path

import httpx
import pytest
from harness import Workspace, declared, free_port
from harness.releases import FIELDS, publish
from harness.server import running
from harness.services import find_program, wait_until
from playwright.sync_api import expect

MARKUP = "Rain </script><script>alert(1)</script> <!--"
NOTE = {"note": {"type": "string", "required": False}}


def derive(esker, id, *flags, **sources):
    query = "select * from " + " natural join ".join(sources)
    esker.pipeline(id, schema_version="1.0.0", sources=sources, query=query, fields=FIELDS, key=["k"])
    esker.push(*flags, id=id)


def push(esker, id, content, *flags, fields=FIELDS, **keys):
    esker.dataset(fields, content, id=id, key=["k"], **keys)
    esker.push(*flags, id=id)


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """A hub where t.join was made from three inputs, which have all moved on since, and its static site."""
    with running(tmp_path_factory.mktemp("hub")) as hub:
        esker = hub.connect(Workspace(tmp_path_factory.mktemp("project")))
        push(esker, "t.input", "k,n\na,1\nb,2\n")
        push(esker, "t.yanked", "k,n\na,1\n", "--owner", "first")
        push(esker, "t.purged", "k,n\na,1\nz,26\n")
        others = {"b": {"dataset": "first/t.yanked"}, "c": {"dataset": "acme/t.purged"}}
        derive(esker, "t.join", a={"pipeline": "t.input"}, **others)
        derive(esker, "t.second", a={"dataset": "acme/t.join"})
        derive(esker, "t.third", a={"dataset": "acme/t.second"})
        push(esker, "t.input", None, title="Retitled")
        push(esker, "t.input", "k,n\na,7\n", "--force-major", version="2.0.0", title="Retitled")
        esker("yank", "first/t.yanked@1.0.0+r1", "--reason", "wrong units")
        esker("yank", "acme/t.purged@1.0.0+r1", "--reason", "private", "--purge")

        push(esker, "t.x", "k,n\na,1\nb,2\n")
        push(esker, "t.x", "k,n,note\na,9,x\n", fields=FIELDS | NOTE, version="1.1.0")
        esker("yank", "acme/t.x@1.1.0+r2", "--reason", "too soon")
        push(esker, "t.x", "k,n\na,5\nc,3\n", version="1.2.0", title=MARKUP, cadence="daily")
        hub.admin("hub.site", "site")
        hub.publisher = esker
        yield hub


@pytest.fixture(scope="module")
def npx_serve(story):
    """The address of the site, as npm's serve gives it."""
    address = f"127.0.0.1:{free_port()}"
    command = [find_program("serve"), "--no-clipboard", "--listen", f"tcp://{address}", "site"]
    env = story.admin.env | {"NO_UPDATE_CHECK": "1"}

    def answers():
        try:
            return httpx.get(f"http://{address}", trust_env=False)
        except httpx.TransportError:
            return None

    with subprocess.Popen(command, cwd=story.admin.root, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(answers)
            yield f"http://{address}"
        finally:
            process.kill()


@pytest.fixture(params=["live", "static"])
def root(request, story, esker):
    if request.param == "live":
        return story.url
    (esker.root / "site").symlink_to(story.admin.root / "site")
    return request.getfixturevalue("static")


@pytest.fixture
def page(browser):
    """A page that must meet no error and run no user's script."""
    expect.set_options(timeout=30_000)
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        yield page
    assert not faults


def box(page, name):
    return page.locator(".graph.wide g", has=page.get_by_text(name, exact=True))


def shown(page):
    """The version and release that the page is about."""
    return page.locator(".crumbs .pill")


def test_lineage_leads_to_the_releases_that_were_used(page, root):
    page.goto(f"{root}/acme/t.third/")
    expect(box(page, "t.join").locator(".more")).to_have_count(1)
    expect(box(page, "t.second").locator(".more")).to_have_count(0)
    box(page, "t.join").click()

    expect(box(page, "t.input")).to_contain_text("1.0.0+r1")
    expect(page.locator(".graph.wide .mark")).to_have_text(["yanked", "purged"])
    expect(box(page, "t.purged").locator(".mark")).to_have_text("purged")
    box(page, "first/t.yanked").click()
    expect(page.locator(".standing")).to_contain_text("wrong units")
    page.go_back()
    box(page, "t.input").click()
    expect(shown(page)).to_have_text("1.0.0+r1")
    expect(page.locator("#sample td")).to_have_text(["a", "1", "b", "2"])

    page.locator(".crumbs").get_by_role("link", name="t.input").click()
    expect(shown(page)).to_have_text("2.0.0+r3")
    expect(page.locator("#readers li")).to_have_text(["t.join acme/t.join@1.0.0+r1, from 1.0.0+r1"])
    page.locator("#readers").get_by_role("link", name="t.join").click()
    expect(page.locator("#readers a").first).to_have_text("t.second")
    page.goto(f"{root}/acme/t.purged/")
    expect(page.locator("#readers li")).to_contain_text(["t.join"])


@pytest.mark.filterwarnings("ignore:.*is superseded")
def test_the_python_snippet_gives_the_rows_of_its_page(page, root, esker):
    page.goto(f"{root}/acme/t.x@1.0.0/")
    expect(page.locator("#sample td")).to_have_text(["a", "1", "b", "2"])
    snippet, names = page.locator(".snippet", has_text="import esker").locator("pre").text_content(), {}
    with esker.inside():
        exec(snippet, names)
    assert declared(names["table"]) == [("a", 1), ("b", 2)]


def test_a_release_is_compared_with_the_one_that_readers_had(page, root):
    page.goto(f"{root}/acme/t.x/")
    markup = json.loads(page.locator("script[type='application/ld+json']").text_content())
    assert (markup["@type"], markup["name"], markup["version"]) == ("Dataset", MARKUP, "1.2.0+r4")
    shown(page).click()
    changes = page.locator("#changes")
    expect(changes.locator("header")).to_contain_text("since 1.0.0+r1")
    expect(changes.locator(".headline")).to_have_text("1 added · 1 removed · 1 changed · 0 unchanged")
    expect(changes.locator("td")).to_have_text(["a", "n 1 → 5", "c", "3", "b", "2"])
    expect(page.locator(".release").first).to_contain_text("Same schema as 1.0.0")
    expect(page.get_by_text("breaking")).to_have_count(0)
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    for link in (page.locator("link[type='application/atom+xml']"), page.get_by_role("link", name="Feed")):
        assert "acme/t.x@1.1.0+r2 was yanked" in page.request.get(link.evaluate("link => link.href")).text()


def test_a_page_with_no_live_release_gives_the_reason(page, root):
    assert page.goto(f"{root}/first/t.yanked/").status == 200
    expect(page.locator(".standing")).to_contain_text("wrong units")
    expect(page.locator(".standing")).to_contain_text("No release of this dataset is live")
    page.goto(f"{root}/acme/t.x@1.1.0/")
    expect(page.locator(".standing")).to_contain_text("too soon")
    page.locator(".standing").get_by_role("link", name="1.2.0").click()
    expect(shown(page)).to_have_text("1.2.0+r4")


def test_an_overdue_page_does_not_say_next_due(page, root):
    page.goto(f"{root}/acme/t.x/")
    expect(page.locator(".stats")).to_contain_text("next due")
    page.clock.set_fixed_time("2999-01-01T00:00:00Z")
    page.reload()
    expect(page.locator(".stats .pill")).to_have_text("Overdue")
    expect(page.locator(".stats")).to_contain_text("was due")


def test_the_site_works_under_npx_serve(page, npx_serve, esker):
    page.goto(npx_serve)
    page.get_by_role("link", name="Retitled").click()
    page.locator("#releases").get_by_role("link", name="1.0.0+r1").click()
    expect(shown(page)).to_have_text("1.0.0+r1")
    page.get_by_role("searchbox").fill("retitled")
    page.keyboard.press("Enter")
    expect(page.locator(".card:visible h2")).to_have_text(["Retitled"])

    for path, heading in {
        "acme": "acme",
        "acme/": "acme",
        "acme/t.input": "Retitled",
        "acme/t.input/": "Retitled",
        "acme/t.input@1.0.0": "Retitled",
        "acme/t.input@1.0.0+r1": "t.input",
    }.items():
        page.goto(f"{npx_serve}/{path}")
        expect(page.locator("h1")).to_have_text(heading)
        expect(page.locator("body")).to_have_css("display", "flex")
    expect(page.locator("#read")).to_contain_text(f'hub="{npx_serve}"')
    esker("pull", "acme/t.input@1.0.0+r1", "--hub", npx_serve)


@pytest.mark.parametrize("form", ["live", "static"])
def test_a_download_is_the_file_whose_hash_the_page_shows(page, hub, esker, static, form):
    def release(n):
        publish(hub.connect(esker), n)
        if form == "static":
            esker("hub.site", "site", "--store", hub.store)

    release(1)
    page.goto(f"{hub.url if form == 'live' else static}/acme/t.x/")
    release(2)
    files = {}
    for name in ("Parquet", "CSV"):
        with page.expect_download() as started:
            page.get_by_role("link", name=f"Download {name}").click()
        files[name] = Path(started.value.path()).read_bytes()
    expect(page.locator(".about")).to_contain_text(f"sha256:{hashlib.sha256(files['Parquet']).hexdigest()}")
    assert b"a,1," in files["CSV"].replace(b'"', b"")
