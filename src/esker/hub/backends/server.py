"""The client of a hub server. It reads as from a static site, and adds the token and publishing."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

import httpx
from pydantic import BaseModel, ValidationError

from esker.config.credentials import credential_for, is_loopback, may_carry_token, require_private_channel
from esker.config.project import Project, http_timeout
from esker.contract.heartbeat import Heartbeat
from esker.contract.log import Entry, Yank
from esker.contract.manifest import Artifact
from esker.contract.references import Dataset
from esker.hub import layout
from esker.hub.backends.static_site import HubSaidNo, StaticSiteHub
from esker.hub.commit import Commit
from esker.hub.errors import (
    DamagedHub,
    FailedAfterCommit,
    HubUnreachable,
    NotSignedIn,
    OutcomeUnknown,
    Overtaken,
    Refused,
    ServerDamaged,
    UploadGone,
)
from esker.hub.protocol import Proposal
from esker.hub.server_api import (
    API,
    Changed,
    Failure,
    Identity,
    LossReport,
    MissingSources,
    Restoration,
    SourceQuery,
    Upload,
    UploadPlan,
)
from esker.support.errors import EskerError, explain
from esker.support.events import Events
from esker.support.retry import TryAgain, retrying

M = TypeVar("M", bound=BaseModel)
_PAUSES = (0.2, 1.0)
_FILES_A_QUERY = 5_000
_RATE_LIMIT_PAUSES = (1.0,) * 20
# The server reads an upload whole before it answers, and is given time for that at this many bytes a second.
_SLOWEST_CHECK_RATE = 2**20


class AlreadyThere(Refused):
    """The server already has this file."""


class NoSuchRoute(Refused):
    """The server is an older Esker, which cannot do this."""


class ProxyFailed(HubSaidNo):
    """A proxy in front of the server gave up. The server may still have carried out the request."""


def connect(url: str, project: Project) -> StaticSiteHub:
    """A web address is a hub server if it says so, and a static site otherwise."""
    if not (site := StaticSiteHub(url, project.timeouts)).is_server():
        return site
    site.client.close()
    return ServerHub(url, project)


class ServerHub(StaticSiteHub):
    def __init__(self, url: str, project: Project, token: str | None = None) -> None:
        """`token` replaces the one that the environment or the credentials file has for this address."""
        if token is None and (credential := credential_for(url, project)):
            token = credential.token
        self._token = token
        # A proxy would see a token that is meant to stay on this machine.
        direct = urlsplit(url).scheme == "http" and is_loopback(url)
        super().__init__(
            url, project.timeouts, auth=_BearerAuth(token if may_carry_token(url) else None), direct_http=direct
        )

    @cached_property
    def identity(self) -> Identity:
        return _parsed(Identity, self._send_with_retries("GET", "whoami"))

    def signed_in_as(self) -> Identity:
        return self.identity

    def handle(self) -> str | None:
        return self.identity.handle if self._token else None

    def authenticate(self, owner: str) -> None:
        self._send_with_retries("GET", "whoami", params={"owner": owner})

    def probe(self, owner: str) -> None:
        """The server probes its own store."""

    def stage(self, dataset: Dataset, files: Mapping[str, Path], events: Events) -> str:
        sizes = {name: path.stat().st_size for name, path in files.items()}
        begun = self._send_with_retries("POST", f"{dataset}/uploads", json=UploadPlan(sizes=sizes).model_dump())
        upload_id = _parsed(Upload, begun).upload_id
        folder = f"{dataset}/uploads/{upload_id}"
        with events.progress(f"uploading {dataset}", sum(sizes.values())) as advance:
            for name, path in files.items():
                # An attempt whose answer was lost may have arrived. The commit checks its hash.
                with suppress(AlreadyThere):
                    self._put_file(f"{folder}/{name}", path, advance)
        return upload_id

    def missing_sources(self, dataset: Dataset, files: Sequence[Artifact], *, thorough: bool = False) -> list[str]:
        missing: list[str] = []
        for first in range(0, len(files), _FILES_A_QUERY):
            query = SourceQuery(files=tuple(files[first : first + _FILES_A_QUERY]), thorough=thorough)
            timeout = _timeout_for(sum(file.bytes for file in query.files))
            try:
                answer = self._send_with_retries("POST", f"{dataset}/sources", json=query.model_dump(), **timeout)
            except NoSuchRoute:
                remedy = "upgrade the server, or turn keep_source off"
                raise Refused(f"{self.url} is an older Esker, which cannot keep sources", remedy=remedy) from None
            missing += _parsed(MissingSources, answer).missing
        return missing

    def put_source(self, dataset: Dataset, file: Path) -> None:
        self._put_file(f"{dataset}/sources/{file.name}", file, lambda sent: None)

    def commit(self, dataset: Dataset, proposal: Proposal, events: Events) -> Entry:
        timeout = _timeout_for(sum(artifact.bytes for artifact in proposal.manifest.artifacts.values()))

        def post() -> Entry:
            try:
                response = self._send("POST", f"{dataset}/commit", json=proposal.model_dump(mode="json"), **timeout)
            except ProxyFailed as error:
                raise OutcomeUnknown(error.message) from error
            if not (entry := _changed_entry(response, events)) or entry.upload_id != proposal.upload_id:
                raise OutcomeUnknown(f"{self.url} answered a commit without its entry")
            return entry

        return Commit(self, dataset, proposal.after + 1, lambda entry: entry.upload_id == proposal.upload_id).run(post)

    def yank(self, dataset: Dataset, yank: Yank, actor: str, events: Events) -> Entry | None:
        def post() -> Entry | None:
            return _changed_entry(self._send("POST", f"{dataset}/yank", json=yank.model_dump()), events)

        try:
            return post()
        except (HubUnreachable, OutcomeUnknown, KeyboardInterrupt) as error:
            if type(error) is HubSaidNo or isinstance(error.__cause__, httpx.ConnectError | httpx.ConnectTimeout):
                raise
            if isinstance(error, EskerError):
                # A yank that did land is not made twice.
                with suppress(EskerError):
                    return post()
            raise OutcomeUnknown(
                f"the outcome is unknown: {self.url} did not confirm the yank",
                details=explain(error).lines()[:1],
                remedy=f"once the hub answers, 'esker releases {dataset}' shows it; repeating the command is safe",
            ) from error

    def write_heartbeat(self, dataset: Dataset, heartbeat: Heartbeat) -> None:
        self._send_with_retries("PUT", f"{dataset}/heartbeat", json=heartbeat.model_dump(mode="json"))

    def repair_copies(self, dataset: Dataset, version: str, events: Events) -> None:
        try:
            _changed_entry(self._send("POST", f"{dataset}/mend", params={"version": version}), events)
        except EskerError as error:
            events.warn(f"the plain copies of {dataset} were not checked: {error.message}")

    def signs_of_loss(self, dataset: Dataset, head: Entry | None, versions: Iterable[str] | None = None) -> list[str]:
        """The server judges by its own newest entry. An older server has no such route."""
        query = "" if versions is None else "?" + urlencode({"quick": "true", "version": list(versions)}, doseq=True)
        with suppress(ValidationError):
            return list(LossReport.model_validate_json(self.read(layout.loss_path(dataset) + query) or b"").signs)
        return []

    def restore_from_copies(self, dataset: Dataset, entry: Entry, *, thorough: bool = False) -> Restoration:
        size = sum(artifact.bytes for artifact in entry.manifest.artifacts.values()) if entry.manifest else 0
        path = f"{dataset}/releases/{entry.number}/restore"
        with suppress(NoSuchRoute):
            answer = self._send_with_retries("POST", path, params={"thorough": thorough}, **_timeout_for(size))
            return _parsed(Restoration, answer)
        return Restoration()

    def restore_file(self, dataset: Dataset, entry: Entry, name: str, file: Path) -> None:
        self._put_file(f"{dataset}/releases/{entry.number}/{name}", file, lambda sent: None)

    def _put_file(self, path: str, file: Path, advance: Callable[[int], None]) -> None:
        size = file.stat().st_size
        request = {"content": _FileBody(file, advance), "headers": {"Content-Length": str(size)}}
        self._send_with_retries("PUT", path, **request, **_timeout_for(size))

    def refusal(self, response: httpx.Response) -> EskerError:
        status = response.status_code
        try:
            failure = Failure.model_validate_json(response.read())
        except ValidationError:
            failure = Failure(type="", message=response.reason_phrase)
        if failure.type == "TokenMissing" and not self._token:
            return NotSignedIn()
        if failure.type == "TokenMissing":
            require_private_channel(self.url)
        if failure.type == "TokenExpired":
            return Refused("credentials expired — run 'esker login'")
        explanation: dict[str, Any] = {"details": failure.details, "remedy": failure.remedy}
        for kind in (Overtaken, UploadGone, OutcomeUnknown, FailedAfterCommit):
            if failure.type == kind.__name__:
                return kind(failure.message, **explanation)
        if failure.type == DamagedHub.__name__:
            return ServerDamaged(f"hub {status}: {failure.message}", **explanation)
        if status >= httpx.codes.INTERNAL_SERVER_ERROR:
            return (HubSaidNo if failure.type else ProxyFailed)(f"hub {status}: {failure.message}", **explanation)
        refused = {"AlreadyExists": AlreadyThere, "NotFound": NoSuchRoute}.get(failure.type, Refused)
        return refused(f"hub {status}: {failure.message}", **explanation)

    def _send_with_retries(self, method: str, path: str, **request: Any) -> httpx.Response:
        """Send a request that is safe to repeat."""
        return retrying(_PAUSES, on=(HubUnreachable, OutcomeUnknown))(self._send, method, path, **request)

    def _send(self, method: str, path: str, **request: Any) -> httpx.Response:
        if not self._token:
            raise NotSignedIn()
        require_private_channel(self.url)
        try:
            response = self.client.request(method, f"{API}/{path}", follow_redirects=False, **request)
        except httpx.HTTPError as error:
            raise HubUnreachable(f"{self.url} did not answer: {type(error).__name__}: {error}") from error
        if not response.is_success:
            raise self.refusal(response)
        return response


class _BearerAuth(httpx.Auth):
    """Adds the token, and waits out the server's rate limit. httpx drops the token on a redirect to another origin."""

    def __init__(self, token: str | None) -> None:
        self._token = token

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        with suppress(TryAgain):
            for attempt in retrying(_RATE_LIMIT_PAUSES):
                response = yield request
                with attempt:
                    if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
                        raise TryAgain


@dataclass
class _FileBody:
    """A file's content, which unlike a generator can be sent again. Progress counts each byte once."""

    path: Path
    advance: Callable[[int], None]
    counted: int = 0

    def __iter__(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            while chunk := file.read(2**20):
                yield chunk
                if file.tell() > self.counted:
                    self.advance(file.tell() - self.counted)
                    self.counted = file.tell()


def _timeout_for(size: int) -> dict[str, httpx.Timeout]:
    return {"timeout": httpx.Timeout(http_timeout(), read=http_timeout() + size / _SLOWEST_CHECK_RATE)}


def _parsed(model: type[M], response: httpx.Response) -> M:
    try:
        return model.model_validate_json(response.content)
    except ValidationError:
        raise DamagedHub(f"{response.url} did not answer as a hub server does") from None


def _changed_entry(response: httpx.Response, events: Events) -> Entry | None:
    try:
        changed = Changed.model_validate_json(response.content)
        entry = Entry.parse(changed.entry.encode()) if changed.entry else None
    except ValidationError:
        raise OutcomeUnknown(f"the outcome is unknown: {response.url} did not answer as a hub server does") from None
    for warning in changed.warnings:
        events.warn(warning)
    return entry
