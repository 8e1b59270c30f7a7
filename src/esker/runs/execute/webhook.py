"""Posts a run's status to a webhook."""

from typing import Any
from urllib.parse import urlsplit

from esker.config.project import http_timeout
from esker.support.errors import EskerError, Location
from esker.support.masking import mask


class WebhookFailed(EskerError):
    pass


def post(address: str, body: dict[str, Any], where: Location) -> None:
    """An error names only the host: the path of a webhook is often its password."""
    import httpx

    try:
        reply = httpx.post(address, json=masked(body), timeout=http_timeout())
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise WebhookFailed(f"the POST failed: {type(error).__name__}: {error}", where=where) from error
    if not reply.is_success:
        message = f"{urlsplit(address).hostname} answered {reply.status_code} {reply.reason_phrase}"
        raise WebhookFailed(message, where=where)


def masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: masked(item) for name, item in value.items()}
    if isinstance(value, list):
        return [masked(item) for item in value]
    return mask(value) if isinstance(value, str) else value
