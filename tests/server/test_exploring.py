"""What a reader does in the catalog, in Chromium: signing in, searching, and reading the chart, rows and fields."""

import json
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness import ROOT, Workspace, absent
from harness.every_kind import EVERY_KIND, RECORDS
from harness.server import running
from harness.services import find_program
from playwright.sync_api import expect

PHONE, DESKTOP = {"width": 360, "height": 700}, {"width": 1280, "height": 800}
LONG = "A remark that runs on " * 12 + "to its end"
HEADER = "a_field_whose_name_is_far_too_long_" * 2 + "for_a_phone"
HEBREW = "גשם בעיר!"
KINDS = [f"kind number {n} of twelve" for n in range(12)]
FIELDS = {
    "city": {"type": "string", "description": HEBREW},
    "day": "date",
    "latitude": "number",
    "price": {"type": "decimal", "scale": 2},
    "at": "datetime",
    "remark": "string",
    HEADER: {"type": "string", "enum": KINDS},
    "gauge": {"type": "object", "fields": {"diameter": {"type": "integer", "description": "Across the funnel."}}},
}
ROWS = [
    {"city": city, "day": f"2024-01-{day:02}", "latitude": 51.5073512 if day == 1 else 51.5073599}
    | {"price": "999999.99" if day == 30 else f"{day}.50", "at": f"2024-01-{day:02}T10:00:07.25+01:00"}
    | {"remark": LONG, HEADER: KINDS[0], "gauge": {"diameter": 127}}
    for city in ("Zürich & Co", HEBREW, "Oslo")
    for day in range(1, 31)
]
EXTREMES = {
    "clock": ("time", "00:00:00.000001", "23:59:59"),
    "quarter": ("period", "2024-Q1", "2024"),
    "big": ("integer", 2**53 - 1, -(2**53) + 1),
    "wide": ({"type": "decimal", "scale": 9, "precision": 38}, "9" * 29 + ".000000001", "-0.000000001"),
    "early": ("datetime", "0001-01-01T00:00:00.000001Z", "9999-12-31T23:59:59.999999Z"),
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """A hub with ROWS as t.x, many keys as t.keys, and every type as t.kinds."""
    with running(tmp_path_factory.mktemp("hub")) as hub:
        esker = hub.publisher = hub.connect(Workspace(tmp_path_factory.mktemp("project")))
        esker.dataset(FIELDS, json.dumps(ROWS), file="in.json", key=["city", "day"], title="Rain in Zürich")
        keys = "k\n" + "".join(f"k{n}\n" for n in range(38_929))
        esker.dataset({"k": "string"}, keys, id="t.keys", key=["k"], title=HEBREW, description=HEBREW)
        fields = EVERY_KIND | {name: field for name, (field, *_) in EXTREMES.items()}
        records = [row | {name: each[n] for name, each in EXTREMES.items()} for n, row in enumerate(RECORDS, 1)]
        esker.dataset(fields, json.dumps(records), id="t.kinds", file="in.json", title="Straße")
        for id in ("t.x", "t.keys", "t.kinds"):
            esker.push(id=id)
        yield hub


@pytest.fixture
def visit(browser):
    """Opens an address in a new profile. A script's error fails the test."""
    faults = []
    expect.set_options(timeout=30_000)
    with ExitStack() as stack:

        def visit(address, viewport=DESKTOP, **options):
            page = stack.enter_context(browser.new_context(viewport=viewport, **options)).new_page()
            page.on("pageerror", lambda error: faults.append(error))
            page.goto(address)
            return page

        yield visit
    assert not faults


def field(page, name):
    return page.locator(".field", has=page.locator(".name").get_by_text(name, exact=True))


def is_whole(locator):
    """Whether the element cuts none of its text, and is narrower than the screen."""
    return locator.evaluate(
        """each => each.scrollWidth <= each.clientWidth && each.scrollHeight <= each.clientHeight
            && each.getBoundingClientRect().width < innerWidth"""
    )


def test_a_private_hub_takes_a_token_and_asks_again_once_it_is_revoked(library, start_hub, visit):
    hub = start_hub(private=True, store=str(library.store))
    token, address = hub.token("second"), f"{hub.url}/acme/t.x@1.0.0+r1/rows?sort=-day"
    page = visit(address, PHONE)

    def sign_in(text):
        expect(page.locator("main")).to_contain_text("esker hub.create-token")
        expect(page.locator("pre")).to_have_text(f"esker login --hub {hub.url}")
        expect(page.locator(".panel")).to_have_css("border-top-style", "solid")
        page.get_by_label("Token").fill(text)
        page.keyboard.press("Enter")

    expect(page.get_by_role("alert")).to_have_count(0)
    sign_in("esk_wrong")
    expect(page.get_by_role("alert")).to_contain_text("the token is not known here")
    sign_in(f" {token} ")
    expect(page.locator("[aria-sort=descending]")).to_contain_text("day")
    assert page.url == address
    assert page.evaluate("[document.cookie, document.documentElement.scrollWidth]") == ["", PHONE["width"]]
    assert page.request.get(f"{hub.url}/acme/t.x/data.parquet").ok
    assert page.request.post(f"{hub.url}/_api/second/t.x/uploads", data={}).status == 401

    hub.admin("hub.revoke-token", token)
    page.goto(f"{hub.url}/acme/t.x")
    expect(page.get_by_role("alert")).to_contain_text("the token was revoked")
    sign_in(hub.token("second"))
    expect(page.locator("#read")).to_contain_text(f"esker login --hub {hub.url}")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("This hub is private")
    assert not page.context.cookies()

    form = {"token": hub.token("second"), "next": "//elsewhere.invalid/"}
    assert hub.http.post("/_sign-in", data=form).headers["Location"] == "./"
    assert hub.http.post("/_sign-in", data=form, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert library.http.post("/_sign-in", data=form).status_code == 404


@pytest.mark.parametrize("form", ["live", "static"])
def test_search_agrees_with_the_command_and_outlasts_enter_and_back(library, esker, static, visit, form):
    if form == "static":
        esker("hub.site", "site", "--store", library.store)
    page = visit(f"{library.url if form == 'live' else static}/")
    box, names = page.get_by_role("searchbox"), page.locator(".card:visible > .mono")
    searches = {"ZURICH rain": ["t.x"], "gauge.diam": ["t.x"], "strasse": ["t.kinds"], "גֶשֶם": ["t.keys"], "snow": []}
    for query, ids in searches.items():
        box.fill(query)
        box.press("Enter")
        expect(names).to_have_text([f"acme/{id}" for id in ids])
        assert re.findall(r"acme/([\w.]+)", library.publisher("search", query).out) == ids

    box.fill("zürich")
    page.get_by_role("link", name="Rain in Zürich").click()
    expect(page.locator("#chart")).to_be_visible()
    page.go_back()
    expect(box).to_have_value("zürich")
    expect(names).to_have_text(["acme/t.x"])
    page.reload()
    expect(names).to_have_text(["acme/t.x"])
    box.fill("")
    expect(names).to_have_count(3)


def test_bounds_and_counts_are_exact_and_text_keeps_its_direction(library, visit):
    page = visit(f"{library.url}/acme/t.x", timezone_id="Asia/Tokyo")
    for name, ends in {
        "latitude": ["51.5073512", "51.5073599"],
        "price": ["1.50", "999,999.99"],
        "at": ["2024-01-01T09:00:07.25Z", "2024-01-30T09:00:07.25Z"],
    }.items():
        expect(field(page, name).locator(".ends span")).to_have_text(ends)

    expect(page.locator(".covers .figure")).to_have_text("2024-01-01 to 2024-01-30")

    def directions():
        return {each.evaluate("each => getComputedStyle(each).direction") for each in page.get_by_text(HEBREW).all()}

    assert directions() == {"rtl"}
    page.goto(f"{library.url}/")
    expect(page.locator(".card", has_text="acme/t.x")).to_contain_text("city, day, latitude")
    assert directions() == {"rtl"}
    page.goto(f"{library.url}/acme/t.keys")
    assert directions() == {"rtl"}
    expect(field(page, "k").locator("p.small").first).to_have_text("38,929 distinct")


@pytest.mark.parametrize("way", ["touch", "keyboard"])
def test_long_text_can_be_read_whole_on_a_phone(library, visit, way):
    page = visit(f"{library.url}/acme/t.x", PHONE, has_touch=True)

    def use(control):
        control.tap() if way == "touch" else control.press("Enter")

    for place in (page.locator("#sample"), field(page, "remark")):
        text = place.locator("summary").first
        assert not is_whole(text)
        use(text)
        expect(text).to_have_text(LONG)
        assert is_whole(text)
    assert is_whole(page.locator("#sample thead").get_by_text(HEADER))
    use(field(page, HEADER).get_by_text("One of 12 values"))
    expect(field(page, HEADER).locator(".allowed li:visible")).to_have_text(KINDS)
    expect(field(page, "gauge").get_by_text("Across the funnel.")).to_be_visible()

    use(page.get_by_label("Where row 2 came from"))
    source = page.locator(".provenance:visible")
    expect(source.locator("dd")).to_contain_text(["in.json", "2", "UTC"])
    expect(source).to_be_in_viewport(ratio=1)
    page.keyboard.press("Escape")

    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    expect(tab := page.locator(".sections").get_by_text("Downloads")).to_be_in_viewport(ratio=1)
    use(tab)
    expect(page.locator("#downloads h2")).to_be_in_viewport()


def test_the_table_has_a_focus_ring_on_all_four_sides(library, visit):
    page = visit(f"{library.url}/acme/t.x")
    page.get_by_role("button", name="Apply").press("Tab")
    expect(page.locator("#sample .scroll")).to_be_focused()
    panel = page.locator("#sample")
    expect(panel).to_have_css("outline-style", "solid")
    clipping = (
        "each => { while (each = each.parentElement) if (getComputedStyle(each).overflow != 'visible') return 1 }"
    )
    assert not panel.evaluate(clipping)


def test_the_chart_gives_its_figures_to_the_keyboard_the_pointer_and_a_finger(library, visit):
    page = visit(f"{library.url}/acme/t.x", has_touch=True)
    figure = page.locator("#chart figure:visible")
    expect(figure.locator("figcaption")).to_have_text("latitude")
    page.get_by_role("radio", name="latitude").press("ArrowRight")
    expect(figure.locator("figcaption")).to_have_text("price")
    area = figure.locator(".area")
    area.hover(position={"x": area.bounding_box()["width"] - 2, "y": 50})
    expect(figure.locator(".readout b")).to_have_text(["999999.99"] * 3)
    page.mouse.move(0, 0)
    expect(figure.locator(".readout")).to_have_count(0)
    area.tap(position={"x": 2, "y": 50})
    expect(figure.locator(".readout :is(.soft, b)")).to_have_text(["2024-01-01", "1.50", "1.50", "1.50"])
    figure.get_by_text("The figures as text").press("Enter")
    expect(figure.get_by_role("table", name="Oslo").locator("td:visible")).to_contain_text(["2024-01-02", "2.50"])


def test_rows_are_filtered_sorted_and_paged_through_the_address(library, visit):
    page = visit(f"{library.url}/acme/t.x")
    with page.expect_download() as started:
        page.get_by_role("link", name="Download CSV").click()
    assert len(Path(started.value.path()).read_text().splitlines()) == len(ROWS) + 1

    page.get_by_label("Field", exact=True).select_option("day")
    page.get_by_label("Test", exact=True).select_option("is above")
    page.get_by_label("Value", exact=True).fill("2024-01-10")
    page.keyboard.press("Enter")
    expect(page.locator(".matching")).to_have_text("60 of 90 rows match")
    for order in ("ascending", "descending"):
        page.get_by_role("link", name="price").click()
        expect(page.locator(f"[aria-sort={order}]")).to_contain_text("price")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("tbody tr")).to_have_count(10)
    assert page.url.endswith("/t.x@1.0.0+r1/rows?field=day&test=gt&value=2024-01-10&sort=-price&page=2")
    expect(visit(page.url).locator("tbody tr").last).to_contain_text("11.50")
    page.get_by_role("link", name="Remove").click()
    expect(page.locator(".matching")).to_have_text("90 rows")

    page.goto(f"{library.url}/acme/t.x")
    field(page, "city").locator("div:has(> bdi:text('Zürich & Co')) ~ a").first.click()
    expect(page.locator(".matching")).to_have_text("30 of 90 rows match")


def test_the_typescript_snippet_compiles_and_gives_the_exact_rows(library, start_hub, visit, tsc, tmp_path):
    if not (modules := ROOT / ".tools/node_modules").joinpath("hyparquet-compressors").exists():
        absent("hyparquet")
    hub = start_hub(private=True, store=str(library.store))
    token = hub.token()
    page = visit(f"{hub.url}/acme/t.kinds", extra_http_headers={"Authorization": f"Bearer {token}"})
    page.locator("#read").get_by_text("TypeScript", exact=True).click()
    code = page.locator("#read pre:visible", has_text="hyparquet").text_content().replace("your token", token)
    # JSON.stringify refuses a bigint and drops an undefined, but would turn a Date into text.
    (tmp_path / "read.mts").write_text(f"{code}\nDate.prototype.toJSON = () => '';\nconsole.log(JSON.stringify(rows));")
    (tmp_path / "schema.d.ts").write_bytes(library.http.get("/acme/t.kinds/schema.d.ts").content)
    (tmp_path / "node_modules").symlink_to(modules)

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert not done.returncode, done.stdout + done.stderr
        return done.stdout

    options = ["--strict", "--skipLibCheck", "--target", "es2022", "--module", "nodenext"]
    run(tsc, *options, "read.mts")
    printed = run(find_program("node"), "read.mjs")
    library.publisher("export", "acme/t.kinds", "--as", "jsonl", "-o", tmp_path / "rows.jsonl")
    assert json.loads(printed) == [json.loads(line) for line in (tmp_path / "rows.jsonl").read_text().split("\n")[:-1]]
    typed = f'import type {{ TKinds }} from "./schema.js";\nexport const rows: TKinds[] = {printed};'
    (tmp_path / "typed.mts").write_text(typed)
    run(tsc, *options, "--noEmit", "typed.mts")
