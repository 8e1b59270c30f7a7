"""Drives Esker as a user does: files in, commands run, files and text out."""

import contextlib
import functools
import io
import json
import os
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import jsonschema
import pyarrow.parquet as pq
import pytest
import yaml

from esker.cli import program
from esker.support import masking

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent

# Invoke would describe every command anew for each one that a test runs. It copies a description before it fills it in.
program.namespace.to_contexts = functools.cache(program.namespace.to_contexts)


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def lines(self):
        return self.out.splitlines()


class Workspace:
    """A project in a scratch folder. Its default dataset is t.x, read from pipelines/t.x/in.csv."""

    def __init__(self, root, settings="owner: acme\n"):
        self.root = root
        self.write("esker.yaml", settings)
        self.write("tasks.py", "from esker.tasks import namespace\n")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("ESKER_") and name != "CI"}
        self.env |= {
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(root / "home"),
            "NO_PROXY": "127.0.0.1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "ESKER_ACTOR": "tester@example.org",
        }

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def pipeline(self, id, **keys):
        return self.write(f"pipelines/{id}/pipeline.yaml", yaml.safe_dump({"id": id, **keys}, sort_keys=False))

    def dataset(self, fields, content=None, *, id="t.x", file="in.csv", version="1.0.0", source=None, **keys):
        if content is not None:
            self.write(f"pipelines/{id}/{file}", content)
        self.pipeline(id, schema_version=version, source={"url": file, **(source or {})}, fields=fields, **keys)

    @contextlib.contextmanager
    def inside(self):
        """The project's folder and environment, for calls to the API."""
        with (
            contextlib.chdir(self.root),
            mock.patch.dict(os.environ, self.env, clear=True),
            mock.patch.object(masking, "_forms", frozenset()),
        ):
            yield

    def __call__(self, *args, code=0, stdin=""):
        """Run a command in this process, which is many times quicker than `spawn`, and check any exit `code`."""
        out, err, status = io.StringIO(), io.StringIO(), 0
        with (
            self.inside(),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            mock.patch.object(sys, "stdin", io.StringIO(stdin)),
            mock.patch.object(sys, "argv", ["esker", *map(str, args)]),
        ):
            try:
                program.main()
            except SystemExit as stop:
                status = stop.code or 0
        return _checked(Result(status, out.getvalue(), err.getvalue()), args, code)

    def start(self, *args, program="esker"):
        pipe = subprocess.PIPE
        command = [program, *map(str, args)]
        return subprocess.Popen(command, cwd=self.root, env=self.env, stdin=pipe, stdout=pipe, stderr=pipe, text=True)

    def spawn(self, *args, code=0, program="esker", stdin=""):
        """Run a command as a process of its own."""
        with self.start(*args, program=program) as child:
            try:
                out, err = child.communicate(stdin, timeout=180)
            finally:
                child.kill()
        return _checked(Result(child.returncode, out, err), args, code)

    def json(self, *args, code=0):
        """A command's document, checked against its schema in schemas/."""
        document = json.loads(self(*args, "--format", "json", code=code).out)
        _validator(document["document"]).validate(document)
        return document

    def push(self, *args, id="t.x", code=0):
        return self("push", id, "--force-untested", *args, code=code)

    def table(self, id="t.x"):
        return pq.read_table(self.root / f"output/{id}.parquet")

    def lineage(self, id="t.x"):
        return json.loads((self.root / f"output/{id}.lineage.json").read_text())

    def build(self, *args, id="t.x"):
        """The rows of a real build. A skipped one would make any comparison of two builds pass."""
        self("run", id, "--rebuild", *args)
        return declared(self.table(id))

    def fails(self, *args, id="t.x"):
        """What a failing run says."""
        return self("run", id, *args, code=1).err


@functools.cache
def _validator(document):
    """Checking the schema itself takes longer than most commands, so it is done once."""
    schema = json.loads((ROOT / "schemas" / f"{document.replace('/', '-')}.json").read_text())
    validator = jsonschema.validators.validator_for(schema)
    validator.check_schema(schema)
    return validator(schema)


def _checked(result, args, code):
    assert code in (result.code, None), result.text
    assert "-v" in args or "Traceback" not in result.text, result.text
    return result


def declared(table):
    """Rows as tuples, without the esker_ columns."""
    names = [name for name in table.column_names if not name.startswith("esker_")]
    return [tuple(row.values()) for row in table.select(names).to_pylist()]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def absent(what):
    """Skip a test whose service is not installed. In CI that is a failure."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{what} is not installed; .ci/run should have done that")
    pytest.skip(f"{what} is not installed")
