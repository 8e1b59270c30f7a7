"""Making, working on and using items at the same time, in order and in bounded memory."""

import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")

# One reader and one writer cannot keep more than this many threads busy between them.
_MOST_WORKERS = 3


def overlapped(work: Callable[[A], B], items: Iterable[A]) -> Generator[B, None, None]:
    """`map`, with the items produced on one thread and worked on by others."""
    workers = max(1, min(_MOST_WORKERS, (os.cpu_count() or 1) - 1))
    results: queue.SimpleQueue[Future[B] | None] = queue.SimpleQueue()
    room, stopped = threading.Semaphore(workers + 1), threading.Event()

    def produce() -> None:
        try:
            for item in items:
                results.put(pool.submit(work, item))
                del item
                room.acquire()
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
            room.release()
    finally:
        stopped.set()
        room.release()
        pool.shutdown(cancel_futures=True)
        producer.join(timeout=2)
