"""A PostgreSQL connection that notices when its server has frozen."""

import os
import socket
import threading
import time
from contextlib import suppress
from typing import Any, Self

import psycopg

_CHECK_AFTER_SECONDS = 2
_CHECK_SECONDS = 5
# Longer than a writer can hold the lock that others wait for.
_STATEMENT_SECONDS = 120


class WatchedConnection(psycopg.Connection[Any]):
    """Neither statement_timeout nor TCP keepalives end a wait for a server whose process is stopped."""

    _parameters: dict[str, Any]

    @classmethod
    def open(cls, parameters: dict[str, Any]) -> Self:
        connection = cls.connect(**parameters)
        connection._parameters = parameters
        if not (connection.info.parameter_status("DateStyle") or "ISO").startswith("ISO"):
            # psycopg reads a timestamptz in no other style.
            connection.execute("SET DateStyle = ISO")
            connection.commit()
        return connection

    def wait(self, *arguments: Any, **options: Any) -> Any:
        """Every exchange with the server passes through here."""
        done, cut = threading.Event(), threading.Event()
        with socket.socket(fileno=os.dup(self.fileno())) as line:
            threading.Thread(target=self._watch, args=(line, done, cut), daemon=True).start()
            try:
                return super().wait(*arguments, **options)
            except psycopg.OperationalError as error:
                if cut.is_set():
                    raise psycopg.OperationalError("the server stopped answering") from error
                raise
            finally:
                done.set()

    def _watch(self, line: socket.socket, done: threading.Event, cut: threading.Event) -> None:
        deadline = time.monotonic() + _STATEMENT_SECONDS
        while not done.wait(_CHECK_AFTER_SECONDS):
            if (time.monotonic() > deadline or not self._server_answers()) and not done.is_set():
                cut.set()
                with suppress(OSError):
                    line.shutdown(socket.SHUT_RDWR)
                return

    def _server_answers(self) -> bool:
        """A refusal is an answer too."""
        try:
            psycopg.connect(**{**self._parameters, "connect_timeout": _CHECK_SECONDS}).close()
        except psycopg.Error as error:
            return not isinstance(error, psycopg.errors.ConnectionTimeout)
        return True
