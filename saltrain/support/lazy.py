"""Attributes and exports that are computed on first use."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):
    """Like `functools.cached_property`, which before Python 3.12 makes all threads wait on one lock."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value


def lazy_exports(package: str, paths: dict[str, str]) -> Callable[[str], Any]:
    """A module `__getattr__` that imports each name from its `module:attribute` path."""

    def getattr_(name: str) -> Any:
        if name not in paths:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        return resolve_name(paths[name])

    return getattr_
