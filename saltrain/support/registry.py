"""Names for things that are imported only when they are used."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Generic, TypeVar

from saltrain.support.errors import unknown

T = TypeVar("T")


class Registry(Generic[T]):
    """Maps a name to an object, or to its `module:attribute` path, and a one-line summary."""

    def __init__(self, kind: str, entries: dict[str, tuple[T | str, str]]) -> None:
        self.kind = kind
        self._entries = entries

    def register(self, name: str, target: T | str, summary: str = "") -> None:
        self._entries[name] = (target, summary)

    def __getitem__(self, name: str) -> T:
        if name not in self._entries:
            raise unknown(self.kind, name, self._entries)
        target = self._entries[name][0]
        return resolve_name(target) if isinstance(target, str) else target

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def summaries(self) -> dict[str, str]:
        return {name: summary for name, (_, summary) in self._entries.items()}
