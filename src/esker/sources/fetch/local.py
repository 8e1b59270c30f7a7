"""Local files as batches."""

import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from esker.files import sha256_of
from esker.masking import mask
from esker.sources.chunks import Reading
from esker.sources.parts import Fetched

_SMALL_BYTES = 2**20


def scratch_path(reading: Reading) -> Path:
    reading.scratch.mkdir(parents=True, exist_ok=True)
    return reading.scratch / f"source-{uuid.uuid4().hex}"


def published_path(reading: Reading, path: Path) -> str:
    """Relative to the project, or just the name: the rest would tell about this machine."""
    root = reading.project.root.parts
    return mask("/".join(path.parts[len(root) :]) if path.parts[: len(root)] == root else path.name)


def batch_of(path: Path, name: str, address: str) -> Fetched:
    size = path.stat().st_size
    digest = sha256(path.read_bytes()).hexdigest() if size < _SMALL_BYTES else sha256_of(path)
    return Fetched(path, name, mask(name), address, digest, size, datetime.now(UTC))


def with_values_named(label: str, values: Mapping[str, Any]) -> str:
    """A label that tells apart the fetches of a `for_each`."""
    named = [f"{name}={value}" for name, value in values.items() if value is not None and str(value) not in label]
    return f"{label} ({', '.join(named)})" if named else label
