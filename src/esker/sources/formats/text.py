"""A text file as blocks of UTF-8, whatever it was saved in."""

import codecs
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress

import pyarrow as pa
import pyarrow.compute as pc

from esker.sources.errors import UnreadableSource
from esker.sources.parts import Input

BLOCK_BYTES = 8 * 2**20
# DOS programs end a file with Ctrl-Z.
END_OF_FILE = b"\x1a"
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_UTF8_SEQUENCE = r"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}"
_CHARSET = re.compile(r"charset=[\"']?([\w.:-]+)", re.IGNORECASE)
_DECLARATION = re.compile(rb"\s*<\?xml[^>]*encoding=[\"']([\w.:-]+)")
_WESTERN = ("iso8859-1", "cp1252")
# Servers and XML writers claim these without looking, and the bytes tell them apart better.
_IDLE_CLAIMS = ("utf-8", "ascii", "utf-16", *_WESTERN)
_NAME_IT = "set `encoding`, such as encoding: cp1250, or mend the file"


def as_array(data: bytes) -> pa.Array:
    """One binary value, not copied, for Arrow's functions, which release the GIL."""
    offsets = pa.array([0, len(data)], pa.int64()).buffers()[1]
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])


def holds(data: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(as_array(data), pattern).true_count)


def count_lines(data: bytes) -> int:
    """The line ends in it, of any kind."""
    return data.count(b"\n") + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)


def physical_lines(data: bytes) -> pa.Array:
    """Each line as a binary value, without its end."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = pc.split_pattern(as_array(data).cast(pa.binary()), "\n").flatten()
    return lines[:-1] if data.endswith(b"\n") or not data else lines


def marked_encoding(head: bytes) -> tuple[str | None, int]:
    """The encoding that a byte order mark proves, and the mark's length."""
    return next(((name, len(mark)) for mark, name in _MARKS if head.startswith(mark)), (None, 0))


def _is_utf8(data: bytes) -> bool:
    try:
        # Arrow is quicker, but slow to start.
        as_array(data).cast(pa.large_string()) if len(data) > 2**16 else data.decode()
    except (pa.ArrowInvalid, UnicodeDecodeError):
        return False
    return True


def _claimed_encoding(head: bytes, content_type: str) -> str | None:
    declared, served = _DECLARATION.match(head), _CHARSET.search(content_type)
    try:
        name = codecs.lookup(declared[1].decode() if declared else served[1] if served else "utf-8").name
        " ".encode(name)  # refuses codecs that are not for text
    except LookupError:
        return None
    return name


