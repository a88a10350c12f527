"""Reading and writing maps: predictions, densities and fixation masks."""

from pathlib import Path

import numpy as np
from PIL import Image

from saltrain.gaze.images import IMAGE_SUFFIXES, check_size, open_picture
from saltrain.support.errors import InputError
from saltrain.support.files import atomic, reading

MAP_SUFFIXES = IMAGE_SUFFIXES | {".npy", ".mat"}
# JPEG's colour conversion moves the channels of a grey picture apart by a level or two.
GREY_TOLERANCE = 3


def read_map(path: Path) -> np.ndarray:
    """The 2-D array in a picture, `.npy` or `.mat` file. Grey saved as RGB is fine; a heatmap is not."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        values = _array(path)
    elif suffix == ".mat":
        values = _only_matrix(path)
    else:
        with open_picture(path) as picture:
            plain = picture.mode in ("1", "L", "RGB", "F") or picture.mode.startswith("I")
            values = np.array(picture if plain else picture.convert("RGBA"))
    if values.ndim == 3 and values.shape[2] in (3, 4) and values.shape[0] > 1:
        values = _grey_plane(values, path)
    if values.ndim > 2:
        values = values.squeeze()
    if values.ndim != 2 or values.dtype.kind not in "buif":
        raise InputError(f"{path} holds {values.dtype} of shape {values.shape}. Save one 2-D map in a file.")
    return values


def _grey_plane(values: np.ndarray, path: Path) -> np.ndarray:
    green = values[..., 1]
    tolerance = GREY_TOLERANCE if values.dtype == np.uint8 else 0
    coloured = any(np.abs(values[..., c].astype(np.float64) - green).max() > tolerance for c in (0, 2))
    if coloured or (values.shape[2] == 4 and np.ptp(values[..., 3].astype(np.float64)) > 0):
        raise InputError(
            f"{path} is a colour or partly transparent heatmap, whose shades are not saliency values. "
            "Save the map itself, as a grey picture or a .npy file."
        )
    return green


def _array(path: Path) -> np.ndarray:
    with reading(path, "a NumPy array"):
        mapped = np.load(path, mmap_mode="r")  # reads only the header
        check_size(path, mapped.shape)
        return np.array(mapped)


def _only_matrix(path: Path) -> np.ndarray:
    import h5py
    import scipy.io

    with reading(path, "a MATLAB file"):
        if h5py.is_hdf5(path):  # v7.3, stored column-major
            with h5py.File(path) as file:
                stored = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
                for item in stored.values():
                    check_size(path, item.shape)
                variables = {name: item[()].T for name, item in stored.items()}
        else:
            for _, shape, _ in scipy.io.whosmat(path):
                check_size(path, shape)
            variables = scipy.io.loadmat(path)
    matrices = {
        name: values.toarray() if hasattr(values, "toarray") else values
        for name, values in variables.items()
        if getattr(values, "ndim", 0) >= 2 and min(values.shape[:2]) > 1 and values.dtype.kind in "buif"
    }
    if len(matrices) != 1:
        raise InputError(f"{path} holds the matrices {sorted(matrices)}. Save exactly one, the map.")
    return next(iter(matrices.values()))


def write_png(path: Path, values: np.ndarray) -> None:
    """Save a map in 16 bits, keeping its ratios and which pixels are above zero, as `kl` depends on both."""
    values = values - min(values.min(), 0)
    levels = np.rint(values / (values.max() or 1) * 65535).astype(np.uint16)
    levels[(levels == 0) & (values > 0)] = 1
    with atomic(path) as scratch:
        Image.fromarray(levels).save(scratch, "PNG", compress_level=1)


def write_npy(path: Path, values: np.ndarray) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.save(file, values)
