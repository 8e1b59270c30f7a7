"""Tells whether a file in a store is the one that a manifest describes, by its hash or more cheaply."""

import hashlib

from esker.contract.manifest import Artifact
from esker.hub.store import CHUNK_BYTES, Store

# Hashing larger files at each push would make one with nothing new download the whole dataset.
_ALWAYS_HASHED_BYTES = 8 * 2**20


def is_sound(store: Store, path: str, size: int | None, artifact: Artifact, vouched_by: str | None = None) -> bool:
    """`size` is from a listing; None if the file is absent.

    `vouched_by` is the path of a file that was written once this one was in place. A large file of the right size is
    then not read, unless the store says that it was written later.
    """
    if size != artifact.bytes:
        return False
    if vouched_by and size > _ALWAYS_HASHED_BYTES and _is_no_newer(store, path, vouched_by):
        return True
    if known := store.known_sha256(path):
        return known == artifact.sha256
    digest = hashlib.sha256()
    try:
        with store.open(path) as file:
            while chunk := file.read(CHUNK_BYTES):
                digest.update(chunk)
    except FileNotFoundError:
        return False
    return digest.hexdigest() == artifact.sha256


def _is_no_newer(store: Store, path: str, other: str) -> bool:
    try:
        return store.modified(path) <= store.modified(other)
    except (FileNotFoundError, NotImplementedError):
        return False
