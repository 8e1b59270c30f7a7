"""A real S3 server on loopback: SeaweedFS."""

import contextlib
import json
import os
import subprocess
import uuid
from dataclasses import dataclass
from unittest import mock

import s3fs

from harness import free_port
from harness.services import find_program, wait_until

KEYS = {"key": "test-key", "secret": "test-secret"}


@dataclass
class S3:
    options: dict

    @property
    def fs(self):
        return s3fs.S3FileSystem(**self.options, use_listings_cache=False)

    def new_hub(self):
        return f"s3://hubs/{uuid.uuid4().hex}"


@contextlib.contextmanager
def running_s3(folder):
    identity = {"name": "tests", "credentials": [{"accessKey": KEYS["key"], "secretKey": KEYS["secret"]}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [{**identity, "actions": ["Admin", "Read", "Write"]}]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    command = [
        find_program("weed"),
        *f"server -s3 -dir={folder} -s3.config={folder}/s3.json -ip=127.0.0.1 -ip.bind=127.0.0.1".split(),
        *["-master.telemetry=false", "-master.peers=none", "-s3.port.iceberg=0"],
        *["-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0"],
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    server = S3({**KEYS, "endpoint_url": f"http://127.0.0.1:{ports['s3.port']}"})
    with (
        mock.patch.dict(os.environ, AWS_EC2_METADATA_DISABLED="true", NO_PROXY="127.0.0.1"),
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):

        def accepts_files():
            assert process.poll() is None, (folder / "log").read_text()
            with contextlib.suppress(Exception):
                server.fs.makedirs("hubs", exist_ok=True)
                server.fs.pipe_file("hubs/ready", b"yes")
                return True

        try:
            wait_until(accepts_files, 180)
            yield server
        finally:
            process.kill()
