"""The trips on the map: those under way, and those that ended lately."""

import math
import struct
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import islice, takewhile
from typing import Any

import numpy as np
from msgspec import json
from numpy.typing import NDArray

from boundfor.messages import Mode, NextCell, OfTrip, Prediction, Trip
from boundfor.messages.worker import Miss
from boundfor.stream.dashboard.recent import Recent
from boundfor.tracks.ping import seconds

MAX_OPEN = 50_000
MAX_ENDED = 1000
MAX_STEPS = 256  # of a track; a longer one is thinned
_ENDED_IN_FRAME = 50
_STEP = struct.Struct("=d4f")  # ts, lat, lon, and the lat and lon predicted then


@dataclass(slots=True)
class Ending:
    reason: str
    duration_s: float
    track: NDArray[np.float32]  # [steps, 2] of (lat, lon)
    errors: list[Miss]


@dataclass(slots=True)
class Shown:
    key: str
    vehicle_id: str
    at: float = 0  # when it last changed, by the wall clock
    version: int = 0
    prediction: Prediction | None = None
    steps: bytearray = field(default_factory=bytearray)
    ending: Ending | None = None

    def advance(self, new: Prediction) -> None:
        if self.prediction and new.points < self.prediction.points:  # the worker has rebuilt the track
            self.steps.clear()
        elif self.prediction and new.ts <= self.prediction.ts:  # a late ping: the same fix, answered again
            del self.steps[-_STEP.size :]
        elif len(self.steps) == MAX_STEPS * _STEP.size:
            self.steps = bytearray(np.frombuffer(self.steps, f"V{_STEP.size}")[::2].tobytes())
        guess = (new.destination.lat, new.destination.lon) if new.destination else (math.nan, math.nan)
        self.steps += _STEP.pack(new.ts, new.lat, new.lon, *guess)
        self.prediction = new

    def row(self, now: float, with_heading: bool) -> tuple[object, ...]:
        head = self.key, self.vehicle_id, round(now - self.at)
        if self.ending:
            return *head, *(round(degrees, 5) for degrees in self.ending.track[-1].tolist())
        assert self.prediction
        row = *head, self.prediction.lat, self.prediction.lon, self.prediction.eta_s, self.prediction.completion
        return (*row, self._heading()) if with_heading else row

    def _heading(self) -> float | None:
        """Radians clockwise from east, for a page that has not seen the vehicle move."""
        if len(self.steps) < 2 * _STEP.size:
            return None
        (_, lat0, lon0, *_), (_, lat, lon, *_) = _STEP.iter_unpack(self.steps[-2 * _STEP.size :])
        return round(math.atan2(lat0 - lat, math.remainder(lon - lon0, 360) * math.cos(math.radians(lat))), 2)


class Trips:
    def __init__(self, timeout_s: float) -> None:
        # Versions start from the clock, so that after a restart an open page's version is older than any of ours.
        self.version = self._first_version = time.time_ns() // 1000
        self.open = Recent[str, Shown](timeout_s, MAX_OPEN)
        self.ended = Recent[str, Shown](math.inf, MAX_ENDED)
        self._spans = Recent[str, tuple[float, float]](timeout_s, MAX_OPEN)  # start_ts and end_ts of ended trips
        self._modes = Recent[str, Mode](timeout_s, MAX_OPEN)
        self._cells = Recent[str, NextCell](timeout_s, MAX_OPEN)

    def add_prediction(self, prediction: Prediction, at: float) -> None:
        key = _key(prediction)
        span = self._spans.get(key)
        if span and span[0] <= prediction.ts <= span[1]:  # we read the trip's end before this prediction
            if trip := self.ended.get(key):
                trip.advance(prediction)
            return
        trip = self.open.get(key) or Shown(key, prediction.vehicle_id)
        trip.advance(prediction)
        self._put(self.open, trip, at)

    def add_finish(self, finish: Trip, at: float) -> None:
        key = _key(finish)
        # A trip with no id of its own ends when the vehicle stopped, which is before its last predictions. The id that
        # it was given is never used again, so every later prediction with that id belongs to it.
        was_cut = finish.trip_id == f"{finish.vehicle_id}-{seconds(round(finish.start_ts * 1000))}"
        until = math.inf if was_cut else finish.end_ts
        self._spans.put(key, (finish.start_ts, until), at)
        trip = self.open.get(key)
        if trip and trip.prediction and finish.start_ts <= trip.prediction.ts <= until:
            self.open.drop(key)
        else:  # we saw no prediction for it, or the open trip is a later one with the same id
            trip = Shown(key, finish.vehicle_id)
        kept = np.linspace(0, len(finish.track) - 1, min(len(finish.track), MAX_STEPS)).round().astype(int)
        track = np.array([finish.track[index][1:] for index in kept.tolist()], np.float32)
        trip.ending = Ending(finish.reason, finish.end_ts - finish.start_ts, track, finish.errors)
        self._put(self.ended, trip, at)

    def add_mode(self, mode: Mode, at: float) -> None:
        self._modes.put(_key(mode), mode, at)

    def add_next_cell(self, cell: NextCell, at: float) -> None:
        self._cells.put(_key(cell), cell, at)

    def expire(self, now: float) -> None:
        for table in (self.open, self._spans, self._modes, self._cells):
            table.expire(now)

    def endings(self) -> Iterator[Ending]:
        return (trip.ending for trip in self.ended.newest_first() if trip.ending)

    def changes(self, since: int, now: float) -> dict[str, Any]:
        """The trips that changed after version `since`.

        Expired trips are not listed: a page that holds more than `count` open trips asks for the whole list again.
        """
        whole = not self._first_version <= since <= self.version

        def rows(table: Recent[str, Shown]) -> Iterator[tuple[object, ...]]:
            changed = takewhile(lambda trip: whole or trip.version > since, table.newest_first())
            return (trip.row(now, with_heading=whole) for trip in changed)

        ended = list(islice(rows(self.ended), _ENDED_IN_FRAME if whole else None))
        frame = {"version": self.version, "whole": whole, "count": len(self.open)}
        return frame | {"open": list(rows(self.open)), "ended": ended}

    def detail(self, key: str) -> dict[str, Any] | None:
        if not (trip := self.open.get(key) or self.ended.get(key)):
            return None
        return {
            "key": key,
            "vehicle_id": trip.vehicle_id,
            "prediction": trip.prediction,
            "steps": list(_STEP.iter_unpack(trip.steps)),
            "ending": trip.ending,
            "mode": self._modes.get(key),
            "next_cell": self._cells.get(key),
        }

    def _put(self, table: Recent[str, Shown], trip: Shown, at: float) -> None:
        self.version += 1
        trip.at, trip.version = at, self.version
        table.put(trip.key, trip, at)


def _key(message: OfTrip) -> str:
    """A short name for its trip. It is the same after a restart, so that a page keeps its chosen trip."""
    return blake2b(json.encode([message.run, message.vehicle_id, message.trip_id]), digest_size=6).hexdigest()
