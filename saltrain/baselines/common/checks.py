"""Refusal of parameter values that a model cannot work with. Each check takes them by keyword."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from saltrain.support.errors import InputError


def _require(values: dict[str, Any], expected: str, holds: Callable[[Any], bool]) -> None:
    for name, value in values.items():
        if not holds(value):
            raise InputError(f"Expected {expected} for '{name}', got {value!r}.")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def positive(**values: float) -> None:
    _require(values, "a number above 0", lambda value: _is_number(value) and value > 0)


def between(low: float, high: float, /, **values: float) -> None:
    expected = f"a number from {low:g} to {high:g}"
    _require(values, expected, lambda value: _is_number(value) and low <= value <= high)


def whole(low: int, high: float = math.inf, /, **values: int) -> None:
    expected = "a whole number " + (f"of at least {low}" if high == math.inf else f"from {low} to {high}")
    _require(values, expected, lambda value: _is_whole(value) and low <= value <= high)


def odd(low: int, high: int, /, **values: int) -> None:
    expected = f"an odd number from {low} to {high}"
    _require(values, expected, lambda value: _is_whole(value) and low <= value <= high and value % 2 == 1)


def flag(**values: bool) -> None:
    _require(values, "true or false", lambda value: isinstance(value, bool | np.bool_))


def letters(allowed: str, /, **values: str) -> None:
    expected = f"one or more of the letters {allowed}"
    _require(values, expected, lambda value: isinstance(value, str) and set() < set(value) <= set(allowed))
