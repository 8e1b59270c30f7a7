"""The base of every document that a command returns, and the document of a failure."""

from typing import Literal

from pydantic import ConfigDict, Field

from esker.publishing.job import Doubt
from esker.support.errors import EskerError
from esker.support.models import Record


class Document(Record):
    """A subclass sets `document: Literal["esker/<name>/1"]`, which also names its file in schemas/."""

    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    document: str

    @property
    def exit_code(self) -> int:
        """Unless a subclass says otherwise, the highest exit code among its `problems`, if it has any."""
        return max((problem.exit_code for problem in getattr(self, "problems", ())), default=0)


class Problem(Record):
    """An error, as data."""

    type: str
    message: str
    details: tuple[str, ...] = ()
    remedy: str | None = None
    file: str | None = None
    line: int | None = None
    exit_code: int
    lines: tuple[str, ...]

    @classmethod
    def of(cls, error: EskerError, exit_code: int | None = None) -> "Problem":
        return cls(
            type=type(error).__name__,
            message=error.message,
            details=error.details,
            remedy=error.remedy,
            file=error.where.file if error.where else None,
            line=error.where.line if error.where else None,
            exit_code=exit_code or error.exit_code,
            lines=tuple(error.lines()),
        )


class ErrorDocument(Document):
    """What a command prints in place of its document when it fails. `doubts` are those of a run that failed."""

    document: Literal["esker/error/1"] = "esker/error/1"
    error: Problem
    doubts: tuple[Doubt, ...] = Field((), exclude_if=lambda doubts: not doubts)

    @property
    def exit_code(self) -> int:
        return self.error.exit_code
