"""Assembles a hub server, and runs it on a socket."""

import os
import socket

import uvicorn

from esker.config.project import Project
from esker.server.accounts.registry import Accounts
from esker.server.storage import ServerStorage
from esker.server.web.app import create_app
from esker.server.web.service import Service
from esker.support.errors import PermanentError, UsageError
from esker.support.events import Events


class CannotListen(PermanentError):
    """The host or port cannot be bound."""


def hub_server(
    project: Project, store: ServerStorage, accounts: Accounts, private: bool, events: Events
) -> uvicorn.Server:
    store.sweep()
    config = uvicorn.Config(
        create_app(Service(project, store, accounts, private, events)),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="critical",
        access_log=False,
        server_header=False,
        # Longer than clients and proxies keep an idle connection, so that they never reuse one as it closes.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=30,
    )
    return uvicorn.Server(config)


def listen(host: str, port: int) -> socket.socket:
    if not 0 <= port < 2**16:
        raise UsageError(f"--port is from 0 to 65535, not {port}")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        remedy = "choose another --host or --port"
        raise CannotListen(f"cannot listen on {host}:{port}: {reason}", remedy=remedy) from None
    # Connections inherit this. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
