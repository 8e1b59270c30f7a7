"""The base class of Esker's errors, and the general kinds, which decide the exit code."""

import difflib
import errno
import shlex
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from esker.support.masking import mask


@dataclass(frozen=True, order=True)
class Location:
    """A place in one of the user's files. `file` is relative to the project where it can be."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong, or doubtful, in a project's files."""

    where: Location
    message: str
    warning: bool = False

    def __str__(self) -> str:
        return f"{self.where}: {'warning: ' if self.warning else ''}{self.message}"


class EskerError(Exception):
    """Any failure that Esker can explain. Its texts hold no secrets."""

    exit_code: ClassVar[int] = 1
    retryable: ClassVar[bool] = True
    # Whether the type's name is printed before the message. It is not where scripts parse the wording.
    named: ClassVar[bool] = True

    def __init__(
        self, message: str, *, details: Iterable[str] = (), remedy: str | None = None, where: Location | None = None
    ) -> None:
        self.message = mask(message)
        self.details = tuple(mask(line) for line in details)
        self.remedy = mask(remedy) if remedy else None
        self.where = where
        super().__init__(self.message)

    def lines(self) -> list[str]:
        """The error as a command prints it."""
        head = f"{type(self).__name__}: {self.message}" if self.named else self.message
        return [head, *self._further_lines()]

    def _further_lines(self) -> list[str]:
        return [*self.details, *([self.remedy] if self.remedy else []), *([f"→ {self.where}"] if self.where else [])]

    def __str__(self) -> str:
        return "\n".join([self.message, *self._further_lines()])

    def __reduce__(self) -> tuple[Any, ...]:
        # Errors cross process boundaries, and a subclass may have a constructor of its own.
        return _unpickle, (type(self), self.__dict__)


def _unpickle(kind: type[EskerError], state: dict[str, Any]) -> EskerError:
    error = kind.__new__(kind)
    error.__dict__.update(state)
    error.args = (error.message,)
    return error


class PermanentError(EskerError):
    """A failure that trying again cannot fix."""

    retryable = False


class UsageError(PermanentError):
    """A command was given wrong arguments."""

    exit_code = 2


class ConfigError(PermanentError):
    """A project or pipeline file is invalid."""

    exit_code = 3
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, findings: Sequence[Finding]) -> "ConfigError":
        first = findings[0]
        if len(findings) == 1:
            error = cls(first.message, where=first.where)
        else:
            error = cls(f"{len(findings)} problems", details=map(str, findings), where=first.where)
        error.findings = tuple(findings)
        return error

    def as_findings(self) -> tuple[Finding, ...]:
        text = "; ".join([self.message, *self.details, *([self.remedy] if self.remedy else [])])
        return self.findings or (Finding(self.where or Location("esker.yaml"), text),)


class AlreadyExists(PermanentError):
    """A name is taken, and what holds it is never overwritten."""


class UnknownName(PermanentError):
    """No pipeline or task has this name. The operating and inspection commands exit 4 for it."""

    named = False


class LimitExceeded(PermanentError):
    def __init__(self, what: str, key: str, *, where: Location | None = None) -> None:
        super().__init__(what, remedy=f"to allow more, raise limits: {{{key}: ...}} in esker.yaml", where=where)


class MissingExtra(PermanentError):
    def __init__(self, purpose: str, extra: str) -> None:
        remedy = f"in a clone of Esker, run: pip install '.[{extra}]'  (or: pip install 'esker[{extra}] @ git+URL')"
        source = Path(__file__).parents[2]
        if source.name == "src" and (source.parent / "pyproject.toml").is_file():
            # Under ./invoke, the pip on the user's PATH is not that of this environment.
            remedy = "run: " + shlex.join([sys.executable, "-m", "pip", "install", "-e", f"{source.parent}[{extra}]"])
        super().__init__(f"{purpose} needs Esker's '{extra}' extra", remedy=remedy)


class Interrupted(PermanentError):
    """A signal stopped the command."""

    exit_code = 130


def explain(error: BaseException) -> EskerError:
    """Any exception as an EskerError that prints as `<Type>: <message>`."""
    if isinstance(error, EskerError):
        return error
    explained = Interrupted("stopped by a signal") if isinstance(error, KeyboardInterrupt) else Unexpected(error)
    explained.__cause__ = error
    return explained


class Unexpected(EskerError):
    """An error of the system or of a library, under its own type's name."""

    named = False

    def __init__(self, error: BaseException) -> None:
        if isinstance(error, MemoryError):
            super().__init__("MemoryError: out of memory", remedy="allow the process more, or lower memory_limit")
        else:
            is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
            remedy = "free some space, or write elsewhere; TMPDIR moves temporary files" if is_full else None
            super().__init__(f"{type(error).__name__}: {error}", remedy=remedy)


def close_matches(name: str, known: Iterable[str]) -> list[str]:
    by_folded = {candidate.casefold(): candidate for candidate in known}
    return [by_folded[match] for match in difflib.get_close_matches(name.casefold(), by_folded, n=3, cutoff=0.5)]


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    """A remedy that names the nearest known names, if any is near."""
    matches = close_matches(name, known)
    return f"did you mean {' or '.join(map(repr, matches))}?" if matches else None
