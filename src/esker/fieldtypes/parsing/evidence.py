"""What the values of a file prove about how its other values are to be read.

A chunk is typed with the facts known so far, and remembers which facts it took to be false. If one of those is proved
later, the source is read again. So the result never depends on where chunks end or on which thread came first.
"""

import threading
from collections.abc import Iterable

# A batch, a field (or "" for the whole file), and what was seen there.
Fact = tuple[int, str, str]


class Evidence:
    """The facts about one source, shared by the threads that type its chunks."""

    def __init__(self) -> None:
        self._facts: set[Fact] = set()
        self._assumed_false: set[Fact] = set()
        self._lock = threading.Lock()

    def __contains__(self, fact: Fact) -> bool:
        return fact in self._facts

    def learn(self, facts: Iterable[Fact]) -> None:
        with self._lock:
            self._facts.update(facts)

    def accept(self, assumed_false: set[Fact]) -> bool:
        """Record a chunk's assumptions, unless one is already known to be wrong."""
        with self._lock:
            if not assumed_false.isdisjoint(self._facts):
                return False
            self._assumed_false |= assumed_false
            return True

    def settle(self) -> bool:
        """After a pass over the source: whether every assumption held."""
        with self._lock:
            held, self._assumed_false = self._assumed_false.isdisjoint(self._facts), set()
            return held
