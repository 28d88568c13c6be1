"""The trips that a worker remembers of a vehicle, and how fast they went where it now is."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.memory import record
from boundfor.models.memory.record import (
    ANGLES_PER_DEGREE,
    DURATION,
    EPOCH_S,
    KNOWN,
    LAT,
    LENGTH,
    LON,
    METRES_PER_ANGLE,
    PATH,
    POINTS,
    STEP,
    Words,
    east_scale,
    halves,
    time_share,
)
from boundfor.models.mode.stretches import TIME_BITS, Stretches
from boundfor.models.ragged import firsts
from boundfor.models.serving import Floats, Ints
from boundfor.tracks.trip import Trip

RECALLED = 100  # the latest trips
_PACES = 7  # classes of log(1 + speed)
_FIRST_PACE = 0.6
_PACE_STEP = 0.4
_NEAR_M = 60  # beyond half of a remembered step
PASSINGS = 2 * _PACES + 1


@dataclass(frozen=True)
class Pasts:
    """For each of some trips, the remembered trips that came before it."""

    words: Words  # [remembered, WORDS]
    begin: Ints  # [trips] each has a run of those, oldest first
    end: Ints

    @classmethod
    def joined(cls, pasts: list[Words | None]) -> Self:
        """From each trip's own past, as a worker gives it."""
        wholes = [record.as_words([]) if past is None else past for past in pasts]
        each = [past[-RECALLED:, : record.LABELS] for past in wholes]  # vehicles differ in how many labels they keep
        counts = np.array([len(past) for past in each])
        return cls(np.concatenate(each), firsts(counts), counts.cumsum())

    @classmethod
    def of(cls, trips: Stretches, timeout_s: int) -> tuple[Self, Ints]:
        """The pasts that these trips give each other, and which of the trips each remembered one is.

        A trip is known only from the timeout after its end: a worker is never later than that.
        """
        records = {}
        last_ms = trips.ts_ms[trips.last]
        for row in np.lexsort((last_ms, trips.user)).tolist():
            own = slice(trips.first[row], trips.first[row] + trips.lengths[row])
            trip = Trip("", "", trips.ts_ms[own], trips.lat[own], trips.lon[own])
            summary = record.remember(trip, last_ms.item(row) + 1000 * timeout_s)
            if summary:
                records[row] = summary
        words = record.as_words(list(records.values()))
        rows = np.array([*records], np.int64)

        user_key = trips.user << TIME_BITS
        known_key = user_key[rows] + words[:, KNOWN] + EPOCH_S
        start_key = user_key + trips.ts_ms[trips.first] // 1000
        end = known_key.searchsorted(start_key, "right")
        begin = np.maximum(known_key.searchsorted(user_key), end - RECALLED)
        return cls(words, begin, end), rows

    def pick(self, rows: Ints | slice) -> Self:
        return type(self)(self.words, self.begin[rows], self.end[rows])

    def __getitem__(self, trip: int) -> Words:
        return self.words[self.begin[trip] : self.end[trip]]

    def passings(self, samples: Stretches, at: Ints, trip: Ints) -> Floats:
        """[at, PASSINGS] of the past of each `trip` that came by there: its speed there and overall, and how many."""
        lat = samples.lat[at] * ANGLES_PER_DEGREE
        lon = samples.lon[at] * ANGLES_PER_DEGREE
        counts = _passings(np.array(self.words, order="C"), self.begin[trip], self.end[trip], lat, lon)
        total = counts[:, :_PACES].sum(1, keepdims=True)
        return np.hstack([3 * counts / (total + 1), np.log1p(total) / 2])


@compiled
def _passings(words: Words, begin: Ints, end: Ints, lat: Floats, lon: Floats) -> Floats:
    """[places, 2 * _PACES] the trips from `begin` to `end` that came near: by their pace there, then overall."""
    counts = np.zeros((len(lat), 2 * _PACES))
    for at in range(len(lat)):
        scale = east_scale(lat[at])
        for trip in range(begin[at], end[at]):
            metres = words[trip, LENGTH] / (POINTS - 1)
            radius_m = metres / 2 + _NEAR_M
            nearest, away_m = _nearest(words[trip], lat[at], lon[at], scale, 2 * radius_m)
            if nearest >= 0:
                weight = math.exp(-((away_m / radius_m) ** 2))
                share = time_share(words.T, trip, nearest + 1.0) - time_share(words.T, trip, float(nearest))
                _count(counts[at, :_PACES], metres / max(share * words[trip, DURATION], 1), weight)
                _count(counts[at, _PACES:], words[trip, LENGTH] / words[trip, DURATION], weight)
    return counts


@inner
def _nearest(trip: Words, lat: float, lon: float, scale: float, within_m: float) -> tuple[int, float]:
    """Of the steps between its points, the one whose middle is nearest, or -1 if none is within reach; and how far."""
    up = (lat - trip[LAT]) / trip[STEP]
    right = ((lon - trip[LON] + 2.0**31) % 2.0**32 - 2.0**31) / trip[STEP]  # the short way round the globe
    nearest = -1
    point = 0
    while point < POINTS - 1:
        x0, y0 = halves(trip[PATH + point])
        x1, y1 = halves(trip[PATH + point + 1])
        square = ((right - (x0 + x1) / 2) * scale) ** 2 + (up - (y0 + y1) / 2) ** 2
        away_m = math.sqrt(square) * trip[STEP] * METRES_PER_ANGLE
        if away_m < within_m:
            within_m = away_m
            nearest = point
        point += 1 + int((away_m - within_m) * (POINTS - 1) / trip[LENGTH])  # those between cannot be near enough
    return nearest, within_m


@inner
def _count(classes: Floats, speed: float, weight: float) -> None:
    """Shares the weight between the two classes round that speed."""
    place = min(max((math.log1p(speed) - _FIRST_PACE) / _PACE_STEP, 0), _PACES - 1)
    low = min(int(place), _PACES - 2)
    classes[low] += weight * (low + 1 - place)
    classes[low + 1] += weight * (place - low)
