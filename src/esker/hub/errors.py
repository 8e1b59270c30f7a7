"""The hub's errors. "It failed" and "it may have happened" are different errors, with different exit codes."""

from esker.support.errors import EskerError, PermanentError


class HubUnreachable(EskerError):
    """The hub gave no answer, or none that says whether a file exists."""


class StoreFailed(EskerError):
    """A write to the hub's store failed."""


class DamagedHub(PermanentError):
    """The hub's files contradict one another or their hashes."""


class ServerDamaged(DamagedHub):
    """A hub server found its own files damaged."""

    named = False


class NotOnHub(PermanentError):
    """No such dataset, version or release."""


class Refused(PermanentError):
    """A push or yank is not allowed. Scripts parse the wording."""

    named = False


class NotSignedIn(Refused):
    def __init__(self, remedy: str | None = None) -> None:
        super().__init__("not signed in — run 'esker login'", remedy=remedy)


class Overtaken(EskerError):
    """Another entry took the number, and nothing was committed. Read the log and try again."""


class UploadGone(EskerError):
    """hub.gc has marked the upload for deletion, so it cannot be committed. Upload again."""


class OutcomeUnknown(PermanentError):
    """An entry may or may not have been committed."""

    exit_code = 5


class FailedAfterCommit(PermanentError):
    """An entry was committed, and what had to follow did not finish."""

    exit_code = 5
