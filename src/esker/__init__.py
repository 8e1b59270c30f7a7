"""Publish datasets that other people can depend on.

The public names are those in `__all__` here and in `esker.api`, and `esker.tasks.namespace`. All else is private.
"""

from typing import TYPE_CHECKING, Any

from esker.support.errors import EskerError

if TYPE_CHECKING:
    from esker.api import get, path

__all__ = ["EskerError", "__version__", "get", "path"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name in ("get", "path"):
        from importlib import import_module

        return getattr(import_module("esker.api"), name)
    raise AttributeError(f"module 'esker' has no attribute {name!r}")
