"""Local files as batches."""

import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from esker.sources.chunks import Reading
from esker.sources.inputs import Fetched
from esker.sources.stamps import Stamp
from esker.support.files import sha256_of


def scratch_path(reading: Reading) -> Path:
    reading.scratch.mkdir(parents=True, exist_ok=True)
    return reading.scratch / f"source-{uuid.uuid4().hex}"


def published_path(reading: Reading, path: Path) -> str:
    """Relative to the project, or just the name: the rest would tell about this machine."""
    root = reading.project.root.parts
    return "/".join(path.parts[len(root) :]) if path.parts[: len(root)] == root else path.name


def batch_of(path: Path, name: str, address: str) -> Fetched:
    """A file in scratch."""
    return Fetched(path, name, name, address, sha256_of(path), path.stat().st_size, datetime.now(UTC))


def batch_in_place(path: Path, name: str, address: str) -> Fetched:
    """A file that is read where it lies, and so may change."""
    stamp = Stamp.of(path)
    return Fetched(path, name, name, address, stamp.sha256, path.stat().st_size, datetime.now(UTC), stamp=stamp)


def with_values_named(label: str, values: Mapping[str, Any]) -> str:
    """A label that tells apart the fetches of a `for_each`."""
    named = [f"{name}={value}" for name, value in values.items() if value is not None and str(value) not in label]
    return f"{label} ({', '.join(named)})" if named else label
