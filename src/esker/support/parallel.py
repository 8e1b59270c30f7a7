"""An ordered parallel map with bounded read-ahead."""

import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")

# One reader and one writer cannot keep more than this many threads busy between them.
_MAX_WORKERS = 3


def overlapped(work: Callable[[A], B], items: Iterable[A]) -> Generator[B, None, None]:
    """`map`, with the items produced on one thread and worked on by others."""
    workers = max(1, min(_MAX_WORKERS, (os.cpu_count() or 1) - 1))
    results: queue.SimpleQueue[Future[B] | None] = queue.SimpleQueue()
    free_slots, stopped = threading.Semaphore(workers + 1), threading.Event()

    def produce() -> None:
        try:
            for item in items:
                results.put(pool.submit(work, item))
                del item
                free_slots.acquire()
                if stopped.is_set():
                    break
            results.put(None)
        except BaseException as error:
            failure: Future[B] = Future()
            failure.set_exception(error)
            results.put(failure)

    pool = ThreadPoolExecutor(workers, thread_name_prefix="esker-working")
    # A daemon, because a read that waits on the network must not hold up an interrupt.
    producer = threading.Thread(target=produce, name="esker-producing", daemon=True)
    producer.start()
    try:
        while result := results.get():
            yield result.result()
            free_slots.release()
    finally:
        stopped.set()
        free_slots.release()
        pool.shutdown(cancel_futures=True)
        producer.join(timeout=2)
