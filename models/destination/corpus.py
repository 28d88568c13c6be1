"""Many finished trips in compact arrays."""

import sys
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from boundfor.models.ragged import firsts, spans
from boundfor.models.serving import Floats, Ints, TripStart
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.rules import Rules
from boundfor.tracks.trip import Trip

MIN_TICKS = 5
UNITS_PER_DEGREE = 1e7
_KMH_PER_M_S = 3.6


@dataclass(frozen=True)
class Corpus:
    """Finished trips as their ticks, end to end."""

    cadence_s: int
    starts: list[TripStart]
    trip_ids: list[str]
    lengths: Ints  # ticks of each trip
    fixed: NDArray[np.int32]  # [ticks, 2] lat, lon in ten-millionths of a degree, trip after trip
    as_driven: Sequence[Trip] = ()  # the latest of the trips given, with their own fixes, to tune memory on

    @classmethod
    def gather(cls, trips: Iterable[Trip], cadence_s: int, left_out: Counter[str], rules: Rules = Rules()) -> Self:
        """The trips whose end can be trusted, each once. The others are counted in `left_out`."""
        starts = []
        trip_ids = []
        lengths = []
        fixed = array("i")
        metas: dict[tuple[tuple[str, str], ...], dict[str, str]] = {}
        met: set[int] = set()
        for trip in trips:
            ticks = trip.ticks(cadence_s)
            identity = hash((trip.vehicle_id, int(trip.ts_ms[0]), ticks.tobytes()))
            if not trip.arrived:
                left_out["cut short"] += 1
            elif len(ticks) < MIN_TICKS:
                left_out[f"under {MIN_TICKS} ticks"] += 1
            elif trip.jumps or _has_jump(ticks, cadence_s, rules):
                left_out["with a GPS jump"] += 1
            elif identity in met:
                left_out["repeated"] += 1
            else:
                met.add(identity)
                meta = metas.setdefault(tuple(trip.meta.items()), trip.meta)  # equal ones share their memory
                starts.append(TripStart(sys.intern(trip.vehicle_id), int(trip.ts_ms[0]), meta))
                trip_ids.append(trip.trip_id)
                lengths.append(len(ticks))
                fixed.frombytes((ticks * UNITS_PER_DEGREE).round().astype(np.int32).tobytes())
        all_ticks = np.frombuffer(fixed, np.int32).reshape(-1, 2)
        return cls(cadence_s, starts, trip_ids, np.array(lengths, np.int64), all_ticks)

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def first(self) -> Ints:
        """Where each trip's first tick is."""
        return firsts(self.lengths)

    @cached_property
    def last(self) -> Ints:
        """Where each trip's last tick is."""
        return self.first + self.lengths - 1

    @cached_property
    def start_ms(self) -> Ints:
        return np.array([start.ts_ms for start in self.starts], np.int64)

    def degrees(self, ticks: Ints | slice) -> Floats:
        return self.fixed[ticks] / UNITS_PER_DEGREE

    def track(self, trip: int) -> Floats:
        return self.degrees(slice(self.first[trip], self.last[trip] + 1))

    def subset(self, trips: Ints) -> Self:
        ticks = self.fixed[spans(self.first[trips], self.lengths[trips])]
        starts = [self.starts[trip] for trip in trips]
        trip_ids = [self.trip_ids[trip] for trip in trips]
        return type(self)(self.cadence_s, starts, trip_ids, self.lengths[trips], ticks)

    def sample(self, most: int, seed: int) -> Self:
        if len(self) <= most:
            return self
        return self.subset(np.sort(np.random.default_rng(seed).choice(len(self), most, replace=False)))


def _has_jump(ticks: Floats, cadence_s: int, rules: Rules) -> bool:
    lat, lon = ticks.T
    longest_m = haversine_m(lat[:-1], lon[:-1], lat[1:], lon[1:]).max()
    return bool(longest_m * _KMH_PER_M_S > rules.max_speed_kmh * cadence_s)
