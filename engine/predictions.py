"""A batch of predictions, in columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from boundfor.engine.names import TripName
from boundfor.engine.plans.plan import Goal
from boundfor.models.forecast.answers import Answers
from boundfor.models.forecast.atlas import Atlas
from boundfor.models.serving import Floats, Ints, Mask
from boundfor.models.sites.finder import Chances
from boundfor.tracks.geo.sites import Sites


class Models(NamedTuple):
    """The models that make a processor's predictions."""

    memory_name: str
    trained_name: str  # empty if there is no trained model
    atlas: Atlas  # that model's


class AskedPings(NamedTuple):
    """What each prediction is about."""

    trips: Sequence[TripName]
    ping_ms: Ints  # the time of the ping that is answered
    fix_ms: Ints  # the time of the fix that the answer is as of
    places: Floats  # [rows, 2] that fix's lat and lon
    ticks: Ints  # how many its trip had by then

    def take(self, rows: Ints) -> "AskedPings":
        """Some of the rows, in rising order."""
        if len(rows) == len(self.trips):
            return self
        trips = [self.trips[row] for row in rows.tolist()]
        return AskedPings(trips, self.ping_ms[rows], self.fix_ms[rows], self.places[rows], self.ticks[rows])


@dataclass(frozen=True, slots=True)
class Predictions:
    """A row for each ping that was answered, in the order of the pings."""

    models: Models
    asked: AskedPings
    answers: Answers
    goals: dict[int, Goal]  # by row, for the trips that were told where to go
    sites: Sites | None
    chances: Chances | None  # of the likeliest sites, if there are sites

    def __len__(self) -> int:
        return len(self.asked.trips)

    def take(self, kept: Mask) -> Self:
        rows = np.flatnonzero(kept)
        goals = {new: self.goals[old] for new, old in enumerate(rows.tolist()) if old in self.goals}
        chances = None if self.chances is None else self.chances[kept]
        return type(self)(self.models, self.asked.take(rows), self.answers.take(rows), goals, self.sites, chances)

    def told_times(self) -> Floats:
        """[rows, 3] `eta_s` and `eta_80_s`, if any row has a goal."""
        if not self.goals:
            return np.empty((0, 3))
        return np.column_stack([self.answers["eta_s"], self.answers["eta_80_s"]])

    def retime(self, times: dict[int, list[float]]) -> None:
        """Gives some rows other `told_times`."""
        rows = list(times)
        table = np.array(list(times.values()))
        self.answers["eta_s"][rows] = table[:, 0]
        self.answers["eta_80_s"][rows] = table[:, 1:]
