"""The fuzz targets' properties hold for their seeds, and for the inputs that fuzzing has found."""

import pytest
from fuzz.targets import TARGETS

FOUND = {
    "tables": ["nam,3,,C,x,3,,C,y\nnote\ntr,th,z\nnote\ntr,th,z"],
    "paths": ["a.b\na\tb\na\t[0]\tc"],
    "dates": ["2024-01-31 10", "2024-01-31T10Z", "2024-01-31T10+0530", "2024-01-31T10:00+23:00"],
}


@pytest.mark.parametrize("name", TARGETS)
def test_properties(name):
    for text in (*TARGETS[name].seeds, *FOUND.get(name, ())):
        TARGETS[name].check(text)
