"""Every example in the README and the manual runs as written."""

import json
import re
import shutil
from datetime import date, datetime
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import duckdb
import openpyxl
import psycopg
import pytest
import yaml
from harness import ROOT, declared, free_port
from harness.git import commit
from harness.manual import PAGES, Follower
from harness.services import find_program, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def me(esker):
    """A new user, outside any project."""
    (esker.root / "esker.yaml").unlink()
    esker.env |= {"LOGNAME": "me", "GIT_AUTHOR_NAME": "me", "GIT_COMMITTER_NAME": "me", "EMAIL": "me@example.org"}
    return esker


@pytest.fixture
def nginx():
    return find_program("nginx")


@pytest.fixture
def clone(esker):
    """The example project at the root of the repository."""
    shutil.copytree(ROOT / "pipelines", esker.root / "pipelines")
    for name in ("esker.yaml", ".gitignore"):
        shutil.copy(ROOT / name, esker.root)
    return esker


def test_every_page_with_an_example_is_followed():
    followed = set(re.findall(r'follow\(\s*"(\S+)"', Path(__file__).read_text()))
    assert {name for name, page in PAGES.items() if "```" in page.read_text()} == followed


def test_readme(me):
    def first_commands(text):
        """The second is this very suite."""
        assert [line.split("#")[0].strip() for line in text.splitlines()] == [
            "./invoke push demo.rainfall",
            "./invoke dev.check",
        ]

    me("init")
    Follower(me).follow("README.md", sh=first_commands)


def test_tutorial(me):
    Follower(me).follow("tutorial.md")


def test_pipelines(esker):
    Follower(esker).follow("pipelines.md")


def test_projects(esker):
    Follower(esker).follow("projects.md")


def test_review(clone):
    commit(clone)
    Follower(clone).follow("review.md")


def test_reading(clone):
    def query(text):
        with clone.inside():
            assert len(duckdb.sql(text).fetchall()) == 4

    Follower(clone).follow("reading.md", sql=query)


def test_commands(clone):
    Follower(clone, {"path/to/project": "."}).follow("commands.md")


def test_formats(clone, web):
    def lock(text):
        assert re.sub(r"sha256:\w+", "sha256:…", (clone.root / "esker.lock").read_text()).endswith(text)

    def layout(text):
        """Each path that is always there."""
        for line in text.splitlines():
            path = re.sub(r"<\w+>", "*", line.split()[0]).replace("acme/t.x", "example/cafe.menu")
            if not re.search("optional|archive|compact", line):
                assert [*clone.root.glob(f"hub/{path}"), *clone.root.glob(f"home/.esker/cache/{path}")], line

    def credentials(text):
        clone.write("home/.esker/credentials", text).chmod(0o600)
        web.reply = lambda request: (None, {}, b"")
        assert "ana@example.org" in clone("whoami", "--hub", web.url).out

    clone("push", "cafe.menu")
    clone("add", "example/cafe.menu@^1")
    swap = {"https://hub.example.org": web.url, "esk_…": "esk_token"}
    Follower(clone, swap).follow("formats.md", toml=lock, text=layout, json=credentials)


def test_catalog(clone):
    Follower(clone).follow("catalog.md")
    assert "Daily rainfall" in (clone.root / "site/index.html").read_text()


