"""The course of one fit: its held-out scores, its learning rate, and when it ends."""

import math
from dataclasses import dataclass, field
from typing import Literal

WARM_UP_STEPS = 50
DECAY_SHARE = 0.7  # the learning rate falls to zero over this last part of the budget
CHECK_STEPS = 25
CHECK_GROWTH = 1.08  # between two checks lie so many steps, or the steps so far grow so much
GAIN = 0.003  # a score that falls by a smaller share than this has not improved
PLATEAU_GROWTH = 1.6  # a plateau lasts until the steps have grown so much since the last improvement
COOLING_SHARE = 0.5  # of the steps that led up to a plateau

Ending = Literal["plateau", "epochs", "minutes"]


@dataclass
class Course:
    """At a plateau, a fit goes back to its best weights and cools down: the learning rate falls quickly to zero."""

    steps: int = 0
    seconds: float = 0
    curve: list[tuple[int, float]] = field(default_factory=list)  # steps, and the held-out score after them
    cooling: tuple[int, int, float] | None = None  # its first step, its length, and the rate that it falls from
    ended: Ending = "epochs"

    @property
    def best(self) -> tuple[int, float]:
        return min(self.curve, key=lambda check: check[1], default=(0, math.inf))

    def rate(self, done: float) -> float:
        """As a share of the full learning rate, when `done` of the budget is spent. At 0 or less the fit is over."""
        rate = min((self.steps + 1) / WARM_UP_STEPS, 1, (1 - done) / DECAY_SHARE)
        if self.cooling:
            first, length, start = self.cooling
            return min(rate, start * (1 - (self.steps - first) / length))
        return rate

    def check_is_due(self) -> bool:
        last = self.curve[-1][0] if self.curve else 0
        return self.steps >= max(last + CHECK_STEPS, last * CHECK_GROWTH)

    def is_on_plateau(self, patience: int) -> bool:
        """It has lasted for `patience` steps at least."""
        return not self.cooling and self.steps >= max(self._improved_at + patience, self._improved_at * PLATEAU_GROWTH)

    def cool_down(self, done: float) -> None:
        self.cooling = self.steps, max(int(self._improved_at * COOLING_SHARE), 2 * CHECK_STEPS), self.rate(done)
        self.ended = "plateau"

    @property
    def _improved_at(self) -> int:
        at = 0
        level = math.inf
        for steps, score in self.curve:
            if score < level * (1 - GAIN):
                at = steps
                level = score
        return at
