import json
import signal
import socket
from datetime import timedelta

import httpx
import pytest

from esker.authoring.doctor import _credentials
from esker.config.project import find_project
from esker.contract.references import Dataset
from esker.hub.backends.server import ServerHub
from esker.support.errors import EskerError

NOT_SIGNED_IN = "  not signed in — run 'esker login'\n"


@pytest.fixture
def user(esker, hub):
    esker.write("esker.yaml", f"hub: {hub.url}\n")
    esker.dataset({"k": "string"}, "k\na\n")
    return esker


def test_login_whoami_push_and_logout(user, hub):
    assert user("whoami", code=1).err == NOT_SIGNED_IN
    assert user.push("--owner", "acme", code=1).err == NOT_SIGNED_IN
    assert "hub 401: " in user("login", stdin="wrong\n", code=1).err
    assert "not a token" in user("login", code=1).err
    file = user.root / "home/.esker/credentials"
    assert not file.exists()

    token = hub.token()
    assert token not in user("login", stdin=f" {token}\r\n").text
    saved = {"token": token, "email": "first@example.org", "handle": "first"}
    assert json.loads(file.read_text()) == {"version": 1, "hubs": {hub.url: saved}}
    assert file.stat().st_mode & 0o777 == 0o600
    assert user("whoami").lines == ["  signed in as first@example.org · publishing as first"]
    assert user.json("whoami", "--hub", f"{hub.url}/")["owners"] == ["first", "acme"]
    assert user.push().lines[-1] == "  pushed first/t.x@1.0.0"
    assert user.push().lines[-1] == "  unchanged first/t.x@1.0.0"

    assert user.json("logout")["forgotten"] is True
    assert user("logout").lines == [f"  not signed in to {hub.url}"]
    assert user("whoami", code=1).err == NOT_SIGNED_IN


def test_ci_signs_in_with_a_variable_or_a_file(user, hub):
    file = user.write("ci/credentials", json.dumps({"version": 1, "hubs": {f"{hub.url}/": {"token": hub.token()}}}))
    user.env["ESKER_CREDENTIALS_PATH"] = str(file)
    assert user.push().lines[-1] == "  pushed first/t.x@1.0.0"
    user.env["ESKER_TOKEN"] = hub.token(owner="acme")
    assert user("whoami").lines == ["  signed in as first@example.org · publishing as acme"]
    assert user.push().lines[-1] == "  pushed acme/t.x@1.0.0"
    assert "hub 403: this token publishes only as acme" in user.push("--owner", "first", code=1).err
    assert "ESKER_TOKEN is set" in user("logout").err


def test_refusals_come_before_the_build_in_their_exact_words(user, hub):
    revoked = hub.token()
    hub.accounts.revoke_token(revoked)
    for token, said in [
        (hub.token(lifetime=timedelta(0)), "  credentials expired — run 'esker login'"),
        (revoked, "  hub 401: the token was revoked"),
        (hub.token("second"), "  hub 403: second is not a member of acme"),
    ]:
        user.env["ESKER_TOKEN"] = token
        assert user.push("--owner", "acme", code=1).err.splitlines()[0] == said
    assert not (user.root / "output").exists()


def test_a_stale_token_does_not_stop_public_reading(user, hub, parcel):
    hub.client().publish(parcel).raise_for_status()
    user.env["ESKER_TOKEN"] = hub.token(lifetime=timedelta(0))
    user("pull", "acme/t.x")


def test_the_variable_goes_only_to_the_configured_origin(user, hub, web):
    web.reply = lambda request: {"server": True} if request.path == "/_esker.json" else (404, {}, b"")
    user.env["ESKER_TOKEN"] = hub.token()
    user("pull", "acme/t.x", "--hub", web.url, code=1)
    assert user("whoami", "--hub", web.url, code=1).err == NOT_SIGNED_IN
    assert len(web.requests) > 1
    assert not any(request.headers["Authorization"] for request in web.requests)


def test_a_token_follows_no_redirect_and_passes_no_proxy(esker, serve):
    server, other = serve(), serve()
    moved = {"server": True}, lambda path: (307, {"Location": other.url + path}, b"")
    server.reply = lambda request: moved[0] if request.path == "/_esker.json" else moved[1](request.path)
    other.reply = lambda request: (404, {}, b"")
    esker.env |= {"ESKER_HUB_URL": server.url, "ESKER_TOKEN": "esk_secret"}
    esker("pull", "acme/t.x", code=1)
    assert other.requests
    esker.env |= {"http_proxy": other.url, "no_proxy": "", "NO_PROXY": ""}
    assert "hub 307" in esker("whoami", code=1).err
    assert server.requests[-1].headers["Authorization"] == "Bearer esk_secret"
    assert not any(request.headers["Authorization"] for request in other.requests)


