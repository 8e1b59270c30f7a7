"""The paths of a hub's files, relative to its root. Each part of a path is validated here."""

from esker.contract.archive import ARCHIVE_FILES, ARCHIVE_ID
from esker.contract.log import UPLOAD_ID
from esker.contract.manifest import SHA256, UPLOADED
from esker.contract.names import VERSION
from esker.contract.references import BadReference, Dataset

# Answered by a hub server and by nothing else.
SERVER_MARK = "_esker.json"
# The list of datasets, for hubs that cannot list their files: a hub server answers it and hub.site writes it.
INDEX = "_datasets.json"
# The name of each page that hub.site writes, which may be into the store itself.
PAGE = "index.html"


def log_folder(dataset: Dataset) -> str:
    return f"{dataset}/_log"


def entry_path(dataset: Dataset, number: int) -> str:
    return f"{log_folder(dataset)}/{number:08d}.json"


def hint_path(dataset: Dataset) -> str:
    return f"{log_folder(dataset)}/head.json"


def heartbeat_path(dataset: Dataset) -> str:
    return f"{log_folder(dataset)}/heartbeat.json"


def loss_path(dataset: Dataset) -> str:
    """Answered only by a hub server, whose clients cannot see the plain copies."""
    return f"{log_folder(dataset)}/loss.json"


def uploads_folder(dataset: Dataset) -> str:
    return f"{dataset}/_releases"


def upload_folder(dataset: Dataset, upload_id: str) -> str:
    if not UPLOAD_ID.fullmatch(upload_id):
        raise BadReference(f"{upload_id!r} is not an upload id")
    return f"{uploads_folder(dataset)}/{upload_id}"


def upload_path(dataset: Dataset, upload_id: str, name: str) -> str:
    if name not in UPLOADED:
        raise BadReference(f"{name!r} is not one of a release's files: {', '.join(UPLOADED)}")
    return f"{upload_folder(dataset, upload_id)}/{name}"


def archives_folder(dataset: Dataset) -> str:
    return f"{dataset}/_archives"


def archive_folder(dataset: Dataset, archive_id: str) -> str:
    if not ARCHIVE_ID.fullmatch(archive_id):
        raise BadReference(f"{archive_id!r} is not an archive id")
    return f"{archives_folder(dataset)}/{archive_id}"


def archive_path(dataset: Dataset, archive_id: str, name: str) -> str:
    if name not in ARCHIVE_FILES:
        raise BadReference(f"{name!r} is not one of an archive's files: {', '.join(ARCHIVE_FILES)}")
    return f"{archive_folder(dataset, archive_id)}/{name}"


def sources_folder(dataset: Dataset) -> str:
    return f"{dataset}/_sources"


def source_path(dataset: Dataset, sha256: str) -> str:
    if not SHA256.fullmatch(sha256):
        raise BadReference(f"{sha256!r} is not a SHA-256 in hex")
    return f"{sources_folder(dataset)}/{sha256}"


def copies_folder(dataset: Dataset, version: str | None = None) -> str:
    """The plain copies of a version, or of the latest."""
    if version is None:
        return str(dataset)
    if not VERSION.fullmatch(version):
        raise BadReference(f"{version!r} is not a version such as 1.2.0")
    return f"{dataset}@{version}"
