import pytest
from harness import Workspace
from harness.services import mysql, mysql_server, postgres, postgres_server, serve, web  # noqa: F401
from harness.sources import Reader
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture
def esker(tmp_path):
    return Workspace(tmp_path / "project")


@pytest.fixture
def read(esker):
    return Reader(esker)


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