def test_no_token_travels_over_plain_http(esker, monkeypatch):
    attempts = []

    def refuse(*args, **options):
        attempts.append(args)
        raise AssertionError("a connection was attempted")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket, "create_connection", refuse)
    esker.env |= {"ESKER_HUB_URL": "http://hub.invalid", "ESKER_TOKEN": "esk_secret"}
    assert "https or loopback only" in esker("login", stdin="esk_secret\n", code=1).err
    assert "https or loopback only" in esker("whoami", code=1).err
    with esker.inside():
        hub = ServerHub("http://hub.invalid", find_project())
        request = next(hub.client.auth.auth_flow(hub.client.build_request("GET", "_datasets.json")))
        assert "Authorization" not in request.headers
        with pytest.raises(EskerError, match="https or loopback only"):
            hub.stage(Dataset("acme", "t.x"), {}, None)
    assert not attempts


@pytest.mark.usefixtures("no_pauses")
def test_whoami_tells_what_was_saved_while_the_server_is_down(esker, web):
    web.reply = lambda request: (503, {}, b"")
    saved = {"token": "esk_secret", "email": "ana@example.org", "handle": "ana"}
    esker.write("home/.esker/credentials", json.dumps({"version": 1, "hubs": {web.url: saved}}))
    result = esker("whoami", "--hub", web.url)
    assert result.lines == ["  signed in as ana@example.org · publishing as ana"]
    assert "not checked: hub 503" in result.err


def test_other_hubs_have_no_accounts(esker, web):
    assert "not a hub server" in esker("login", stdin="esk_secret\n", code=1).err
    assert "not a hub server" in esker("login", "--hub", web.url, stdin="esk_secret\n", code=1).err
    assert not any(request.headers["Authorization"] for request in web.requests)
    assert esker("whoami", code=1).err.startswith(NOT_SIGNED_IN)


@pytest.mark.parametrize(
    ("content", "said"), [('{"version": 2, "hubs": {}}', "upgrade Esker"), ('{"hubs": "esk_secret"}', "delete it")]
)
def test_an_unreadable_credentials_file_is_explained_and_kept(user, hub, content, said):
    file = user.write("home/.esker/credentials", content)
    refusal = user("login", stdin=hub.token(), code=1).err
    assert said in refusal
    assert "esk_secret" not in refusal
    assert file.read_text() == content


def test_doctor_hears_about_credentials(user, hub):
    def probe():
        with user.inside():
            return _credentials(find_project())

    assert probe() == (False, NOT_SIGNED_IN.strip())
    user("login", stdin=hub.token("second"))
    assert probe() == (True, "signed in as second@example.org · publishing as second")
    (user.root / "home/.esker/credentials").chmod(0o644)
    assert "chmod 600" in probe()[1]
    user.write("esker.yaml", f"hub: {hub.url}\nowner: acme\n")
    assert probe()[1].startswith("hub 403")
    user.write("esker.yaml", "")
    assert probe() == (True, "not needed: the hub is not a server")


def test_a_private_hub_needs_a_token_for_every_read(esker, start_hub, parcel):
    hub = start_hub(private=True)
    upload = json.loads(hub.client().publish(parcel).json()["entry"])["upload_id"]
    reader = hub.token("second")
    files = ("", "/data.parquet", "/_log/head.json", "/_log/00000001.json", f"/_releases/{upload}/schema.json")
    for path in ("/", "/acme", "/_datasets.json", "/openapi.json", *(f"/acme/t.x{file}" for file in files)):
        assert hub.http.get(path).status_code == hub.http.head(path).status_code == 401, path
        assert hub.http.get(path, headers={"Authorization": f"Bearer {reader}"}).status_code == 200, path
    assert hub.http.get("/acme/no.such").status_code == 401
    assert hub.http.get("/_esker.json").json()["private"] is True

    assert hub.http.get("/", headers={"Accept": "text/html"}).headers["WWW-Authenticate"].startswith("Basic")
    navigating = {"Accept": "text/html", "Upgrade-Insecure-Requests": "1"}
    assert hub.http.get("/", headers=navigating).headers["WWW-Authenticate"] == "Bearer"
    assert hub.http.get("/", auth=("anyone", reader)).headers["Cache-Control"].startswith("private")
    assert hub.http.get("/acme/t.x", auth=("anyone", reader)).status_code == 200
    assert hub.http.post("/_api/second/t.x/uploads", json={}, auth=("second", reader)).status_code == 401

    assert esker("pull", "acme/t.x", "--hub", hub.url, code=1).err == NOT_SIGNED_IN
    esker("login", "--hub", hub.url, stdin=reader)
    esker("pull", "acme/t.x", "--hub", hub.url)


@pytest.mark.slow
def test_serve_says_where_it_listens_stays_quiet_and_stops_cleanly(esker):
    with esker.start("hub.serve", "--store", "files", "--port", 0, "--private") as server:
        try:
            url = server.stderr.readline().split()[-1]
            assert httpx.get(f"{url}/acme", trust_env=False, timeout=60).status_code == 401
            assert "already in use" in esker("hub.serve", "--port", url.rpartition(":")[2], code=1).err
            server.send_signal(signal.SIGTERM)
            assert server.communicate(timeout=60) == (f"  stopped serving {url}\n", "")
            assert server.returncode == 0
        finally:
            server.kill()
