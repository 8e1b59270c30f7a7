"""Keeps secrets out of everything that Esker prints or stores.

The list of secrets is process-wide on purpose: a value read for one purpose can surface in any library's error.
"""

import base64
import json
import re
from urllib.parse import quote, quote_plus, unquote_plus

MASK = "***"
# Masking "1" or "eu" wherever it occurs would garble every message and hide nothing.
_SHORTEST = 4
_SECRET_WORDS = re.compile(r"key|token|signature|passw|secret|credential|^(sig|pwd|pass|auth)$", re.IGNORECASE)
_CREDENTIALS = re.compile(r"(?<=://)[^/?#\s]*@")
_QUERY_VALUE = re.compile(r"(?<=[?&;])([^=&#\s]+)=([^&#\s]*)")

_forms: frozenset[str] = frozenset()


def remember(secret: str) -> None:
    """Mask this value from now on, in its raw, escaped, percent-encoded and base64 forms."""
    global _forms
    if len(secret.strip()) < _SHORTEST:
        return
    raw = secret.encode(errors="surrogateescape")
    forms = {secret, secret.strip(), repr(secret)[1:-1], json.dumps(secret)[1:-1]}
    forms |= {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        forms.add(encode(raw).decode())
        # Inside a longer text, such as Basic authentication, the encoding depends on the offset.
        for offset in range(3):
            first, last = -(-offset * 8 // 6), (offset + len(raw)) * 8 // 6
            forms.add(encode(bytes(offset) + raw).decode()[first:last])
    _forms |= {form for form in forms if len(form) >= _SHORTEST}


def mask(text: str) -> str:
    """The text without any remembered secret or the credentials of any URL."""
    for form in sorted(_forms, key=len, reverse=True):
        text = text.replace(form, MASK)
    return _CREDENTIALS.sub(f"{MASK}@", text)


def is_secret_name(name: str) -> bool:
    """Whether a parameter or variable is named like a key, token, signature or password."""
    return bool(_SECRET_WORDS.search(name))


def mask_address(url: str) -> str:
    """A URL fit to be recorded: no credentials, and no query value that is named like a secret."""

    def masked(pair: re.Match[str]) -> str:
        return f"{pair[1]}={MASK}" if is_secret_name(unquote_plus(pair[1])) else pair[0]

    return mask(_QUERY_VALUE.sub(masked, _CREDENTIALS.sub("", url)))
