import pytest


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    from publishing.s3 import running_s3

    with running_s3(tmp_path_factory.mktemp("s3")) as server:
        yield server
