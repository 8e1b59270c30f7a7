import pytest

from esker.sources.fetch import http


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(http, "BACKOFF", (0.001,) * len(http.BACKOFF))
