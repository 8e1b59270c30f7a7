"""Finds a few source records that give rows, where a filter or a join drops most of them.

The pipeline is treated as a black box: records are taken away for as long as it still gives equally useful rows.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from esker.support.errors import EskerError

Records = list[dict[str, Any]]
Sample = dict[str, Records]
# How many records of each source are searched, in one try after another.
WINDOWS = (2_000, 20_000, 200_000, 1_000_000)


def productive_sample(
    sources: Mapping[str, Callable[[], Iterable[dict[str, Any]]]], run: Callable[[Sample], Records], size: int
) -> Sample | None:
    """About `size` records of each source, from which `run` makes rows. None if no window gives any."""
    best: _Shrinker | None = None
    for window in WINDOWS:
        sample = {name: list(islice(records(), window)) for name, records in sources.items()}
        with suppress(EskerError):
            best = _Shrinker(sample, run, size) if run(sample) else best
        if (best and best.uses_every_source) or all(len(records) < window for records in sample.values()):
            break
    return best.shrunk() if best else None


class _Shrinker:
    """Delta debugging. A smaller sample must give as many rows, fill the same fields and use the same sources."""

    def __init__(self, sample: Sample, run: Callable[[Sample], Records], size: int) -> None:
        self._sample, self._run, self._size = sample, run, size
        rows = run(sample)
        self._count, self._filled = min(size, len(rows)), _filled_fields(rows)
        self._joined = [name for name in sample if len(sample) > 1 and self._uses(sample, name, rows)]
        self.uses_every_source = len(sample) in (1, len(self._joined))

    def shrunk(self) -> Sample:
        # One source may be needed whole until the one that joins to it has shrunk.
        pending = list(self._sample)
        while pending:
            name = pending.pop(0)
            before = len(self._sample[name])
            self._shrink(name)
            if len(self._sample[name]) < before:
                pending += [other for other in self._sample if other != name and other not in pending]
        return self._sample

    def _shrink(self, name: str) -> None:
        """Drops ever shorter runs of records, and stops when many runs prove needed."""
        step = len(self._sample[name])
        while step > 1 and self._size < len(self._sample[name]) <= step * (self._size + len(self._filled)):
            step = -(-step // 2)
            for start in reversed(range(0, len(self._sample[name]), step)):
                rest = self._sample[name][:start] + self._sample[name][start + step :]
                if len(rest) >= self._size and self._is_enough(smaller := self._sample | {name: rest}):
                    self._sample = smaller

    def _is_enough(self, sample: Sample) -> bool:
        try:
            rows = self._run(sample)
        except EskerError:
            return False
        if len(rows) < self._count or not _filled_fields(rows) >= self._filled:
            return False
        return all(self._uses(sample, name, rows) for name in self._joined)

    def _uses(self, sample: Sample, name: str, rows: Records) -> bool:
        try:
            return self._run(sample | {name: []}) != rows
        except EskerError:
            return True


def _filled_fields(rows: Records) -> set[str]:
    return {name for row in rows for name, value in row.items() if value is not None}
