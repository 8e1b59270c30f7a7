"""Cuts a CSV file into blocks of whole records for the fast reader, and parses the next ones on spare cores."""

from concurrent.futures import Future, ThreadPoolExecutor

from esker.formats.csv.exact import Dialect
from esker.formats.csv.fast import Block, FastReader, ParsedBlock, likely_end
from esker.formats.text import Lines
from esker.support.parallel import stage_threads

_TIDY_ATTEMPTS = 2


class BlockParser:
    """A block that was parsed ahead is used only if the one before it was read whole, so that it starts a record."""

    def __init__(self, lines: Lines, dialect: Dialect, fast: FastReader) -> None:
        self._lines, self._dialect, self.fast = lines, dialect, fast
        self._tidy_attempts, self._threads = _TIDY_ATTEMPTS, stage_threads()
        self._pool = ThreadPoolExecutor(self._threads, thread_name_prefix="esker-parsing")
        # By the identity of the bytes, which are kept so that it is not used again.
        self._ahead: dict[int, tuple[bytes, Future[tuple[Block, ParsedBlock | None]]]] = {}

    def current(self) -> tuple[Block, ParsedBlock | None]:
        """The whole records that are held, and their cells unless they need the exact reader."""
        lines, started = self._lines, self._ahead
        self._ahead = {
            id(data): started.get(id(data)) or (data, self._pool.submit(self._parsed, data, is_last=False))
            for data in lines.upcoming(self._threads if self._threads > 1 else 0)
        }
        early = started.get(id(lines.data))
        block, parsed = early[1].result() if early else self._parsed(lines.data, is_last=lines.final)
        # The check for tidiness is given up after it fails twice in a row.
        self._tidy_attempts = _TIDY_ATTEMPTS if block.is_tidy else self._tidy_attempts - 1
        return block, parsed

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _parsed(self, data: bytes, *, is_last: bool) -> tuple[Block, ParsedBlock | None]:
        block = Block(data, self._dialect)
        if not (self._tidy_attempts > 0 and block.prove_tidy()) and not is_last:
            block = Block(data[: likely_end(data, self._dialect.quote.encode())], self._dialect)
        return block, self.fast.parse(block)
