"""The retry policy."""

from types import SimpleNamespace

import pytest

from esker.support.retry import TryAgain, retrying


@pytest.fixture
def slept(monkeypatch):
    seconds = []
    monkeypatch.setattr("esker.support.retry.time", SimpleNamespace(sleep=seconds.append))
    return seconds


def raising(*errors):
    left = list(errors)

    def attempt():
        if left:
            raise left.pop(0)
        return "done"

    return attempt


def test_a_wait_that_is_asked_for_only_lengthens_a_pause(slept):
    announced, attempt = [], raising(TryAgain(), TryAgain(wait=30), TryAgain(wait=0.1))
    assert retrying((1, 2, 4), before_pause=announced.append)(attempt) == "done"
    assert slept == announced == [1, 30, 4]


def test_the_last_error_is_raised_without_a_further_pause(slept):
    with pytest.raises(OSError, match="third"):
        retrying((1, 2), on=OSError)(raising(OSError("first"), OSError("second"), OSError("third")))
    assert slept == [1, 2]


@pytest.mark.parametrize(("on", "error"), [(TryAgain, ValueError), (Exception, KeyboardInterrupt)])
def test_other_errors_are_not_retried(slept, on, error):
    with pytest.raises(error):
        retrying((1,), on=on)(raising(error()))
    assert slept == []
