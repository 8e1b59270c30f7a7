"""An ordered parallel map with bounded read-ahead."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

A = TypeVar("A")
B = TypeVar("B")

# Each thread holds a chunk of rows, so this bounds the memory of a build on a large machine.
_MOST_THREADS = 3


def stage_threads() -> int:
    """The threads for each of a build's stages, which run side by side. Arrow's count follows OMP_NUM_THREADS."""
    return max(1, min(_MOST_THREADS, int(pa.cpu_count()) // 2))


def overlapped(work: Callable[[A], B], items: Iterable[A]) -> Generator[B, None, None]:
    """`map`, with the items produced on one thread and worked on by others."""
    workers = stage_threads()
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
