"""Decodes a text file to blocks or lines of UTF-8."""

import codecs
import re
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import pairwise, takewhile
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from esker.formats.errors import UnreadableSource
from esker.formats.file import SourceFile
from esker.support.encoding import UTF8_SEQUENCE, guess_encoding, marked_encoding

BLOCK_BYTES = 4 * 2**20
# A block is stretched to the end of a line that is short enough to fit in it this often.
_LINES_PER_BLOCK = 16
# DOS programs end a file with Ctrl-Z.
END_OF_FILE = b"\x1a"
_CHARSET = re.compile(r"charset=[\"']?([\w.:-]+)", re.IGNORECASE)
_DECLARATION = re.compile(rb"\s*<\?xml[^>]*encoding=[\"']([\w.:-]+)")
_PAGE_START = re.compile(rb"\s*(?:<!--.*?-->\s*)*+<(?:!doctype html|html|head|meta)", re.IGNORECASE | re.DOTALL)
_PAGE_HEAD_BYTES = 2**16
_WESTERN = ("iso8859-1", "cp1252")
# Servers and XML writers declare these by default, so the bytes are better evidence.
_DEFAULT_CLAIMS = ("utf-8", "ascii", "utf-16", *_WESTERN)
# Characters, where `surrogateescape` has made one of each byte that is not UTF-8. cp1252 leaves five bytes undefined.
_UTF8, _NOT_UTF8, _NOT_CP1252 = r"[^\x00-\x7f\udc80-\udcff]", r"[\udc80-\udcff]", r"[\udc81\udc8d\udc8f\udc90\udc9d]"
_NAME_IT = "set `encoding`, such as encoding: cp1250, or mend the file"


def as_array(data: bytes) -> pa.Array:
    """One binary value, not copied, for Arrow's functions, which release the GIL."""
    offsets = pa.array([0, len(data)], pa.int64()).buffers()[1]
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])


def contains(data: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(as_array(data), pattern).true_count)


def count_lines(data: bytes) -> int:
    """The line ends in it, of any kind."""
    # `replace` finds a byte with memchr, which takes half as long as `count`.
    line_feeds = len(data) - len(data.replace(b"\n", b""))
    return line_feeds + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)


def physical_lines(data: bytes) -> pa.Array:
    """Each line as a binary value, without its end."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = pc.split_pattern(as_array(data).cast(pa.binary()), "\n").flatten()
    return lines[:-1] if data.endswith(b"\n") or not data else lines


def _is_utf8(data: bytes) -> bool:
    try:
        # Arrow is quicker, but slow to start.
        as_array(data).cast(pa.large_string()) if len(data) > 2**16 else data.decode()
    except (pa.ArrowInvalid, UnicodeDecodeError):
        return False
    return True


def _page_charset(file: SourceFile) -> str | None:
    """The encoding that a web page's `meta` element names."""
    from lxml import etree

    with file.path.open("rb") as stream:
        head = stream.read(_PAGE_HEAD_BYTES)
    page = etree.HTML(head, etree.HTMLParser(encoding="iso-8859-1")) if _PAGE_START.match(head) else None
    metas = () if page is None else page.iter("meta")
    claims = (f"charset={meta.get('charset', '').strip()} {meta.get('content', '')}" for meta in metas)
    return next((found[1] for claim in claims if (found := _CHARSET.search(claim))), None)


def _claimed_encoding(file: SourceFile, head: bytes) -> str | None:
    declared, served = _DECLARATION.match(head), _CHARSET.search(file.content_type)
    claims = [declared and declared[1].decode(), served and served[1]]
    if not declared and head.lstrip().startswith(b"<"):
        claims.insert(0, _page_charset(file))
    try:
        name = codecs.lookup(next(filter(None, claims), "utf-8")).name
        " ".encode(name)  # refuses codecs that are not for text
    except LookupError:
        return None
    return name


