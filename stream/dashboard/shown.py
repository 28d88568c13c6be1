"""One trip, as the dashboard shows it: its track, its latest prediction and its end."""

import math
import struct
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from boundfor.messages import Prediction, Trip
from boundfor.messages.worker import Miss
from boundfor.tracks.geo.distances import METRES_PER_DEGREE

MAX_STEPS = 256  # of a track; a longer one is thinned
DECIMALS = 5  # of a degree: about a metre

# A vehicle is silent after this many of its usual gaps between fixes, within these limits.
_QUIET_GAPS = 3
MIN_QUIET_S = 120
_MAX_QUIET_S = 600
_MOVED_M = 25  # less is the wander of a standing vehicle's fixes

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
    quiet_s: float = MIN_QUIET_S  # how long it may go unheard before it is silent
    heading: float | None = None  # radians clockwise from east
    is_moving: bool = False  # at its newest fix
    _headed_from: tuple[float, float] | None = None  # the (lat, lon) at which `heading` was last set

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
        self._turn_to(new.lat, new.lon)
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

    def _turn_to(self, lat: float, lon: float) -> None:
        if self._headed_from is None:
            self._headed_from = lat, lon
            return
        lat_before, lon_before = self._headed_from
        south = lat_before - lat
        east = math.remainder(lon - lon_before, 360) * math.cos(math.radians(lat))
        self.is_moving = math.hypot(south, east) * METRES_PER_DEGREE >= _MOVED_M
        if self.is_moving:
            self.heading = round(math.atan2(south, east), 2)
            self._headed_from = lat, lon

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
        self.quiet_s = min(max(_QUIET_GAPS * usual_gap_s, MIN_QUIET_S), _MAX_QUIET_S)
        self.gap_s = gap_s


def _if_known(degrees: float) -> float | None:
    return None if math.isnan(degrees) else round(degrees, DECIMALS)