def test_hub_server(clone, background, nginx):
    def push_through_the_proxy(config):
        names = ["-subj", "/CN=hub", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "hub.key", "-out", "hub.pem"]
        clone.spawn("req", "-x509", "-newkey", "rsa:2048", "-nodes", *names, program=find_program("openssl"))
        paths = "".join(f"{use}_temp_path .;" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        # Only root has to name a user, and for anyone else the line is ignored.
        frame = "daemon off; master_process off; user root; pid nginx.pid; events {}"
        file = clone.write("nginx.conf", f"{frame} http {{ access_log off; {paths}\n{config}}}")
        with clone.start("-e", "stderr", "-p", clone.root, "-c", file, program=nginx) as proxy:
            try:
                wait_until(lambda: (clone.root / "nginx.pid").exists() or proxy.poll() is not None)
                token = (clone.root / "token").read_text().strip()
                clone.env |= {"ESKER_HUB_URL": f"https://{tls}", "ESKER_TOKEN": token, "SSL_CERT_FILE": "hub.pem"}
                assert "pushed example/cafe.sales" in clone.spawn("push", "cafe.sales").out
            finally:
                proxy.kill()

    port, tls = str(free_port()), f"127.0.0.1:{free_port()}"
    swap = {"listen 443": f"listen {tls}", "/etc/ssl": str(clone.root)}
    swap |= {"--port 8750": f"--port {port}", ":8750": f":{port}", ":8751": f":{port}"}
    Follower(clone, swap, background).follow("hub-server.md", nginx=push_through_the_proxy)


def test_history(clone):
    Follower(clone).follow("history.md")


def test_publishing(clone, s3):
    hub = s3.new_hub()

    def push_to_the_bucket(settings):
        kept = (clone.root / "esker.yaml").read_text()
        clone.write("esker.yaml", f"owner: example\n{settings}")
        clone("push", "cafe.sales")
        assert s3.fs.exists(f"{hub}/example/cafe.sales/data.parquet")
        clone.write("esker.yaml", kept)

    clone.env |= {"S3_KEY": s3.options["key"], "S3_SECRET": s3.options["secret"]}
    swap = {"s3://my-bucket/hub": hub, "https://s3.example.org": s3.options["endpoint_url"]}
    Follower(clone, swap).follow("publishing.md", yaml=push_to_the_bucket)


def test_ci(esker):
    def is_run_by_test_workflows(text):
        assert text.startswith("# .github/workflows/")

    Follower(esker).follow("ci.md", yaml=is_run_by_test_workflows)


def test_runs_and_inspection(esker, web):
    esker.env |= {"ALERT_URL": f"{web.url}/alert", "TEAMS_URL": f"{web.url}/teams"}
    follower = Follower(esker)
    follower.follow("runs.md")
    assert [request.path for request in web.requests] == ["/alert", "/alert", "/teams"]
    (card,) = json.loads(web.requests[-1].body)["attachments"]
    assert "SALES" in card["content"]["body"][0]["text"]
    follower.follow("inspection.md")

    esker.write("pipelines/sales/inbox/2025-03-01.csv", "a\nb\n")
    esker("retry", "SALES", "--run-id", 1)
    assert "load\tSUCCESS\t1\t2\t" in esker("status", "SALES", "--run-id", 1).out


def test_sources(esker, web, postgres):
    def reply(request):
        address = urlsplit(request.path)
        if address.path == "/oauth/token":
            return {"access_token": "made-up-access", "token_type": "Bearer"}
        if address.path == "/v1/flights":
            return [{"name": request.headers["Authorization"].split()[0]}]
        if address.path == "/v1/permits":
            return {
                "data": [{"name": address.query or "-"}],
                "meta": {"count": 2, "after": None if address.query else "x"},
            }
        body = json.loads(request.body)
        if address.path == "/graphql":
            after = body.get("variables", {}).get("after")
            more = {"endCursor": "x", "hasNextPage": not after}
            return {"data": {"ships": {"nodes": [{"name": after or "-"}], "pageInfo": more}}}
        return [{"name": f"page {number}"} for number in [body["page"]["pageNumber"]] if number < 3]

    def rows(source, fields, **keys):
        esker.pipeline("t.x", schema_version="1.0.0", source=source, fields=fields, **keys)
        esker("run", "t.x", "--run-date", "2021-06-01", "--var", "region=north", "--full-refresh")
        return declared(esker.table())

    def source(text):
        source = yaml.safe_load(text)["source"]
        if "database" in source:
            since = {"key": ["id"], "incremental": {"field": "updated_at", "start": "2024-01-01"}}
            built.append(rows(source, {"id": "integer", "updated_at": "date"}, **since))
        else:
            built.append(rows(source, {"name": "string"}))

    def file(name, columns, **options):
        def read(text):
            esker.write(f"pipelines/t.x/{name}", text)
            fields = {f"c{n}": {"type": "string", "from": column} for n, column in enumerate(columns)}
            built.append(rows({"python": f"{name}:rows"} if name == "make.py" else {"url": name, **options}, fields))

        return read

    built, web.reply = [], reply
    esker.write("esker.yaml", "vars: {region: none}\n")
    esker.env |= dict.fromkeys(["FLIGHTS_SECRET", "PERMITS_TOKEN", "APP_TOKEN", "DB_PASSWORD"], "made-up-secret")
    for name in ("north-2020", "north-2021", "south-2020", "south-2021"):
        esker.write(f"pipelines/t.x/rates/{name}.csv", f"name\n{name}\n")
    with psycopg.connect(postgres) as shop:
        shop.execute("create table orders (id int, total int, updated_at date)")
        shop.execute("insert into orders values (1, 5, '2023-12-31'), (2, 5, '2024-01-01')")
    swap = dict.fromkeys([f"https://{host}.example.org" for host in ("api", "login", "data")], web.url)
    swap |= {"//reader:": "//esker:", "db.example.org/shop": postgres.partition("@")[2]}
    Follower(esker, swap).follow(
        "sources.md",
        yaml=source,
        csv=file("in.csv", ["Port", "2023 Out", "2024 In"], header_rows=2),
        xml=file("in.xml", ["rate", "@currency", "../@time", "rate/@unit", "bank.city"], records="Cube"),
        python=file("make.py", ["day", "region", "size.meters"]),
    )
    assert built == [
        [("Oban", "79", "84")],
        [("1.10", "USD", "2024-01-02", "EUR", "Oslo")],
        [("north-2020",), ("north-2021",), ("south-2020",), ("south-2021",)],
        [("Bearer",)],
        [("-",), ("after=x",)],
        [("-",), ("x",)],
        [("page 1",), ("page 2",)],
        [(2, date(2024, 1, 1))],
        [("2021-06-01", "north", "22.5")],
    ]


def test_recipes(esker, web):
    def reply(request):
        query = parse_qs(urlsplit(request.path).query)
        if "tickets" in request.path:
            if query["changed_since"] == ["2025-01-01"]:
                return [{"id": 1, "changed": "2025-02-01"}, {"id": 2, "changed": "2025-02-03"}]
            assert query["changed_since"] == ["2025-02-02"]
            return [{"id": id, "changed": "2025-02-04", "deleted": id == 1} for id in (1, 3, 4)]
        assert request.headers["Authorization"] == "Bearer made-up-token"
        page = int(query.get("after", [0])[0])
        return {
            "items": [{"sku": f"s{page}", "price": {"amount": 1.5}}],
            "count": 3,
            "next": page + 1 if page < 2 else None,
        }

    web.reply = reply
    esker.env |= {"API_URL": web.url, "API_TOKEN": "made-up-token"}
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Daily")
    for row in (["Visits"], ["Day", "Visitors"], [None, "Adults", "Children"], [datetime(2025, 3, 1), 120, 45]):
        sheet.append(row)
    sheet.append([datetime(2025, 3, 2), 98])
    sheet.append(["Total", 218, 45])
    (esker.root / "pipelines").mkdir()
    book.save(esker.root / "pipelines/visits.xlsx")
    Follower(esker).follow("recipes.md")
