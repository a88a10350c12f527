"""Work in forked processes, where there are more cores than the interpreter lock lets threads use."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any, Generic, TypeVar

from saltrain.support.threads import cores, one_blas_thread

Output = TypeVar("Output")

FEWEST_CORES = 4
MOST_PROCESSES = 16

_inherited: list[Callable[..., Any]] = []


def spare_processes() -> int:
    """How many to run beside this one. Only on Linux is it safe to fork."""
    return min(cores() - 1, MOST_PROCESSES) if sys.platform == "linux" and cores() >= FEWEST_CORES else 0


def _adopt(work: Callable[..., Any], parent: int) -> None:
    def leave_with_parent() -> None:  # an orphan would keep the lock on a killed command's folder
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    _inherited.append(work)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    one_blas_thread()
    threading.Thread(target=leave_with_parent, daemon=True).start()


def _call(*arguments: Any) -> Any:
    return _inherited[-1](*arguments)


class Processes(Generic[Output]):
    """Each inherits `work` with all that it refers to, so only arguments and results are pickled."""

    def __init__(self, work: Callable[..., Output], count: int) -> None:
        fork = multiprocessing.get_context("fork")
        self._pools = [ProcessPoolExecutor(1, fork, _adopt, (work, os.getpid())) for _ in range(count)]
        for pool in self._pools:
            pool.submit(int)  # forks now, while this process is still small

    def submit(self, slot: int, *arguments: Any) -> "Future[Output]":
        """One `slot` always goes to one process, which keeps what it has read for it."""
        return self._pools[slot % len(self._pools)].submit(_call, *arguments)

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(wait=False, cancel_futures=True)
