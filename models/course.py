"""The course of one fit: its held-out scores, its learning rate, and when it ends."""

import json
import math
from dataclasses import asdict, dataclass, field
from typing import Literal, NamedTuple, Self

WARM_UP_STEPS = 50
DECAY_SHARE = 0.7  # the learning rate falls to zero over this last part of the budget
CHECK_STEPS = 25  # the fewest between two checks of the held-out score
CHECK_GROWTH = 1.08  # and between them the steps so far grow by this factor at least
GAIN = 0.003  # a score that falls by a smaller share than this has not improved
PLATEAU_GROWTH = 1.6  # a plateau lasts until the steps have grown so much since the last improvement
COOLING_SHARE = 0.5  # of the steps that led up to a plateau

Ending = Literal["plateau", "epochs", "minutes"]


class Cooling(NamedTuple):
    """The end of a fit after a plateau, in which the learning rate falls quickly to zero."""

    first_step: int
    steps: int
    first_rate: float


@dataclass
class Course:
    """How a fit has gone so far. At a plateau, it goes back to its best weights and cools down."""

    steps: int = 0
    seconds: float = 0
    curve: list[tuple[int, float]] = field(default_factory=list)  # steps, and the held-out score after them
    cooling: Cooling | None = None
    ended: Ending = "epochs"

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        course = cls(**json.loads(text))
        if course.cooling:
            course.cooling = Cooling(*course.cooling)
        return course

    def latest_is_best(self) -> bool:
        """Whether the latest held-out score is lower than every one before it."""
        scores = [score for _, score in self.curve]
        return scores.index(min(scores)) == len(scores) - 1

    def rate(self, done: float) -> float:
        """The share of the full learning rate to use when `done` of the budget is spent. At 0 or less the fit ends."""
        rate = min((self.steps + 1) / WARM_UP_STEPS, 1, (1 - done) / DECAY_SHARE)
        if self.cooling:
            cooled = (self.steps - self.cooling.first_step) / self.cooling.steps
            return min(rate, self.cooling.first_rate * (1 - cooled))
        return rate

    def check_is_due(self) -> bool:
        checked_at, _ = self.curve[-1] if self.curve else (0, None)
        return self.steps >= max(checked_at + CHECK_STEPS, checked_at * CHECK_GROWTH)

    def is_on_plateau(self, patience: int) -> bool:
        """Whether the score has long stopped improving, and for `patience` steps at least. Never while cooling."""
        return not self.cooling and self.steps >= max(self._improved_at + patience, self._improved_at * PLATEAU_GROWTH)

    def cool_down(self, done: float) -> None:
        steps = max(int(self._improved_at * COOLING_SHARE), 2 * CHECK_STEPS)
        self.cooling = Cooling(first_step=self.steps, steps=steps, first_rate=self.rate(done))
        self.ended = "plateau"

    @property
    def _improved_at(self) -> int:
        """The step of the last check at which the score improved."""
        improved_at = 0
        level = math.inf
        for steps, score in self.curve:
            if score < level * (1 - GAIN):
                improved_at = steps
                level = score
        return improved_at
