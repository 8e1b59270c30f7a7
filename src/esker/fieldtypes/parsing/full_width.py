"""The full-width digits and signs of East Asian text, as ASCII."""

import pyarrow as pa
import pyarrow.compute as pc

from esker.fieldtypes.parsing.context import raw_bytes

# Not Unicode's NFKC, which would also make 52 of a 5 with the footnote ².
_NARROW = {ord(character) + 0xFEE0: character for character in map(chr, range(0x21, 0x7F))}
_FIRST_BYTE = b"\xef"


def narrow(text: str) -> str:
    return text.translate(_NARROW)


def narrowed(texts: pa.Array) -> pa.Array:
    if _FIRST_BYTE not in (content := raw_bytes(texts)):
        return texts
    for wide, character in _NARROW.items():
        if chr(wide).encode() in content:
            texts = pc.replace_substring(texts, chr(wide), character)
    return texts
