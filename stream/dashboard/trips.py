"""The open trips, and those that ended lately."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from boundfor.messages import Mode, NextCell, OfTrip, Prediction, Trip
from boundfor.stream.dashboard.recent import Recent
from boundfor.stream.dashboard.shown import Ending, Key, Shown
from boundfor.tracks.ping import seconds

MAX_OPEN = 50_000
MAX_ENDED = 1000


class _Span(NamedTuple):
    """The times of the predictions that belong to an ended trip."""

    start_ts: float
    end_ts: float

    def holds(self, prediction: Prediction) -> bool:
        return self.start_ts <= prediction.ts <= self.end_ts


class Trips:
    """Joins predictions and ends of trips, which come on separate topics and in any order."""

    def __init__(self, timeout_s: float) -> None:
        self.open = Recent[Key, Shown](timeout_s, MAX_OPEN)
        self.ended = Recent[Key, Shown](math.inf, MAX_ENDED)
        self.modes = Recent[Key, Mode](timeout_s, MAX_OPEN)
        self.cells = Recent[Key, NextCell](timeout_s, MAX_OPEN)
        self._spans = Recent[Key, _Span](timeout_s, MAX_OPEN)

    def add_prediction(self, prediction: Prediction, at: float) -> Shown | None:
        """Returns its trip, unless that has ended and been forgotten."""
        key = _key(prediction)
        span = self._spans.get(key)
        if span and span.holds(prediction):  # we read it after the end of its trip
            ended = self.ended.get(key)
            if ended:
                ended.advance(prediction)
            return ended
        trip = self.open.get(key) or Shown(key)
        trip.advance(prediction)
        trip.at = at
        self.open.put(key, trip, at)
        return trip

    def add_finish(self, finish: Trip, at: float) -> Shown:
        key = _key(finish)
        span = _span_of(finish)
        self._spans.put(key, span, at)
        trip = self.open.get(key)
        if trip and trip.prediction and span.holds(trip.prediction):
            self.open.drop(key)
        else:  # we saw no prediction for it, or the open trip is a later one with the same id
            trip = Shown(key)
        trip.ending = Ending.of(finish)
        trip.at = at
        self.ended.put(key, trip, at)
        return trip

    def add_mode(self, mode: Mode, at: float) -> None:
        self.modes.put(_key(mode), mode, at)

    def add_next_cell(self, cell: NextCell, at: float) -> None:
        self.cells.put(_key(cell), cell, at)

    def expire(self, now: float) -> None:
        for table in (self.open, self._spans, self.modes, self.cells):
            table.expire(now)

    def erase(self, vehicle_ids: set[str]) -> None:
        for table in (self.open, self.ended, self._spans, self.modes, self.cells):
            table.drop_all(lambda key: key.vehicle_id in vehicle_ids)

    def endings(self) -> Iterator[Ending]:
        return (trip.ending for trip in self.ended.newest_first() if trip.ending)


def _key(message: OfTrip) -> Key:
    return Key(message.vehicle_id, message.trip_id, message.run)


def _span_of(finish: Trip) -> _Span:
    # A trip with no id of its own ends when the vehicle stopped, which is before its last predictions. The id that it
    # was given is never used again, so every later prediction with that id belongs to it.
    was_cut = finish.trip_id == f"{finish.vehicle_id}-{seconds(round(finish.start_ts * 1000))}"
    return _Span(finish.start_ts, math.inf if was_cut else finish.end_ts)
