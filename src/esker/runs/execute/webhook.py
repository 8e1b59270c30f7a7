"""Posts a run's status to a webhook."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from esker.config.project import Project
from esker.config.templating import Scope
from esker.support.errors import EskerError, Location
from esker.support.masking import mask_all
from esker.support.retry import TryAgain, retrying


class WebhookFailed(EskerError):
    pass


@dataclass(frozen=True)
class Webhook:
    """`address` and `body` are templates. An error names only the host: a webhook's path is often its password."""

    project: Project
    scope: Scope
    address: str
    body: dict[str, Any] | None
    where: Location

    def post(self, status: dict[str, Any], *, retry: bool = False) -> None:
        """With `retry`, it is tried as often as a source is."""
        address = self.scope.render(self.address, self.where)
        # Masked first, since a secret that `body` itself takes from `env` is meant to be sent.
        content = mask_all(status)
        if self.body is not None:
            content = self.scope.with_values(**content).render_all(self.body, self.where)
        try:
            if retry:
                from esker.sources.fetch.http import BACKOFF

                retrying(BACKOFF)(self._send, address, content)
            else:
                self._send(address, content)
        except TryAgain as again:
            raise WebhookFailed(again.reason, where=self.where) from again

    def _send(self, address: str, content: dict[str, Any]) -> None:
        import httpx

        from esker.sources.fetch.http_headers import is_passing, requested_wait
        from esker.support.network import Untrusted, http_client

        try:
            with http_client(self.project.timeouts) as client, client.stream("POST", address, json=content) as reply:
                if reply.is_success:
                    return
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            message = f"the POST failed: {type(error).__name__}: {error}"
            if isinstance(error, httpx.InvalidURL | httpx.UnsupportedProtocol | Untrusted):
                raise WebhookFailed(message, where=self.where) from error
            raise TryAgain(message) from error
        message = f"{urlsplit(address).hostname} answered {reply.status_code} {reply.reason_phrase}"
        wait, longest = requested_wait(reply.status_code, reply.headers), self.project.settings.limits.retry_after
        if is_passing(reply.status_code, wait) and (wait or 0) <= longest.total_seconds():
            raise TryAgain(message, wait)
        raise WebhookFailed(message, where=self.where)
