"""Arrays kept on disk between commands, within a size budget."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock

import numpy as np
import platformdirs

from saltrain.support.errors import InputError
from saltrain.support.files import PARTIAL, atomic

DEFAULT_BUDGET_GB = 20
# Only these folders are ever counted or emptied: $SALTRAIN_CACHE may hold other things.
SECTIONS = ("features", "maps", "indexes")


def cache_root() -> Path:
    return Path(os.environ.get("SALTRAIN_CACHE") or platformdirs.user_cache_dir("saltrain")).expanduser()


def budget() -> int:
    """The most bytes that the cache may hold."""
    text = os.environ.get("SALTRAIN_CACHE_GB") or DEFAULT_BUDGET_GB
    try:
        return int(float(text) * 1e9)
    except (ValueError, OverflowError):
        raise InputError(f"SALTRAIN_CACHE_GB must be a number of gigabytes, got '{text}'.") from None


def entries(section: str) -> list[tuple[Path, os.stat_result]]:
    found = []
    for path in (cache_root() / section).glob("*"):
        if path.name.endswith((".saltrain.npy", PARTIAL)):
            with suppress(FileNotFoundError):  # another command evicted it
                found.append((path, path.stat()))
    return found


def clear() -> None:
    for section in SECTIONS:
        for path, _ in entries(section):
            path.unlink(missing_ok=True)


class ArrayCache:
    """One section of the cache. The least recently used arrays of any section make room for new ones."""

    _lock = Lock()

    def __init__(self, section: str) -> None:
        self.folder = cache_root() / section
        self._room = 0

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.saltrain.npy"

    def __contains__(self, key: str) -> bool:
        return self._path(key).exists()

    def get(self, key: str, compute: Callable[[], np.ndarray], mapped: bool = False) -> np.ndarray:
        """The stored array, or `compute()`, which is then stored. A damaged or full cache only costs time."""
        path = self._path(key)
        with suppress(OSError, ValueError, EOFError):
            array: np.ndarray = np.load(path, "r" if mapped else None)
            with suppress(OSError):
                os.utime(path)
            return array
        array = compute()
        with suppress(OSError):
            if self._reserve(array.nbytes):
                with atomic(path) as scratch, scratch.open("wb") as file:
                    np.save(file, array)
        return array

    def _reserve(self, size: int) -> bool:
        with self._lock:
            if size > self._room:
                self._room = self._make_room(size)
            if size > self._room:
                return False
            self._room -= size
            return True

    def _make_room(self, size: int) -> int:
        """Free a slice of the budget, so that the folder is listed once for many arrays."""
        limit = budget()
        if size > limit:
            return 0
        wanted = max(size, limit // 50)
        stored = sorted((e for name in SECTIONS for e in entries(name)), key=lambda e: e[1].st_mtime)
        excess = sum(stat.st_size for _, stat in stored) + wanted - limit
        for path, stat in stored:
            if excess <= 0:
                break
            path.unlink(missing_ok=True)
            excess -= stat.st_size
        self.folder.mkdir(parents=True, exist_ok=True)
        # Results need the disk more than the cache does.
        return min(wanted, shutil.disk_usage(self.folder).free // 2)
