import pytest
from reading_sources.reading import Reader

from esker.sources.fetch import http


@pytest.fixture
def read(esker):
    return Reader(esker)


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(http, "BACKOFF", (0.001,) * len(http.BACKOFF))
