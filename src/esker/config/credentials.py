"""The tokens that a user holds for hub servers, and the rules on where a token may be sent."""

import ipaddress
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from pydantic import ValidationError

from esker.config.project import Project
from esker.support import masking
from esker.support.errors import PermanentError, UsageError
from esker.support.files import replacing
from esker.support.models import Record

_TOKEN = re.compile(r"[!-~]{1,512}")
_DEFAULT_PORTS = {"http": 80, "https": 443}


class BadCredentials(PermanentError):
    pass


class InsecureHub(PermanentError):
    pass


class Credential(Record):
    """A saved token. `handle` is the owner that it publishes as by default."""

    token: str
    email: str | None = None
    handle: str | None = None


class CredentialsFile(Record):
    version: Literal[1] = 1
    hubs: dict[str, Credential] = {}


def credentials_path() -> Path:
    return Path(os.environ.get("ESKER_CREDENTIALS_PATH") or "~/.esker/credentials").expanduser()


def credential_for(url: str, project: Project) -> Credential | None:
    """ESKER_TOKEN, if `url` has the origin of the project's own hub; else what `login` saved for `url`."""
    if token := environment_token(url, project):
        return Credential(token=token)
    if credential := _read().get(hub_key(url)):
        checked_token(credential.token, f"the token in {credentials_path()}")
    return credential


def environment_token(url: str, project: Project) -> str | None:
    # A hub that only a flag or a lock file names may be anyone's.
    token = os.environ.get("ESKER_TOKEN", "").strip()
    return checked_token(token, "ESKER_TOKEN") if token and _origin(url) == _origin(project.hub_url()) else None


def checked_token(token: str, what: str) -> str:
    """A token fit for an HTTP header. It is masked from now on."""
    masking.remember(token)
    if not _TOKEN.fullmatch(token):
        raise BadCredentials(f"{what} is not a token", remedy="use the one line that 'esker hub.create-token' printed")
    return token


def save_credential(url: str, credential: Credential) -> None:
    with _changing() as hubs:
        hubs[hub_key(url)] = credential


def forget_credential(url: str) -> bool:
    """Deletes the hub's saved token, and returns whether there was one."""
    if hub_key(url) not in _read():
        return False
    with _changing() as hubs:
        return hubs.pop(hub_key(url), None) is not None


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def may_carry_token(url: str) -> bool:
    return urlsplit(url).scheme == "https" or is_loopback(url)


def require_private_channel(url: str) -> None:
    if not may_carry_token(url):
        raise InsecureHub(
            f"a token is not sent to {url}: tokens travel over https or loopback only",
            remedy="put the hub server behind TLS, and use its https:// address",
        )


def hub_key(url: str) -> str:
    """A hub's address in its canonical form."""
    return _origin(url) + urlsplit(url).path.rstrip("/")


def _origin(url: str) -> str:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError as error:
        raise UsageError(f"{url!r} is not a hub's address: {error}") from None
    host = parts.hostname or ""
    host = f"[{host}]" if ":" in host else host
    return f"{parts.scheme}://{host}" + ("" if port in (None, _DEFAULT_PORTS.get(parts.scheme)) else f":{port}")


def _read() -> dict[str, Credential]:
    path = credentials_path()
    try:
        content = path.read_bytes().removeprefix(b"\xef\xbb\xbf").strip()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    try:
        hubs = CredentialsFile.model_validate_json(content or b"{}").hubs
    except ValidationError as error:
        # pydantic's own message would quote the file, tokens and all.
        if any(found["loc"] == ("version",) for found in error.errors()):
            raise BadCredentials(f"{path} is in a format of a later Esker", remedy="upgrade Esker") from None
        raise BadCredentials(f"{path} is not a credentials file", remedy="delete it, and run 'esker login'") from None
    return {hub_key(url): credential for url, credential in hubs.items()}


@contextmanager
def _changing() -> Iterator[dict[str, Credential]]:
    from filelock import FileLock

    path = credentials_path().resolve()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(path.with_name(f"{path.name}.lock")):
        hubs = _read()
        yield hubs
        with replacing(path) as temporary:
            temporary.touch(mode=0o600, exist_ok=False)
            temporary.write_text(CredentialsFile(hubs=hubs).model_dump_json(indent=2) + "\n", encoding="utf-8")
