"""Certificates, proxies, and servers that are too slow."""

import socket
import socketserver
import ssl
import subprocess
import threading
import time
from unittest import mock
from urllib.parse import parse_qs

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from harness.services import find_program

from esker.hub.backends import watched_filesystem
from esker.sources.fetch import stores

FIELDS, CSV = {"a": "integer"}, (200, {}, b"a\n1\n")


@pytest.fixture
def listen():
    """Starts a server that gives each connection's socket to a function, and returns its host and port."""
    servers = []

    def start(handle):
        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda line, *_: handle(line))
        server.daemon_threads, server.handle_error = True, lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        servers.append(server)
        return f"127.0.0.1:{server.server_address[1]}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def dripping(start, rest):
    def handle(line):
        line.recv(9999)
        line.sendall(start)
        for byte in rest:
            line.sendall(bytes([byte]))
            time.sleep(0.02)

    return handle


def test_a_dripping_body_is_refused_unless_any_rate_is_allowed(esker, listen):
    esker.env["ESKER_HTTP_TIMEOUT"] = "0.4"
    host = listen(dripping(b"HTTP/1.0 200 OK\r\n\r\n", b"a\n" + b"1\n" * 20))
    esker.dataset(FIELDS, file=f"http://{host}/a.csv")
    assert "min_bytes_per_second" in esker.fails()
    esker.write("esker.yaml", "limits: {min_bytes_per_second: 0}")
    assert len(esker.build()) == 20


def test_dripping_headers_time_out(esker, listen):
    esker.env["ESKER_HTTP_TIMEOUT"] = "0.05"
    esker.dataset(FIELDS, file=f"http://{listen(dripping(b'HTTP/1.0 200 OK', b'x' * 9999))}/a.csv")
    assert "ESKER_HTTP_TIMEOUT" in esker.fails()


@pytest.fixture
def proxied(esker):
    esker.env = {name: value for name, value in esker.env.items() if not name.lower().endswith("_proxy")}
    return esker


@pytest.mark.parametrize(("exempt", "direct"), [("[::1],fd00::/8", False), ("[::1], 127.0.0.1", True), ("a,*", True)])
def test_no_proxy(proxied, web, serve, exempt, direct):
    proxy = serve()
    web.reply = proxy.reply = lambda request: CSV
    proxied.env |= {"HTTP_PROXY": proxy.url, "NO_PROXY": exempt}
    proxied.dataset(FIELDS, file=f"{web.url}/a.csv")
    assert proxied.build() == [(1,)]
    assert (len(web.requests), len(proxy.requests)) == (direct, not direct)


def test_a_socks_proxy(proxied, web, listen):
    def handle(line):
        for reply in (b"\5\0", b"\5\0\0\1" + socket.inet_aton("127.0.0.1") + b"\0\0", b"HTTP/1.0 200 OK\r\n\r\na\n7\n"):
            line.recv(9999)
            line.sendall(reply)

    proxied.env["ALL_PROXY"] = f"socks5://{listen(handle)}"
    proxied.dataset(FIELDS, file=f"{web.url}/a.csv")
    assert proxied.build() == [(7,)]
    proxied.env["ALL_PROXY"] = "gopher://me:open-sesame@127.0.0.1"
    assert "ALL_PROXY is not a valid address" in (error := proxied.fails())
    assert "sesame" not in error


def test_a_private_authority(esker, listen):
    key, certificate = esker.root / "key.pem", esker.root / "certificate.pem"
    command = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test -addext"
    arguments = [*command.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([find_program("openssl"), *arguments], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    reply = dripping(b"HTTP/1.0 200 OK\r\nContent-Length: 4\r\n\r\na\n1\n", b"")
    host = listen(lambda line: reply(context.wrap_socket(line, server_side=True)))
    esker.dataset(FIELDS, file=f"https://{host}/a.csv")
    esker.env = {name: value for name, value in esker.env.items() if not name.startswith("SSL_CERT")}
    assert "set SSL_CERT_FILE" in esker.fails()
    esker.env["SSL_CERT_FILE"] = "absent.pem"
    assert "SSL_CERT_FILE is absent.pem" in esker.fails()
    esker.env["SSL_CERT_FILE"] = str(certificate)
    assert esker.build() == [(1,)]


def test_a_provider_that_wants_the_client_in_the_form(esker, web):
    def reply(request):
        if request.path != "/token":
            return CSV if request.headers["Authorization"] == "Bearer granted" else (403, {}, b"")
        form = parse_qs(request.body.decode())
        known = (form.get("client_id"), form.get("client_secret")) == (["me"], ["hush&hush"])
        return {"access_token": "granted"} if known and not request.headers["Authorization"] else (401, {}, b"")

    web.reply = reply
    oauth2 = {"token_url": f"{web.url}/token", "client_id": "me", "client_secret": "hush&hush"}
    esker.dataset(FIELDS, file=f"{web.url}/a.csv", source={"auth": {"oauth2": oauth2}})
    assert esker.build() == [(1,)]


def test_a_dripping_hub(esker, listen):
    esker.env["ESKER_HTTP_TIMEOUT"] = "0.1"
    host = listen(dripping(b"HTTP/1.0 200 OK\r\n\r\n", b" " * 9999))
    assert "did not answer" in esker("pull", "acme/t.x", "--hub", f"http://{host}", code=1).err


def test_a_store_that_never_answers(esker, monkeypatch):
    released = threading.Event()
    for method in ("isfile", "info", "ls", "cat_file"):
        monkeypatch.setattr(
            f"fsspec.implementations.memory.MemoryFileSystem.{method}", lambda *_, **__: released.wait()
        )
    for module in (stores, watched_filesystem):
        monkeypatch.setattr(module, "STORE_START_SECONDS", 0)
    esker.env["ESKER_HTTP_TIMEOUT"] = "0.02"
    esker.dataset(FIELDS, file="memory://in/a.csv")
    try:
        assert "no whole answer came" in esker.fails()
        assert "no whole answer came" in esker("pull", "acme/t.x", "--hub", "memory://hub", code=1).err
    finally:
        released.set()


def test_a_store_that_stalls_in_a_file(esker, monkeypatch):
    released = threading.Event()
    esker.dataset(FIELDS, "a\n1\n")
    esker.env["ESKER_HUB_URL"] = "memory://stalling"
    esker.push()
    fsspec.filesystem("memory").pipe_file("/stalling/in.csv", bytes(2**20))
    opened = MemoryFileSystem._open

    def stalling(self, path, *arguments, **options):
        if not path.endswith((".csv", ".parquet")):
            return opened(self, path, *arguments, **options)
        file = mock.MagicMock(size=2**30, read=lambda *_: released.wait())
        file.__enter__.return_value = file
        return file

    monkeypatch.setattr(MemoryFileSystem, "_open", stalling)
    monkeypatch.setattr(watched_filesystem, "STORE_START_SECONDS", 0)
    esker.env["ESKER_HTTP_TIMEOUT"] = "0.05"
    esker.dataset(FIELDS, file="memory://stalling/in.csv")
    try:
        assert "no whole answer came" in esker.fails()
        assert "no whole answer came" in esker("pull", "acme/t.x", code=1).err
    finally:
        released.set()
        fsspec.filesystem("memory").rm("/stalling", recursive=True)
