"""pyarrow, imported on first use so that reading a pipeline stays quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["LazyModule", "pa", "pc"]


class LazyModule:
    """Unlike importlib's LazyLoader, it is safe across threads and puts nothing in `sys.modules` before its use."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.compute as pc
else:
    pa, pc = LazyModule("pyarrow"), LazyModule("pyarrow.compute")
