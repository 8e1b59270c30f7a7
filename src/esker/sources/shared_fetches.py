"""Lets two builds read the same bytes, by answering a repeated request with its first answer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from esker.formats.errors import FetchError

T = TypeVar("T")


@dataclass(frozen=True)
class SharedFetches:
    """One source's use of `answers`, which all the builds share. The files that they name must outlive the builds."""

    answers: dict[str, Any]
    # A digest of the pipeline's Python files, which are part of a `python` source's request.
    code: str = ""
    asked: set[str] = field(default_factory=set)

    def once(self, request: tuple[object, ...], fetch: Callable[[], T]) -> T:
        """A failure is an answer too: a refusal may be how an API's pages end."""
        self.asked.add(key := repr(request))
        if key not in self.answers:
            try:
                self.answers[key] = fetch()
            except FetchError as error:
                self.answers[key] = error
        if isinstance(answer := self.answers[key], FetchError):
            raise answer
        return cast(T, answer)
