"""The encoding of a file that states none and is not UTF-8, if Windows-1252 would garble it, for `esker new`."""

import re
from contextlib import suppress

from esker.formats.file import SourceFile
from esker.support.encoding import marked_encoding

_SAMPLE_BYTES, _MOST_LINES = 2**20, 500
_USUAL, _WIDE = "cp1252", ("utf-16-le", "utf-16-be")
_CODE_PAGES = (
    *(_USUAL, "cp1250", "iso8859-2", "cp1254", "cp1257", "mac-roman", "cp850"),
    *("cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "gb18030", "cp949", "big5"),
)
_WORD = re.compile(r"[^\x00-\x40\[-`{-\x7f\xa0]+")
# What no language of Windows-1252 has in a word: a sign among letters, an accented capital after a small letter, or
# four accented letters in a row.
_GARBLED = re.compile(r"\w[¡¢¤¥¦§¨«¬¯±³¹¶¸»¼½¾¿‡ˆ˜‰‹›†„‚][^\W\d]|\ufffd|[a-zà-ÿ][À-ÖØ-ÞŠŽŸ]|[^\x00-\x7f]{4}")
# Data is not prose, so even a right reading scores low. Below this, a few signs such as £ or ° decide the ranking.
_LEAST_SCORE = 0.02
# A reading that scores this share of the best may as well be the right one.
_CLOSE = 0.7


def other_encoding(file: SourceFile) -> str | None:
    """None if the usual guess will do. Refuses a file whose bytes read as well in several encodings."""
    with file.path.open("rb") as stream:
        head = stream.read(_SAMPLE_BYTES)
    if marked_encoding(head)[0]:
        return None
    if b"\0" in head:
        sample = head[:4096]
        fitting = list(_scores(sample, (_USUAL, *_WIDE)))[:1]
        fitting = [name for name in fitting if name in _WIDE]
    else:
        lines = [line for line in head.splitlines() if not line.isascii()][:_MOST_LINES]
        is_stated = head.lstrip().startswith(b"<") or "charset" in file.content_type
        if is_stated or 2 * sum(map(_is_utf8, lines)) >= len(lines):
            return None
        fitting = _code_pages(sample := b"\n".join(lines))
    readings = dict(zip(fitting, _telling_words([sample.decode(name, "replace") for name in fitting]), strict=True))
    if len(fitting) > 1:
        listed = ", ".join(f"{name} gives {word!r}" for name, word in readings.items())
        raise file.error(f"its encoding is in doubt: {listed}", "choose one with --encoding", "encoding")
    for name, word in readings.items():
        guess = f"{file.label} is not UTF-8, so it is read as {name}, which gives {word!r}"
        file.events.note(f"{guess}; if that is misspelled, draft it again with --encoding")
    return next(iter(fitting), None)


def _code_pages(sample: bytes) -> list[str]:
    """Those in which it reads about as well as in the best. None if nothing speaks against the usual one."""
    scores, usual = _scores(sample, _CODE_PAGES), sample.decode(_USUAL, "replace")
    best, words = next(iter(scores), _USUAL), _foreign_words(usual)
    garbled = sum(bool(_GARBLED.search(word)) for word in words)
    is_garbled = garbled > 1 and 10 * garbled > len(words)
    if best == _USUAL:
        return []
    fitting = [name for name, score in scores.items() if score >= _CLOSE * scores[best]]
    if is_garbled:
        return [name for name in fitting if name != _USUAL]
    if scores[best] < _LEAST_SCORE or _USUAL in fitting:
        return []
    # Two letters prove little: the Albanian ë and ç are the Baltic ė and ē.
    is_weak = len(set(sample.decode(best)) - set(usual)) < 3 and _USUAL in scores
    return [*fitting, _USUAL] if is_weak else fitting


def _scores(sample: bytes, encodings: tuple[str, ...]) -> dict[str, float]:
    """Best first. Of encodings that give the same text, only the first that was asked for is there."""
    import chardet

    names: dict[str, str] = {}
    for name in encodings:
        # A sample of UTF-16 may end inside a character.
        with suppress(UnicodeDecodeError):
            names.setdefault(sample.decode(name, "replace" if name in _WIDE else "strict"), name)
    scores: dict[str, float] = {}
    for found in chardet.detect_all(sample, ignore_threshold=True, include_encodings=encodings):
        text = sample.decode(found["encoding"] or "ascii", "replace")
        if text in names and not re.search(r"[\x80-\x9f]", text):
            scores.setdefault(names[text], found["confidence"])
    return scores


def _telling_words(texts: list[str]) -> list[str]:
    """From each text an early, long word, if possible one that not all of them have."""
    words = [_foreign_words(text) or _WORD.findall(text) for text in texts]
    own = [[word for word in some if not all(word in other for other in words)] or some for some in words]
    return [max(some[:5], key=len, default="") for some in own]


def _is_utf8(line: bytes) -> bool:
    with suppress(UnicodeDecodeError):
        return bool(line.decode())
    return False


def _foreign_words(text: str) -> list[str]:
    return [word for word in dict.fromkeys(_WORD.findall(text)) if not word.isascii()]
