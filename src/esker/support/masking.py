"""Keeps secrets out of everything that Esker prints or stores.

The list of secrets is process-wide on purpose: a value read for one purpose can surface in any library's error.
So `mask` is for display. What is published is masked with the `Secrets` of its own pipeline alone.
"""

import base64
import html
import json
import re
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from urllib.parse import unquote_plus

MASK = "***"
# Masking "1" or "eu" wherever it occurs would garble every message and hide nothing.
_SHORTEST = 4
_SECRET_WORDS = re.compile(r"key|token|signature|passw|secret|credential|^(sig|pwd|pass|auth)$", re.IGNORECASE)
_CREDENTIALS = re.compile(r"(?<=://)[^/?#\s]*@")
_QUERY_VALUE = re.compile(r"(?<=[?&;])([^=&#\s]+)=([^&#\s]*)")

# A pattern for each encoding of a secret, with that encoding's length.
_Forms = frozenset[tuple[int, re.Pattern[str]]]
_forms: _Forms = frozenset()
_forms_lock = threading.Lock()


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


def remember(secret: str) -> None:
    """Mask this value from now on."""
    global _forms
    with _forms_lock:
        _forms |= _forms_of(secret)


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

    return _QUERY_VALUE.sub(masked, _CREDENTIALS.sub("", url))
