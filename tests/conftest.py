"""The fixtures that all test folders share, and the markers that follow from them."""

import compileall
import os
import tempfile
from importlib import import_module

import pytest
from harness import ROOT, Workspace
from harness.services import mlcroissant, mysql, mysql_server, postgres, postgres_server, serve, tsc, web  # noqa: F401
from harness.sources import Reader
from hypothesis import is_hypothesis_test, settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

SERVICES = {"actionlint", "browser", "cluster", "mlcroissant", "mysql", "nginx", "postgres", "s3", "start_hub", "tsc"}
# These take seconds to start, so one worker runs all their tests. A test that uses two goes with the earlier one.
STARTED_ONCE = ("s3", "mysql", "cluster", "browser")
MEMORY = "/dev/shm"


def keep_files_in_memory():
    """Esker waits for the disk after each file that it writes, and no test cuts the power. TMPDIR overrides this."""
    if "TMPDIR" in os.environ or not os.access(MEMORY, os.W_OK):
        return
    # In a container it is usually tiny, and runs no programs.
    room = os.statvfs(MEMORY)
    if room.f_bavail * room.f_frsize >= 4 * 2**30 and not room.f_flag & os.ST_NOEXEC:
        os.environ["TMPDIR"] = tempfile.tempdir = MEMORY


def pytest_configure(config):
    keep_files_in_memory()
    config.addinivalue_line("markers", "service: needs another program; applied from the fixtures that a test uses")
    config.addinivalue_line("markers", "slow: starts processes, waits, or tries many inputs")
    # Under PYTHONDONTWRITEBYTECODE, every process that a test starts would compile Esker again.
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(ROOT / "src", quiet=2)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        # A test that runs on several services has their fixtures' names as parameters.
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        used = {*item.fixturenames, *(value for value in parameters if isinstance(value, str))}
        if used & SERVICES:
            item.add_marker(pytest.mark.service)
        if group := next((name for name in STARTED_ONCE if name in used), None):
            item.add_marker(pytest.mark.xdist_group(group))
        if "background" in used or is_hypothesis_test(item.obj):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def esker(tmp_path):
    return Workspace(tmp_path / "project")


@pytest.fixture
def read(esker):
    return Reader(esker)


@pytest.fixture
def no_pauses(monkeypatch):
    """A request to a hub is repeated as often as ever, but at once."""
    for name in ("esker.hub.commit", "esker.hub.backends.server", "esker.hub.backends.static_site"):
        module = import_module(name)
        monkeypatch.setattr(module, "_PAUSES", (0,) * len(module._PAUSES))


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    from harness.s3 import running_s3

    with running_s3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def shared(request, esker):
    """The `esker` fixture, once on each kind of state database."""
    if request.param == "postgres":
        esker.env["ESKER_STATE_URL"] = request.getfixturevalue("postgres")
    return esker


@pytest.fixture
def background(esker):
    """Starts commands as processes, and kills those that a test leaves behind."""
    started = []

    def start(*args):
        started.append(esker.start(*args))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
