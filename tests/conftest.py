import pytest
from harness import Workspace
from hypothesis import settings
from services import mysql, mysql_server, postgres, postgres_server, serve, web  # noqa: F401

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture
def esker(tmp_path):
    return Workspace(tmp_path / "project")
