"""Sizes, as esker.yaml spells them."""

import pytest

from esker.config.amounts import parse_size


@pytest.mark.parametrize(("text", "size"), [("8.2GB", 8_200_000_000), ("2Gi", 2**31), ("1.5 kb", 1500), ("7", 7)])
def test_a_size_is_read_exactly(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["1,000", "1.5.2MB", "8Mbit", "1 MB extra"])
def test_a_size_is_never_read_in_part(text):
    with pytest.raises(ValueError, match="not a size"):
        parse_size(text)
