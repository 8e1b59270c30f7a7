"""One function per command. Each returns the frozen document that `--format json` prints.

Functions take `project=` (a folder; default: the working directory) and `events=`, and raise `EskerError`. A failure
that is itself a result, such as a failed fixture, is returned: see the document's `exit_code`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from esker.errors import EskerError
from esker.events import EskerWarning, Event, Events

if TYPE_CHECKING:
    from esker.api._authoring_names import *  # noqa: F403
    from esker.api._operating_names import *  # noqa: F403
    from esker.api._reading_names import *  # noqa: F403
    from esker.api._serving_names import *  # noqa: F403

_ = (EskerError, EskerWarning, Event, Events)


def __getattr__(name: str) -> Any:
    # PROVISIONAL: becomes one explicit table once every command exists.
    import pkgutil
    import re
    from pathlib import Path

    folder = Path(__file__).parent

    for module in pkgutil.iter_modules([str(folder)]):
        with (folder / f"{module.name}.py").open() as file:
            if not name.startswith("_") and re.search(rf"^def {name}\(", file.read(), re.MULTILINE):
                return getattr(import_module(f"esker.api.{module.name}"), name)
    raise AttributeError(f"module 'esker.api' has no attribute {name!r}")
