"""Loads the `file.py:function` that a pipeline names, and blames its errors on the right line."""

import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from esker.config.neighbours import Neighbours, is_users
from esker.support.errors import ConfigError, EskerError, Location, did_you_mean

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
            if is_users(path := Path(name), root):
                where = Location(path.relative_to(root).as_posix(), line)
        raise UserCodeError(f"{type(error).__name__}: {error}", where=where) from error


@lru_cache(maxsize=256)
def _neighbours(folder: Path, root: Path, build: Path) -> Neighbours:
    return Neighbours(folder, root)


def load_function(
    reference: str, folder: Path, root: Path, where: Location, build: Path | None = None
) -> Callable[..., Any]:
    """The file may import its neighbours. Only functions loaded for one `build`, a scratch folder, share them."""
    if not (match := FUNCTION.fullmatch(reference)):
        raise ConfigError(f"{reference!r} is not of the form {FUNCTION_FORM}", where=where)
    path = folder / match[1]
    if not path.is_file():
        raise ConfigError(f"{match[1]} is not beside the pipeline", where=where)
    neighbours = _neighbours(path.parent, root, build) if build else Neighbours(path.parent, root)
    with blaming_user_code(root, where):
        module = neighbours.run(path)
    function: Callable[..., Any] | None = getattr(module, match[2], None)
    if function is None or not callable(function):
        remedy = did_you_mean(match[2], [name for name, value in vars(module).items() if callable(value)])
        raise ConfigError(f"{match[1]} has no function {match[2]!r}", remedy=remedy, where=where)
    return function
