"""Real services on loopback, started when a test first asks for one."""

import http.server
import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
import uuid
from pathlib import Path

import pytest

from harness import ROOT, absent, free_port


def find_program(name):
    """On PATH, or where .ci/run installs it."""
    folders = [os.environ["PATH"], *ROOT.glob(".tools/*/bin"), ROOT / ".tools/node_modules/.bin"]
    return shutil.which(name, path=os.pathsep.join(map(str, folders))) or absent(name)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


@pytest.fixture
def serve():
    """Starts web servers. Set `.reply` to a function from a request to JSON, or to (status, headers, bytes)."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if "Expect" in self.headers:
                self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.server.requests.append(self)
            reply = self.server.reply(self)
            if not isinstance(reply, tuple):
                reply = 200, {"Content-Type": "application/json"}, json.dumps(reply).encode()
            status, headers, body = reply
            # No status: the connection is closed without a reply.
            if status is None:
                return
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                if value is not None:
                    self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_PUT = do_DELETE = do_HEAD = do_GET  # noqa: N815

        def log_message(self, *args):
            pass

    servers = []

    def start():
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.reply = lambda request: {}
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def web(serve):
    return serve()


@pytest.fixture
def mlcroissant():
    return find_program("mlcroissant")


@pytest.fixture
def tsc():
    return find_program("tsc")


@pytest.fixture(scope="session")
def postgres_server():
    config = shutil.which("pg_config")
    folder = Path(subprocess.check_output([config, "--bindir"], text=True).strip()) if config else Path()
    if not (folder / "initdb").exists():
        absent("PostgreSQL")
    # PostgreSQL refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    port = free_port()
    with tempfile.TemporaryDirectory() as home:
        if user:
            shutil.chown(home, user)

        def run(program, *args):
            subprocess.run(
                [folder / program, "-D", "data", *args], cwd=home, user=user, check=True, capture_output=True
            )

        run("initdb", "-U", "esker", "-A", "trust", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {home} -F", "start")
        try:
            yield f"postgresql://esker@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture
def postgres(postgres_server):
    """The URL of a new, empty database."""
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_server}/{name}"


@pytest.fixture(scope="session")
def mysql_server():
    """The port of a server whose own time zone is seven hours behind UTC."""
    program, port = find_program("mysqld"), free_port()
    with tempfile.TemporaryDirectory() as home:
        command = [program, "--no-defaults", f"--datadir={home}/data", f"--log-error={home}/log.err", "--skip-log-bin"]
        command += ["--user=root"] if os.geteuid() == 0 else []
        subprocess.run([*command, "--initialize-insecure"], check=True, capture_output=True)
        address = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={home}/socket", "--mysqlx=OFF"]
        with subprocess.Popen([*command, *address, "--default-time-zone=-07:00"]) as server:
            try:
                wait_until(lambda: f"port: {port}" in Path(home, "log.err").read_text())
                yield port
            finally:
                server.kill()


@pytest.fixture
def mysql(mysql_server):
    """The URL of a new, empty database."""
    import pymysql

    name = f"test_{uuid.uuid4().hex}"
    with pymysql.connect(host="127.0.0.1", port=mysql_server, user="root") as connection:
        connection.query(f"CREATE DATABASE {name}")
    return f"mysql://root@127.0.0.1:{mysql_server}/{name}"
