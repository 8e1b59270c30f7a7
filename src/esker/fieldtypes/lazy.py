"""pyarrow and the parsers that need it, imported on first use so that reading a pipeline stays quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["containers", "numbers", "pa", "pc", "periods", "times"]


class _LazyModule:
    """Unlike importlib's LazyLoader, it is safe across threads and puts nothing in `sys.modules` before its use."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.compute as pc

    from esker.fieldtypes.parsing import containers, numbers, periods, times
else:
    pa, pc = _LazyModule("pyarrow"), _LazyModule("pyarrow.compute")
    containers = _LazyModule("esker.fieldtypes.parsing.containers")
    numbers = _LazyModule("esker.fieldtypes.parsing.numbers")
    periods = _LazyModule("esker.fieldtypes.parsing.periods")
    times = _LazyModule("esker.fieldtypes.parsing.times")
