"""The encoding of a file that is not Unicode, and that Windows-1252 would garble, for `esker new`."""

import re
from contextlib import suppress
from itertools import pairwise

from esker.formats.file import SourceFile
from esker.support.encoding import marked_encoding

_SAMPLE_BYTES, _MOST_LINES = 2**20, 500
_LATIN = ("cp1250", "mac_roman", "cp850")
_OTHER_SCRIPTS = ("cp1251", "cp932", "gb18030", "cp949", "cp950", "cp1253", "cp1255", "cp1256", "cp874")
_WORD = re.compile(r"[^\x00-\x40\[-`{-\x7f\xa0]+")
# Signs that no language has inside a word, unlike an apostrophe, a dash or a unit's.
_INNER_SIGN = re.compile(r"\w[¡¢¤¥¦§¨«¬¯±³¹¶¸»¼½¾¿‡ˆ˜‰‹›†„‚\u02c0-\u03ff\u2200-\u259f][^\W\d]|\ufffd")
# How much better one script's letters must fit a language than another's.
_CLEAR_LEAD = 0.2


def other_encoding(file: SourceFile) -> str | None:
    """None if the usual guess will do. Refuses a file whose bytes read as well in several encodings."""
    with file.path.open("rb") as stream:
        head = stream.read(_SAMPLE_BYTES)
    if not marked_encoding(head)[0] and (wide := _unmarked_utf16(head[:256])):
        file.events.note(f"{file.label} is read as {wide}, since every other byte is zero")
        return wide
    lines = [line for line in head.splitlines() if not line.isascii()][:_MOST_LINES]
    is_stated = marked_encoding(head)[0] or head.lstrip().startswith(b"<") or "charset" in file.content_type
    if is_stated or b"\0" in head or 2 * sum(map(_is_utf8, lines)) >= len(lines):
        return None
    sample = b"\n".join(lines)
    words = _foreign_words(sample.decode("cp1252", "replace"))
    if 3 * sum(bool(re.search(r"[^\x00-\x7f]{4}", word)) for word in words) > len(words):
        fitting = _scripts(sample)
    elif (garbled := sum(map(_is_garbled, words))) > 1 and 10 * garbled > len(words):
        fitting = [name for name in _LATIN if not any(map(_is_garbled, _foreign_words(sample.decode(name, "replace"))))]
    else:
        return None
    readings = {name: max(_foreign_words(sample.decode(name))[:5], key=len, default="") for name in fitting}
    if len(fitting) > 1:
        listed = ", ".join(f"{name} gives {word!r}" for name, word in readings.items())
        raise file.error(f"it is neither UTF-8 nor Windows-1252: {listed}", "choose one with --encoding", "encoding")
    for name, word in readings.items():
        guess = f"{file.label} is not UTF-8, so it is read as {name}, which gives {word!r}"
        file.events.note(f"{guess}; if that is misspelled, draft it again with --encoding")
    return next(iter(fitting), None)


def _unmarked_utf16(start: bytes) -> str | None:
    for name, high, low in (("utf-16-le", start[1::2], start[::2]), ("utf-16-be", start[::2], start[1::2])):
        if 2 * high.count(0) > len(high) and 0 not in low:
            return name
    return None


def _is_utf8(line: bytes) -> bool:
    with suppress(UnicodeDecodeError):
        return bool(line.decode())
    return False


def _foreign_words(text: str) -> list[str]:
    return [word for word in dict.fromkeys(_WORD.findall(text)) if not word.isascii()]


def _is_garbled(word: str) -> bool:
    """Whether it has a sign among its letters, or an accented capital after a small letter."""
    has_inner_capital = any(a.islower() and b.isupper() and not b.isascii() for a, b in pairwise(word))
    return has_inner_capital or bool(_INNER_SIGN.search(word))


def _scripts(sample: bytes) -> list[str]:
    """The encodings of other alphabets in which it reads about as well as in the best."""
    from charset_normalizer import from_bytes

    matches = list(from_bytes(sample, cp_isolation=list(_OTHER_SCRIPTS), preemptive_behaviour=False))
    best = max((match.coherence - match.chaos for match in matches), default=0)
    return [match.encoding for match in matches if match.coherence - match.chaos > best - _CLEAR_LEAD]
