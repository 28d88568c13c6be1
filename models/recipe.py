"""The settings that every task's training takes."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

from boundfor.messages.errors import BoundforError


@dataclass(frozen=True, kw_only=True)
class BaseRecipe:
    epochs: float | None = None
    """The most passes over the data. Training stops sooner if the score on held-out data stops improving."""
    minutes: float | None = None
    """Fit for at most this long. The learning rate follows the clock, so such a run cannot be repeated exactly."""
    seed: int = 0
    """The same seed, data and machine give the same model."""
    name: str | None = None
    """The model's name in messages, before its checksum. By default the name of the --out folder."""
    credit: str | None = None
    """Whom the data came from and on what terms, to be kept in the bundle."""
    arch: str
    architectures: ClassVar[Collection[str]]

    def __post_init__(self) -> None:
        for option, value in (("epochs", self.epochs), ("minutes", self.minutes)):
            if value is not None and not 0 < value < math.inf:
                raise BoundforError(f"--{option} must be a number above 0")
        self.check_range("seed", 0, 2**32 - 1)
        if self.arch not in self.architectures:
            raise BoundforError(f"--arch is one of {', '.join(self.architectures)}, not {self.arch!r}")

    def check_range(self, option: str, low: int, high: int) -> None:
        if not low <= getattr(self, option) <= high:
            raise BoundforError(f"--{option.replace('_', '-')} must be from {low} to {high}")
