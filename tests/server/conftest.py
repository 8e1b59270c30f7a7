import functools
import http.server
import threading
from contextlib import ExitStack

import pytest
from harness.server import Parcel, running
from harness.services import find_program

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture
def start_hub(tmp_path):
    with ExitStack() as stack:
        yield lambda name="admin", **options: stack.enter_context(running(tmp_path / name, **options))


@pytest.fixture
def hub(start_hub):
    return start_hub()


@pytest.fixture(scope="session")
def parcel(tmp_path_factory):
    return Parcel.built(tmp_path_factory.mktemp("parcel"), {"k": "string", "n": "integer"}, "k,n\na,1\nb,2\n")


@pytest.fixture
def static(esker):
    """The address of the folder site/, which is not at the web server's root."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=esker.root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/site"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = find_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--no-first-run", *QUIET])
