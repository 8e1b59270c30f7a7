"""Publish datasets that other people can depend on.

The public names are those in `__all__` here and in `esker.api`, and `esker.tasks.namespace`. All else is private.
"""

from typing import TYPE_CHECKING

import lazy_loader

from esker.support.errors import EskerError

if TYPE_CHECKING:
    from esker.api import changes, get, path

__all__ = ["EskerError", "__version__", "changes", "get", "path"]
__version__ = "0.2.0"
__getattr__, _, _ = lazy_loader.attach(__name__, submod_attrs={"api": ["changes", "get", "path"]})