class Text:
    """Iterates over a file in blocks of UTF-8 that end between characters."""

    def __init__(self, given: Input, block_bytes: int | None = None) -> None:
        self._given, self._block_bytes = given, block_bytes or BLOCK_BYTES
        self._offset = 0
        self._encoding: str | None = None
        self._claim: str | None = None

    def __iter__(self) -> Iterator[bytes]:
        given = self._given
        with given.file.path.open("rb") as file:
            head = file.read(256)
        marked, self._offset = marked_encoding(head)
        self._claim = _claimed_encoding(head, given.file.content_type)
        self._encoding = marked or given.source.encoding or (None if self._claim in _IDLE_CLAIMS else self._claim)
        if self._encoding is None and head.count(0) > len(head) // 4:
            guess = "utf-16-be" if head[0] == 0 else "utf-16-le"
            remedy = f"if it is UTF-16 without a byte order mark, add encoding: {guess}; else set `format`"
            raise given.error("this is not UTF-8 text", remedy, "encoding")
        return self._named(self._encoding) if self._encoding else self._unnamed()

    def _raw_blocks(self) -> Iterator[bytes]:
        file = self._given.file
        size = file.path.stat().st_size
        with file.path.open("rb") as stream, ExitStack() as stack:
            long = size > BLOCK_BYTES
            advance = stack.enter_context(self._given.events.progress(f"reading {file.label}", size)) if long else None
            stream.seek(self._offset)
            while block := stream.read(min(self._block_bytes, size)):
                # To the end of a UTF-8 character.
                for _ in range(3):
                    if b"\x80" <= stream.peek(1)[:1] <= b"\xbf":
                        block += stream.read(1)
                yield block
                self._offset += len(block)
                if advance:
                    advance(len(block))

    def _named(self, encoding: str) -> Iterator[bytes]:
        name = codecs.lookup(encoding).name
        decoder = codecs.getincrementaldecoder(encoding)()
        doubted = name.startswith("utf")
        try:
            for block in self._raw_blocks():
                if not doubted and not block.isascii():
                    doubted = True
                    if _is_utf8(block):
                        self._given.events.warn(f"{self._given.file.label} looks like UTF-8, but is read as {encoding}")
                yield block if name == "utf-8" and _is_utf8(block) else decoder.decode(block).encode()
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise self._error(getattr(error, "start", 0), f"is not {encoding} text") from None

    def _unnamed(self) -> Iterator[bytes]:
        # The offsets of the first blocks that prove UTF-8, and that disprove it.
        utf8_at = other_at = None
        for block in self._raw_blocks():
            if block.isascii():
                yield block
                continue
            valid = _is_utf8(block)
            if utf8_at is None and (valid or holds(block, _UTF8_SEQUENCE)):
                utf8_at = self._offset
            if other_at is None and not valid:
                other_at = self._offset
            if utf8_at is not None and other_at is not None:
                raise self._mixed(utf8_at, other_at)
            yield block if valid else self._from_windows(block)

    def _from_windows(self, block: bytes) -> bytes:
        try:
            text = block.decode("cp1252")
        except UnicodeDecodeError as error:
            raise self._error(error.start, "is neither UTF-8 nor Windows-1252") from None
        if "encoding" not in self._given.found and self._claim not in _WESTERN:
            self._given.found["encoding"] = "cp1252"
            label = self._given.file.label
            self._given.events.warn(f"{label} is not UTF-8, so it is read as Windows-1252; encoding: cp1252 says so")
        return text.encode()

    def _mixed(self, utf8_at: int, other_at: int) -> UnreadableSource:
        with self._given.file.path.open("rb") as file:
            file.seek(utf8_at)
            sequence = re.search(_UTF8_SEQUENCE.encode(), file.read(self._block_bytes + 3))
            file.seek(other_at)
            try:
                file.read(self._block_bytes + 3).decode()
            except UnicodeDecodeError as error:
                other_at += error.start
        utf8_line = self._line_at(utf8_at + (sequence.start() if sequence else 0))
        return self._error(other_at - self._offset, f"is not UTF-8, but line {utf8_line} is: the encodings are mixed")

    def _error(self, position: int, what: str) -> UnreadableSource:
        return self._given.error(f"line {self._line_at(self._offset + position)} {what}", _NAME_IT, "encoding")

    def _line_at(self, offset: int) -> int:
        decoder = codecs.getincrementaldecoder(self._encoding or "latin-1")("replace")
        line, last = 1, b""
        with self._given.file.path.open("rb") as file, suppress(UnicodeError):
            while block := file.read(min(BLOCK_BYTES, offset - file.tell())):
                block = last + decoder.decode(block).encode()
                line, last = line + count_lines(block) - count_lines(last), block[-1:]
        return line


class Lines:
    """A window on a text file: `data` holds whole lines, from line number `line`."""

    def __init__(self, given: Input, block_bytes: int | None = None) -> None:
        self._blocks = iter(Text(given, block_bytes))
        self._ahead = next(self._blocks, None)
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
            self._ahead = next(self._blocks, None)
        last = pieces[-1]
        if not self.final and (cut := last.rfind(b"\n") + 1):
            self.data, self.partial = b"".join([*pieces[:-1], memoryview(last)[:cut]]), last[cut:]
            return
        data = b"".join(pieces).removesuffix(END_OF_FILE * self.final)
        # A final carriage return may be half of a line end.
        cut = len(data) if self.final else max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        self.data, self.partial = data[:cut], data[cut:]

    def drop(self, size: int, line_ends: int | None = None) -> None:
        self.line += count_lines(self.data[:size]) if line_ends is None else line_ends
        self.data = self.data[size:]


def texts_missing(given: Input) -> list[str]:
    """Those of `expect_text` that the file does not hold."""
    missing = [text.encode() for text in given.source.expect_text]
    overlap, tail = max(map(len, missing)), b""
    for block in Text(given):
        block = tail + block
        if not (missing := [text for text in missing if text not in block]):
            break
        tail = block[-overlap:]
    return [text.decode() for text in missing]
