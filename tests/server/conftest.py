from contextlib import ExitStack

import pytest
from harness.server import Parcel, running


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
