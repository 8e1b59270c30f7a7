import pytest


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
