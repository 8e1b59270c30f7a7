"""The ordered parallel map."""

import itertools
from contextlib import closing

import pytest

from esker.support.parallel import overlapped


def test_results_keep_their_order():
    assert list(overlapped(str, range(200))) == [str(number) for number in range(200)]


def test_an_error_comes_after_the_results_before_it():
    def items():
        yield 1
        raise OSError("cut short")

    results = overlapped(str, items())
    assert next(results) == "1"
    with pytest.raises(OSError, match="cut short"):
        next(results)


def test_only_a_few_items_are_read_ahead():
    endless = itertools.count()
    with closing(overlapped(str, endless)) as results:
        assert next(results) == "0"
    assert next(endless) < 10
