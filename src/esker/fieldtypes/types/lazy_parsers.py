"""The parsers, imported on first use because they need pyarrow."""

from typing import TYPE_CHECKING

from esker.fieldtypes.lazy import LazyModule

__all__ = ["containers", "numbers", "periods", "times"]

if TYPE_CHECKING:
    from esker.fieldtypes.parsing import containers, numbers, periods, times
else:
    containers = LazyModule("esker.fieldtypes.parsing.containers")
    numbers = LazyModule("esker.fieldtypes.parsing.numbers")
    periods = LazyModule("esker.fieldtypes.parsing.periods")
    times = LazyModule("esker.fieldtypes.parsing.times")
