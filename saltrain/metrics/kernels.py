"""sim and kl of two host vectors, in one pass and without copies. `(values - floor) * scale` are a map's shares."""

import math
from typing import Any

import numba
import numpy as np

EPS = 2.2204e-16
BLOCK = 2048
SQRT_HALF_BITS, MANTISSA_BITS = 0x3F3504F3, 23
SUMMING: dict[str, Any] = {"nogil": True, "cache": True, "fastmath": {"reassoc", "nsz", "nnan", "contract"}}
# Apart from the loops, so that their freedom to reorder sums does not reach these steps.
IN_ORDER: dict[str, Any] = {
    "nogil": True,
    "cache": True,
    "fastmath": False,
    "error_model": "numpy",
    "forceinline": True,
}


@numba.njit(**IN_ORDER)
def _share(value: float, floor: float, scale: float) -> np.float32:
    return np.float32(value - floor) * np.float32(scale)


@numba.njit(**IN_ORDER)
def log32(value: np.float32) -> np.float32:
    """The logarithm of a positive, normal float32, to its last digits. The library's call would not be vectorised."""
    bits = np.float32(value).view(np.int32)
    exponent = np.int32(np.int32(bits - SQRT_HALF_BITS) >> MANTISSA_BITS)
    mantissa = np.int32(bits - (exponent << MANTISSA_BITS)).view(np.float32)  # from sqrt(1/2) to sqrt(2)
    s = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    z = s * s
    tail = np.float32(2 / 3) + z * (np.float32(2 / 5) + z * (np.float32(2 / 7) + z * np.float32(2 / 9)))
    return np.float32(np.float32(exponent) * np.float32(math.log(2)) + s * (np.float32(2) + z * tail))


@numba.njit(**IN_ORDER)
def _surprise(predicted: np.float32, true: np.float32) -> np.float32:
    return np.float32(true * log32(np.float32(EPS) + true / (predicted + np.float32(EPS))))


@numba.njit(**SUMMING)
def overlap(predicted: np.ndarray, floor: float, scale: float, true: np.ndarray, base: float, unit: float) -> float:
    result, low, true_low = 0.0, predicted.dtype.type(floor), true.dtype.type(base)
    for i in range(len(true)):
        first, second = _share(predicted[i], low, scale), _share(true[i], true_low, unit)
        result += first if first < second else second
    return result


@numba.njit(**SUMMING)
def divergence(predicted: np.ndarray, floor: float, scale: float, true: np.ndarray, base: float, unit: float) -> float:
    result, low, true_low = 0.0, predicted.dtype.type(floor), true.dtype.type(base)
    terms = np.empty(BLOCK, np.float32)  # summed apart, as float64 in the same loop would halve its vectors
    for start in range(0, len(true), BLOCK):
        first, second = predicted[start : start + BLOCK], true[start : start + BLOCK]
        for i in range(len(first)):
            terms[i] = _surprise(_share(first[i], low, scale), _share(second[i], true_low, unit))
        for i in range(len(first)):
            result += terms[i]
    return result


@numba.njit(**SUMMING)
def total_above(values: np.ndarray, floor: float) -> float:
    result, low = 0.0, values.dtype.type(floor)
    for i in range(len(values)):
        result += _share(values[i], low, 1.0)
    return result
