"""Which word is a command, and which an argument."""

import pytest

from esker.cli import _parsing as parsing


@pytest.mark.slow
def test_the_first_word_after_search_and_init_is_the_argument(esker):
    esker.pipeline("nightly", cadence="daily", tasks={"go": {"shell": ["touch", "RAN"]}})
    (esker.root / "hub").mkdir()
    esker("search", "tick")
    esker.spawn("search", "--format", "json", "tick", program="invoke")
    assert not list(esker.root.rglob("RAN"))
    esker("search", "word", "tick")
    assert list(esker.root.rglob("RAN"))
    esker("init", "test")
    assert "strict: true" in (esker.root / "test/pipelines/demo.books/pipeline.yaml").read_text()


def test_a_later_command_does_not_displace_an_argument(esker, monkeypatch):
    monkeypatch.setattr(parsing, "_ALWAYS_CHAIN", [name for name in parsing._ALWAYS_CHAIN if name != "list"])
    esker.pipeline("list", tasks={"go": {"shell": ["touch", "RAN"]}})
    esker.pipeline("other", tasks={"go": {"shell": ["true"]}})
    assert "other" in esker("run", "list", "list").out
    assert list(esker.root.rglob("RAN"))
