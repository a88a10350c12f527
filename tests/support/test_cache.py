import os

import numpy as np
import pytest

from saltrain.support import cache
from saltrain.support.cache import ArrayCache
from saltrain.support.files import atomic


@pytest.fixture(autouse=True)
def small_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SALTRAIN_CACHE", str(tmp_path))
    monkeypatch.setenv("SALTRAIN_CACHE_GB", "0.00035")


def test_the_least_recently_used_make_room():
    store = ArrayCache("maps")
    for age, key in enumerate("abc"):
        store.get(key, lambda: np.zeros(100_000, np.uint8))
        os.utime(store._path(key), (age, age))
    store.get("a", pytest.fail)
    store.get("d", lambda: np.zeros(100_000, np.uint8))
    store.get("too large", lambda: np.zeros(400_000, np.uint8))
    assert [key for key in ("a", "b", "c", "d", "too large") if key in store] == ["a", "c", "d"]


def test_a_damaged_entry_is_computed_again():
    store = ArrayCache("maps")
    store.get("a", lambda: np.arange(100))
    store._path("a").write_bytes(store._path("a").read_bytes()[:200])
    assert store.get("a", lambda: np.arange(100)).sum() == store.get("a", pytest.fail).sum() == 4950


def test_clearing_spares_files_that_are_not_the_caches(tmp_path, cli):
    ArrayCache("maps").get("a", lambda: np.arange(3))
    (mine := tmp_path / "maps" / "mine.npy").write_text("mine")
    assert "1 files" in cli("cache info")
    cli("cache clear")
    assert not cache.entries("maps") and mine.exists()


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    with pytest.raises(OSError, match="full"), atomic(path) as scratch:
        scratch.write_text("ne")
        raise OSError("the disk is full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
