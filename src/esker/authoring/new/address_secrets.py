"""Takes the secrets out of the address that `new` is given, so that no drafted file holds them."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from urllib.parse import unquote, unquote_plus

from esker.support.events import Events
from esker.support.files import replace_text
from esker.support.masking import MASK, SHORTEST_GUESS, Secrets, is_secret_name, remember

_LOGIN = re.compile(r"(?<=://)([^/?#:]*:)?([^/?#]+)(?=@)")
_PARAMETER = re.compile(r"(?<=[?&])([^=&#]+)=([^&#]+)")
# Names such as `keyword` and `sort_key` only look like those of secrets.
_ORDINARY = re.compile(r"keyword|sort|order|group|page|series", re.IGNORECASE)


def with_env_names(address: str) -> tuple[str, dict[str, str]]:
    """The address with `{{ env.NAME }}` for each secret, and the value of each NAME."""
    secrets: dict[str, str] = {}

    def template(word: str, value: str, filter: str = "") -> str:
        stem = re.sub(r"^(?=[0-9]|$)", "API_", "_".join(re.findall(r"[A-Z0-9]+", word.upper())))
        names = chain([stem], (f"{stem}_{number}" for number in count(2)))
        name = next(name for name in names if secrets.get(name, os.environ.get(name, value)) == value)
        secrets[name] = value
        remember(value)
        return f"{{{{ env.{name}{filter} }}}}"

    def login(found: re.Match[str]) -> str:
        user, value = found[1] or "", found[2]
        # Over HTTP, a name with no password is a token. Elsewhere it is a user or a container.
        if "{{" in value or not (user or address.lower().startswith("http")):
            return found[0]
        return user + template("password" if user else "token", value)

    def parameter(found: re.Match[str]) -> str:
        name, value = unquote_plus(found[1]), unquote(found[2])
        if "{{" in value or not (is_secret_name(name) or name.lower() == "appid") or _ORDINARY.search(name):
            return found[0]
        return f"{found[1]}={template(name, value, '' if value == found[2] else ' | urlencode')}"

    return _PARAMETER.sub(parameter, _LOGIN.sub(login, address, count=1)) if "://" in address else address, secrets


@contextmanager
def in_environment(secrets: dict[str, str]) -> Iterator[None]:
    """Sets the variables that are not set yet, for as long as the draft is being proved."""
    added = secrets.keys() - os.environ.keys()
    os.environ.update(secrets)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def mask_in_files(secrets: dict[str, str], paths: Iterable[Path], events: Events) -> None:
    """An API may repeat its key in records, as in a link to each one, from where it would reach the fixtures."""
    long = {name: value for name, value in sorted(secrets.items()) if len(value) >= SHORTEST_GUESS}
    for path in paths if long else ():
        if MASK in (text := re.sub(Secrets.of(long.values()).pattern, MASK, path.read_text("utf-8"))):
            replace_text(path, text)
            what = f"the source repeats the secret {' or '.join(long)}, which is masked in {path.name}"
            events.warn(f"{what}; remove any field that would publish it")
