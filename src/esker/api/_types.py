"""The types that the API's functions take and raise."""

import os

from esker.support.errors import EskerError
from esker.support.events import EskerWarning, Event, Events

__all__ = ["Address", "EskerError", "EskerWarning", "Event", "Events", "Folder"]

# A path, or None for the default.
Folder = str | os.PathLike[str] | None
# A hub's folder or URL, or None for the project's hub.
Address = str | os.PathLike[str] | None