def _odd_word(text: str) -> str:
    """The first word that is not ASCII, preferring one with a letter to a lone symbol."""
    odd = re.search(r"[^\W\x00-\x7f]", text) or re.search(r"[^\x00-\x7f]", text)
    place, ends = odd.start() if odd else 0, re.compile(r'[ \t\r\n,;|"<>]')
    return ends.split(text[max(0, place - 20) : place])[-1] + ends.split(text[place : place + 20])[0]


class Text:
    """Iterates over a file in blocks of UTF-8 that end between characters.

    If the encoding had to be guessed, `guess` then says so, with a word as it was read.
    """

    def __init__(self, file: SourceFile, block_bytes: int | None = None) -> None:
        self._file, self._block_bytes = file, block_bytes or BLOCK_BYTES
        with file.path.open("rb") as stream:
            head = stream.read(256)
        marked, self._offset = marked_encoding(head)
        self._claim = _claimed_encoding(file, head)
        self._stated = marked or file.options.encoding or (None if self._claim in _DEFAULT_CLAIMS else self._claim)
        self.guess: str | None = None
        if self._stated is None and head.count(0) > len(head) // 4:
            likely = "utf-16-be" if head[0] == 0 else "utf-16-le"
            remedy = f"if it is UTF-16 without a byte order mark, add encoding: {likely}; else set `format`"
            raise file.error("this is not UTF-8 text", remedy, "encoding")

    def __iter__(self) -> Iterator[bytes]:
        encoding, settled = codecs.lookup(self._stated or "utf-8").name, False
        decoder = codecs.getincrementaldecoder(encoding)()
        try:
            for block in self._raw_blocks():
                if not settled and not block.isascii():
                    settled = True
                    if not self._stated:
                        encoding = self._guess(block)
                        decoder = codecs.getincrementaldecoder(encoding)()
                    elif not encoding.startswith("utf") and _is_utf8(block):
                        label = self._file.label
                        self._file.events.warn(f"{label} looks like UTF-8, but is read as {self._stated}")
                if encoding != "utf-8" and not self._stated and contains(block, UTF8_SEQUENCE):
                    raise self._unreadable()
                as_is = encoding == "utf-8" and (block.isascii() or _is_utf8(block))
                yield block if as_is else decoder.decode(block).encode()
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise self._unreadable(getattr(error, "start", 0)) from None

    def _raw_blocks(self) -> Iterator[bytes]:
        file = self._file
        size = file.path.stat().st_size
        with file.path.open("rb") as stream, ExitStack() as stack:
            long = size > BLOCK_BYTES
            advance = stack.enter_context(self._file.events.progress(f"reading {file.label}", size)) if long else None
            stream.seek(self._offset)
            while block := stream.read(self._to_line_end(stream, min(self._block_bytes, size))):
                # To the end of a UTF-8 character.
                for _ in range(3):
                    if b"\x80" <= stream.peek(1)[:1] <= b"\xbf":
                        block += stream.read(1)
                yield block
                self._offset += len(block)
                if advance:
                    advance(len(block))

    def _to_line_end(self, stream: BinaryIO, size: int) -> int:
        """The size, with the rest of its last line if that is short. A block of whole lines is never copied."""
        if not (longest := size // _LINES_PER_BLOCK):
            return size
        stream.seek(self._offset + size - 1)
        rest = stream.readline(longest)
        stream.seek(self._offset)
        return size - 1 + len(rest) if rest.endswith(b"\n") else size

    def _guess(self, block: bytes) -> str:
        file, encoding = self._file, guess_encoding(block)
        if encoding != "utf-8" and self._claim not in _WESTERN and not contains(block, UTF8_SEQUENCE):
            file.found["encoding"] = encoding
            word = _odd_word(block.decode(encoding))
            self.guess = f"{file.label} is not UTF-8, so it is read as Windows-1252, which gives {word!r}"
            remedy = "if that is spelled right, add encoding: cp1252; if not, name the file's own, such as cp1250"
            file.events.doubt("guessed_encoding", self.guess, remedy)
        return encoding

    def _unreadable(self, position: int = 0) -> UnreadableSource:
        """The error for a place in the current block. Of a file that mixes encodings, it gives a line of each."""
        if self._stated:
            what = f"{self._line_at(self._offset + position)} is not {self._stated} text"
        elif utf8_line := self._line_with(_UTF8):
            what = f"{self._line_with(_NOT_UTF8)} is not UTF-8, but line {utf8_line} is: the encodings are mixed"
        else:
            what = f"{self._line_with(_NOT_CP1252)} is neither UTF-8 nor Windows-1252"
        return self._file.error(f"line {what}", _NAME_IT, "encoding")

    def _line_with(self, pattern: str) -> int | None:
        search = re.compile(pattern).search
        with self._file.path.open(encoding="utf-8", errors="surrogateescape") as lines:
            return next((number for number, line in enumerate(lines, 1) if not line.isascii() and search(line)), None)

    def _line_at(self, offset: int) -> int:
        decoder = codecs.getincrementaldecoder(self._stated or "latin-1")("replace")
        line, last = 1, b""
        with self._file.path.open("rb") as stream, suppress(UnicodeError):
            while block := stream.read(min(BLOCK_BYTES, offset - stream.tell())):
                block = last + decoder.decode(block).encode()
                line, last = line + count_lines(block) - count_lines(last), block[-1:]
        return line


class Lines:
    """A window on a text file: `data` holds whole lines, from line number `line`."""

    def __init__(self, file: SourceFile, block_bytes: int | None = None) -> None:
        self._blocks = iter(Text(file, block_bytes))
        # The blocks that `upcoming` has read, or the error that it met. None is the end of the file.
        self._queued: deque[bytes | Exception | None] = deque()
        self._ahead = self._next()
        self.data = self.partial = b""
        self.line = 1

    @property
    def final(self) -> bool:
        return self._ahead is None

    def grow(self) -> None:
        """Read on, by at least as much as is held, so that a long record is not scanned again and again."""
        pieces, wanted = [self.data, self.partial], len(self.data) + len(self.partial)
        while self._ahead is not None and wanted >= 0:
            pieces.append(self._ahead)
            wanted -= len(self._ahead) or 1
            self._ahead = self._next()
        last = pieces[-1]
        if not self.final and last.endswith(b"\n"):
            self.data, self.partial = b"".join(list(filter(None, pieces))), b""
            return
        if not self.final and (cut := last.rfind(b"\n") + 1):
            self.data, self.partial = b"".join([*pieces[:-1], memoryview(last)[:cut]]), last[cut:]
            return
        data = b"".join(pieces).removesuffix(END_OF_FILE * self.final)
        # A final carriage return may be half of a line end.
        cut = len(data) if self.final else max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        self.data, self.partial = data[:cut], data[cut:]

    def upcoming(self, count: int) -> list[bytes]:
        """The very objects that `data` will be next, but for the file's last, if each is dropped whole."""
        while len(self._queued) < count:
            try:
                self._queued.append(next(self._blocks, None))
            except Exception as error:
                self._queued.append(error)
        blocks = takewhile(lambda block: isinstance(block, bytes), [self._ahead, *self._queued])
        return [block for block, _ in pairwise(blocks) if isinstance(block, bytes) and block.endswith(b"\n")]

    def _next(self) -> bytes | None:
        block = self._queued.popleft() if self._queued else next(self._blocks, None)
        if isinstance(block, Exception):
            raise block
        return block

    def drop(self, size: int, line_ends: int | None = None) -> None:
        self.line += count_lines(self.data[:size]) if line_ends is None else line_ends
        self.data = self.data[size:]


def texts_missing(file: SourceFile) -> list[str]:
    """Those of `expect_text` that the file does not hold."""
    missing = [text.encode() for text in file.options.expect_text]
    overlap, tail = max(map(len, missing)), b""
    for block in Text(file):
        block = tail + block
        if not (missing := [text for text in missing if text not in block]):
            break
        tail = block[-overlap:]
    return [text.decode() for text in missing]
