"""The errors of fetching and reading a source."""

from esker.support.errors import EskerError, PermanentError


class FetchError(EskerError):
    """The source could not be had whole. It may be there later."""


class FetchRefused(FetchError):
    """The server gave an answer that asking again would not change."""

    retryable = False
    # The HTTP status, if that is the reason.
    status: int | None = None


# Scripts know this error by its printed name, which the hub's Refused also has.
FetchRefused.__name__ = "Refused"


class UnreadableSource(PermanentError):
    """The content is broken, or is not what the source's options say."""


class MissingColumn(UnreadableSource):
    pass


class AmbiguousColumn(UnreadableSource):
    pass


class ExtraColumns(UnreadableSource):
    pass
