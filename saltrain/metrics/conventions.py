"""The choices that change a score."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from saltrain.support.errors import InputError, require_choice

Protocol: TypeAlias = Literal["tuebingen", "mit"]
TieBreak: TypeAlias = Literal["none", "smooth", "jitter"]
Search: TypeAlias = Literal["exhaustive", "fast"]


@dataclass(frozen=True)
class Conventions:
    """`saturation` is the largest ground distance of `semd`, in bins."""

    protocol: Protocol = "tuebingen"
    tie_break: TieBreak = "none"
    saturation: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("protocol", self.protocol, Protocol)
        require_choice("tie-break", self.tie_break, TieBreak)
        if self.saturation is not None and not self.saturation > 0:
            raise InputError(f"The saturation must be above 0 bins, got {self.saturation}.")
        if self.seed < 0:
            raise InputError(f"The seed must be 0 or more, got {self.seed}.")

    @property
    def mit(self) -> bool:
        return self.protocol == "mit"
