"""Fault injection for any command that changes a hub, on a folder and on S3.

To cover a new command, write a function that returns its `Change`, and add it to tests/hub/test_storage_faults.py.
"""

import http.client
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq

from esker import api
from esker.contract.references import Reference
from esker.hub.backends.folder import FolderStore
from esker.hub.backends.object_store import FsspecStore
from esker.hub.backends.storage import StorageHub
from esker.hub.errors import DamagedHub
from esker.hub.releases import read_artifact, resolve
from esker.support.errors import explain
from esker.support.events import SILENT
from harness.releases import DATASET, folder_hub

OPERATIONS = ("read", "open", "list", "modified", "create", "upload", "replace", "overwrite", "copy", "delete")


@dataclass
class Change:
    """A command, and the log's length and the value that readers get before and after it. None is unreadable."""

    command: Callable
    after: tuple
    before: tuple = (2, 2)
    # Whatever else must be true of the hub in the end.
    is_done: Callable = lambda hub: True

    def exit_code(self):
        try:
            return getattr(self.command(), "exit_code", 0)
        except BaseException as error:
            return explain(error).exit_code

    def check(self, hub, code, *, in_doubt=False):
        """Readers see one state or the other, and the exit code (None for a kill) is true of it."""
        state = hub.state(DATASET).number, value_read(hub)
        assert state in (self.before, self.after)
        if state == self.before:
            assert code in (1, 130, None, *[5] * in_doubt)
        elif self.after[0] > self.before[0]:
            assert code in (0, 5, None)

    def finish(self, hub):
        """Repeating the command completes it, once."""
        assert self.exit_code() == 0
        self.check_finished(hub)

    def check_finished(self, hub):
        assert (hub.state(DATASET).number, value_read(hub)) == self.after
        assert api.hub_verify(store=hub.url, events=SILENT).problems == ()
        assert self.is_done(hub)


def value_read(hub):
    """Through the hub's own verified reader, which the cache cannot stand in for."""
    try:
        content = read_artifact(hub, resolve(hub, Reference(DATASET)), "data.parquet")
    except DamagedHub:
        return None
    return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)["n"][0].as_py()


class Killed(BaseException):
    pass


class FaultyFolder:
    """The project's folder hub. After a kill or in an outage, no later operation has any effect."""

    KINDS = ("before", "after", "kill", "signal", "outage")

    def __init__(self, esker, monkeypatch, kind):
        self.kind, self.at, self.seen = kind, None, 0
        self.hub = folder_hub(esker.root / "hub")
        for name in OPERATIONS:
            monkeypatch.setattr(FolderStore, name, self._wrapped(getattr(FolderStore, name)))

    def reset(self, start):
        shutil.rmtree(self.hub.folder)
        shutil.copytree(start, self.hub.folder, copy_function=os.link)

    def exit_code(self, change, at):
        """Strikes operation number `at`. None for a process that was killed."""
        self.at, self.seen = at, 0
        code, self.at = change.exit_code(), None
        return None if self.kind == "kill" and self.seen >= at else code

    def _wrapped(self, operation):
        def faulty(*arguments):
            if self.at is None:
                return operation(*arguments)
            self.seen += 1
            at = self.seen
            if at >= self.at and self.kind == "kill":
                raise Killed
            if (at == self.at and self.kind == "before") or (at > self.at and self.kind == "outage"):
                raise OSError("injected")
            result = operation(*arguments)
            if at == self.at:
                getattr(result, "close", str)()
                raise KeyboardInterrupt if self.kind == "signal" else OSError("injected")
            return result

        return faulty


class FaultyBucket:
    """Makes the project's hub a bucket behind a proxy. `hub` reads it directly.

    `fault` maps a request to None, to a status to answer in place of S3, or to what follows S3's own handling of it:
    "drop" closes the connection, and "fail" answers 500.
    """

    def __init__(self, esker, monkeypatch, s3, web):
        monkeypatch.setattr("botocore.retryhandler.delay_exponential", lambda *arguments, **options: 0.001)
        self.s3, self.url, self.requests = s3, s3.new_hub(), web.requests
        self.hub = StorageHub(FsspecStore(s3.fs, self.url.removeprefix("s3://")), self.url)
        self.fault, self.struck, web.reply = lambda request: None, 0, self._forward
        self.settings = {"owner": "acme", "hub": self.url, "hub_options": s3.options | {"endpoint_url": web.url}}
        esker.write("esker.yaml", json.dumps(self.settings))

    def reset(self, start):
        if old := self.s3.fs.find(self.url):
            self.s3.fs.rm(old)
        files = [path for path in start.rglob("*") if path.is_file()]
        # One at a time: on a busy machine, SeaweedFS answers 500 to many uploads at once.
        for path in files:
            self.s3.fs.pipe_file(f"{self.url}/{path.relative_to(start)}", path.read_bytes())

    def exit_code(self, change, fault):
        self.fault, self.struck = fault, 0
        code, self.fault = change.exit_code(), lambda request: None
        return code

    def _forward(self, request):
        fault = self.fault(request)
        self.struck += fault is not None
        if isinstance(fault, int):
            return _s3_error(fault)
        connection = http.client.HTTPConnection(urlsplit(self.s3.options["endpoint_url"]).netloc)
        connection.request(request.command, request.path, request.body, dict(request.headers))
        with connection.getresponse() as response:
            headers = {name: value for name, value in response.getheaders() if name != "Transfer-Encoding"}
            reply = response.status, headers | {"Connection": "close"}, response.read()
        connection.close()
        if fault == "drop":
            return None, {}, b""
        return _s3_error(500) if fault == "fail" else reply


def _s3_error(status):
    code = {500: "InternalError", 501: "NotImplemented"}[status]
    return status, {}, f"<Error><Code>{code}</Code><Message>injected</Message></Error>".encode()


def is_write(request):
    return request.command not in ("GET", "HEAD")


def every_write_thrice():
    """Each write is refused, then carried out with no reply, then carried out and answered 500. The fourth succeeds."""
    attempts = defaultdict(lambda: cycle([500, "drop", "fail", None]))
    return lambda request: next(attempts[request.command, request.path]) if is_write(request) else None


def outage_from(part):
    """The first write whose path has this part arrives. From then on every request is answered 500."""
    began = []

    def choose(request):
        if began:
            return 500
        if is_write(request) and part in request.path:
            began.append(True)
            return "fail"
        return None

    return choose
