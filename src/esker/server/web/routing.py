"""What the modules of routes that read have in common."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Path

F = TypeVar("F", bound=Callable[..., Any])
Name = Annotated[str, Path(description="An id, alone or with @1.2.0, @^1.2, @1.2.0+r7 or @2026-11-03.")]


def read_route(router: APIRouter, path: str, *aliases: str, tag: str = "reading", **options: Any) -> Callable[[F], F]:
    """A route that also answers HEAD."""

    def register(function: F) -> F:
        router.get(path, tags=[tag], **options)(function)
        for each in (path, *aliases):
            router.api_route(each, methods=["GET", "HEAD"], include_in_schema=False, **options)(function)
        return function

    return register
