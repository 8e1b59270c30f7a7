"""Masks secrets in what users' Python writes to stdout and stderr."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from esker.support.masking import mask

_lock = threading.Lock()
# Users' code may run on several threads, and the last to finish puts the streams back.
_running = 0


class MaskedStream:
    """Stands in for a text stream, and masks what is written to it."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        self.stream.write(mask(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextmanager
def masking_output() -> Iterator[None]:
    global _running
    with _lock:
        if not _running:
            sys.stdout, sys.stderr = (stream and MaskedStream(stream) for stream in (sys.stdout, sys.stderr))
        _running += 1
    try:
        yield
    finally:
        with _lock:
            _running -= 1
            if not _running:
                sys.stdout, sys.stderr = map(_unmasked, (sys.stdout, sys.stderr))


def _unmasked(stream: Any) -> Any:
    return stream.stream if isinstance(stream, MaskedStream) else stream
