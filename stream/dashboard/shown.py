"""One trip, as the dashboard shows it: its track, its latest prediction, and how fresh that is."""

import math
import struct
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from boundfor.messages import Prediction, Trip
from boundfor.messages.worker import Miss
from boundfor.stream.dashboard.answers import VehicleState

MAX_STEPS = 256  # of a track; a longer one is thinned
DECIMALS = 5  # of a degree: about a metre

# A vehicle is silent after this many of its usual gaps between fixes, within these limits.
_QUIET_GAPS = 3
_MIN_QUIET_S = 120
_MAX_QUIET_S = 600

# A `Step` is kept packed, as a fleet has millions. struct writes it, and numpy reads many at once.
_PACKED = struct.Struct("=d4f")
_PACKED_TYPE = np.dtype([("ts", np.float64), ("place", np.float32, 2), ("predicted", np.float32, 2)])


class Key(NamedTuple):
    vehicle_id: str
    trip_id: str
    run: str | None  # of a replay


class Step(NamedTuple):
    """A fix, and the destination that was predicted then."""

    ts: float
    lat: float
    lon: float
    predicted_lat: float | None
    predicted_lon: float | None


@dataclass(slots=True)
class Ending:
    reason: str
    start_ts: float
    end_ts: float
    site: str | None
    track: NDArray[np.float32]  # [steps, 2] of (lat, lon)
    errors: list[Miss]

    @classmethod
    def of(cls, finish: Trip) -> Self:
        """The end of a trip, with at most MAX_STEPS of its fixes, evenly spread."""
        kept = np.linspace(0, len(finish.track) - 1, min(len(finish.track), MAX_STEPS)).round().astype(int)
        fixes = [finish.track[index] for index in kept.tolist()]
        track = np.array([(lat, lon) for _, lat, lon in fixes], np.float32)
        return cls(finish.reason, finish.start_ts, finish.end_ts, finish.end_site, track, finish.errors)

    @property
    def place(self) -> tuple[float, float]:
        lat, lon = self.track[-1].tolist()
        return round(lat, DECIMALS), round(lon, DECIMALS)


@dataclass(slots=True)
class Shown:
    """A trip that is open or has ended. It has a prediction, an ending, or both."""

    key: Key
    at: float = 0  # when it last changed, by the wall clock
    version: int = 0
    prediction: Prediction | None = None
    steps: bytearray = field(default_factory=bytearray)  # packed
    ending: Ending | None = None
    gap_s: float = math.inf  # between its last two fixes
    quiet_s: float = _MIN_QUIET_S  # how long it may go unheard before it is silent

    def advance(self, new: Prediction) -> None:
        """Takes the trip's next prediction, and adds its fix to the track."""
        last = self.prediction
        if last:
            self._make_room(last, new)
            if new.ts > last.ts:
                self._note_gap(new.ts - last.ts)
        if new.destination:
            self.steps += _PACKED.pack(new.ts, new.lat, new.lon, new.destination.lat, new.destination.lon)
        else:
            self.steps += _PACKED.pack(new.ts, new.lat, new.lon, math.nan, math.nan)
        self.prediction = new

    @property
    def ts(self) -> float:
        """The time of its end, or else of its newest fix."""
        if self.ending:
            return self.ending.end_ts
        return self.prediction.ts if self.prediction else -math.inf

    @property
    def place(self) -> tuple[float, float]:
        """The (lat, lon) of its end, or else of its newest fix."""
        if self.ending:
            return self.ending.place
        assert self.prediction
        return self.prediction.lat, self.prediction.lon

    @property
    def delay_s(self) -> float:
        """How old its newest fix was when it came. A replay, which has a `run`, keeps the times of the past."""
        return 0 if self.key.run else max(0, self.at - self.ts)

    @property
    def is_late(self) -> bool:
        """Whether it is under way, and predicted to arrive after it is due."""
        prediction = self.prediction
        if self.ending or prediction is None or prediction.due_ts is None:
            return False
        return prediction.ts + (prediction.eta_s or 0) > prediction.due_ts

    def age_s(self, now: float) -> float:
        """How old its newest fix is."""
        return max(0, now - self.at) + self.delay_s

    def state(self, now: float) -> VehicleState:
        if self.ending:
            return "between_trips"
        if now - self.at > self.quiet_s:
            return "silent"
        if self.age_s(now) > self.quiet_s:
            return "delayed"
        return "live"

    def left_s(self, eta_s: int | None, now: float) -> int | None:
        """What is left of `eta_s`, which was counted from the newest fix. None once that fix is too old to tell."""
        if eta_s is None or self.state(now) != "live":
            return None
        return max(0, round(eta_s - self.age_s(now)))

    def all_steps(self) -> list[Step]:
        return [
            Step(ts, round(lat, DECIMALS), round(lon, DECIMALS), _if_known(predicted_lat), _if_known(predicted_lon))
            for ts, lat, lon, predicted_lat, predicted_lon in _PACKED.iter_unpack(self.steps)
        ]

    def track(self) -> NDArray[np.float32]:
        """Where it has been, as [steps, 2] of (lat, lon)."""
        if self.ending:
            return self.ending.track
        return np.frombuffer(bytes(self.steps), _PACKED_TYPE)["place"]

    def heading(self) -> float | None:
        """Radians clockwise from east, for a page that has not seen the vehicle move."""
        if len(self.steps) < 2 * _PACKED.size:
            return None
        before, newest = _PACKED.iter_unpack(self.steps[-2 * _PACKED.size :])
        _, lat_before, lon_before, _, _ = before
        _, lat, lon, _, _ = newest
        south = lat_before - lat
        east = math.remainder(lon - lon_before, 360) * math.cos(math.radians(lat))
        return round(math.atan2(south, east), 2)

    def _make_room(self, last: Prediction, new: Prediction) -> None:
        """Drops the steps that the new one replaces, or every other step of a full track."""
        if new.points < last.points:  # the worker has rebuilt the track
            self.steps.clear()
        elif new.ts <= last.ts:  # a late ping: the same fix, answered again
            del self.steps[-_PACKED.size :]
        elif len(self.steps) == MAX_STEPS * _PACKED.size:
            self.steps = bytearray(np.frombuffer(self.steps, _PACKED_TYPE)[::2].tobytes())

    def _note_gap(self, gap_s: float) -> None:
        usual_gap_s = min(gap_s, self.gap_s)  # one long gap is not a habit
        self.quiet_s = min(max(_QUIET_GAPS * usual_gap_s, _MIN_QUIET_S), _MAX_QUIET_S)
        self.gap_s = gap_s


def _if_known(degrees: float) -> float | None:
    return None if math.isnan(degrees) else round(degrees, DECIMALS)
