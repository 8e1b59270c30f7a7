"""Keeps secrets out of everything that Esker prints or stores.

The list of secrets is process-wide on purpose: a value read for one purpose can surface in any library's error.
So `mask` is for display. What is published is masked with the `Secrets` of its own pipeline alone.
"""

import base64
import html
import json
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import unquote, unquote_plus

MASK = "***"
# Masking "1" or "eu" wherever it occurs would garble every message and hide nothing.
_SHORTEST = 4
# A name such as sort_key proves little, and hiding a short word everywhere would garble every message.
SHORTEST_GUESS = 8
# From this length a text is unlikely to occur by chance, whatever it is called.
DISTINCTIVE = 12
_SECRET_WORDS = re.compile(r"key|token|signature|passw|secret|credential|^(sig|pwd|pass|auth)$", re.IGNORECASE)
_CREDENTIALS = re.compile(r"(?<=://)[^/?#\s]*@")
# A database's password may hold @ and /, but so may its name and options. So the password goes on past its first @
# only to a later one that is followed by a host with a port or a database, or that no / comes before.
DATABASE_LOGIN = re.compile(
    r"(?P<scheme>(?:postgres|mysql|mariadb|mssql|oracle|redshift|cockroachdb|snowflake)[\w+]*://)"
    r"[^:/]*:(?P<password>[^@]*(?:@(?:(?!\?[^@]*=).)*(?=@[^@/?]*(?:/|:\d))|@(?:(?!\?[^@]*=)[^/])*)?)@",
    re.IGNORECASE,
)
_URL = re.compile(r"[\w+.-]+://(?:[^/:]*:(?P<password>[^/]*)@)?[^/?#]*(?P<path>[^?#]*)\??(?P<query>[^#]*)")
_QUERY_VALUE = re.compile(r"(?<=[?&;])([^=&#\s]+)=([^&#\s]*)")

# A pattern for each encoding of a secret, with that encoding's length.
_Forms = frozenset[tuple[int, re.Pattern[str]]]
_forms: _Forms = frozenset()
_forms_lock = threading.Lock()
# Each access token that was fetched, after the client secret that it was issued for.
_tokens: frozenset[tuple[str, str]] = frozenset()


@dataclass(frozen=True)
class Secrets:
    """Some secrets, each in its raw, escaped, percent-encoded and base64 forms."""

    forms: _Forms

    @classmethod
    def of(cls, values: Iterable[str]) -> "Secrets":
        return cls(frozenset(form for value in values for form in _forms_of(value)))

    def mask(self, text: str) -> str:
        """The text without these secrets or the credentials of any URL."""
        for _, form in sorted(self.forms, key=lambda form: (-form[0], form[1].pattern)):
            text = form.sub(MASK, text)
        return _CREDENTIALS.sub(f"{MASK}@", text)

    def mask_all(self, value: Any) -> Any:
        """`mask` for every text in a nested value. What holds no secret is returned as it is."""
        masked = value
        if isinstance(value, dict):
            masked = {self.mask_all(name): self.mask_all(item) for name, item in value.items()}
        elif isinstance(value, list):
            masked = [self.mask_all(item) for item in value]
        elif isinstance(value, str):
            masked = self.mask(value)
        return value if masked == value else masked

    @property
    def pattern(self) -> str:
        """A regular expression, which Arrow can run too, for any of these secrets. Empty if there are none."""
        return "|".join(sorted(form.pattern for _, form in self.forms))


def remember(secret: str) -> None:
    """Mask this value from now on and, if it is a URL, its secret parts."""
    global _forms
    with _forms_lock:
        _forms |= Secrets.of([secret, *secret_parts(secret)]).forms


def remember_token(token: str, client_secret: str) -> None:
    """As `remember`. The token also becomes a secret of every pipeline that has this client secret."""
    global _tokens
    remember(token)
    with _forms_lock:
        _tokens |= {(client_secret, token)}


def issued_tokens() -> frozenset[tuple[str, str]]:
    return _tokens


def secret_parts(secret: str) -> Iterator[str]:
    """What a server or a driver may echo of a secret URL: its password, and long path segments and query values."""
    if not (url := _URL.match(secret.strip())):
        return
    if password := password_of(secret):
        yield password
    for segment in map(unquote, url["path"].split("/")):
        if len(segment) >= DISTINCTIVE:
            yield segment
    for pair in url["query"].split("&"):
        name, _, value = pair.partition("=")
        shortest = SHORTEST_GUESS if value and is_secret_name(name) else DISTINCTIVE
        yield from (text for text in {unquote(value or name), unquote_plus(value or name)} if len(text) >= shortest)


def password_of(url: str) -> str:
    """Empty if the text is no URL, or has none."""
    login = DATABASE_LOGIN.match(url.strip()) or _URL.match(url.strip())
    return unquote(login["password"] or "") if login else ""


def named_like_secrets(values: Mapping[str, str]) -> Iterator[str]:
    return (value for name, value in values.items() if is_secret_name(name) and len(value) >= SHORTEST_GUESS)


def likely_secrets_in_environment() -> list[str]:
    """What users' programs may read without Esker seeing it: values named like secrets, and URLs' passwords."""
    # PWD is the working directory.
    variables = {name: value for name, value in os.environ.items() if name != "PWD"}
    passwords = (password for password in map(password_of, variables.values()) if len(password) >= SHORTEST_GUESS)
    return [*named_like_secrets(variables), *passwords]


def _forms_of(secret: str) -> _Forms:
    if len(secret.strip()) < _SHORTEST:
        return frozenset()
    raw = secret.encode(errors="surrogateescape")
    forms = {secret, secret.strip()}
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        forms.add(encode(raw).decode())
        # Inside a longer text, such as Basic authentication, the encoding depends on the offset.
        for offset in range(3):
            first, last = -(-offset * 8 // 6), (offset + len(raw)) * 8 // 6
            forms.add(encode(bytes(offset) + raw).decode()[first:last])
    return frozenset(
        (len(form), re.compile("".join(map(_spellings, form)))) for form in forms if len(form) >= _SHORTEST
    )


@cache
def _spellings(character: str) -> str:
    """Every library and server escapes a different set of characters, so each is matched in all its forms."""
    if character.isascii() and character.isalnum():
        return character
    percent = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="surrogateescape"))
    escapes = {character, repr(character)[1:-1], json.dumps(character)[1:-1], html.escape(character)}
    escapes |= {"\\" + character, f"\\u{ord(character):04x}", *(["+"] if character == " " else [])}
    return f"(?i:{'|'.join([percent, *map(re.escape, sorted(escapes, key=len, reverse=True))])})"


def mask(text: str) -> str:
    """The text without any remembered secret or the credentials of any URL."""
    return Secrets(_forms).mask(text)


def mask_all(value: Any) -> Any:
    """`mask` for every text in a nested value."""
    return Secrets(_forms).mask_all(value)


def is_secret_name(name: str) -> bool:
    """Whether a parameter or variable is named like a key, token, signature or password."""
    return bool(_SECRET_WORDS.search(name))


def mask_address(url: str) -> str:
    """A URL fit to be shown."""
    return mask(without_credentials(url))


def without_credentials(url: str) -> str:
    """A URL with no user or password, and no query value that is named like a secret."""

    def masked(pair: re.Match[str]) -> str:
        return f"{pair[1]}={MASK}" if is_secret_name(unquote_plus(pair[1])) else pair[0]

    if login := DATABASE_LOGIN.match(url):
        url = login["scheme"] + url[login.end() :]
    return _QUERY_VALUE.sub(masked, _CREDENTIALS.sub("", url))
