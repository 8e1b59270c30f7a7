"""Loads the `file.py:function` that a pipeline names, and blames its errors on the right line."""

import re
import sys
import traceback
import types
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from esker.errors import ConfigError, EskerError, Location, did_you_mean

FUNCTION = re.compile(r"(.+\.py):([A-Za-z_]\w*)")
FUNCTION_FORM = "file.py:function"


class UserCodeError(EskerError):
    """An exception in the user's Python, under its own type's name."""

    named = False


@contextmanager
def blaming_user_code(root: Path, fallback: Location) -> Iterator[None]:
    """Turns an exception into an error that points at the innermost line inside the project."""
    try:
        yield
    except EskerError:
        raise
    except (Exception, SystemExit) as error:
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError) and error.filename:
            places.append((error.filename, error.lineno))
        where = fallback
        for name, line in places:
            path = Path(name)
            ours = "site-packages" in path.parts or path.is_relative_to(Path(__file__).parent.parent)
            if path.is_relative_to(root) and not ours:
                where = Location(path.relative_to(root).as_posix(), line)
        raise UserCodeError(f"{type(error).__name__}: {error}", where=where) from error


def load_function(reference: str, folder: Path, root: Path, where: Location) -> Callable[..., Any]:
    """The file may import its neighbours."""
    if not (match := FUNCTION.fullmatch(reference)):
        raise ConfigError(f"{reference!r} is not of the form {FUNCTION_FORM}", where=where)
    path = folder / match[1]
    if not path.is_file():
        raise ConfigError(f"{match[1]} is not beside the pipeline", where=where)
    module = types.ModuleType(f"esker_user_{uuid.uuid4().hex}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    with blaming_user_code(root, where):
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    function: Callable[..., Any] | None = getattr(module, match[2], None)
    if function is None or not callable(function):
        remedy = did_you_mean(match[2], [name for name, value in vars(module).items() if callable(value)])
        raise ConfigError(f"{match[1]} has no function {match[2]!r}", remedy=remedy, where=where)
    return function
