"""Loads the `file.py:function` that a pipeline names, and reports its exceptions at the user's own line.

Pipelines in one process never share a module of the project. Python keeps one module per name, so the project's
modules are loaded under a package with a unique name, and users' code gets an `__import__` that looks there.
Installed libraries are imported as usual.
"""

import builtins
import importlib
import os
import re
import sys
import threading
import traceback
import types
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any

from esker.support.errors import ConfigError, EskerError, Location, did_you_mean
from esker.support.masked_output import masking_output
from esker.support.masking import likely_secrets_in_environment, remember

FUNCTION = re.compile(r"(.+\.py):([A-Za-z_]\w*)")
FUNCTION_FORM = "file.py:function"

# A file may edit sys.path as it loads, so files load one at a time.
_loading = threading.RLock()
# Users' folders stay at the end of sys.path for libraries that import by name, as pickle does. This ending marks them.
_USER_SUFFIX = f"{os.sep}.{os.sep}."


def is_user_code(path: Path, root: Path) -> bool:
    """Whether a file is the project's own code, and not that of a library installed inside the project."""
    ours = "site-packages" in path.parts or path.is_relative_to(Path(__file__).parent.parent)
    return path.is_relative_to(root) and not ours


def _common_path() -> list[str]:
    return [entry for entry in sys.path if not str(entry).endswith(_USER_SUFFIX)]


class _UncachedLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, names: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._builtins = names

    def exec_module(self, module: types.ModuleType) -> None:
        # Not from cached bytecode, which misses an edit made in the same second.
        vars(module)["__builtins__"] = self._builtins
        exec(compile(self.get_data(self.path), self.path, "exec"), vars(module))


class IsolatedImporter:
    """One copy of the project's modules, as seen from a folder. It is also their finder on `sys.meta_path`."""

    def __init__(self, folder: Path, root: Path) -> None:
        self._folder, self._root = folder, root
        self._package = f"esker_user_{uuid.uuid4().hex}"
        self._builtins = {**vars(builtins), "__import__": self._import}
        self._path: list[str] = []
        self._is_own: dict[str, bool] = {}
        self._importlib = types.ModuleType("importlib")
        vars(self._importlib).update(import_module=self._import_module, __getattr__=importlib.__getattribute__)
        sys.modules[self._package] = package = types.ModuleType(self._package)
        package.__path__ = []
        sys.meta_path.insert(0, self)
        PathFinder.invalidate_caches()

    def run(self, path: Path) -> types.ModuleType:
        """A file as a fresh module. The project's folders that it puts on sys.path count for it alone."""
        module = types.ModuleType(f"esker_user_{uuid.uuid4().hex}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module
        with _loading:
            self._append_to_path(str(self._folder))
            before, earlier, self._path = set(sys.path), self._path, []
            try:
                _UncachedLoader(module.__name__, str(path), self._builtins).exec_module(module)
            finally:
                self._path = list(dict.fromkeys([*_common_path(), *earlier]))
                for entry in [entry for entry in _common_path() if entry not in before and self._holds(entry)]:
                    sys.path.remove(entry)
                    self._append_to_path(str(entry))
        return module

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package != self._package:
            return None
        spec = PathFinder.find_spec(name, path) if "." in inner else self._search(inner)
        if spec is None:
            raise ModuleNotFoundError(f"No module named {inner!r}", name=name)
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader = _UncachedLoader(name, spec.loader.path, self._builtins)
        if spec.submodule_search_locations is not None:
            spec.submodule_search_locations = list(spec.submodule_search_locations)
        spec.name = name
        return spec

    def _append_to_path(self, folder: str) -> None:
        if folder + _USER_SUFFIX not in sys.path:
            sys.path.append(folder + _USER_SUFFIX)

    def _holds(self, place: str) -> bool:
        path = Path(os.path.normpath(Path(place).absolute()))
        return is_user_code(path, self._root) or is_user_code(path, self._folder)

    def _search(self, name: str) -> ModuleSpec | None:
        """Installed libraries come before the folder. sys.path is tried again for what a function has added since."""
        folder = str(self._folder)
        known = PathFinder.find_spec(name, [*self._path, folder]) if self._path else None
        return known or PathFinder.find_spec(name, [*_common_path(), folder])

    def _owns(self, name: str) -> bool:
        top = name.partition(".")[0]
        if top in sys.stdlib_module_names or not top:
            return False
        if top not in self._is_own:
            if not (spec := self._search(top)):
                if PathFinder.find_spec(top):
                    # Only another pipeline has it.
                    raise ModuleNotFoundError(f"No module named {top!r}", name=top)
                return False
            places = [spec.origin] if spec.origin else list(spec.submodule_search_locations or ())
            self._is_own[top] = all(map(self._holds, places))
        return self._is_own[top]

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        if level or not self._owns(name):
            module = builtins.__import__(name, globals, locals, fromlist, level)
            return self._importlib if module is importlib else module
        module = builtins.__import__(f"{self._package}.{name}", globals, locals, fromlist)
        if fromlist == []:
            # This is how C code such as pickle asks, and it then looks in sys.modules for the plain name.
            sys.modules[name] = sys.modules[f"{self._package}.{name}"]
        return module if fromlist else sys.modules[f"{self._package}.{name.partition('.')[0]}"]

    def _import_module(self, name: str, package: str | None = None) -> types.ModuleType:
        return importlib.import_module(f"{self._package}.{name}" if self._owns(name) else name, package)


class UserCodeError(EskerError):
    """An exception in the user's Python, under its own type's name."""

    named = False


@contextmanager
def blaming_user_code(root: Path, fallback: Location) -> Iterator[None]:
    """Turns an exception into an error that points at the innermost line inside the project. Prints are masked."""
    try:
        with masking_output():
            yield
    except EskerError:
        raise
    except (Exception, SystemExit) as error:
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError) and error.filename:
            places.append((error.filename, error.lineno))
        where = fallback
        for name, line in places:
            if is_user_code(path := Path(name), root):
                where = Location(path.relative_to(root).as_posix(), line)
        raise UserCodeError(f"{type(error).__name__}: {error}", where=where) from error


@lru_cache(maxsize=256)
def _importer(folder: Path, root: Path, build: Path) -> IsolatedImporter:
    return IsolatedImporter(folder, root)


def load_function(
    reference: str, folder: Path, root: Path, where: Location, build: Path | None = None
) -> Callable[..., Any]:
    """The file may import nearby modules. Only functions loaded for one `build`, a scratch folder, share them."""
    if not (match := FUNCTION.fullmatch(reference)):
        raise ConfigError(f"{reference!r} is not of the form {FUNCTION_FORM}", where=where)
    path = folder / match[1]
    if not path.is_file():
        raise ConfigError(f"{match[1]} is not beside the pipeline", where=where)
    for secret in likely_secrets_in_environment():
        remember(secret)
    importer = _importer(path.parent, root, build) if build else IsolatedImporter(path.parent, root)
    with blaming_user_code(root, where):
        module = importer.run(path)
    function: Callable[..., Any] | None = getattr(module, match[2], None)
    if function is None or not callable(function):
        remedy = did_you_mean(match[2], [name for name, value in vars(module).items() if callable(value)])
        raise ConfigError(f"{match[1]} has no function {match[2]!r}", remedy=remedy, where=where)
    return function
