"""The fleet: each vehicle with its newest trip, and the trips that ended lately."""

import math
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from boundfor.messages import Mode, NextCell, OfTrip, Prediction, Trip
from boundfor.stream.dashboard.recent import Recent
from boundfor.stream.dashboard.shown import Ending, Key, Shown
from boundfor.tracks.ping import seconds

MAX_OPEN = 50_000
MAX_ENDED = 1000
KEEP_S = 86_400  # how long a vehicle stays known after its last message


class _Span(NamedTuple):
    """The times of the predictions that belong to an ended trip."""

    start_ts: float
    end_ts: float

    def holds(self, prediction: Prediction) -> bool:
        return self.start_ts <= prediction.ts <= self.end_ts


class Trips:
    """Joins predictions and ends of trips, which come on separate topics and in any order."""

    def __init__(self, timeout_s: float) -> None:
        # Versions start from the clock, so that after a restart an open page's version is older than any of ours.
        self._first_version = time.time_ns() // 1000
        self.version = self._first_version
        self.timeout_s = timeout_s
        self.vehicles = Recent[str, Shown](max(KEEP_S, timeout_s), MAX_OPEN)
        self.open = Recent[Key, Shown](timeout_s, MAX_OPEN)
        self.ended = Recent[Key, Shown](math.inf, MAX_ENDED)
        self.modes = Recent[Key, Mode](timeout_s, MAX_OPEN)
        self.cells = Recent[Key, NextCell](timeout_s, MAX_OPEN)
        self._spans = Recent[Key, _Span](timeout_s, MAX_OPEN)

    def add_prediction(self, prediction: Prediction, at: float) -> None:
        key = _key(prediction)
        span = self._spans.get(key)
        if span and span.holds(prediction):
            self._add_to_ended(key, prediction)
            return
        trip = self.open.get(key) or Shown(key)
        trip.advance(prediction)
        trip.at = at
        self.open.put(key, trip, at)
        shown = self.vehicles.get(key.vehicle_id)
        is_on_another_open_trip = shown is not None and shown is not trip and not shown.ending
        if not (is_on_another_open_trip and self._is_outdone(trip)):
            self._show(trip)

    def add_finish(self, finish: Trip, at: float) -> None:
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
        shown = self.vehicles.get(key.vehicle_id)
        if shown is None or shown is trip or _is_later(trip, than=shown):
            self._show(trip)

    def add_mode(self, mode: Mode, at: float) -> None:
        self.modes.put(_key(mode), mode, at)

    def add_next_cell(self, cell: NextCell, at: float) -> None:
        self.cells.put(_key(cell), cell, at)

    def expire(self, now: float) -> None:
        for table in (self.vehicles, self.open, self._spans, self.modes, self.cells):
            table.expire(now)

    def erase(self, vehicle_ids: set[str]) -> None:
        self.vehicles.drop_all(lambda vehicle_id: vehicle_id in vehicle_ids)
        for table in (self.open, self.ended, self._spans, self.modes, self.cells):
            table.drop_all(lambda key: key.vehicle_id in vehicle_ids)

    def endings(self) -> Iterator[Ending]:
        return (trip.ending for trip in self.ended.newest_first() if trip.ending)

    def under_way(self, now: float) -> Iterator[tuple[Shown, Prediction]]:
        """Each vehicle's open trip, with its latest prediction."""
        for trip in self.vehicles.newest_first():
            if trip.prediction and not trip.ending and now - trip.at <= self.timeout_s:
                yield trip, trip.prediction

    def changes(self, since: int, now: float) -> dict[str, Any]:
        """The vehicles that changed after version `since`.

        Those forgotten are not listed: a page that holds more than `count` vehicles asks for the whole list again.
        """
        whole = not self._first_version <= since <= self.version
        going = []
        ended = []
        for trip in self.vehicles.newest_first():
            if not whole and trip.version <= since:
                break
            if trip.prediction and not trip.ending:
                going.append(_open_row(trip, trip.prediction, now, with_heading=whole))
            else:
                ended.append(_ended_row(trip, now))
        return {"version": self.version, "whole": whole, "count": len(self.vehicles), "open": going, "ended": ended}

    def _add_to_ended(self, key: Key, prediction: Prediction) -> None:
        """Takes a prediction that we read after the end of its trip."""
        trip = self.ended.get(key)
        if trip:
            trip.advance(prediction)
            if not self._is_outdone(trip):
                self._show(trip)

    def _is_outdone(self, trip: Shown) -> bool:
        """Whether its vehicle has a later trip."""
        shown = self.vehicles.get(trip.key.vehicle_id)
        return shown is not None and _is_later(shown, than=trip)

    def _show(self, trip: Shown) -> None:
        self.version += 1
        trip.version = self.version
        self.vehicles.put(trip.key.vehicle_id, trip, trip.at)


def _key(message: OfTrip) -> Key:
    return Key(message.vehicle_id, message.trip_id, message.run)


def _span_of(finish: Trip) -> _Span:
    # A trip with no id of its own ends when the vehicle stopped, which is before its last predictions. The id that it
    # was given is never used again, so every later prediction with that id belongs to it.
    was_cut = finish.trip_id == f"{finish.vehicle_id}-{seconds(round(finish.start_ts * 1000))}"
    return _Span(finish.start_ts, math.inf if was_cut else finish.end_ts)


def _is_later(trip: Shown, *, than: Shown) -> bool:
    """Whether one trip is known to come after another. Between two runs of a replay, times say nothing."""
    return trip.key.run == than.key.run and trip.ts > than.ts


def _open_row(trip: Shown, prediction: Prediction, now: float, *, with_heading: bool) -> tuple[object, ...]:
    """A vehicle under way, as the page reads it from a frame."""
    row = (
        trip.key.vehicle_id,
        round(now - trip.at),
        prediction.lat,
        prediction.lon,
        prediction.eta_s,
        prediction.completion,
        round(trip.delay_s),
        round(trip.quiet_s),
        int(trip.is_late),
    )
    return (*row, trip.heading()) if with_heading else row


def _ended_row(trip: Shown, now: float) -> tuple[object, ...]:
    """A vehicle between trips, as the page reads it from a frame."""
    lat, lon = trip.place
    return trip.key.vehicle_id, round(now - trip.at), lat, lon
