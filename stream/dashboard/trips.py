"""The fleet: each vehicle with its newest trip, and the trips that ended lately."""

import math
import struct
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.messages import Mode, NextCell, OfTrip, Prediction, Trip
from boundfor.messages.worker import Miss
from boundfor.stream.dashboard.answers import VehicleState
from boundfor.stream.dashboard.recent import Recent
from boundfor.tracks.ping import seconds

MAX_OPEN = 50_000
MAX_ENDED = 1000
MAX_STEPS = 256  # of a track; a longer one is thinned
KEEP_S = 86_400  # how long a vehicle stays known after its last message
QUIET_S = 120, 600  # it is silent after three of its usual gaps between fixes, within these limits
_STEP = struct.Struct("=d4f")  # ts, lat, lon, and the lat and lon predicted then

Key = tuple[str, str, str | None]  # vehicle, trip and run


@dataclass(slots=True)
class Ending:
    reason: str
    start_ts: float
    end_ts: float
    site: str | None
    track: NDArray[np.float32]  # [steps, 2] of (lat, lon)
    errors: list[Miss]


@dataclass(slots=True)
class Shown:
    key: Key
    at: float = 0  # when it last changed, by the wall clock
    version: int = 0
    prediction: Prediction | None = None
    steps: bytearray = field(default_factory=bytearray)
    ending: Ending | None = None
    gap_s: float = math.inf  # between its last two fixes
    quiet_s: float = QUIET_S[0]

    def advance(self, new: Prediction) -> None:
        if self.prediction and new.points < self.prediction.points:  # the worker has rebuilt the track
            self.steps.clear()
        elif self.prediction and new.ts <= self.prediction.ts:  # a late ping: the same fix, answered again
            del self.steps[-_STEP.size :]
        elif len(self.steps) == MAX_STEPS * _STEP.size:
            self.steps = bytearray(np.frombuffer(self.steps, f"V{_STEP.size}")[::2].tobytes())
        if self.prediction and (gap_s := new.ts - self.prediction.ts) > 0:
            self.gap_s, self.quiet_s = gap_s, min(max(3 * min(gap_s, self.gap_s), QUIET_S[0]), QUIET_S[1])
        guess = (new.destination.lat, new.destination.lon) if new.destination else (math.nan, math.nan)
        self.steps += _STEP.pack(new.ts, new.lat, new.lon, *guess)
        self.prediction = new

    @property
    def ts(self) -> float:
        return self.ending.end_ts if self.ending else self.prediction.ts if self.prediction else -math.inf

    @property
    def place(self) -> tuple[float, float]:
        if self.ending:
            lat, lon = self.ending.track[-1].tolist()
            return round(lat, 5), round(lon, 5)
        assert self.prediction
        return self.prediction.lat, self.prediction.lon

    @property
    def delay_s(self) -> float:
        """How old its newest fix was when it came. A replay, which has a `run`, keeps the times of the past."""
        return 0 if self.key[2] else max(0, self.at - self.ts)

    @property
    def is_late(self) -> bool:
        said = None if self.ending else self.prediction
        return said is not None and said.due_ts is not None and said.ts + (said.eta_s or 0) > said.due_ts

    def age_s(self, now: float) -> float:
        return max(0, now - self.at) + self.delay_s

    def state(self, now: float) -> VehicleState:
        if self.ending:
            return "between_trips"
        return "silent" if now - self.at > self.quiet_s else "delayed" if self.age_s(now) > self.quiet_s else "live"

    def left_s(self, eta_s: int | None, now: float) -> int | None:
        """What is left of `eta_s`, which was counted from the newest fix. None once that fix is too old to tell."""
        return None if eta_s is None or self.state(now) != "live" else max(0, round(eta_s - self.age_s(now)))

    def all_steps(self) -> list[tuple[float, float, float, float | None, float | None]]:
        return [
            (ts, *(None if math.isnan(degrees) else round(degrees, 5) for degrees in rest))  # type: ignore[misc]
            for ts, *rest in _STEP.iter_unpack(self.steps)
        ]

    def track(self) -> NDArray[np.float32]:
        return self.ending.track if self.ending else np.frombuffer(bytes(self.steps), np.float32).reshape(-1, 6)[:, 2:4]

    def heading(self) -> float | None:
        """Radians clockwise from east, for a page that has not seen the vehicle move."""
        if len(self.steps) < 2 * _STEP.size:
            return None
        (_, lat0, lon0, *_), (_, lat, lon, *_) = _STEP.iter_unpack(self.steps[-2 * _STEP.size :])
        return round(math.atan2(lat0 - lat, math.remainder(lon - lon0, 360) * math.cos(math.radians(lat))), 2)


