"""Small releases: through the commands, or straight into a hub where a test needs very many."""

import hashlib
import json
import tempfile
import uuid
from datetime import UTC, datetime
from pathlib import Path

import pyarrow.parquet as pq

from esker.contract.fields import Shape
from esker.contract.log import number_of
from esker.contract.manifest import UPLOADED, Manifest
from esker.contract.references import Dataset
from esker.contract.schema_json import schema_json
from esker.fieldtypes.field import Field
from esker.hub.backends.folder import FolderStore
from esker.hub.backends.storage import StorageHub
from esker.hub.errors import Overtaken
from esker.hub.protocol import Proposal
from esker.support.events import SILENT
from harness import declared

FIELDS = {"k": "string", "n": "integer"}
DATASET = Dataset("acme", "t.x")
ANY_HASH = "sha256:" + "0" * 64


def publish(esker, n, *args, code=0, fields=FIELDS, **keys):
    """Push the one row ('a', n)."""
    esker.dataset(fields, f"k,n\na,{n}\n", key=["k"], **keys)
    return esker.push(*args, code=code)


def pulled(esker, ref="acme/t.x", *args):
    return declared(pq.read_table(esker("pull", ref, *args).out.strip()))


def files_under(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit_entry(esker, number, change):
    path = esker.root / f"hub/acme/t.x/_log/{number:08d}.json"
    entry = json.loads(path.read_text())
    change(entry)
    path.write_text(json.dumps(entry))


def serve_folder(web, folder):
    def reply(request):
        file = folder / request.path.lstrip("/")
        return (200, {}, file.read_bytes()) if file.is_file() else (404, {}, b"")

    web.reply = reply
    return web.url


def shape(fields, **keys):
    return Shape("t.x", {name: Field.model_validate(as_typed(field)) for name, field in fields.items()}, **keys)


def as_typed(value):
    """As Esker reads YAML: numbers are text."""
    if isinstance(value, dict):
        return {name: as_typed(item) for name, item in value.items()}
    if isinstance(value, list):
        return [as_typed(item) for item in value]
    return value if isinstance(value, bool) else str(value)


def folder_hub(folder):
    return StorageHub(FolderStore(folder), str(folder))


def staged(hub, text, version="1.0.0"):
    """An upload whose data file is just this text, and its proposal."""
    contents = dict.fromkeys(UPLOADED, text.encode()) | {"schema.json": schema_json(shape(FIELDS)).encode()}
    with tempfile.TemporaryDirectory() as folder:
        for name, content in contents.items():
            Path(folder, name).write_bytes(content)
        upload_id = hub.stage(DATASET, {name: Path(folder, name) for name in contents}, SILENT)
    digest = "sha256:" + hashlib.sha256(text.encode()).hexdigest()
    manifest = Manifest(
        **dict.fromkeys(("content_hash", "data_hash", "lineage_hash", "source_digest"), digest),
        **dict.fromkeys(("published_at", "ingested_at"), datetime.now(UTC)),
        **dict.fromkeys(("schema_version", "pipeline_version", "esker_version"), version),
        owner="acme",
        domain_id="t.x",
        source_id="t.x",
        run_id=str(uuid.uuid4()),
        record_count=1,
        produced_by="tester",
        release=1,
        artifacts={n: {"sha256": hashlib.sha256(c).hexdigest(), "bytes": len(c)} for n, c in contents.items()},
    )
    return Proposal(upload_id=upload_id, after=0, manifest=manifest, force_major=True)


def committed(hub, proposal):
    while True:
        try:
            return hub.commit(DATASET, proposal.model_copy(update={"after": number_of(hub.state(DATASET))}), SILENT)
        except Overtaken:
            continue
