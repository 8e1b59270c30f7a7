"""The server's errors, and the HTTP status of every error."""

from esker.contract.references import BadReference
from esker.hub.errors import DamagedHub, FailedAfterCommit, NotOnHub, OutcomeUnknown, Overtaken, UploadGone
from esker.support.errors import AlreadyExists, ConfigError, EskerError, LimitExceeded, PermanentError


class Unauthorized(PermanentError):
    """The request has no valid token."""


class TokenMissing(Unauthorized):
    """No token was sent."""


class TokenExpired(Unauthorized):
    """The token is past its expiry time."""


class Forbidden(PermanentError):
    """The token may not publish under this handle."""


class LengthRequired(PermanentError):
    """A POST came without a Content-Length."""


class OldProtocol(PermanentError):
    """The request is in HTTP/1.0, which cannot carry the answer safely."""


class TooFast(LimitExceeded):
    """The user or address is over the rate limit."""


class BadUpload(PermanentError):
    """The files are not what the manifest says, or not those of a release."""


# The first matching class decides.
_STATUSES: dict[type[EskerError], int] = {
    Unauthorized: 401,
    Forbidden: 403,
    NotOnHub: 404,
    BadReference: 404,
    AlreadyExists: 409,
    Overtaken: 409,
    UploadGone: 410,
    LengthRequired: 411,
    OldProtocol: 400,
    TooFast: 429,
    LimitExceeded: 413,
    ConfigError: 500,
    DamagedHub: 500,
    FailedAfterCommit: 500,
    OutcomeUnknown: 500,
    PermanentError: 422,
    EskerError: 503,
}


def status_of(error: EskerError) -> int:
    return next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
