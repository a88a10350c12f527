"""Finding a dataset's parts in folders as archives unpack them."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from natsort import natsorted

from saltrain.datasets.records import Missing
from saltrain.support.files import reading

SEARCH_DEPTH = 3


def find(root: Path, name: str) -> Path | None:
    """The shallowest file or folder called `name`, in any letter case, at or a little below `root`."""
    level = [root]
    for _ in range(SEARCH_DEPTH):
        entries = [
            entry
            for folder in level
            for entry in sorted(os.scandir(folder), key=lambda entry: entry.name)
            if not entry.name.startswith((".", "__MACOSX"))
        ]
        for entry in entries:
            if entry.name.lower() == name.lower():
                path = Path(entry.path)
                doubled = path / path.name
                return doubled if doubled.is_dir() else path
        level = [Path(entry.path) for entry in entries if entry.is_dir()]
    return None


def require(root: Path, name: str) -> Path:
    path = find(root, name)
    if path is None:
        raise Missing(f"'{name}' is not there")
    return path


def image_ids(paths: Sequence[Path]) -> dict[str, Path]:
    """Files by id, in natural order. An id is the stem, with as much of the path as it takes to tell files apart."""
    paths = list(dict.fromkeys(paths))
    ids = [path.stem for path in paths]
    if len(set(ids)) < len(ids):
        folders = [os.path.abspath(path.parent) for path in paths]  # noqa: PTH100
        common = os.path.commonpath(folders)
        ids = [
            Path(folder, path.stem).relative_to(common).as_posix() for folder, path in zip(folders, paths, strict=True)
        ]
        repeats = Counter(ids)
        ids = [id_ + path.suffix if repeats[id_] > 1 else id_ for id_, path in zip(ids, paths, strict=True)]
    return dict(natsorted(zip(ids, paths, strict=True), key=lambda pair: pair[0]))


def read_mat(path: Path, variable: str) -> Any:
    """One variable of a MATLAB file, with structs as dicts and cells as lists."""
    from scipy.io import loadmat

    with reading(path, f"a MATLAB file with the variable '{variable}'"):
        return loadmat(path, variable_names=[variable], simplify_cells=True)[variable]
