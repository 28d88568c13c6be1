"""A batch of predictions, in columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from boundfor.engine.names import TripName
from boundfor.models.memory.answers import ANSWER, Answers
from boundfor.models.memory.mixing import mixed
from boundfor.models.serving import Floats, Forecasts, Ints, Mask, Predictor
from boundfor.models.sites.finder import Chances
from boundfor.tracks.errand import Goal
from boundfor.tracks.geo.sites import Sites


class Models(NamedTuple):
    """The models that make a processor's predictions."""

    memory_name: str
    trained: Predictor | None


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


class Said(NamedTuple):
    """The models' answers. Each row of the batch is among `trained_rows` or `memory_rows`, and never both."""

    trained_rows: Ints
    trained: Forecasts | None
    memory_rows: Ints
    memory: Answers  # mixed with the trained model's, where both were asked

    def take(self, kept: Mask) -> "Said":
        new_rows = kept.cumsum() - 1
        of_trained = kept[self.trained_rows]
        of_memory = kept[self.memory_rows]
        return Said(
            trained_rows=new_rows[self.trained_rows[of_trained]],
            trained=self.trained.take(of_trained) if self.trained and of_trained.any() else None,
            memory_rows=new_rows[self.memory_rows[of_memory]],
            memory=self.memory[of_memory],
        )


@dataclass(frozen=True, slots=True)
class Predictions:
    """A row for each ping that was answered, in the order of the pings."""

    models: Models
    asked: AskedPings
    said: Said
    goals: dict[int, Goal]  # by row, for the trips that were told where to go
    sites: Sites | None
    chances: Chances | None  # of the likeliest sites, if there are sites

    def __len__(self) -> int:
        return len(self.asked.trips)

    def take(self, kept: Mask) -> Self:
        rows = np.flatnonzero(kept)
        goals = {new: self.goals[old] for new, old in enumerate(rows.tolist()) if old in self.goals}
        chances = None if self.chances is None else self.chances[kept]
        return type(self)(self.models, self.asked.take(rows), self.said.take(kept), goals, self.sites, chances)

    def destinations(self) -> Floats:
        """[rows, 2] lat and lon."""
        said = self.said
        places = np.empty((len(self), 2))
        places[said.memory_rows] = said.memory["destination"]
        if said.trained:
            places[said.trained_rows] = said.trained.destination
        return places

    def told_times(self) -> Floats:
        """[rows, 2] `eta_s` and the start of `eta_80_s`. Only the rows that have a goal are filled in."""
        if not self.goals:
            return np.empty((0, 2))
        said = self.said
        times = np.empty((len(self), 2))
        times[said.memory_rows, 0] = said.memory["eta_s"]
        times[said.memory_rows, 1] = said.memory["eta_80_s"][:, 0]
        return times

    def answers(self) -> Answers:
        """Every row in one form, whichever model gave it."""
        said = self.said
        answers = np.zeros(len(self), ANSWER)
        answers[said.memory_rows] = said.memory
        if said.trained and self.models.trained:
            answers[said.trained_rows] = mixed(answers[said.trained_rows], said.trained, self.models.trained, None)
        return answers
