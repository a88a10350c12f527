"""Progress bars and notices, on standard error."""

import logging
from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import track as rich_track

T = TypeVar("T")

log = logging.getLogger("saltrain")


def track(items: Iterable[T], description: str, total: int, show: bool = True) -> Iterable[T]:
    """`items`, with a progress bar if a terminal or notebook is watching."""
    console = Console(stderr=True)
    if not (show and (console.is_terminal or console.is_jupyter)):
        return items
    return rich_track(items, escape(description), total, console=console, transient=True)
