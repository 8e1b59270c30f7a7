"""The JSON bodies that a hub server and its clients exchange."""

from typing import Literal

from pydantic import NonNegativeInt

from esker.contract.log import UploadId
from esker.contract.manifest import Artifact, Sha256
from esker.contract.names import Handle
from esker.support.models import Record, key

API = "_api"


class ServerMark(Record):
    server: Literal[True] = key("Tells a hub server from a static site.", True)
    api_version: Literal[1] = key("The version of the routes under /_api.", 1)
    private: bool = key("Whether reading needs a token.", ...)


class Identity(Record):
    user: Handle = key("The token's user.", ...)
    email: str = key("The user's address, which becomes produced_by.", ...)
    handle: Handle = key("What the token publishes as by default.", ...)
    owners: tuple[Handle, ...] = key("Every handle that it may publish under.", ...)


class UploadPlan(Record):
    sizes: dict[str, NonNegativeInt] = key("The files' sizes by name, so that one too large is refused at once.", {})


class Upload(Record):
    upload_id: UploadId = key("Names the upload when its files are sent and when it is committed.", ...)


class SourceQuery(Record):
    files: tuple[Artifact, ...] = key("The files that a release is to keep.", ...)
    thorough: bool = key("Check their hashes, and not only their sizes.", False)


class MissingSources(Record):
    missing: tuple[Sha256, ...] = key("The hashes of those that must be sent.", ...)


class Changed(Record):
    entry: str | None = key("The exact text of the log entry; null if none was needed.")
    warnings: tuple[str, ...] = key("What went wrong after the commit, such as a plain copy left stale.", ())


class Restoration(Record):
    restored: tuple[str, ...] = key("The release's files that were damaged or missing, and are now sound.", ())
    lost: tuple[str, ...] = key("Those of which no copy was found.", ())


class LossReport(Record):
    signs: tuple[str, ...] = key("The store's files that show that the log has lost entries.", ())


class Failure(Record):
    type: str = key("A name for programs, such as TokenExpired, Overtaken or UploadGone.", ...)
    message: str = key("What happened.", ...)
    details: tuple[str, ...] = ()
    remedy: str | None = None