class Trips:
    def __init__(self, timeout_s: float) -> None:
        # Versions start from the clock, so that after a restart an open page's version is older than any of ours.
        self.version = self._first_version = time.time_ns() // 1000
        self.timeout_s = timeout_s
        self.vehicles = Recent[str, Shown](max(KEEP_S, timeout_s), MAX_OPEN)
        self.open = Recent[Key, Shown](timeout_s, MAX_OPEN)
        self.ended = Recent[Key, Shown](math.inf, MAX_ENDED)
        self.modes = Recent[Key, Mode](timeout_s, MAX_OPEN)
        self.cells = Recent[Key, NextCell](timeout_s, MAX_OPEN)
        self._spans = Recent[Key, tuple[float, float]](timeout_s, MAX_OPEN)  # start_ts and end_ts of ended trips

    def add_prediction(self, prediction: Prediction, at: float) -> None:
        key = _key(prediction)
        span = self._spans.get(key)
        if span and span[0] <= prediction.ts <= span[1]:  # we read the trip's end before this prediction
            if trip := self.ended.get(key):
                trip.advance(prediction)
                if not self._is_outdone(trip):
                    self._show(trip)
            return
        trip = self.open.get(key) or Shown(key)
        trip.advance(prediction)
        trip.at = at
        self.open.put(key, trip, at)
        shown = self.vehicles.get(key[0])
        if shown is None or shown is trip or shown.ending or not self._is_outdone(trip):
            self._show(trip)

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
            trip = Shown(key)
        kept = np.linspace(0, len(finish.track) - 1, min(len(finish.track), MAX_STEPS)).round().astype(int)
        track = np.array([finish.track[index][1:] for index in kept.tolist()], np.float32)
        trip.ending = Ending(finish.reason, finish.start_ts, finish.end_ts, finish.end_site, track, finish.errors)
        trip.at = at
        self.ended.put(key, trip, at)
        shown = self.vehicles.get(key[0])
        # The end of a trip that a stopped replay left open says nothing of the vehicle in the next replay.
        if shown is None or shown is trip or (shown.key[2] == finish.run and shown.ts < finish.end_ts):
            self._show(trip)

    def add_mode(self, mode: Mode, at: float) -> None:
        self.modes.put(_key(mode), mode, at)

    def add_next_cell(self, cell: NextCell, at: float) -> None:
        self.cells.put(_key(cell), cell, at)

    def expire(self, now: float) -> None:
        for table in (self.vehicles, self.open, self._spans, self.modes, self.cells):
            table.expire(now)

    def erase(self, vehicle_ids: set[str]) -> None:
        self.vehicles.drop_all(vehicle_ids.__contains__)
        for table in (self.open, self.ended, self._spans, self.modes, self.cells):
            table.drop_all(lambda key: key[0] in vehicle_ids)

    def endings(self) -> Iterator[Ending]:
        return (trip.ending for trip in self.ended.newest_first() if trip.ending)

    def under_way(self, now: float) -> Iterator[tuple[Shown, Prediction]]:
        for trip in self.vehicles.newest_first():
            if trip.prediction and not trip.ending and now - trip.at <= self.timeout_s:
                yield trip, trip.prediction

    def changes(self, since: int, now: float) -> dict[str, Any]:
        """The vehicles that changed after version `since`.

        Those forgotten are not listed: a page that holds more than `count` vehicles asks for the whole list again.
        """
        whole = not self._first_version <= since <= self.version
        going = list[tuple[object, ...]]()
        ended = list[tuple[object, ...]]()
        for trip in takewhile(lambda trip: whole or trip.version > since, self.vehicles.newest_first()):
            head = (trip.key[0], round(now - trip.at))
            said = trip.prediction
            if trip.ending or not said:
                ended.append((*head, *trip.place))
                continue
            timing = round(trip.delay_s), round(trip.quiet_s), int(trip.is_late)
            row = *head, said.lat, said.lon, said.eta_s, said.completion, *timing
            going.append((*row, trip.heading()) if whole else row)
        return {"version": self.version, "whole": whole, "count": len(self.vehicles), "open": going, "ended": ended}

    def _is_outdone(self, trip: Shown) -> bool:
        """Whether its vehicle has a later trip. Between runs, times say nothing, and the last to be heard counts."""
        shown = self.vehicles.get(trip.key[0])
        return shown is not None and shown.key[2] == trip.key[2] and shown.ts > trip.ts

    def _show(self, trip: Shown) -> None:
        self.version += 1
        trip.version = self.version
        self.vehicles.put(trip.key[0], trip, trip.at)


def _key(message: OfTrip) -> Key:
    return message.vehicle_id, message.trip_id, message.run
