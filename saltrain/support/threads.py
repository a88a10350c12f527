"""Work on several images at once."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Output = TypeVar("Output")

# Beyond this the interpreter lock, not the cores, sets the pace.
MOST_THREADS = 8


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_workers() -> int:
    return min(cores(), MOST_THREADS)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def map_in_threads(
    work: Callable[[Item], Output], items: Iterable[Item], workers: int | None = None
) -> Iterator[Output]:
    """`map` over threads, in order. `items` is drawn in the caller's thread, only a little ahead."""
    workers = default_workers() if workers is None else max(workers, 1)
    with _blas().limit(limits=1):
        if workers == 1:
            yield from map(work, items)
            return
        pool = ThreadPoolExecutor(workers)
        pending: deque[Future[Output]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(work, item))
                while pending and (len(pending) > 2 * workers or pending[0].done()):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
