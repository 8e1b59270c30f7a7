"""One function per command. Each returns the frozen document that `--format json` prints.

Functions take `project=` (a folder; default: the working directory) and `events=`, and raise `EskerError`. A failure
that is itself a result, such as a failed fixture, is returned: see the document's `exit_code`.

The public names are listed in `__init__.pyi`. The modules are private: each has the same name as the one in `cli` that
prints its documents, and those that start with an underscore are shared machinery.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
