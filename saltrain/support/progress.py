"""Progress bars and notices, on standard error."""

import logging
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn
from rich.progress import track as rich_track

T = TypeVar("T")

log = logging.getLogger("saltrain")


def track(items: Iterable[T], description: str, total: int, show: bool = True) -> Iterable[T]:
    """`items`, with a progress bar if a terminal or notebook is watching."""
    console = Console(stderr=True)
    if not (show and (console.is_terminal or console.is_jupyter)):
        return items
    return rich_track(items, escape(description), total, console=console, transient=True)


def track_bytes(blocks: Iterable[bytes], description: str, total: int | None) -> Iterator[bytes]:
    console = Console(stderr=True)
    columns = (description, BarColumn(), DownloadColumn(), TransferSpeedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(description, total=total)
        for block in blocks:
            progress.advance(task, len(block))
            yield block
